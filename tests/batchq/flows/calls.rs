//! The `call` step.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};

use super::{completed, failed, numbers};
use crate::{
    handlers::service::Service,
    support::{Site, Web, assert_has, wait_until},
};

on_both_databases!(
    several_run_at_once_and_the_rows_keep_their_order,
    a_retry_repeats_no_call_that_was_answered,
    a_record_that_is_retried_is_counted_and_called_once,
    every_kind_of_handler_can_be_called,
    a_stopped_run_shows_how_far_it_is_and_goes_on_from_there,
    a_cancelled_run_says_how_many_calls_it_made,
);

fn several_run_at_once_and_the_rows_keep_their_order(site: Site) {
    // No call is answered until four have come, and then the first of them last.
    let meeting = Arc::new(tokio::sync::Barrier::new(4));
    let score = move |Json(body): Json<Value>| async move {
        meeting.wait().await;
        let id = body["payload"]["id"].as_u64().unwrap();
        tokio::time::sleep(std::time::Duration::from_millis((12 - id) % 4 * 15)).await;
        Json(json!({ "score": id * 10 }))
    };
    let web = Web::serve(Router::new().route("/", post(score)));
    site.configure(&format!(
        r#"[flows.F]
        select = "{} SELECT i AS id FROM n"
        steps = [{{ call = {{ http = "{}" }}, as = "risk", at_once = 4 }}, {{ set = {{ score = "risk.score" }} }}]
        to = [{{ file = "out.csv", fields = ["id", "score"] }}]"#,
        numbers(12),
        web.url
    ));
    completed(site.batch("F"));
    assert_eq!(
        site.read("out.csv"),
        (1..=12).fold("id,score\n".to_owned(), |text, id| text + &format!("{id},{id}0\n"))
    );
}

/// It refuses the row with this id until it is mended.
fn failing_for(id: i64, status: u16) -> (Service, Arc<AtomicBool>) {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let service = Service::start(0, move |call| {
        match call.body.contains(&format!(r#""payload":{{"id":{id},"#)) && !is_mended.load(SeqCst) {
            true => (status, "no".into()),
            false => (200, r#"{"ok": true}"#.into()),
        }
    });
    (service, mended)
}

fn a_retry_repeats_no_call_that_was_answered(site: Site) {
    let (service, mended) = failing_for(20, 503);
    site.database.sql(&format!(
        "CREATE TABLE s (id BIGINT, done BIGINT); CREATE TABLE t (id BIGINT); {} INSERT INTO s SELECT i, 0 FROM n",
        numbers(40)
    ));
    site.configure(&format!(
        r#"[flows.F]
        select = "SELECT id, done FROM s WHERE done = 0 ORDER BY id"
        steps = [
          {{ call = {{ sql = "UPDATE s SET done = done + 1 WHERE id = $1", params = ["id"] }} }},
          {{ call = {{ http = "{}" }}, at_once = 2 }},
        ]
        to = [{{ table = "t" }}]"#,
        service.url
    ));
    failed(site.batch("F"), &["1 call failed without being refused", "row 20", "503"]);
    assert_eq!(site.rows("SELECT count(*) FROM t"), ["0"]);
    mended.store(true, SeqCst);
    assert_has(site.ok("case retry DF-1"), &["Open-Active"]);
    site.drain();
    let run = completed(site.shown("DF-1"));
    assert_eq!((&run["read"], &run["rejected"], &run["rejects"]), (&json!(40), &json!(0), &json!([])));
    assert_eq!(
        site.rows("SELECT count(*), count(DISTINCT id) FROM t"),
        ["40 40"],
        "though the select no longer gives them"
    );
    assert_eq!(site.rows("SELECT DISTINCT done FROM s"), ["1"]);
    let mut keys: Vec<_> = service.calls().iter().map(|call| call.header("idempotency-key").to_owned()).collect();
    assert_eq!(keys.len(), 40 + 3);
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 40, "a row keeps its key");
}

#[test]
fn refused_credentials_fail_the_run_and_reject_no_row() {
    let site = Site::sqlite();
    let (service, mended) = failing_for(2, 401);
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure(&format!(
        r#"[flows.F]
        select = "SELECT 1 AS id, 0 AS n UNION ALL SELECT 2, 0"
        tolerance = 5
        steps = [{{ call = {{ http = "{}" }} }}]
        to = [{{ table = "t" }}]"#,
        service.url
    ));
    failed(site.batch("F"), &["row 2", "401"]);
    mended.store(true, SeqCst);
    site.ok("case retry DF-1");
    site.drain();
    assert_eq!(completed(site.shown("DF-1"))["rejected"], 0);
    assert_eq!(site.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
    assert_eq!(service.calls().len(), 3);
}

fn a_record_that_is_retried_is_counted_and_called_once(site: Site) {
    let (service, mended) = failing_for(1, 400);
    site.database.sql("CREATE TABLE called (id BIGINT); CREATE TABLE t (id BIGINT, seen BIGINT)");
    site.configure(&format!(
        r#"[flows.F]
        steps = [
          {{ window = {{ by = "card", last = "1h", time = "at", count = "seen" }} }},
          {{ call = {{ sql = "INSERT INTO called VALUES ($1)", params = ["id"] }} }},
          {{ call = {{ http = "{}" }} }},
        ]
        to = [{{ table = "t" }}]
        [queues.q]
        handler = {{ flow = "F" }}"#,
        service.url
    ));
    let add = |id| site.ok(["queue", "add", "q", &format!(r#"{{"id":{id},"card":"c","at":"2026-03-24 10:0{id}"}}"#)]);
    add(1);
    site.drain();
    assert_eq!(site.outcomes(), ["Error - Retry limit exceeded http-400 1"]);
    mended.store(true, SeqCst);
    site.ok("record retry --failed --yes");
    add(2);
    site.drain();
    assert_eq!(
        (site.rows("SELECT * FROM t ORDER BY id"), site.rows("SELECT id FROM called ORDER BY id")),
        (vec!["1 1".into(), "2 2".into()], vec!["1".into(), "2".into()])
    );
    assert_eq!(site.rows("SELECT count(*) FROM bq_journal"), ["0"]);
}

fn every_kind_of_handler_can_be_called(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure(
        r#"[flows.F]
        steps = [
          { call = { sql = "SELECT $1 + 1 AS next", params = ["id"] } },
          { call = { command = ["echo", '{"result": 5}'] }, as = "five" },
          { call = { case = "c" }, as = "opened" },
          { call = { flow = "Inner" }, as = "inner" },
          { call = { command = ["false"] }, as = "never", when = "id > 1" },
        ]
        [flows.Inner]
        steps = [{ set = { sum = "next + five" } }]
        to = [{ table = "t" }]
        [cases.c]
        prefix = "C"
        steps = [{ resolve = "done" }]"#,
    );
    let row = site.one("F", json!({ "id": 1 }));
    assert_eq!(
        [&row["next"], &row["opened"]["case"], &row["inner"]["sum"], &row["never"]],
        [&json!(2), &json!("C-1"), &json!(7), &Value::Null]
    );
    assert_eq!(site.rows("SELECT id FROM t"), ["1"]);
    assert_has(site.fails(1, r#"flow run F --one {"id":2}"#), &["the row is rejected", "exit status: 1"]);
}

fn a_stopped_run_shows_how_far_it_is_and_goes_on_from_there(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    let script = "echo $0 >> called; while [ $0 -gt 16 -a ! -e go ]; do sleep 0.02; done";
    site.configure(&format!(
        r#"[flows.F]
        select = "{} SELECT i AS id FROM n"
        steps = [{{ call = {{ command = ["sh", "-c", "{script}"], args = ["{{{{ id }}}}"] }}, at_once = 1 }}]
        to = [{{ table = "t" }}]"#,
        numbers(40)
    ));
    site.ok("flow run F");
    let _node = site.serve();
    wait_until("the seventeenth call", || site.read("called").lines().count() == 17);
    let run = site.shown("DF-1");
    assert_eq!((&run["stage"], &run["expected"], &run["steps"][0]["out"]), (&json!("Steps"), &json!(40), &json!(16)));
    assert!(run["forecast"].is_string(), "{run}");
    site.ok("case stop DF-1");
    site.write("go", "");
    wait_until("the step to end", || site.rows("SELECT id FROM bq_tickets").is_empty());
    assert_eq!((site.rows("SELECT count(*) FROM t"), site.read("called").lines().count()), (vec!["0".into()], 17));
    site.ok("case reactivate DF-1");
    wait_until("the run", || site.shown("DF-1")["status"] == "Resolved-Completed");
    assert_eq!(
        (site.rows("SELECT count(DISTINCT id) FROM t"), site.read("called").lines().count()),
        (vec!["40".into()], 40)
    );
}

fn a_cancelled_run_says_how_many_calls_it_made(site: Site) {
    let script = "echo $0 >> called; while [ $0 -gt 11 -a ! -e go ]; do sleep 0.02; done";
    site.configure(&format!(
        r#"[flows.F]
        select = "{} SELECT i AS id FROM n"
        steps = [{{ call = {{ command = ["sh", "-c", "{script}"], args = ["{{{{ id }}}}"] }}, at_once = 1 }}]"#,
        numbers(12)
    ));
    site.ok("flow run F");
    let _node = site.serve();
    wait_until("the last call", || site.read("called").lines().count() == 12);
    site.ok("case cancel DF-1 --yes");
    site.write("go", "");
    assert_has(site.ok("case show DF-1"), &["it has made 11 calls"]);
}
