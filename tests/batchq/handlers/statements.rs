//! SQL with parameters and results.

use super::*;
use crate::support::{Backend, Database, pgbouncer, wait_until};

on_both_databases!(
    values_go_in_and_come_back_exactly,
    a_list_of_statements_is_one_unit,
    each_of_many_quick_calls_keeps_its_own_values_and_outcome,
    each_of_many_quick_calls_keeps_its_own_result,
    a_long_line_keeps_its_order_and_its_results_around_a_failure,
    conditions_judge_the_row_and_a_failure_is_undone,
    a_row_under_investigation_runs_again_when_it_is_retried,
);

const ACCOUNTS: &str = "CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance NUMERIC(12, 2) CHECK (balance >= 0));
    INSERT INTO accounts VALUES (1, 10.25), (2, 0.1), (3, 500), (4, 7), (5, 9000)";

fn balances(database: &Database) -> Vec<f64> {
    database.column("SELECT balance FROM accounts ORDER BY id").iter().map(|text| text.parse().unwrap()).collect()
}

fn values_go_in_and_come_back_exactly(site: Site) {
    site.database
        .sql("CREATE TABLE t (id BIGINT, amount NUMERIC, reference TEXT, day DATE, note VARCHAR(99), small SMALLINT)");
    site.configure(
        "[queues.q.handler]\nsql = 'INSERT INTO t SELECT $1, $2, $3, $4, $5, $6 WHERE $2 < 1.5 RETURNING *'
         params = ['id ?? 0', 'a + b', 'reference ?? null', 'day ?? null', 'note ?? null', 'absent ?? null']",
    );
    let payload = format!(
        r#"{{"id":9007199254740993,"a":0.1,"b":0.2,"reference":{REFERENCE},"day":"2026-12-24","note":"'); DROP TABLE t; --"}}"#
    );
    let records = site.handled("q", &[&payload, r#"{"a":"lots","b":1}"#, r#"{"a":1,"b":1.25}"#]);
    assert_eq!(ends(&records), ["Completed", "expression-error", "Skipped"]);
    let expected = format!(
        r#"{{"id":9007199254740993,"amount":0.3,"reference":"{REFERENCE}","day":"2026-12-24","note":"'); DROP TABLE t; --","small":null}}"#
    );
    assert_eq!(records[0]["result"].to_string(), expected);
    assert_has(&records[1]["error"], &["`a + b`"]);
    assert_eq!(records[1]["attempts"], 1);
}

#[test]
fn any_postgres_type_goes_both_ways_through_a_pooler_too() {
    let site = Site::postgres();
    site.database.sql(
        "CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE DOMAIN code AS CHAR(3);
         CREATE TABLE t (n NUMERIC, u UUID, at TIMESTAMPTZ, m mood, c code, j JSONB, list INT[], yes BOOLEAN)",
    );
    let (_pooler, pooled) = pgbouncer(&site);
    site.write(
        "batchq.toml",
        format!(
            "database = '{}'\ntimezone = 'Asia/Tokyo'
             [queues.q.handler]\nparams = ['n', 'u', 'at', 'm', 'c', 'j', 'list', 'yes']
             sql = ['CREATE TEMP TABLE IF NOT EXISTS k (a NUMERIC) ON COMMIT DROP', 'INSERT INTO k VALUES ($1)',
                    'INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *, ROW(1, 2) AS pair']
             [queues.sum.handler]\nsql = \"SELECT $1 + $2 AS sum, jsonb_build_object('a', $1) AS object\"\nparams = ['a', 'b']",
            pooled.url
        ),
    );
    site.ok("check");
    let row = r#"{"n":123456789012345678901234567890123.10,"u":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","at":"2026-03-24T09:00:00","m":"cross","c":"GBP","j":{"a":[1.10]},"list":[1,2],"yes":true}"#;
    let records = site.handled("q", &[row, row, &row.replace("cross", "glad")]);
    assert_eq!(
        records[1]["result"].to_string(),
        row.replace(":00\"", ":00+09:00\"").replace("true", "true,\"pair\":null")
    );
    assert_has(&records[2]["error"], &["invalid input value for enum"]);
    let sums = site.handled("sum", &[r#"{"a":1,"b":2}"#, r#"{"a":0.1,"b":0.2}"#]);
    assert_eq!(
        json!([sums[0]["result"], sums[1]["result"]]).to_string(),
        r#"[{"sum":3,"object":{"a":1}},{"sum":0.3,"object":{"a":0.1}}]"#
    );
}

/// Among 600 quick calls, the 550th ends as `odd` makes it. `query` gives what the database is running.
fn among_quick_calls(site: &Site, url: &str, query: &str, odd: &str, its_end: &str) {
    const NOTE: &str = "'); DROP TABLE t; -- \\' $1 é";
    site.database.sql(
        "DROP TABLE IF EXISTS t; CREATE TABLE t (n BIGINT, day DATE, note TEXT, absent TEXT, query TEXT);
         DROP TABLE IF EXISTS k; CREATE TABLE k (n BIGINT CHECK (n > 0))",
    );
    site.write(
        "batchq.toml",
        format!(
            "database = '{url}'\n[queues.q]\nmax_attempts = 1\n[queues.q.handler]\nparams = ['n', 'day', 'note', 'absent ?? null']
             sql = [\"INSERT INTO t SELECT $1, $2, $3, $4, {query} WHERE $1 % CAST(7 AS BIGINT) > 0;\", '{odd} -- odd']"
        ),
    );
    let line = |n| format!("{}\n", json!({"n": n, "day": "2026-12-24", "note": format!("{n}{NOTE}")}));
    site.add_lines("q", (1..=600).map(line).collect::<String>()).wait();
    site.drain();
    let end = |n| match n {
        550 => its_end,
        _ if n % 7 == 0 => "skipped",
        _ => "completed",
    };
    let ends = site.database.column("SELECT state || coalesce(' ' || result, '') FROM bq_tickets ORDER BY id");
    assert_eq!(ends[ends.len() - 600..], Vec::from_iter((1..=600).map(end)));
    let notes = site.database.column("SELECT note FROM t WHERE day = '2026-12-24' AND absent IS NULL ORDER BY n");
    let kept = (1..=600).filter(|n| end(*n).starts_with("completed"));
    assert_eq!(notes, Vec::from_iter(kept.map(|n| format!("{n}{NOTE}"))));
    site.ok("verify");
}

const REFUSED: &str = "INSERT INTO k SELECT -1 WHERE $1 = 550";

fn each_of_many_quick_calls_keeps_its_own_values_and_outcome(site: Site) {
    let count = "WITH RECURSIVE c (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 2000000 AND $1 = 550)";
    for (odd, its_end) in [
        (REFUSED, "failed"),
        ("INSERT INTO k SELECT 1 WHERE $1 = 550 RETURNING n", "completed {\"n\":1}"),
        (&format!("{count} INSERT INTO k SELECT i FROM c WHERE i = 2000000"), "completed"),
    ] {
        among_quick_calls(&site, &site.database.url, "'$1'", odd, its_end);
        assert_eq!(site.database.column("SELECT DISTINCT query FROM t"), ["$1"]);
    }
}

#[test]
fn quick_calls_share_round_trips_with_no_value_in_their_text_and_leave_a_pooler_nothing() {
    let site = Site::postgres();
    let (_pooler, pooled) = pgbouncer(&site);
    among_quick_calls(&site, &pooled.url, "current_query()", REFUSED, "failed");
    assert!(site.database.number("SELECT count(*) FROM t WHERE query LIKE 'EXECUTE%EXECUTE%'") > 0);
    assert_eq!(site.database.number("SELECT count(*) FROM t WHERE query LIKE '%DROP%'"), 0);
    assert_eq!(pooled.column("SELECT name FROM pg_prepared_statements"), [""; 0]);
}

fn each_of_many_quick_calls_keeps_its_own_result(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT, word TEXT)");
    site.configure(
        "[queues.q.handler]\nparams = ['payload', 'payload % 5 == 0 ? null : \"é\" + string(payload)']\n\
         sql = 'INSERT INTO t SELECT CAST($1 AS BIGINT), CAST($2 AS TEXT) WHERE CAST($1 AS BIGINT) % 7 <> 3 RETURNING *'",
    );
    site.add_lines("q", String::from_iter((1..=1000).map(|id| format!("{id}\n")))).wait();
    site.drain();
    let expected = (1..=1000).map(|id| match id % 7 {
        3 => "NULL".into(),
        _ => json!({"id": id, "word": (id % 5 > 0).then(|| format!("é{id}"))}).to_string(),
    });
    assert_eq!(site.database.column("SELECT result FROM bq_tickets ORDER BY id"), Vec::from_iter(expected));
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 857);
}

fn a_list_of_statements_is_one_unit(site: Site) {
    site.database.sql(ACCOUNTS);
    site.configure(
        "[queues.move]\nmax_attempts = 1\n[queues.move.handler]\nparams = ['from', 'to', 'amount']
         sql = ['UPDATE accounts SET balance = balance + $3 WHERE id = $2',
                'UPDATE accounts SET balance = balance - $3 WHERE id = $1 RETURNING balance']",
    );
    site.ok("check");
    let transfers = [(1, 4, 0.25), (2, 4, 50.0), (8, 9, 1.0), (3, 4, 100.5)];
    let transfers = transfers.map(|(from, to, amount)| json!({"from": from, "to": to, "amount": amount}).to_string());
    let records = site.handled("move", &transfers.each_ref().map(String::as_str));
    assert_eq!(ends(&records), ["Completed", "sql-error", "Skipped", "Completed"]);
    assert_eq!(records[3]["result"]["balance"].as_f64(), Some(399.5));
    assert_eq!(balances(&site.database), [10.0, 0.1, 399.5, 107.75, 9000.0]);
}

fn judged(site: &Site) -> Database {
    let crm = site.second_database();
    crm.sql(ACCOUNTS);
    site.configure(&format!(
        "[access_groups.crm]\ndatabase = '{}'\nreceipts = true
         [queues.q]\naccess_group = 'crm'\nmax_attempts = 2\nretry_delay = '0s'
         [queues.q.handler]\nsql = 'UPDATE accounts SET balance = balance + 1 WHERE id = $1 RETURNING balance'\nparams = ['id']
         retry_if = 'result.balance == 8'\nfail_if = 'result.balance > 9000'
         investigate_if = 'result.balance == 501'\nskip_if = 'result.balance < limit'",
        crm.url
    ));
    crm
}

fn conditions_judge_the_row_and_a_failure_is_undone(site: Site) {
    let crm = judged(&site);
    let mut payloads: Vec<_> = (1..=6).map(|id| json!({"id": id, "limit": 2}).to_string()).collect();
    payloads.push(json!({"id": 1, "limit": "lots"}).to_string());
    let records = site.handled("q", &Vec::from_iter(payloads.iter().map(String::as_str)));
    assert_eq!(
        ends(&records),
        ["Completed", "Skipped", "Investigate", "retry-if", "fail-if", "Skipped", "expression-error"]
    );
    assert_eq!([&records[3]["attempts"], &records[4]["attempts"]], [2, 1]);
    assert_eq!(
        (records[4]["result"]["balance"].as_f64(), &records[2]["note"]),
        (Some(9001.0), &json!("investigate_if holds: result.balance == 501"))
    );
    assert_eq!(balances(&crm), [11.25, 1.1, 501.0, 7.0, 9000.0]);
}

fn a_row_under_investigation_runs_again_when_it_is_retried(site: Site) {
    let crm = judged(&site);
    assert_eq!(ends(&site.handled("q", &[r#"{"id":3,"limit":0}"#])), ["Investigate"]);
    site.ok("record retry --status investigate --yes");
    site.drain();
    assert_eq!((site.outcomes(), balances(&crm)[2]), (vec!["Completed - 2".into()], 502.0));
    assert_eq!(crm.number("SELECT count(*) FROM batchq_results"), 0);
}

#[test]
fn a_group_keeps_to_its_number_of_connections() {
    let site = Site::postgres();
    let crm = site.second_database();
    assert_eq!(crm.backend, Backend::Postgres);
    let queue = |name| {
        format!(
            "[queues.{name}]\nthreads = 4\naccess_group = 'crm'\nhandler = {{ sql = 'SELECT pg_advisory_xact_lock_shared(1), pg_backend_pid() AS pid' }}\n"
        )
    };
    site.configure(&format!(
        "[access_groups.crm]\ndatabase = '{}'\nconnections = 2\n{}",
        crm.url,
        ["a", "b", "c"].map(queue).concat()
    ));
    let mut gate = crm.connect();
    gate.sql("SELECT pg_advisory_lock(1)");
    for name in ["a", "b", "c"] {
        site.ok(["queue", "add", name, "{}"]);
    }
    let _node = site.serve();
    site.wait_for_records(3, "In-progress");
    wait_until("two statements", || {
        gate.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'")
            [0][0]
            == "2"
    });
    drop(gate);
    site.wait_for_records(3, "Completed");
    let pids = site
        .list("record list")
        .into_iter()
        .map(|record| site.record(&record["id"])["result"]["pid"].as_i64().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(pids).len(), 2);
}

fn a_long_line_keeps_its_order_and_its_results_around_a_failure(site: Site) {
    site.database.sql("CREATE TABLE done (line BIGINT, n BIGINT CONSTRAINT not_yet CHECK (n <> 70))");
    site.configure(
        "[queues.q]\nretry_delay = '1h'\nhandler = { params = ['payload.n'], \
         sql = 'INSERT INTO done VALUES ((SELECT count(*) + 1 FROM done), $1) RETURNING n' }",
    );
    site.add_lines("q --key k", (1..=200).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>()).wait();
    site.drain();
    let in_order = || site.database.sql("SELECT count(*), count(CASE WHEN line = n THEN 1 END) FROM done").concat();
    assert_eq!(in_order(), ["69", "69"]);
    let tried = site.database.column("SELECT state FROM bq_tickets WHERE attempts > 0 AND state <> 'completed'");
    assert_eq!(tried, ["delayed"]);

    site.database.sql("CREATE TABLE mended AS SELECT * FROM done; DROP TABLE done; ALTER TABLE mended RENAME TO done");
    site.ok(["record", "run-now", &site.database.column("SELECT id FROM bq_tickets WHERE state = 'delayed'")[0]]);
    site.drain();
    assert_eq!(in_order(), ["200", "200"]);
    let results = site.database.column("SELECT result FROM bq_tickets ORDER BY id");
    assert_eq!(results, Vec::from_iter((1..=200).map(|n| format!("{{\"n\":{n}}}"))));
    site.ok("verify");
}
