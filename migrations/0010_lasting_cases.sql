-- It is at an `await` step, so it may have no timer.
ALTER TABLE bq_cases ADD COLUMN awaits_event BIGINT NOT NULL DEFAULT 0;

-- The case that took it as an event, or from whose record it followed. That case's own retention keeps it.
ALTER TABLE bq_records ADD COLUMN kept_by TEXT;
-- As JSON: it is a replay of the record that it came from, and with which key.
ALTER TABLE bq_records ADD COLUMN replay TEXT;

-- For a replay.
ALTER TABLE bq_bulk_operations ADD COLUMN same_key BIGINT NOT NULL DEFAULT 0;
ALTER TABLE bq_bulk_operations ADD COLUMN anyway BIGINT NOT NULL DEFAULT 0;

-- The types of case that have a retention of their own. A type keeps its row when it leaves the configuration.
CREATE TABLE bq_retentions (name TEXT PRIMARY KEY, millis BIGINT NOT NULL);

-- What waits for one of these cases waits for its records too. Those before `first_open` are done.
CREATE TABLE bq_awaited_records (case_id TEXT PRIMARY KEY, first_open BIGINT NOT NULL);

-- Users' SQL reads this view, so its columns stay. It masks each seal, and quotes one that stands for a JSON number.
@sqlite
CREATE VIEW batchq_cases AS SELECT id, name AS type, key, status, step,
    CASE WHEN json_valid(progress) THEN json_extract(progress, '$.outcome') END AS outcome, parent,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch') AS opened_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', resolved_at / 1000.0, 'unixepoch') AS resolved_at,
    (WITH RECURSIVE masked (done, rest, is_cut) AS (
        SELECT '', body, 0
        UNION ALL
        SELECT done || substr(rest, 1, instr(rest, '<sealed ') - 1), substr(rest, instr(rest, '<sealed ')), 1
        FROM masked WHERE is_cut = 0 AND instr(rest, '<sealed ') > 0
        UNION ALL
        SELECT CASE WHEN substr(rest, 9, 1) = '>' THEN done || '<sealed '
                WHEN (length(replace(replace(done, '\\', ''), '\"', ''))
                    - length(replace(replace(replace(done, '\\', ''), '\"', ''), '"', ''))) % 2 = 1
                THEN done || '****' || substr(rest, 16, 4)
                ELSE rtrim(done, '-') || '"****' || substr(rest, 16, 4) || '"' END,
            substr(rest, instr(rest, '>') + 1), 0
        FROM masked WHERE is_cut = 1
    ) SELECT CASE WHEN json_valid(done || rest) THEN json_extract(done || rest, '$.data') END
    FROM masked WHERE instr(rest, '<sealed ') = 0) AS data
FROM bq_cases WHERE kind = 'user';
@postgres
CREATE VIEW batchq_cases AS SELECT id, name AS type, key, status, step,
    CAST(replace(progress, E'\\u0000', E'\\ufffd') AS json) ->> 'outcome' AS outcome, parent,
    to_timestamp(created_at / 1000.0) AS opened_at, to_timestamp(resolved_at / 1000.0) AS resolved_at,
    CAST(replace(CASE WHEN strpos(body, '<sealed ') = 0 THEN body ELSE
        replace(regexp_replace(translate(replace(
            regexp_replace(body, $$("(?:[^"\\]|\\.)*")|([-.0-9]*<sealed [^>]+>[-+.0-9eE]*)$$, E'\\1\x01\\2\x01', 'g'),
            E'\x01\x01', ''), E'\x01', '"'), '<sealed [^ >]+ ([0-9]{4}) [^>]*>', E'****\\1', 'g'), '<sealed >', '<sealed ')
    END, E'\\u0000', E'\\ufffd') AS jsonb) -> 'data' AS data
FROM bq_cases WHERE kind = 'user';
