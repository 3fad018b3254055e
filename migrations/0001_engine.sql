-- Times are milliseconds since the Unix epoch. Every name starts with bq_, because users keep tables here too.
-- @serial, @id and @clustered are spelt for each database in src/store/schema.rs.

CREATE TABLE bq_counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);

-- What a record is. It never changes, so its payload and indexes are written once.
CREATE TABLE bq_records (
    id @id,
    key TEXT,
    case_id TEXT,
    page_id BIGINT,
    payload TEXT NOT NULL,
    queued_by TEXT,
    access_group TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX bq_records_by_key ON bq_records (key) WHERE key IS NOT NULL;
CREATE INDEX bq_records_by_case ON bq_records (case_id, id) WHERE case_id IS NOT NULL;

-- Where a record stands: one narrow row, rewritten at each change of state.
CREATE TABLE bq_tickets (
    id @id,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    -- 0, or the part of the queue that belongs to one Batch Job case or one node.
    lane BIGINT NOT NULL,
    key TEXT,
    -- Its order within its key where that is not its id: a Visa record's SID.
    rank BIGINT,
    -- Its place in its key's line: -1 when it is its turn, else its order. NULL when it is in no line.
    place BIGINT,
    state TEXT NOT NULL,
    run_at BIGINT,
    attempts BIGINT NOT NULL,
    -- The attempts since the last requeue.
    tries BIGINT NOT NULL,
    crashes BIGINT NOT NULL,
    claim BIGINT,
    cause TEXT,
    error TEXT,
    note TEXT,
    after_case TEXT,
    requeue_id BIGINT,
    deadline BIGINT,
    updated_at BIGINT NOT NULL
);
CREATE INDEX bq_tickets_by_state ON bq_tickets (queue, state, lane, id);
CREATE INDEX bq_tickets_in_line ON bq_tickets (queue, key, place) WHERE place IS NOT NULL;
CREATE INDEX bq_tickets_delayed ON bq_tickets (run_at) WHERE state = 'delayed';
CREATE INDEX bq_tickets_after_case ON bq_tickets (after_case, id) WHERE after_case IS NOT NULL;
CREATE INDEX bq_tickets_paced ON bq_tickets (requeue_id, rank, id) WHERE state = 'parked' AND requeue_id IS NOT NULL;
CREATE INDEX bq_tickets_failed ON bq_tickets (cause, id) WHERE state = 'failed';
CREATE INDEX bq_tickets_failed_when ON bq_tickets (cause, updated_at) WHERE state = 'failed';
CREATE INDEX bq_tickets_failed_deadline ON bq_tickets (cause, deadline) WHERE state = 'failed' AND deadline IS NOT NULL;

-- Failed attempts, and crashes (whose attempt is NULL).
CREATE TABLE bq_attempts (
    id @serial,
    record_id BIGINT NOT NULL,
    attempt BIGINT,
    at BIGINT NOT NULL,
    node TEXT NOT NULL,
    cause TEXT NOT NULL,
    error TEXT NOT NULL
);
CREATE INDEX bq_attempts_by_record ON bq_attempts (record_id, id);

-- A count is the sum over the shards, which keep PostgreSQL's writers from queueing on one row.
CREATE TABLE bq_tallies (
    queue TEXT NOT NULL,
    lane BIGINT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT NOT NULL,
    shard BIGINT NOT NULL,
    present BIGINT NOT NULL,
    pruned BIGINT NOT NULL,
    PRIMARY KEY (queue, lane, kind, state, cause, shard)
) @clustered;

-- How many of a lane's records finished in the five seconds from `at`: the source of rates.
CREATE TABLE bq_throughput (
    at BIGINT NOT NULL,
    queue TEXT NOT NULL,
    lane BIGINT NOT NULL,
    shard BIGINT NOT NULL,
    finished BIGINT NOT NULL,
    PRIMARY KEY (at, queue, lane, shard)
) @clustered;

CREATE TABLE bq_stops (target TEXT PRIMARY KEY, stopped_by TEXT NOT NULL, at BIGINT NOT NULL, reason TEXT);

-- The rate limit and the breaker of a lane, shared by all nodes.
CREATE TABLE bq_throttles (
    queue TEXT NOT NULL,
    lane BIGINT NOT NULL,
    free_at_micros BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    paused_until BIGINT,
    PRIMARY KEY (queue, lane)
);

CREATE TABLE bq_nodes (
    id BIGINT PRIMARY KEY,
    host TEXT NOT NULL,
    name TEXT NOT NULL,
    types TEXT NOT NULL,
    queues TEXT NOT NULL,
    version TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    heartbeat_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE bq_schedules (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    next_at BIGINT,
    requested_by TEXT,
    created_at BIGINT NOT NULL
);

CREATE TABLE bq_runs (
    id @serial,
    schedule TEXT NOT NULL,
    slot BIGINT,
    fired_at BIGINT NOT NULL,
    missed BIGINT NOT NULL,
    requested_by TEXT,
    case_id TEXT,
    record_id BIGINT
);
CREATE INDEX bq_runs_by_schedule ON bq_runs (schedule, id);
CREATE INDEX bq_runs_by_age ON bq_runs (fired_at);

CREATE TABLE bq_cases (
    position @serial,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    error TEXT,
    -- JSON that belongs to the case's workload.
    progress TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    resolved_at BIGINT
);
CREATE INDEX bq_cases_by_kind ON bq_cases (kind, position);
CREATE INDEX bq_cases_by_status ON bq_cases (status, kind, position);
CREATE INDEX bq_cases_by_name ON bq_cases (kind, name, position);

-- An operator's retry, hold or dismissal of a fixed set of records, and its receipt.
CREATE TABLE bq_orders (
    id @serial,
    action TEXT NOT NULL,
    what TEXT NOT NULL,
    ordered_by TEXT NOT NULL,
    at BIGINT NOT NULL,
    note TEXT,
    not_before BIGINT,
    rate TEXT,
    free_at_micros BIGINT NOT NULL DEFAULT 0,
    total BIGINT NOT NULL,
    changed BIGINT NOT NULL DEFAULT 0,
    passed_over BIGINT NOT NULL DEFAULT 0,
    completed BIGINT NOT NULL DEFAULT 0,
    failed_again BIGINT NOT NULL DEFAULT 0,
    skipped BIGINT NOT NULL DEFAULT 0
);

-- What is left to do of an order. Any node carries on if its operator is cut off.
CREATE TABLE bq_order_parts (
    order_id BIGINT NOT NULL,
    part BIGINT NOT NULL,
    records TEXT NOT NULL,
    PRIMARY KEY (order_id, part)
);

CREATE TABLE bq_audit (
    id @serial,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    reason TEXT,
    result TEXT NOT NULL
);

-- The attention items that have been sent, so that each is sent once. `place` is empty, unless the item is about
-- the files of one host.
CREATE TABLE bq_alerts (place TEXT NOT NULL, item TEXT NOT NULL, PRIMARY KEY (place, item));
