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
