-- Stored JSON gets the fields that an earlier format did not write, with the values that their absence meant.
-- It is changed as text: a sealed card number is not valid JSON, and nothing here cuts one. A field's place in its
-- object does not matter. @position(text, part) is spelt in src/store/schema.rs, and is 0 if the part is not there.

-- An ingestion's source was named after its listener, whose name its progress starts with.
UPDATE bq_cases SET progress = replace(progress, '"source":null,', '')
    WHERE kind = 'ingest' AND @position(progress, '"source":null,') > 0;
UPDATE bq_cases SET progress = '{"source":'
        || substr(progress, length('{"listener":') + 1, @position(progress, '",') + 1 - length('{"listener":'))
        || substr(progress, 2)
    WHERE kind = 'ingest' AND @position(progress, '"source":') = 0;
UPDATE bq_cases SET progress = '{"sightings":[],' || substr(progress, 2)
    WHERE kind = 'ingest' AND @position(progress, '"sightings":') = 0;
UPDATE bq_cases SET progress = '{"warnings":[],' || substr(progress, 2)
    WHERE kind = 'ingest' AND @position(progress, '"warnings":') = 0;
UPDATE bq_cases SET progress = '{"anyway":false,"has_other_content":false,"had_effects":false,"contents":[],'
        || substr(progress, 2)
    WHERE kind = 'ingest' AND @position(progress, '"anyway":') = 0;

-- A read of Visa's queue in format 4.
UPDATE bq_cases SET progress = '{"may_have_more":false,"was_refused":false,' || substr(progress, 2)
    WHERE kind = 'visa' AND @position(progress, '"was_refused":') = 0;

-- A job's and a run's progress hold users' parameters, which may have any name. So their format is told by their end.
UPDATE bq_cases SET progress = '{"parameters":{"set":{},' || substr(progress, length('{"parameters":{') + 1)
    WHERE kind = 'job' AND @position(progress, '"set":{') = 0;
UPDATE bq_cases SET progress = '{"is_reopened":false,' || substr(progress, 2)
    WHERE kind = 'job' AND progress NOT LIKE '%,"is_reopened":false}' AND progress NOT LIKE '%,"is_reopened":true}';

-- In format 5 a run's progress ended with `outage_since`. It has `counts`, and may have `counts_before`.
UPDATE bq_cases SET progress = replace(progress, ']},"changes":{"inserted":', '],"refused":0,"files":{},"calls":0},"changes":{"inserted":')
    WHERE kind = 'flow' AND progress NOT LIKE '%,"anyway":false}' AND progress NOT LIKE '%,"anyway":true}'
    AND @position(progress, ']},"counts_before":{') > 0;
UPDATE bq_cases SET progress = '{"finished":[],"reservations":{},"anyway":false,'
        || substr(replace(progress, ']},"counts_before":', '],"refused":0,"files":{},"calls":0},"counts_before":'), 2)
    WHERE kind = 'flow' AND progress NOT LIKE '%,"anyway":false}' AND progress NOT LIKE '%,"anyway":true}';

-- A chunk of a run's source in format 5: its file's name, then `spelling`, and only then `lines` and the rows.
UPDATE bq_shelved_rows SET chunk = '{"entry":0,'
        || replace(substr(chunk, 2, @position(chunk, ',"lines":[') - 2), '"has_both_marks":', '"points_may_group":')
        || substr(chunk, @position(chunk, ',"lines":['))
    WHERE part = 0 AND substr(chunk, @position(chunk, ',"spelling":') - 1, 1) = '"';

UPDATE bq_alerts SET life = '{"clears":"InTime",' || substr(life, 2) WHERE @position(life, '"clears":') = 0;

-- Tables and columns get the names that the code has for them.
ALTER TABLE bq_shelves RENAME TO bq_spills;
ALTER TABLE bq_shelved_rows RENAME TO bq_spilled_rows;
ALTER TABLE bq_memos RENAME TO bq_journal;
ALTER TABLE bq_wakings RENAME TO bq_case_signals;
ALTER TABLE bq_listener_seats RENAME TO bq_listener_leases;
ALTER TABLE bq_orders RENAME TO bq_bulk_operations;
ALTER TABLE bq_order_parts RENAME TO bq_bulk_parts;
ALTER TABLE bq_spilled_rows RENAME COLUMN shelf TO spill;
ALTER TABLE bq_journal RENAME COLUMN shelf TO spill;
ALTER TABLE bq_windows RENAME COLUMN shelf TO spill;
ALTER TABLE bq_run_cases RENAME COLUMN shelf TO spill;
ALTER TABLE bq_listener_leases RENAME COLUMN seat TO lease;
ALTER TABLE bq_bulk_parts RENAME COLUMN order_id TO operation_id;
ALTER TABLE bq_alerts RENAME COLUMN life TO state;
ALTER TABLE bq_nodes RENAME COLUMN duties TO tasks;
