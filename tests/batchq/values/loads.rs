//! One pipeline from a file to a table: a harmless addition to a flow changes nothing, and no column goes unnoticed.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    ingestion::manifest,
    support::{Backend, Site, assert_has, postgres::free_port, wait_until},
};

on_both_databases!(
    a_harmless_addition_changes_nothing,
    an_unknown_column_is_refused_in_every_mode,
    the_flows_of_one_manifest_may_have_steps,
    rows_and_records_have_all_their_columns,
    one_time_is_one_value_however_it_is_spelt,
    a_flow_answers_for_the_columns_of_one_that_it_calls,
    a_file_that_has_grown_is_loaded_again_unless_a_step_could_tell,
    a_stopped_load_is_one_item,
    a_retried_loads_stages_follow_one_another,
);

const LISTENER: &str = "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\nduplicates = 'accept'\n";

/// None of them alters a row.
const ADDITIONS: [&str; 6] = [
    "",
    "types = { amount = 'decimal' }",
    "steps = [{ filter = 'absent ?? true' }]",
    "steps = [{ call = { sql = 'SELECT 1', params = [] }, as = 'one' }]",
    "staging = false",
    "staging = false\nsteps = [{ set = { one = '1' } }]",
];

struct Load {
    settings: &'static str,
    /// Each with the count that its manifest gives it.
    files: &'static [(&'static str, usize)],
    /// The table's rows afterwards, or words of the error.
    result: Result<&'static str, &'static [&'static str]>,
    /// Each one's line, and words of its reason.
    rejects: &'static [(i64, &'static str)],
}

const fn loads(settings: &'static str, files: &'static [(&'static str, usize)], rows: &'static str) -> Load {
    Load { settings, files, result: Ok(rows), rejects: &[] }
}

const fn fails(
    settings: &'static str,
    files: &'static [(&'static str, usize)],
    words: &'static [&'static str],
) -> Load {
    Load { settings, files, result: Err(words), rejects: &[] }
}

const BEFORE: &str = "1 100 old; 2 200 old";

const LOADS: &[Load] = &[
    fails("", &[("id,amuont\n1,5", 1)], &["unknown column `amuont`", "`ignore`"]),
    fails("", &[("{\"id\":1}\n{\"id\":2,\"amuont\":5}", 2)], &["unknown column `amuont`"]),
    fails("", &[("id,amuont", 0)], &["unknown column `amuont`"]),
    fails("", &[("amount,note\n5,a", 1)], &["missing column `id`"]),
    fails("columns = { no = 'id' }", &[("no,id\n1,2", 1)], &["unknown column `id`"]),
    fails("columns = { sum = 'amuont' }", &[("id,sum\n1,2", 1)], &["`amuont`", "nearest is `amount`"]),
    fails("filter = { country = 'GB' }", &[("id\n1", 1)], &["no column `country`"]),
    fails("", &[("id\n1", 2)], &["count mismatch", "holds 1 record"]),
    loads("ignore = ['extra', 'note']", &[("id,Extra,note,amount\n1,x,y,5", 1)], "1 500 old; 2 200 old"),
    loads("ignore = '*'", &[("id,extra,amount\n1,x,5", 1)], "1 500 old; 2 200 old"),
    loads(
        "columns = { 'Cust No' = 'id' }\nignore = 'id'",
        &[("cust_no,id\n3,9", 1)],
        "1 100 old; 2 200 old; 3 NULL NULL",
    ),
    loads(
        "filter = { amount = '> 1000' }",
        &[("id,amount\n1,1.500\n2,\"2.000,50\"\n3,5", 3)],
        "1 150000 old; 2 200050 old",
    ),
    fails("", &[("id,amount\n1,1.250 €\n2,900 €", 2)], &["is ambiguous", "`decimal_mark`"]),
    // A column that a file lacks is left as it is, whatever the file before it had.
    loads("", &[("id,amount,note\n1,,", 1), ("id,note\n2, new ", 1)], "1 NULL NULL; 2 200  new "),
    loads("", &[("{\"id\":1}\n{\"id\":2,\"note\":\"\"}", 2)], "1 100 NULL; 2 200 "),
    loads(
        "operation = 'replace'\nfilter = { country = ['GB'] }",
        &[("id,country\n1,gb\n2, GB \n3,FR", 3)],
        "1 100 old; 2 200 old",
    ),
    loads("exclude = { note = ['test', ''] }", &[("id,note\n1,TEST\n2,\n3,a", 3)], "1 100 old; 2 200 old; 3 NULL a"),
    loads("operation = 'delete'", &[("id,amount\n1,junk", 1)], "2 200 old"),
    loads(
        "operation_column = { name = 'note', delete = 'D' }\nignore = ['note']",
        &[("id,note,amount\n1,D,junk\n2,U,7", 2)],
        "2 700 old",
    ),
    loads(
        "operation_column = { name = 'CODE', delete = 'D' }\ncolumns = { CODE = 'note' }",
        &[("id,code\n1,D\n2,U", 2)],
        "2 200 U",
    ),
    Load {
        rejects: &[
            (3, "amount `x` is not a number"),
            (4, "id has no value"),
            (5, "constraint"),
            (6, "2 decimal places"),
        ],
        ..loads("tolerance = 4", &[("id,amount\n1,5\n3,x\n,1\n4,13\n5,0.005", 5)], "1 500 old; 2 200 old")
    },
    Load {
        rejects: &[(2, "a row with this key already")],
        ..loads("operation = 'insert'\ntolerance = 1", &[("id\n1\n3", 2)], "1 100 old; 2 200 old; 3 NULL NULL")
    },
    // A share is of each file too.
    Load {
        rejects: &[(2, "is not a number")],
        ..fails(
            "tolerance = '25%'",
            &[("id,amount\n1,x", 1), ("id\n3\n4\n5\n6", 4)],
            &["1 row rejected, and the tolerance is 0"],
        )
    },
    Load {
        rejects: &[(2, "is not a number"), (3, "is not a number")],
        ..fails("tolerance = 1", &[("id,amount\n1,x\n2,y\n3,1", 3)], &["2 rows rejected, and the tolerance is 1"])
    },
];

fn rows(site: &Site, select: &str) -> String {
    Vec::from_iter(site.database.sql(select).iter().map(|row| row.join(" "))).join("; ")
}

fn send(site: &Site, name: &str, flow: &str, files: &[(&str, usize)]) {
    let names = Vec::from_iter((0..files.len()).map(|at| format!("{name}-{at}.txt")));
    names
        .iter()
        .zip(files)
        .for_each(|(name, (text, _))| drop(site.write(&format!("drop/{name}"), format!("{text}\n"))));
    let listed = Vec::from_iter(names.iter().zip(files).map(|(name, (_, count))| (name.as_str(), *count)));
    site.write(&format!("drop/{name}.xml"), manifest(flow, &listed));
}

fn a_harmless_addition_changes_nothing(site: Site) {
    let (mut settings, mut tables, mut all) = (LISTENER.to_owned(), String::new(), Vec::new());
    for (number, load) in LOADS.iter().enumerate() {
        let can_have = |addition: &&&str| !(addition.contains("staging") && load.settings.contains("replace"));
        for (way, addition) in ADDITIONS.iter().filter(can_have).enumerate() {
            let name = format!("t{number}_{way}");
            tables += &format!(
                "CREATE TABLE {name} (id BIGINT PRIMARY KEY, amount NUMERIC(12, 2) CHECK (amount <> 13), note TEXT);
                 INSERT INTO {name} VALUES (1, 1, 'old'), (2, 2, 'old');"
            );
            settings += &format!("[flows.{name}]\ntable = '{name}'\nkey = 'id'\n{}\n{addition}\n", load.settings);
            send(&site, &name, &name, load.files);
            all.push((name, load, addition));
        }
    }
    site.database.sql(&tables);
    site.configure(&settings);
    site.drain();

    let listed = site.list("case list --kind ingest --limit 1000").into_iter();
    let cases =
        HashMap::<_, _>::from_iter(listed.map(|case| (case["process_type"].as_str().unwrap().to_owned(), case)));
    let all_rejects = site.database.sql("SELECT case_id, line, reason FROM bq_rejects");
    let mut plain = Value::Null;
    for (name, load, addition) in all {
        let case = &cases[&name];
        let about = format!("{} {:?} with `{addition}`: {case}", load.settings, load.files);
        let table = rows(&site, &format!("SELECT id, CAST(amount * 100 AS BIGINT), note FROM {name} ORDER BY id"));
        assert_eq!(table, load.result.unwrap_or(BEFORE), "{about}");
        assert_eq!(
            case["status"],
            if load.result.is_ok() { "Resolved-Completed" } else { "Resolved-Failed" },
            "{about}"
        );
        assert_has(&case["error"], load.result.err().unwrap_or_default());

        // A step may add to the row that is shown, and to the columns that are listed.
        let cause = |text: &str| {
            [" (row: ", " one of: "]
                .iter()
                .fold(text, |text, rest| text.split(rest).next().unwrap())
                .replace(&name, "t")
        };
        let rejects = all_rejects.iter().filter(|reject| case["flow_run"] == reject[0]);
        let mut rejects = Vec::from_iter(rejects.map(|reject| (reject[1].parse::<i64>().unwrap(), cause(&reject[2]))));
        rejects.sort();
        assert_eq!(rejects.len(), load.rejects.len(), "{about}");
        for ((line, reason), (expected, words)) in rejects.iter().zip(load.rejects) {
            assert!(line == expected && reason.contains(words), "{about}");
        }
        let sum =
            |count: &str| case["stages"].as_array().unwrap().iter().map(|it| it[count].as_i64().unwrap()).sum::<i64>();
        let counts = ["read", "rejected", "inserted", "updated", "deleted"].map(sum);
        let outcome = json!([cause(case["error"].as_str().unwrap_or_default()), rejects, counts]);
        if addition.is_empty() {
            plain = outcome.clone();
        }
        assert_eq!(outcome, plain, "{about}");
    }
    site.ok("verify");
}

fn an_unknown_column_is_refused_in_every_mode(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, amount BIGINT)");
    let configure = |ignore: &str| {
        site.configure(&format!(
            "[flows.F]\nselect = 'SELECT 1 AS id, 5 AS amuont'\ntable = 't'\nkey = 'id'\n{ignore}
             steps = [{{ filter = 'id > 0' }}]\ntypes = {{ id = 'integer' }}\n[queues.q]\nhandler = {{ flow = 'F' }}"
        ));
    };
    configure("");
    let words = ["unknown column `amuont`", "the nearest is `amount`", "`ignore`"];
    let row = r#"{"id":2,"amuont":5}"#;
    site.write("a.csv", "id,amuont\n1,5\n");
    let check = site.run("check");
    assert_has(check.stdout + &check.stderr, &words);
    assert_has(&site.batch("F")["error"], &words);
    assert_has(site.fails(1, "flow run F --dry-run"), &words);
    assert_has(site.run(format!("flow run F --dry-run --one {row}")).stdout, &words);
    assert_has(site.fails(1, format!("flow run F --one {row}")), &words);
    assert_has(site.fails(1, "file try a.csv --flow F"), &["unknown column `amuont`", "`ignore`"]);
    site.ok(format!("queue add q {row}"));
    site.drain();
    assert_eq!(site.outcomes(), ["Error - Retry limit exceeded row-rejected 1"]);
    assert_eq!(rows(&site, "SELECT * FROM t"), "");

    for ignore in ["ignore = ['amuont']", "ignore = '*'"] {
        configure(ignore);
        site.database.sql("DELETE FROM t");
        site.ok("check");
        site.ok("file try a.csv --flow F");
        site.ok(format!("queue add q {row}"));
        site.batch("F");
        assert_eq!(rows(&site, "SELECT * FROM t ORDER BY id"), "1 NULL; 2 NULL");
    }
}

fn a_flow_answers_for_the_columns_of_one_that_it_calls(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT, amount BIGINT); CREATE TABLE u (id BIGINT, note TEXT)");
    site.configure(
        "[flows.F]\nsteps = [{ call = { flow = 'Inner' }, as = 'inner' }]\nto = [{ table = 'u' }]
         [flows.Inner]\nto = [{ table = 't' }]",
    );
    assert_has(site.fails(1, r#"flow run F --one {"id":1,"amuont":5}"#), &["unknown column `amuont`"]);
    site.ok(r#"flow run F --one {"id":1,"amount":5,"note":"a"}"#);
    assert_eq!(rows(&site, "SELECT * FROM t JOIN u USING (id)"), "1 5 a");
}

fn the_flows_of_one_manifest_may_have_steps(site: Site) {
    site.database.sql(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT CHECK (n < 100)); INSERT INTO t VALUES (1, 1), (2, 2);
         CREATE TABLE kept (id BIGINT); INSERT INTO kept VALUES (7)",
    );
    site.configure(&format!(
        "{LISTENER}[flows.All]\nflows = ['Gone', 'New', 'Kept']\ntolerance = 1
         [flows.Gone]\nfiles = '*-1.txt'\ntable = 't'\nkey = 'id'\noperation = 'delete'
         [flows.New]\nfiles = '*-0.txt'\ntable = 't'\nkey = 'id'\ntypes = {{ n = 'integer' }}
         steps = [{{ set = {{ n = 'n * 10' }} }}]
         [flows.Kept]\nfiles = 'kept*'\ntable = 'kept'\noperation = 'replace'\nmay_delete = '100%'"
    ));
    site.write("drop/.keep", "");
    site.ok("check");
    send(&site, "a", "All", &[("id,n\n1,10\n3,10", 2), ("id\n1\n2", 2)]);
    send(&site, "b", "All", &[("id,n\n1,5\n3,10", 2), ("id\n1\n2", 2)]);
    site.drain();
    assert_has(&site.json("case show IN-1")["error"], &["2 rows rejected"]);
    assert_has(site.json("case show IN-2"), &["Resolved-Completed", "constraint"]);
    assert_eq!([rows(&site, "SELECT * FROM t"), rows(&site, "SELECT * FROM kept")], ["1 50", "7"]);
}

fn rows_and_records_have_all_their_columns(site: Site) {
    site.database.sql("CREATE TABLE names (id BIGINT, name TEXT); CREATE TABLE seen (id BIGINT, note TEXT)");
    site.write("rules.csv", "if id,then tier\n9,gold\n");
    site.configure(&format!(
        r#"{LISTENER}[listeners.rows]
        kind = "file"
        folder = "rows"
        settle = "10ms"
        queue = "q"
        [queues.q]
        handler = {{ sql = "INSERT INTO seen VALUES ($1, $2)", params = ["id", "note"] }}
        [flows.F]
        types = {{ fee = "decimal" }}
        steps = [
          {{ lookup = "SELECT name FROM names WHERE id = $1", params = ["id"] }},
          {{ decide = "rules.csv" }},
          {{ call = {{ sql = "SELECT id AS score FROM names", params = [] }}, as = "score" }},
        ]
        to = [{{ file = "out.jsonl", fields = ["id", "note", "fee", "name", "tier", "score"] }}]"#
    ));
    let file = "{\"id\":1}\n{\"id\":2,\"note\":\"b\"}";
    site.write("rows/a.jsonl", file);
    send(&site, "a", "F", &[(file, 2)]);
    site.drain();
    assert_eq!(rows(&site, "SELECT * FROM seen ORDER BY id"), "1 NULL; 2 b");
    assert_eq!(
        Vec::from_iter(site.read("out.jsonl").lines()),
        [
            r#"{"id":1,"note":null,"fee":null,"name":null,"tier":null,"score":null}"#,
            r#"{"id":2,"note":"b","fee":null,"name":null,"tier":null,"score":null}"#
        ]
    );

    std::fs::remove_file(site.path("out.jsonl")).unwrap();
    send(&site, "b", "F", &[("id,fee,note\n1,2,", 1)]);
    site.configure(&format!(
        "{LISTENER}[flows.F]\nignore = '*'\nto = [{{ file = 'out.csv', fields = ['id', 'ntoe'] }}]"
    ));
    site.drain();
    assert_has(&site.json("case show IN-3")["error"], &["no column `ntoe`"]);
}

fn one_time_is_one_value_however_it_is_spelt(site: Site) {
    let mut settings = format!("timezone = 'Europe/London'\n{LISTENER}");
    let file = "at,zoned,day,uid\n\
                2026-07-01T12:05:00Z,2026-07-01T12:05:00Z,2026-07-01 00:00,{6F1C1B0E-8A57-4C4E-9D0A-0D2F5A7B9C11}\n\
                2026-07-01 14:05:00.000+02:00,2026-07-01 14:05+02:00,1 Jul 2026,6f1c1b0e8a574c4e9d0a0d2f5a7b9c11\n\
                2026-07-01T13:05,1 Jul 2026 1:05 PM,2026-07-01,6f1c1b0e-8a57-4c4e-9d0a-0d2f5a7b9c11\n\
                2026-07-01T13:05,2026-07-01T13:05,2026-07-01 09:30,6f1c1b0e-8a57-4c4e-9d0a-0d2f5a7b9c11";
    for (name, types) in [("plain", ""), ("typed", "at = 'timestamp', zoned = 'timestamp', day = 'date'")] {
        site.database.sql(&format!("CREATE TABLE {name} (at TIMESTAMP, zoned TIMESTAMPTZ, day DATE, uid UUID)"));
        settings += &format!(
            "[flows.{name}]\ntable = '{name}'\nkey = ['at', 'zoned', 'day', 'uid']\ntolerance = 1\ntypes = {{ {types} }}\n"
        );
        send(&site, name, name, &[(file, 4)]);
    }
    site.configure(&settings);
    site.drain();
    let zoned = match site.database.backend {
        Backend::Sqlite => "zoned",
        Backend::Postgres => "(zoned AT TIME ZONE 'UTC') || '+00:00'",
    };
    for name in ["plain", "typed"] {
        assert_eq!(
            rows(&site, &format!("SELECT at, {zoned}, day, uid FROM {name}")),
            "2026-07-01 13:05:00 2026-07-01 12:05:00+00:00 2026-07-01 6f1c1b0e-8a57-4c4e-9d0a-0d2f5a7b9c11"
        );
    }
    let rejects = site.database.column("SELECT reason FROM bq_rejects");
    assert!(
        matches!(&rejects[..], [only] if only.contains("has a time of day") && only.contains("`types`")),
        "{rejects:?}"
    );
}

#[test]
fn a_number_stays_a_number_in_a_column_that_has_no_type() {
    let site = Site::sqlite();
    site.database
        .sql("CREATE TABLE t (id PRIMARY KEY, amount, code); INSERT INTO t VALUES (1, 0, ''), (2, 0, ''), (3, 0, '')");
    site.configure(&format!(
        "{LISTENER}[flows.Typed]\ntable = 't'\nkey = 'id'\ntypes = {{ id = 'integer', amount = 'decimal' }}
         [flows.Plain]\ntable = 't'\nkey = 'id'"
    ));
    send(&site, "a", "Typed", &[("id,amount,code\n01,2.50,007", 1)]);
    send(&site, "b", "Plain", &[(r#"{"id":2,"amount":2.50,"code":"007"}"#, 1)]);
    site.drain();
    site.ok(r#"flow run Plain --one {"id":3,"amount":2.50,"code":"007"}"#);
    assert_eq!(
        rows(&site, "SELECT quote(id), quote(amount), quote(code) FROM t ORDER BY id"),
        "1 2.5 '007'; 2 2.5 '007'; 3 2.5 '007'"
    );
}

fn a_file_that_has_grown_is_loaded_again_unless_a_step_could_tell(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY)");
    let steps = [("{ filter = 'true' }", "Resolved-Completed"), ("{ lookup = 'SELECT 1 AS one' }", "Resolved-Failed")];
    for (number, (step, status)) in steps.into_iter().enumerate() {
        site.configure(&format!(
            "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.F]\ntable = 't'\nkey = 'id'\nsteps = [{step}]"
        ));
        for file in [(format!("id\n{number}"), 1), (format!("id\n{number}\n9"), 2)] {
            send(&site, &number.to_string(), "F", &[(&file.0, file.1)]);
            site.drain();
        }
        assert_eq!(site.json(format!("case show IN-{}", number * 2 + 2))["status"], status);
    }
}

fn a_stopped_load_is_one_item(site: Site) {
    site.configure(&format!(
        "{LISTENER}[access_groups.away]\ndatabase = 'postgres://127.0.0.1:{}/away'
         [flows.F]\naccess_group = 'away'\ntable = 't'\nkey = 'id'",
        free_port()
    ));
    send(&site, "a", "F", &[("id\n1", 1)]);
    let node = site.serve();
    wait_until("the run to wait", || site.run("case show DF-1").stdout.contains("trying again"));
    site.ok("case stop IN-1");
    assert_eq!(site.json("case show DF-1")["status"], site.json("case show IN-1")["status"]);
    let stopped = Vec::from_iter(site.attention().into_iter().filter(|item| item.starts_with("case-stopped")));
    assert!(matches!(&stopped[..], [only] if only.contains("IN-1")), "{stopped:?}");
    node.stop();
}

fn a_retried_loads_stages_follow_one_another(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); CREATE UNIQUE INDEX one_n ON t (n)");
    site.configure(&format!(
        "{LISTENER}[flows.F]\ntable = 't'\nkey = 'id'\nsteps = [{{ call = {{ sql = 'SELECT 1 AS n', params = [] }} }}]"
    ));
    send(&site, "a", "F", &[("id\n1\n2", 2)]);
    site.drain();
    site.database.sql("DROP INDEX one_n");
    site.ok("case retry IN-1");
    site.drain();
    let case = site.json("case show IN-1");
    assert_eq!(case["status"], "Resolved-Completed");
    let times = case["stages"].as_array().unwrap().iter().flat_map(|stage| [&stage["started_at"], &stage["ended_at"]]);
    assert!(times.map(|time| time.as_str().unwrap()).is_sorted(), "{case}");
}
