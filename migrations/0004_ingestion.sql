-- The file that opened a case, for as long as it is in the listener's folder, so that it opens no other.
CREATE TABLE bq_arrivals (
    listener TEXT NOT NULL,
    name TEXT NOT NULL,
    case_id TEXT NOT NULL,
    -- The version that a resolved case could not move away. A different one is a new arrival.
    left_behind TEXT,
    PRIMARY KEY (listener, name)
);

-- Why a listener's last look at its folder failed.
CREATE TABLE bq_listener_errors (listener TEXT PRIMARY KEY, error TEXT NOT NULL);

-- The unresolved cases for each table. The lowest number has its turn.
CREATE TABLE bq_load_lines (target TEXT NOT NULL, number BIGINT NOT NULL, PRIMARY KEY (target, number));
CREATE INDEX bq_load_lines_by_case ON bq_load_lines (number);

-- The newest case that has loaded each table.
CREATE TABLE bq_latest_loads (target TEXT PRIMARY KEY, number BIGINT NOT NULL);

CREATE TABLE bq_rejects (
    case_id TEXT NOT NULL REFERENCES bq_cases (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    file TEXT NOT NULL,
    line BIGINT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (case_id, position)
);
