//! Tables, files, cases and other flows.

use serde_json::json;

use super::{completed, failed, steps};
use crate::support::{Backend, Site, assert_has};

on_both_databases!(
    a_table_gets_the_same_values_in_a_run_and_from_records,
    a_row_goes_to_all_destinations_or_to_none,
    a_row_that_the_database_refuses_fails_alone,
    a_file_is_whole_and_safe_in_a_spreadsheet,
);

fn a_table_gets_the_same_values_in_a_run_and_from_records(site: Site) {
    let other = site.second_database();
    let own_types = if other.backend == Backend::Sqlite {
        "doc TEXT, tags TEXT, at TEXT"
    } else {
        "doc JSONB, tags TEXT[], at TIMESTAMPTZ"
    };
    for database in [&site.database, &other] {
        database.sql(&format!(
            r#"CREATE TABLE t (id BIGINT, "Is On" BOOLEAN, day DATE, note TEXT, kept TEXT DEFAULT 'kept', {own_types})"#
        ));
    }
    site.database.sql("CREATE TABLE old (id BIGINT); INSERT INTO old VALUES (1), (2)");
    site.configure(&format!(
        r#"[access_groups.crm]
        database = '{}'
        timezone = "Asia/Tokyo"
        [flows.F]
        select = "SELECT 1 AS id, 'first' AS note UNION ALL SELECT 2, 'gone' UNION ALL SELECT 1, 'it''s \\ last' UNION ALL SELECT 3, NULL"
        steps = [{{ set = {{ is_on = "id == 1", day = "'24 March 2026'", doc = "{{ a: id }}", tags = "['x,\"y', null]", at = "'2026-03-24 09:00'" }} }}]
        to = [
          {{ table = "t", key = "id", when = "id != 2" }}, {{ table = "old", key = "id", operation = "delete", when = "note == 'gone'" }},
          {{ table = "t", key = "id", access_group = "crm", when = "id != 2" }},
        ]
        [queues.q]
        handler = {{ flow = "F" }}"#,
        other.url
    ));
    let check = |mode: &str| {
        for database in [&site.database, &other] {
            let rows = database.sql(r#"SELECT id, CASE WHEN "Is On" THEN 'on' ELSE 'off' END, day, note, kept, doc ->> 'a' FROM t ORDER BY id"#);
            let rows: Vec<_> = rows.iter().map(|row| row.join(" ")).collect();
            assert_eq!(rows, [r"1 on 2026-03-24 it's \ last kept 1", "3 off 2026-03-24 NULL kept 3"], "{mode}");
        }
        if other.backend == Backend::Postgres {
            assert_eq!(
                other.sql("SELECT tags[1], tags[2], at AT TIME ZONE 'UTC' FROM t")[0],
                ["x,\"y", "NULL", "2026-03-24 00:00:00"],
                "{mode}"
            );
        }
        assert_eq!(site.database.column("SELECT id FROM old"), ["1"], "{mode}");
        site.database.sql("INSERT INTO old VALUES (2)");
        [&site.database, &other].iter().for_each(|database| drop(database.sql("DELETE FROM t")));
    };
    completed(site.batch("F"));
    check("batch");
    let rows = [(1, json!("first")), (2, json!("gone")), (1, json!(r"it's \ last")), (3, json!(null))];
    assert_eq!(
        site.add_lines("q", rows.map(|(id, note)| format!("{}\n", json!({ "id": id, "note": note }))).concat())
            .wait()
            .code,
        Some(0)
    );
    site.drain();
    check("real time");
}

fn a_row_goes_to_all_destinations_or_to_none(site: Site) {
    site.database.sql("CREATE TABLE a (id BIGINT); CREATE TABLE b (id BIGINT, twice BIGINT)");
    site.configure(
        r#"[flows.F]
        select = "SELECT 1 AS id, 'x' AS name UNION ALL SELECT 2, 'y' UNION ALL SELECT 3, NULL UNION ALL SELECT 4, 'x'"
        tolerance = 2
        to = [{ table = "a" }, { flow = "Next" }, { case = "c" }]
        [flows.Next]
        steps = [{ reject_if = "id == 2" }, { set = { twice = "id * 2" } }]
        to = [{ table = "b" }]
        [cases.c]
        prefix = "C"
        key = "name"
        steps = [{ wait = "1d" }]"#,
    );
    let run = completed(site.batch("F"));
    assert_eq!(
        (steps(&run), &run["steps"][0]["step"]),
        (vec![[3, 2, 1], [2, 2, 0]], &json!("Next: reject if id == 2"))
    );
    assert_has(&run["rejects"][1], &["the data has no key"]);
    assert_eq!(site.rows("SELECT a.id, twice FROM a LEFT JOIN b ON a.id = b.id ORDER BY a.id"), ["1 2", "4 8"]);
    assert_eq!(site.list("case list --kind user").len(), 1, "a key has one open case");
    assert_eq!(site.shown("C-1")["data"], json!({ "id": 1, "name": "x" }));
}

fn a_row_that_the_database_refuses_fails_alone(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT CHECK (id <> 2))");
    site.configure(
        "[flows.F]\nselect = 'SELECT 1 AS id UNION ALL SELECT 2'\nto = [{ queue = 'next' }, { table = 't' }]
         [queues.q]\nmax_attempts = 1\nhandler = { flow = 'F' }\n[queues.next]\nhandler = { sql = 'SELECT 1' }",
    );
    failed(site.batch("F"), &["refused 1 row", "row 2", "constraint"]);
    assert_eq!(site.add_lines("q", "{\"id\":1}\n{\"id\":2}\n[3]\n{\"id\":4}\n").wait().code, Some(0));
    site.drain();
    let (failed, done) = ("Error - Retry limit exceeded", "Completed - 1");
    assert_eq!(
        site.outcomes(),
        [done, &format!("{failed} sql-error 1"), &format!("{failed} row-rejected 1"), done, done, done]
    );
    assert_eq!(site.rows("SELECT id FROM t ORDER BY id"), ["1", "4"]);
}

fn a_file_is_whole_and_safe_in_a_spreadsheet(site: Site) {
    site.configure(
        r#"[flows.F]
        select = """SELECT -5 AS n, '=cmd()' AS "+text" UNION ALL SELECT 2, '-1.5' UNION ALL SELECT 3, 'a,"b";@c' UNION ALL SELECT 4, NULL"""
        parameters = ["part"]
        to = [{ file = "out/{{ part }}.csv" }, { file = "out/all.jsonl", fields = ["n"] }, { file = "out/none.csv", fields = ["n"], when = "n > 9", if_exists = "replace" }]
        [queues.q]
        handler = { flow = "Each" }
        [flows.Each]
        to = [{ file = "each/row.csv" }]"#,
    );
    site.write("out/none.csv", "yesterday's");
    completed(site.batch("F --set part=../up"));
    assert_eq!(site.read("out/..%2Fup.csv"), "n,'+text\n-5,'=cmd()\n2,-1.5\n3,\"a,\"\"b\"\";'@c\"\n4,\n");
    assert_eq!(
        (site.read("out/all.jsonl").lines().next(), site.read("out/none.csv").as_str()),
        (Some(r#"{"n":-5}"#), "n\n")
    );
    assert_eq!(std::fs::read_dir(site.path("out")).unwrap().count(), 3, "no draft is left");
    let id = site.json(r#"queue add q {"a":1}"#)["id"].as_str().unwrap().to_owned();
    site.drain();
    assert_eq!(site.read(&format!("each/row.{id}.csv")), "a\n1\n");
}
