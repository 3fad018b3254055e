CREATE TABLE bq_pages (
    id @serial,
    case_id TEXT NOT NULL REFERENCES bq_cases (id) ON DELETE CASCADE,
    connection TEXT NOT NULL,
    queue_type TEXT NOT NULL,
    pass BIGINT NOT NULL,
    page BIGINT NOT NULL,
    items BIGINT NOT NULL,
    saved BIGINT NOT NULL,
    duplicates BIGINT NOT NULL,
    ignored BIGINT NOT NULL,
    -- How many SIDs there are to mark. A page's items are marked together, so they share one mark.
    markable BIGINT NOT NULL,
    mark TEXT NOT NULL,
    -- NULL until what it saved is queued.
    queued BIGINT
);
CREATE INDEX bq_pages_by_case ON bq_pages (case_id, id);
CREATE INDEX bq_pages_unqueued ON bq_pages (connection, id) WHERE queued IS NULL;

-- A page's lists, as JSON, apart from its counts so that the counts stay cheap to read and to change.
CREATE TABLE bq_page_contents (
    page_id @id REFERENCES bq_pages (id) ON DELETE CASCADE,
    sids TEXT NOT NULL,
    records TEXT NOT NULL,
    ignored_reasons TEXT NOT NULL
);

-- Every item that was saved, remembered for longer than its record.
-- Its identity is its SID or, without one, a negative number made from its content.
CREATE TABLE bq_seen (
    identity BIGINT NOT NULL,
    connection TEXT NOT NULL,
    record_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (identity, connection)
) @clustered;

-- When each queue type was last read to its end.
CREATE TABLE bq_reads (schedule TEXT PRIMARY KEY, at BIGINT NOT NULL);

CREATE TABLE bq_disputes (
    visa_case_number BIGINT NOT NULL,
    role TEXT NOT NULL,
    condition TEXT,
    assignment TEXT NOT NULL,
    member_case_number TEXT,
    amount TEXT,
    currency TEXT,
    merchant TEXT,
    reason TEXT,
    arn TEXT,
    retrieval_reference_number TEXT,
    case_status TEXT,
    respond_by BIGINT,
    flagged BIGINT NOT NULL,
    assigned_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    -- The number of lines in its history.
    moves BIGINT NOT NULL,
    -- At this assignment: 0, 1 once its goal has passed, 2 once its deadline has.
    escalated BIGINT NOT NULL,
    PRIMARY KEY (visa_case_number, role)
) @clustered;
CREATE INDEX bq_disputes_by_assignment ON bq_disputes (assignment, escalated, assigned_at);
CREATE INDEX bq_disputes_due ON bq_disputes (respond_by, visa_case_number, role) WHERE respond_by IS NOT NULL;

CREATE TABLE bq_history (
    visa_case_number BIGINT NOT NULL,
    role TEXT NOT NULL,
    line BIGINT NOT NULL,
    sid BIGINT,
    record_id BIGINT,
    action TEXT NOT NULL,
    moved_from TEXT,
    moved_to TEXT NOT NULL,
    at BIGINT NOT NULL,
    moved_by TEXT,
    PRIMARY KEY (visa_case_number, role, line)
) @clustered;
