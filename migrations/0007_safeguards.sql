-- The keys that have sealed this database's card numbers, by their ids alone. The last is the current one, and seals the
-- numbers whose last two digits are below its `boundary`. That is 100, unless a rotation is under way.
CREATE TABLE bq_keys (number @id, id TEXT NOT NULL, boundary BIGINT NOT NULL, since BIGINT NOT NULL);

-- How far an upgrade or a rotation has come through the tables: the table, and as JSON the key of its last row.
CREATE TABLE bq_resealing (is_upgrade BIGINT NOT NULL, at_table TEXT NOT NULL, after_row TEXT);
INSERT INTO bq_resealing (is_upgrade, at_table) SELECT 1, '' FROM bq_schema WHERE version > 0;

-- As JSON: the ids of the keys in a node's key file.
ALTER TABLE bq_nodes ADD COLUMN key_ids TEXT NOT NULL DEFAULT '[]';

-- The records that `erase` has deleted, which the books would otherwise miss.
CREATE TABLE bq_erased (id @id, page_id BIGINT);

-- About how much memory a record takes while it is worked on. Of an older one only the length is known.
ALTER TABLE bq_tickets ADD COLUMN weight BIGINT NOT NULL DEFAULT 4096;
UPDATE bq_tickets SET weight = (SELECT 64 * CAST(octet_length(payload) AS BIGINT) FROM bq_records r WHERE r.id = bq_tickets.id)
    WHERE kind <> 'visa' AND state NOT IN ('completed', 'skipped')
    AND (SELECT octet_length(payload) FROM bq_records r WHERE r.id = bq_tickets.id) > 256;

-- The processes that have begun to move a case on, and have not finished.
CREATE TABLE bq_case_attempts (case_id TEXT NOT NULL, process BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (case_id, process));

-- A window's key is a digest, which could be matched against every card number. With this before it, it is sealed too.
UPDATE bq_windows SET key = 'secret#' || key;

-- The version of its type's steps that a user's case has, so that one which no case has can be pruned.
ALTER TABLE bq_cases ADD COLUMN definition TEXT;
UPDATE bq_cases SET definition = substr(progress, length('{"definition":"') + 1, 12) WHERE kind = 'user';
CREATE INDEX bq_cases_by_definition ON bq_cases (definition) WHERE definition IS NOT NULL;
