-- How often an operator has edited the record's payload.
ALTER TABLE bq_tickets ADD COLUMN edits BIGINT NOT NULL DEFAULT 0;
UPDATE bq_tickets SET edits = 1 WHERE id IN (SELECT id FROM bq_records WHERE original_payload IS NOT NULL);
