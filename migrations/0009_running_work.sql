-- As JSON, the time and the note that a record had when it was last requeued. NULL if there was nothing to keep.
ALTER TABLE bq_tickets ADD COLUMN before_requeue TEXT;

-- What an attempt's handler is doing, and the end of what its command has written. `written` counts all of that.
CREATE TABLE bq_outputs (
    record_id BIGINT NOT NULL,
    claim BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    doing TEXT NOT NULL,
    written BIGINT NOT NULL,
    output TEXT NOT NULL,
    PRIMARY KEY (record_id, claim)
);

-- The end of each node's log, for those who cannot read its host's files.
CREATE TABLE bq_log (id @serial, node TEXT NOT NULL, at BIGINT NOT NULL, level TEXT NOT NULL, times BIGINT NOT NULL,
    message TEXT NOT NULL);
CREATE INDEX bq_log_by_node ON bq_log (node, id);
CREATE INDEX bq_log_by_age ON bq_log (at);

-- Histograms, as JSON, of the `seconds` that start at `at`. Where `seconds` is 0, it is of all time.
CREATE TABLE bq_times (
    seconds BIGINT NOT NULL,
    at BIGINT NOT NULL,
    queue TEXT NOT NULL,
    measure TEXT NOT NULL,
    histogram TEXT NOT NULL,
    PRIMARY KEY (seconds, at, queue, measure)
) @clustered;

-- When a run's work first ended. It is 0 where that was pruned before anyone looked.
ALTER TABLE bq_runs ADD COLUMN ended_at BIGINT;
CREATE INDEX bq_runs_untimed ON bq_runs (id) WHERE ended_at IS NULL;

-- What an operator has set for a while, in place of the configuration. Lane 0 is the whole queue, and rate 0 no limit.
CREATE TABLE bq_tunings (
    queue TEXT NOT NULL,
    lane BIGINT NOT NULL,
    threads BIGINT,
    rate TEXT,
    tuned_at BIGINT NOT NULL,
    ends_at BIGINT NOT NULL,
    tuned_by TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (queue, lane)
);

-- As JSON: the file and line, mail, request or message that a record was made of.
ALTER TABLE bq_records ADD COLUMN provenance TEXT;

-- The record or the case that opened a case, as `record/7` or `DF-3`.
ALTER TABLE bq_cases ADD COLUMN came_from TEXT;
UPDATE bq_cases SET came_from = 'record/' || substr(created_by, 8, @position(created_by, ' of ') - 8)
    WHERE created_by LIKE 'record % of %';
UPDATE bq_cases SET came_from = created_by WHERE created_by LIKE 'DF-%' OR created_by LIKE 'IN-%';
CREATE INDEX bq_cases_by_origin ON bq_cases (came_from, position) WHERE came_from IS NOT NULL;

-- As JSON, a rejected row that was meant for a queue; and the record that an operator has made of it.
ALTER TABLE bq_rejects ADD COLUMN fields TEXT;
ALTER TABLE bq_rejects ADD COLUMN mended_as BIGINT;
-- When it was first written to a file, which may then be sent.
ALTER TABLE bq_rejects ADD COLUMN exported_at BIGINT;
CREATE INDEX bq_rejects_mended ON bq_rejects (case_id) WHERE mended_as IS NOT NULL;
