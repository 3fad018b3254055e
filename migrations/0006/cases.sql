-- 1 for a subcase that its parent's end leaves alone.
ALTER TABLE bq_cases ADD COLUMN outlives_parent BIGINT NOT NULL DEFAULT 0;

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
