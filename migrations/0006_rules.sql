-- How often an operator has edited the record's payload.
ALTER TABLE bq_tickets ADD COLUMN edits BIGINT NOT NULL DEFAULT 0;
UPDATE bq_tickets SET edits = 1 WHERE id IN (SELECT id FROM bq_records WHERE original_payload IS NOT NULL);
-- The note of a cancel that was asked for while the record ran.
ALTER TABLE bq_tickets ADD COLUMN cancel TEXT;
UPDATE bq_tickets SET cancel = note, note = NULL WHERE state = 'running' AND note LIKE 'cancelled by operator %';
-- 1 once a later record of its key has taken effect and has been pruned.
ALTER TABLE bq_tickets ADD COLUMN overtaken BIGINT NOT NULL DEFAULT 0;
-- The failed records that keep their place in their key's line, and those that have left it and can still be retried.
-- SQLite tests these conditions at every write of a ticket. So the cheap one is first, and there is no longer IN, for
-- which it would build a table.
CREATE INDEX bq_tickets_holding ON bq_tickets (queue, id) WHERE place >= 0 AND state IN ('failed', 'shelved');
CREATE INDEX bq_tickets_set_aside ON bq_tickets (queue, key, id)
    WHERE coalesce(place, 0) >= 0 AND key IS NOT NULL AND kind = 'message'
    AND (state = 'failed' OR state = 'investigate' OR state = 'shelved' OR state = 'dismissed' OR state = 'cancelled');
-- 1 where a retry may apply a record after a later one of its key.
ALTER TABLE bq_orders ADD COLUMN out_of_order BIGINT NOT NULL DEFAULT 0;
UPDATE bq_orders SET out_of_order = 1;

-- When the other side last asked the lane to wait, and until when.
ALTER TABLE bq_throttles ADD COLUMN refused_at BIGINT;
ALTER TABLE bq_throttles ADD COLUMN retry_at BIGINT;

-- The latest slot that has been run.
ALTER TABLE bq_schedules ADD COLUMN last_slot BIGINT;
UPDATE bq_schedules SET last_slot = (SELECT max(slot) FROM bq_runs
    WHERE schedule = bq_schedules.name AND slot <= fired_at AND (case_id IS NOT NULL OR record_id IS NOT NULL));

-- bq_memos is now the journal of flows' effects. `row_name` is a record's id or a batch run's row, `step` starts with
-- an underscore, and `given` is the whole entry. A row with another `step` goes by the step's position: only the
-- configuration can tell which step that is, so src/flows/upgrade.rs converts it.
DELETE FROM bq_memos WHERE shelf = 0 AND row_name LIKE 'one-%';
DELETE FROM bq_memos WHERE shelf = 0 AND row_name LIKE 'DF-%'
  AND NOT EXISTS (SELECT 1 FROM bq_shelves s WHERE row_name LIKE s.case_id || '.' || s.id || '.%');
-- An empty `step` marks a record or a run whose calls may have been attempted, and is still to be converted.
INSERT INTO bq_memos (shelf, row_name, step, given, at)
SELECT 0, CAST(id AS VARCHAR), '', '[]', updated_at FROM bq_tickets
WHERE kind IN ('message', 'task', 'tracker') AND state NOT IN ('completed', 'skipped')
  AND (attempts > 0 OR crashes > 0 OR cause IS NOT NULL OR state IN ('running', 'cancelled')
       OR CAST(id AS VARCHAR) IN (SELECT substr(row_name, 1, length(row_name) - length(ltrim(row_name, '0123456789')))
                               FROM bq_memos));
INSERT INTO bq_memos (shelf, row_name, step, given, at)
SELECT id, case_id, '', '[]', 0 FROM bq_shelves WHERE case_id IS NOT NULL;
CREATE INDEX bq_memos_to_convert ON bq_memos (row_name) WHERE step = '';

-- The case that a batch run has opened for each key. The key is a digest, with the type of case.
CREATE TABLE bq_run_cases (shelf BIGINT NOT NULL, key TEXT NOT NULL, case_id TEXT NOT NULL, PRIMARY KEY (shelf, key));

-- What listeners take from. What has been taken is remembered by a source's id, which outlasts its listener's name.
-- `place` and `purpose` are NULL until a node of this format has run the listener.
CREATE TABLE bq_sources (
    id TEXT PRIMARY KEY,
    listener TEXT NOT NULL,
    has_files BIGINT NOT NULL,
    place TEXT,
    purpose TEXT
);
INSERT INTO bq_sources (id, listener, has_files)
    SELECT listener, listener, 1 FROM (SELECT listener FROM bq_arrivals UNION SELECT listener FROM bq_contents) AS known;
INSERT INTO bq_sources (id, listener, has_files)
    SELECT listener, listener, 0 FROM bq_listeners WHERE listener NOT IN (SELECT id FROM bq_sources);
ALTER TABLE bq_arrivals RENAME COLUMN listener TO source;
ALTER TABLE bq_deliveries RENAME COLUMN listener TO source;

-- When a delivery was last known to be needed. One that can come again at any time has NULL, and is never forgotten.
ALTER TABLE bq_deliveries ADD COLUMN needed_at BIGINT;
UPDATE bq_deliveries SET needed_at = at;
DROP INDEX bq_deliveries_by_age;
CREATE INDEX bq_deliveries_by_need ON bq_deliveries (needed_at) WHERE needed_at IS NOT NULL;

-- A file's digest now outlives its case. `size` is that of the file as it was read.
ALTER TABLE bq_contents RENAME TO bq_contents_before;
DROP INDEX bq_contents_by_case;
DROP INDEX bq_contents_by_digest;
CREATE TABLE bq_contents (
    case_id TEXT NOT NULL,
    file TEXT NOT NULL,
    source TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT,
    at BIGINT NOT NULL
);
INSERT INTO bq_contents (case_id, file, source, digest, at)
    SELECT DISTINCT b.case_id, b.file, b.listener, b.digest, c.created_at
    FROM bq_contents_before b JOIN bq_cases c ON c.id = b.case_id;
DROP TABLE bq_contents_before;
CREATE UNIQUE INDEX bq_contents_by_case ON bq_contents (case_id, file, digest);
CREATE INDEX bq_contents_by_digest ON bq_contents (source, digest, at);
CREATE INDEX bq_contents_by_name ON bq_contents (source, file, at);

-- The files that were taken lately, each with its version as JSON, and in words how it has changed since.
CREATE TABLE bq_taken_files (
    case_id TEXT NOT NULL,
    file TEXT NOT NULL,
    source TEXT NOT NULL,
    version TEXT NOT NULL,
    at BIGINT NOT NULL,
    difference TEXT,
    PRIMARY KEY (case_id, file)
);
CREATE INDEX bq_taken_files_by_age ON bq_taken_files (source, at);
CREATE INDEX bq_taken_files_changed ON bq_taken_files (at) WHERE difference IS NOT NULL;

-- 1 once a case has had its turn. It then stays first, even if an older case is retried.
ALTER TABLE bq_load_lines ADD COLUMN started BIGINT NOT NULL DEFAULT 0;
CREATE INDEX bq_load_lines_in_turn ON bq_load_lines (target, started DESC, number);

-- 1 for a subcase that its parent's end leaves alone.
ALTER TABLE bq_cases ADD COLUMN outlives_parent BIGINT NOT NULL DEFAULT 0;
-- 1 for a job or a flow's run that its parent opened in order to wait for it.
ALTER TABLE bq_cases ADD COLUMN is_awaited BIGINT NOT NULL DEFAULT 0;
UPDATE bq_cases SET is_awaited = 1
    WHERE kind <> 'user' AND EXISTS (SELECT 1 FROM bq_cases p WHERE p.id = bq_cases.parent AND p.awaits = bq_cases.id);

-- A stopped case now says which record it waits for, as any other does.
UPDATE bq_cases SET task = (SELECT max(r.id) FROM bq_records r, bq_tickets t
    WHERE r.case_id = bq_cases.id AND t.id = r.id AND t.kind = 'task')
    WHERE status = 'Open-Stopped' AND kind = 'user' AND progress LIKE '%"waiting":{"Task":%';

-- Open cases are counted for each version of their type, whose fingerprint their progress starts with.
DROP TABLE bq_step_tallies;
CREATE TABLE bq_step_tallies (
    name TEXT NOT NULL,
    step TEXT NOT NULL,
    definition TEXT NOT NULL,
    present BIGINT NOT NULL,
    PRIMARY KEY (name, step, definition)
);
INSERT INTO bq_step_tallies (name, step, definition, present)
    SELECT name, step, substr(progress, 16, 12), count(*) FROM bq_cases WHERE step IS NOT NULL
    GROUP BY name, step, substr(progress, 16, 12);

-- The cases that another still needs, and that are therefore not pruned. A case may need itself.
CREATE TABLE bq_case_references (
    holder TEXT NOT NULL REFERENCES bq_cases (id) ON DELETE CASCADE,
    needed TEXT NOT NULL,
    PRIMARY KEY (holder, needed)
);
CREATE INDEX bq_case_references_by_needed ON bq_case_references (needed);
INSERT INTO bq_case_references (holder, needed)
    SELECT id, id FROM bq_cases WHERE status = 'Resolved-Failed' AND id IN (SELECT case_id FROM bq_shelves);
INSERT INTO bq_case_references (holder, needed)
    SELECT c.id, p.id FROM bq_cases c, bq_cases p
    WHERE c.status = 'Resolved-Failed' AND c.id IN (SELECT case_id FROM bq_shelves) AND p.id = c.created_by AND p.kind = 'ingest';

-- A record that was running when its case ended is not tried again.
UPDATE bq_tickets SET cancel = 'its case has ended' WHERE kind = 'task' AND cancel IS NULL
    AND state IN ('parked', 'held', 'blocked', 'delayed', 'ready', 'running')
    AND EXISTS (SELECT 1 FROM bq_records r, bq_cases c WHERE r.id = bq_tickets.id AND c.id = r.case_id AND c.resolved_at IS NOT NULL);

-- The case that can no longer offer the record's action. Those that sleep look again, to find out.
ALTER TABLE bq_early_records ADD COLUMN stuck_on TEXT;
CREATE INDEX bq_early_records_stuck ON bq_early_records (stuck_on) WHERE stuck_on IS NOT NULL;
UPDATE bq_tickets SET run_at = updated_at WHERE state = 'delayed' AND id IN (SELECT record_id FROM bq_early_records);

-- So do cases that may wait for each other, and ended ones that have left a record behind.
INSERT INTO bq_wakings (case_id, at)
    SELECT c.id, c.updated_at FROM bq_cases c, bq_cases o WHERE o.id = c.awaits AND o.awaits IS NOT NULL;
INSERT INTO bq_wakings (case_id, at)
    SELECT c.id, c.updated_at FROM bq_tickets t, bq_records r, bq_cases c
    WHERE t.kind = 'task' AND t.state NOT IN ('completed', 'skipped', 'dismissed', 'cancelled')
    AND r.id = t.id AND c.id = r.case_id AND c.resolved_at IS NOT NULL;

-- The key and the body of an HTTP request that may be sent again. It belongs to a record, or to a flow's run.
CREATE TABLE bq_requests (
    name TEXT PRIMARY KEY,
    record_id BIGINT,
    case_id TEXT,
    idempotency_key TEXT NOT NULL,
    body TEXT,
    -- The handler's settings that made them.
    definition TEXT NOT NULL,
    revision BIGINT NOT NULL,
    -- How many of its attempts the receiver may have acted on.
    in_doubt BIGINT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX bq_requests_by_age ON bq_requests (at);

-- The records that version 0.1 had attempted. Their requests keep that version's form, with the number of the first
-- attempt that can have reached the receiver.
CREATE TABLE bq_legacy_requests (record_id @id, edits BIGINT NOT NULL, attempt BIGINT NOT NULL);
INSERT INTO bq_legacy_requests (record_id, edits, attempt)
SELECT t.id, t.edits, coalesce((SELECT min(a.attempt) FROM bq_attempts a
        WHERE a.record_id = t.id AND a.cause <> 'http-auth' AND a.error NOT LIKE '%client error (Connect)%'), t.attempts + 1)
FROM bq_tickets t JOIN bq_records r ON r.id = t.id
WHERE t.kind NOT IN ('visa', 'step') AND t.state NOT IN ('completed', 'skipped')
    -- A node that was stopped in the middle of a call left no more trace than the time at which it handed it back.
    AND (t.attempts > 0 OR t.crashes > 0 OR t.cause IS NOT NULL OR t.state = 'running'
        OR (t.state IN ('ready', 'held') AND t.updated_at > r.created_at + 1000));

-- The environment that the database belongs to.
ALTER TABLE bq_identity ADD COLUMN environment TEXT;

-- A key that was the number 42.0 is now 42. Where several open cases would share a key, they keep the ones they have.
UPDATE bq_cases SET key = rtrim(rtrim(key, '0'), '.'),
    progress = replace(progress, '"key":"' || key || '"', '"key":"' || rtrim(rtrim(key, '0'), '.') || '"')
WHERE resolved_at IS NULL AND key LIKE '%.%0' AND trim(key, '-0123456789') = '.'
    AND (body LIKE '%":' || key || ',%' OR body LIKE '%":' || key || '}%')
    AND (name, rtrim(rtrim(key, '0'), '.')) NOT IN (
        SELECT name, CASE WHEN key LIKE '%.%' THEN rtrim(rtrim(key, '0'), '.') ELSE key END FROM bq_cases
        WHERE resolved_at IS NULL AND key IS NOT NULL GROUP BY 1, 2 HAVING count(*) > 1
    );

-- A flow's own runs count as loads too. An ingestion has no flow here, and one that has been pruned has no time.
ALTER TABLE bq_latest_loads RENAME TO bq_latest_ingestions;
CREATE TABLE bq_latest_loads (target TEXT NOT NULL, flow TEXT NOT NULL, number BIGINT NOT NULL, at BIGINT NOT NULL,
    CONSTRAINT bq_latest_loads_key PRIMARY KEY (target, flow));
INSERT INTO bq_latest_loads (target, flow, number, at)
SELECT target, '', number, coalesce((SELECT updated_at FROM bq_cases WHERE id = 'IN-' || number), 0) FROM bq_latest_ingestions;
DROP TABLE bq_latest_ingestions;

-- About how much memory a record takes while it is worked on. Of an older one only the length is known.
ALTER TABLE bq_tickets ADD COLUMN weight BIGINT NOT NULL DEFAULT 4096;
UPDATE bq_tickets SET weight = (SELECT 64 * CAST(octet_length(payload) AS BIGINT) FROM bq_records r WHERE r.id = bq_tickets.id)
    WHERE kind <> 'visa' AND state NOT IN ('completed', 'skipped')
    AND (SELECT octet_length(payload) FROM bq_records r WHERE r.id = bq_tickets.id) > 256;

-- The processes that have begun to move a case on, and have not finished.
CREATE TABLE bq_case_attempts (case_id TEXT NOT NULL, process BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (case_id, process));
