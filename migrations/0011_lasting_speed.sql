-- Where an index has `id + 0` or `queue || ''`, a search that spells it so can use no other. PostgreSQL would otherwise
-- choose by its statistics, which lag a burst.
DROP INDEX bq_tickets_by_state;
CREATE INDEX bq_tickets_by_state ON bq_tickets (queue, state, lane, (id + 0));

-- Minus its priority, so that one index gives the highest priority first, and then the oldest.
ALTER TABLE bq_tickets ADD COLUMN nice BIGINT NOT NULL DEFAULT 0;
CREATE INDEX bq_tickets_by_priority ON bq_tickets ((queue || ''), nice, id) WHERE nice <> 0 AND state || '' = 'ready';

-- Its claim also covers the lane's ready records after it, up to this id.
ALTER TABLE bq_tickets ADD COLUMN reach BIGINT;
CREATE INDEX bq_tickets_reaching ON bq_tickets (reach) WHERE reach IS NOT NULL;

-- It has come back into its key's line, so it may be older than the record that is running.
ALTER TABLE bq_tickets ADD COLUMN rejoined BIGINT NOT NULL DEFAULT 0;
UPDATE bq_tickets SET rejoined = 1 WHERE place >= 0 AND EXISTS (
    SELECT 1 FROM bq_tickets l WHERE l.queue = bq_tickets.queue AND l.key = bq_tickets.key AND l.place < 0 AND l.id > bq_tickets.id
);
CREATE INDEX bq_tickets_rejoined ON bq_tickets ((queue || ''), key, place) WHERE rejoined = 1 AND place IS NOT NULL;

-- The ranges of ids in which this entry's unfinished records are. NULL stands for any id.
ALTER TABLE bq_tallies ADD COLUMN ids TEXT;

-- No row of the table with this name has a lower id.
CREATE TABLE bq_floors (name TEXT NOT NULL, id BIGINT NOT NULL, PRIMARY KEY (name, id)) @clustered;

-- How much of a rate is spent and, as JSON, who holds permits or waits for them. Each change raises the version.
CREATE TABLE bq_limits (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    free_at_micros BIGINT NOT NULL,
    holders TEXT NOT NULL,
    PRIMARY KEY (name, version)
) @clustered;
INSERT INTO bq_limits SELECT 'queue ' || queue || CASE lane WHEN 0 THEN '' ELSE ', lane ' || lane END, 1, free_at_micros, '[]'
    FROM bq_throttles WHERE free_at_micros > 0;
ALTER TABLE bq_throttles DROP COLUMN free_at_micros;

-- 0 is no limit. Lane -1 stands for the access group whose name is in `queue`.
ALTER TABLE bq_tunings ADD COLUMN max_running BIGINT;

-- At an assignment.
ALTER TABLE bq_cases ADD COLUMN priority BIGINT NOT NULL DEFAULT 0;

@sqlite
ALTER TABLE bq_tallies RENAME TO bq_old_tallies;
CREATE TABLE bq_tallies (
    queue TEXT NOT NULL,
    lane BIGINT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT NOT NULL,
    present BIGINT NOT NULL,
    pruned BIGINT NOT NULL,
    ids TEXT,
    id @serial,
    UNIQUE (queue, lane, kind, state, cause)
);
INSERT INTO bq_tallies (queue, lane, kind, state, cause, present, pruned)
    SELECT queue, lane, kind, state, cause, sum(present), sum(pruned) FROM bq_old_tallies GROUP BY queue, lane, kind, state, cause;
DROP TABLE bq_old_tallies;
@postgres
-- Each transaction appends its changes to the tallies, and nodes add them up.
ALTER TABLE bq_tallies DROP CONSTRAINT bq_tallies_pkey;
ALTER TABLE bq_tallies DROP COLUMN shard;
ALTER TABLE bq_tallies ADD COLUMN id @serial;

-- By default a vacuum waits until a fifth of a table is dead, and finished records make these tables large.
ALTER TABLE bq_tickets SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 50000);
ALTER TABLE bq_cases SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);
ALTER TABLE bq_disputes SET (autovacuum_vacuum_scale_factor = 0.05, fillfactor = 90);
-- Cutting the empty end off one of these would lock its writers out.
ALTER TABLE bq_tallies SET (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
ALTER TABLE bq_case_signals SET (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
ALTER TABLE bq_limits SET (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
-- A new version that fits into its row's page needs no entry in an index.
ALTER TABLE bq_throughput SET (fillfactor = 50, vacuum_truncate = off);
ALTER TABLE bq_step_tallies SET (fillfactor = 50);
ALTER TABLE bq_counters SET (fillfactor = 50);
ALTER TABLE bq_nodes SET (fillfactor = 50);
