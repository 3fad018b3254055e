-- bq_memos is now the journal of flows' effects. `row_name` is a record's id or a batch run's row, `step` starts with
-- an underscore, and `given` is the whole entry. A row with another `step` goes by the step's position: only the
-- configuration can tell which step that is, so src/flows/upgrade.rs converts it.
DELETE FROM bq_memos WHERE shelf = 0 AND row_name LIKE 'one-%';
DELETE FROM bq_memos WHERE shelf = 0 AND row_name LIKE 'DF-%'
  AND NOT EXISTS (SELECT 1 FROM bq_shelves s WHERE row_name LIKE s.case_id || '.' || s.id || '.%');
-- An empty `step` marks a record or a run whose calls may have been attempted, and is still to be converted.
INSERT INTO bq_memos (shelf, row_name, step, given, at)
SELECT 0, CAST(id AS VARCHAR), '', '[]', updated_at FROM bq_tickets
WHERE kind IN ('message', 'task', 'tracker') AND state NOT IN ('completed', 'skipped')
  AND (attempts > 0 OR crashes > 0 OR cause IS NOT NULL OR state IN ('running', 'cancelled')
       OR CAST(id AS VARCHAR) IN (SELECT substr(row_name, 1, length(row_name) - length(ltrim(row_name, '0123456789')))
                               FROM bq_memos));
INSERT INTO bq_memos (shelf, row_name, step, given, at)
SELECT id, case_id, '', '[]', 0 FROM bq_shelves WHERE case_id IS NOT NULL;
CREATE INDEX bq_memos_to_convert ON bq_memos (row_name) WHERE step = '';

-- The case that a batch run has opened for each key. The key is a digest, with the type of case.
CREATE TABLE bq_run_cases (shelf BIGINT NOT NULL, key TEXT NOT NULL, case_id TEXT NOT NULL, PRIMARY KEY (shelf, key));
