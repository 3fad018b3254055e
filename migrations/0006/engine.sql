-- How often an operator has edited the record's payload.
ALTER TABLE bq_tickets ADD COLUMN edits BIGINT NOT NULL DEFAULT 0;
UPDATE bq_tickets SET edits = 1 WHERE id IN (SELECT id FROM bq_records WHERE original_payload IS NOT NULL);
-- The note of a cancel that was asked for while the record ran.
ALTER TABLE bq_tickets ADD COLUMN cancel TEXT;
UPDATE bq_tickets SET cancel = note, note = NULL WHERE state = 'running' AND note LIKE 'cancelled by operator %';
-- 1 once a later record of its key has taken effect and has been pruned.
ALTER TABLE bq_tickets ADD COLUMN overtaken BIGINT NOT NULL DEFAULT 0;
-- The failed records that keep their place in their key's line, and those that have left it and can still be retried.
CREATE INDEX bq_tickets_holding ON bq_tickets (queue, id) WHERE state IN ('failed', 'shelved') AND place IS NOT NULL;
CREATE INDEX bq_tickets_set_aside ON bq_tickets (queue, key, id)
    WHERE state IN ('failed', 'investigate', 'shelved', 'dismissed', 'cancelled') AND kind = 'message' AND key IS NOT NULL;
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
