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
