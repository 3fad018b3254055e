-- What tells this database from a copy of it. @unlogged is spelt in src/store/schema.rs.
CREATE @unlogged TABLE bq_birthmark (id BIGINT PRIMARY KEY, mark TEXT NOT NULL);

-- As JSON: the schedules and listeners that a node runs, its configuration's fingerprints, and what keeps failing on it.
ALTER TABLE bq_nodes ADD COLUMN duties TEXT NOT NULL DEFAULT '[]';
ALTER TABLE bq_nodes ADD COLUMN config TEXT NOT NULL DEFAULT '{"definitions":{}}';
ALTER TABLE bq_nodes ADD COLUMN troubles TEXT NOT NULL DEFAULT '[]';

-- The configuration file that has the schedule, so that only a node with that file can say that it was removed.
ALTER TABLE bq_schedules ADD COLUMN defined_in TEXT;

-- The newest item that has been applied. An older one no longer changes the dispute's facts.
ALTER TABLE bq_disputes ADD COLUMN newest_sid BIGINT;
UPDATE bq_disputes SET newest_sid = (SELECT max(sid) FROM bq_history h
    WHERE h.visa_case_number = bq_disputes.visa_case_number AND h.role = bq_disputes.role) WHERE moves > 0;

-- For a failed record, the deadline of what its key names: its dispute's date to respond by.
ALTER TABLE bq_tickets ADD COLUMN key_deadline BIGINT;
UPDATE bq_tickets SET key_deadline = (SELECT min(d.respond_by) FROM bq_records r, bq_disputes d
    WHERE r.id = bq_tickets.id AND d.visa_case_number = CAST(bq_tickets.key AS BIGINT)
    AND r.payload LIKE '{"role":"' || d.role || '"%') WHERE state = 'failed' AND kind = 'visa';
CREATE INDEX bq_tickets_failed_by_key ON bq_tickets (key) WHERE state = 'failed' AND kind = 'visa';
CREATE INDEX bq_tickets_failed_key_deadline ON bq_tickets (cause, key_deadline)
    WHERE state = 'failed' AND key_deadline IS NOT NULL;

-- The queue types whose reads have been failing, and since when. They hold their connection's new records back.
CREATE TABLE bq_failing_reads (schedule TEXT PRIMARY KEY, since BIGINT NOT NULL);

-- A large `queue add`. It is stored part by part, and counts only once it is complete.
CREATE TABLE bq_additions (
    id @serial,
    queue TEXT NOT NULL,
    -- JSON: what its records share.
    terms TEXT NOT NULL,
    at BIGINT NOT NULL,
    complete BIGINT NOT NULL
);
CREATE TABLE bq_addition_parts (
    id @serial,
    addition_id BIGINT NOT NULL REFERENCES bq_additions (id) ON DELETE CASCADE,
    records TEXT NOT NULL
);
CREATE INDEX bq_addition_parts_in_order ON bq_addition_parts (addition_id, id);

CREATE INDEX bq_cases_resolved ON bq_cases (resolved_at) WHERE resolved_at IS NOT NULL;

-- Each node's answer, as JSON, to the reload with this number.
CREATE TABLE bq_reload_answers (
    node BIGINT NOT NULL,
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (node, number)
);

-- As JSON: what a record's handler last gave.
ALTER TABLE bq_tickets ADD COLUMN result TEXT;
-- The record whose end queued this one.
ALTER TABLE bq_records ADD COLUMN came_from BIGINT;
CREATE INDEX bq_records_by_origin ON bq_records (came_from) WHERE came_from IS NOT NULL;
-- How many of an addition's records were repeats. Its `complete` is 2 once every part is queued.
ALTER TABLE bq_additions ADD COLUMN dropped BIGINT NOT NULL DEFAULT 0;

-- As JSON: the days that are to be done again, and the slots that a run did not do.
ALTER TABLE bq_schedules ADD COLUMN reruns TEXT NOT NULL DEFAULT '[]';
ALTER TABLE bq_runs ADD COLUMN missed_slots TEXT NOT NULL DEFAULT '[]';
-- 1 where `stop --all` made the stop.
ALTER TABLE bq_stops ADD COLUMN with_all BIGINT NOT NULL DEFAULT 0;

-- The select's row, as JSON; and for a job that repeats, when the key's last record was done.
ALTER TABLE bq_job_keys ADD COLUMN selected TEXT;
ALTER TABLE bq_job_keys ADD COLUMN done_at BIGINT;

-- As JSON: what the connection's `fields` have copied.
ALTER TABLE bq_disputes ADD COLUMN fields TEXT;

-- Users' own cases. These columns repeat what their progress says, so that they can be found by it.
ALTER TABLE bq_cases ADD COLUMN key TEXT;
ALTER TABLE bq_cases ADD COLUMN parent TEXT;
ALTER TABLE bq_cases ADD COLUMN step TEXT;
ALTER TABLE bq_cases ADD COLUMN since BIGINT;
ALTER TABLE bq_cases ADD COLUMN wake_at BIGINT;
ALTER TABLE bq_cases ADD COLUMN awaits TEXT;
ALTER TABLE bq_cases ADD COLUMN task BIGINT;
ALTER TABLE bq_cases ADD COLUMN concern TEXT;
ALTER TABLE bq_cases ADD COLUMN due BIGINT;
-- As JSON: its data and history, which a list does not read.
ALTER TABLE bq_cases ADD COLUMN body TEXT;
CREATE INDEX bq_cases_by_key ON bq_cases (key, name, position) WHERE key IS NOT NULL;
CREATE INDEX bq_cases_by_parent ON bq_cases (parent, position) WHERE parent IS NOT NULL;
CREATE INDEX bq_cases_by_step ON bq_cases (name, step, position) WHERE step IS NOT NULL;
CREATE INDEX bq_cases_by_stay ON bq_cases (name, step, since) WHERE step IS NOT NULL;
CREATE INDEX bq_cases_timed ON bq_cases (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX bq_cases_waiting ON bq_cases (awaits) WHERE awaits IS NOT NULL;
CREATE INDEX bq_cases_of_concern ON bq_cases (concern, name, position) WHERE concern IS NOT NULL;

-- Something has happened to this case, or to a record that it waits for.
CREATE TABLE bq_wakings (id @serial, case_id TEXT NOT NULL, at BIGINT NOT NULL);
CREATE TABLE bq_step_tallies (name TEXT NOT NULL, step TEXT NOT NULL, present BIGINT NOT NULL, PRIMARY KEY (name, step));
-- Each version of a type's section that a case has been opened with, as JSON.
CREATE TABLE bq_case_definitions (fingerprint TEXT PRIMARY KEY, definition TEXT NOT NULL);
-- The records that are to take an action on a case which has not got there yet.
CREATE TABLE bq_early_records (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    record_id BIGINT NOT NULL,
    since BIGINT NOT NULL,
    -- The case, once it has ended without the action.
    ended TEXT,
    PRIMARY KEY (name, key, record_id)
);

-- Where a flow's batch run keeps what must outlive a crash. One without a case is swept away.
-- `held` is the sum of its chunks' `size`.
CREATE TABLE bq_shelves (id @serial, case_id TEXT REFERENCES bq_cases (id) ON DELETE SET NULL, held BIGINT NOT NULL);
CREATE INDEX bq_shelves_by_case ON bq_shelves (case_id);
-- Part 0 is the source's rows, and part n those for the nth destination. A chunk is JSON.
CREATE TABLE bq_shelved_rows (
    shelf BIGINT NOT NULL,
    part BIGINT NOT NULL,
    number BIGINT NOT NULL,
    size BIGINT NOT NULL,
    chunk TEXT NOT NULL,
    PRIMARY KEY (shelf, part, number)
);
-- In the next two, shelf 0 is that of records and single rows.
-- What a call or a window has given a row that is not through yet, as JSON.
CREATE TABLE bq_memos (
    shelf BIGINT NOT NULL,
    row_name TEXT NOT NULL,
    step TEXT NOT NULL,
    given TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (shelf, row_name, step)
);
-- A key's running totals before and after the rows of one instant, as JSON. The key is a digest.
CREATE TABLE bq_windows (
    shelf BIGINT NOT NULL,
    key TEXT NOT NULL,
    at BIGINT NOT NULL,
    totals TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (shelf, key, at)
);
CREATE INDEX bq_windows_expiring ON bq_windows (expires_at) WHERE shelf = 0;

-- What each listener has taken, and the requests that it has refused, since a node first ran it.
CREATE TABLE bq_listeners (
    listener TEXT PRIMARY KEY,
    since BIGINT NOT NULL,
    received BIGINT NOT NULL,
    last_at BIGINT,
    refused BIGINT NOT NULL,
    last_refusal TEXT
);
-- The node that listens while the others stand by. A seat is a listener's name, with a host's if each host has one.
CREATE TABLE bq_listener_seats (seat TEXT PRIMARY KEY, node TEXT NOT NULL);
-- The deliveries that have become records. The identity and the content are digests, and the records a JSON list.
CREATE TABLE bq_deliveries (
    listener TEXT NOT NULL,
    identity TEXT NOT NULL,
    content TEXT,
    first_record BIGINT NOT NULL,
    records TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (listener, identity)
);
CREATE INDEX bq_deliveries_by_age ON bq_deliveries (at);

-- A digest of each file that a case has taken, so that the same content is known when it comes again.
CREATE TABLE bq_contents (
    case_id TEXT NOT NULL REFERENCES bq_cases (id) ON DELETE CASCADE,
    file TEXT NOT NULL,
    listener TEXT NOT NULL,
    digest TEXT NOT NULL
);
CREATE INDEX bq_contents_by_case ON bq_contents (case_id);
CREATE INDEX bq_contents_by_digest ON bq_contents (listener, digest);

-- What is known of each attention item while it lasts, as JSON. Those that stand at an upgrade are sent once more.
DROP TABLE bq_alerts;
CREATE TABLE bq_alerts (id TEXT PRIMARY KEY, life TEXT NOT NULL);

-- An action that waits for a second operator. The plan is JSON.
CREATE TABLE bq_approvals (
    id @serial,
    status TEXT NOT NULL,
    proposed_by TEXT NOT NULL,
    proposed_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    reason TEXT,
    title TEXT NOT NULL,
    plan TEXT NOT NULL,
    decided_by TEXT,
    decided_at BIGINT
);
CREATE INDEX bq_approvals_pending ON bq_approvals (expires_at) WHERE status = 'pending';

-- How many records an entry was about; and as JSON, part by part, which.
ALTER TABLE bq_audit ADD COLUMN records BIGINT;
CREATE TABLE bq_audit_records (entry BIGINT NOT NULL, part BIGINT NOT NULL, records TEXT NOT NULL, PRIMARY KEY (entry, part));
CREATE INDEX bq_audit_by_time ON bq_audit (at);
CREATE INDEX bq_audit_remarks ON bq_audit (target, id) WHERE action IN ('note', 'work take', 'work release');
ALTER TABLE bq_orders ADD COLUMN audit_entry BIGINT;

-- What a payload was before an operator first edited it.
ALTER TABLE bq_records ADD COLUMN original_payload TEXT;

-- For a person's move: why, and as JSON what an undo puts back.
ALTER TABLE bq_history ADD COLUMN reason TEXT;
ALTER TABLE bq_history ADD COLUMN stood TEXT;
ALTER TABLE bq_disputes ADD COLUMN flag_reason TEXT;
ALTER TABLE bq_disputes ADD COLUMN last_four TEXT;
ALTER TABLE bq_disputes ADD COLUMN opened_at BIGINT;
UPDATE bq_disputes SET opened_at = coalesce((SELECT at FROM bq_history h
    WHERE h.visa_case_number = bq_disputes.visa_case_number AND h.role = bq_disputes.role AND h.line = 1), assigned_at);
CREATE INDEX bq_disputes_flagged ON bq_disputes (visa_case_number, role) WHERE flagged = 1;

-- The words that a dispute is found by. They are added after it is written, so a search also reads the unlisted ones.
CREATE TABLE bq_dispute_words (
    word TEXT NOT NULL,
    visa_case_number BIGINT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (word, visa_case_number, role)
) @clustered;
ALTER TABLE bq_disputes ADD COLUMN listed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX bq_disputes_unlisted ON bq_disputes (visa_case_number, role) WHERE listed = 0;

-- What became of records. `growth` is the change in the number of unfinished ones.
ALTER TABLE bq_throughput ADD COLUMN queued BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_throughput ADD COLUMN completed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_throughput ADD COLUMN skipped BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_throughput ADD COLUMN failed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_throughput ADD COLUMN requeued BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_throughput ADD COLUMN growth BIGINT NOT NULL DEFAULT 0;
-- The same for each minute, once the spans are too old to give a rate. It is never pruned.
CREATE TABLE bq_figures (
    at BIGINT NOT NULL,
    queue TEXT NOT NULL,
    queued BIGINT NOT NULL,
    completed BIGINT NOT NULL,
    skipped BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    requeued BIGINT NOT NULL,
    growth BIGINT NOT NULL,
    PRIMARY KEY (at, queue)
) @clustered;
-- How many left an assignment within its service level, or after it, in each minute.
CREATE TABLE bq_level_figures (
    at BIGINT NOT NULL,
    name TEXT NOT NULL,
    met BIGINT NOT NULL,
    missed BIGINT NOT NULL,
    PRIMARY KEY (at, name)
) @clustered;
INSERT INTO bq_counters (name, value)
    SELECT 'figures since', at FROM (SELECT max(updated_at) AS at FROM bq_tickets) AS latest WHERE at IS NOT NULL;
