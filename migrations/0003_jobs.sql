-- Every key that an unresolved Batch Job case knows of. Those past the case's cursor are its backlog, and the rest
-- are in its tracker. A negative position marks a key of the source file that the select has not given.
CREATE TABLE bq_job_keys (
    job BIGINT NOT NULL,
    key TEXT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (job, key)
) @clustered;
CREATE INDEX bq_job_keys_in_order ON bq_job_keys (job, position);

-- The resolved cases that still have rows to cancel or delete, with the statuses to delete as JSON.
CREATE TABLE bq_job_sweeps (job BIGINT PRIMARY KEY, statuses TEXT NOT NULL);

-- Tells this database's receipts from another's, where both work in one user's database.
CREATE TABLE bq_identity (id TEXT NOT NULL);
INSERT INTO bq_identity (id) VALUES ('' || random());
