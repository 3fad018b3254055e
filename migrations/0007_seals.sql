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
