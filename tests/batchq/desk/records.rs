//! Editing, cancelling and hurrying records and requeues.

use serde_json::json;

use super::*;
use crate::support::{Backend, Site, Visa, assert_has, wait_until};

fn an_edit_keeps_the_original_and_what_a_mask_stood_for(site: Site) {
    site.configure(
        "[queues.q]\nhandler = { sql = 'INSERT INTO t VALUES ($1, $2)', params = ['n', 'card'] }\nmax_attempts = 1",
    );
    site.database.sql("CREATE TABLE t (n BIGINT CHECK (n > 0), card TEXT)");
    site.ok(r#"queue add q {"n":-1,"card":"4111111111111111"}"#);
    assert_has(site.fails(1, "record edit 1 {}"), &["is New"]);
    site.drain();
    assert_has(site.fails(1, "record edit 1 {"), &["not JSON"]);
    let same = site.json("record show 1")["payload"].to_string();
    assert_has(site.fails(1, ["record", "edit", "1", &same]), &["has that payload already"]);
    assert_has(site.fails(1, r#"record edit 1 {"n":1,"card":"****4444"}"#), &["****4444 stands for no card number"]);
    for n in [-2, 3] {
        site.ok(format!(r#"record edit 1 {{"n":{n},"card":"****1111"}}"#));
    }
    assert_eq!(site.json("record show 1")["original_payload"], json!({ "n": -1, "card": "****1111" }));
    site.ok("record retry 1");
    site.drain();
    assert_eq!(site.database.sql("SELECT n, card FROM t"), [["3", "4111111111111111"]]);
}

#[test]
fn an_item_of_visas_is_neither_edited_nor_cancelled() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, "--items 1 --roles issuer");
    site.configure(&format!("{}[queues.visa-issuer]\nmax_attempts = 1", visa.connection("issuer")));
    site.drain();
    let id = text(&site.json("record list")["id"]);
    assert_has(site.fails(1, format!("record edit {id} {{}}")), &["item of Visa's"]);
    assert_has(site.fails(1, format!("record cancel {id}")), &["item of Visa's"]);
}

fn cancelling_ends_a_command_before_its_keys_next_record_starts(site: Site) {
    let script = "if [ -e pid ]; then kill -0 $(cat pid) && exit 1; exit 0; fi; trap 'sleep 1; exit' TERM; echo $$ >pid; sleep 600 & wait";
    site.configure(&format!(
        "[queues.q]\nhandler = {{ command = ['sh', '-c', \"{script}\"] }}\ntimeout = '1h'\nthreads = 2"
    ));
    site.add_lines("q --key k", "1\n2\n3").wait();
    let _node = site.serve();
    wait_until("the command", || !site.read("pid").is_empty());
    assert_eq!(site.json("record cancel 1 3 --reason hung")["changed"], 2);
    site.wait_for_records(1, "Completed");
    assert_eq!(site.outcomes(), ["Cancelled - 0", "Completed - 1", "Cancelled - 0"]);
    assert_has(&site.json("record show 1")["note"], &[&me(), "hung"]);
    assert_has(site.fails(1, "record cancel 2"), &["is Completed"]);
    site.ok("record retry 1 --out-of-order");
    site.wait_for_records(2, "Completed");
    site.ok("verify");
}

fn among_many_threads_only_the_cancelled_calls_end(site: Site) {
    site.configure(
        "[queues.q]\nthreads = 8\nhandler = { command = ['sh', '-c', 'until [ -e go ]; do sleep 0.2; done; echo >>done'] }",
    );
    site.add_lines("q", "{}\n".repeat(10)).wait();
    let _node = site.serve();
    site.wait_for_records(8, "In-progress");
    site.ok("record cancel 2 7");
    site.wait_for_records(2, "Cancelled");
    site.wait_for_records(8, "In-progress");
    site.write("go", "");
    site.wait_for_records(8, "Completed");
    assert_eq!(site.database.column("SELECT id FROM bq_tickets WHERE state = 'cancelled' ORDER BY id"), ["2", "7"]);
    assert_eq!(site.read("done").len(), 8);
    site.ok("verify");
}

fn cancelling_ends_a_statement_and_keeps_nothing_of_it(site: Site) {
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n";
    let slow = if site.database.backend == Backend::Sqlite { endless } else { "SELECT pg_sleep(600)" };
    site.configure(&format!(
        "[queues.q]\nhandler = {{ sql = ['INSERT INTO done VALUES ($3)', '{slow}'] }}\ntimeout = '1h'"
    ));
    site.database.sql(MEND);
    site.ok("queue add q {}");
    let _node = site.serve();
    site.wait_for_records(1, "In-progress");
    let sleepers =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    let sleeping = |count| site.database.backend == Backend::Sqlite || site.database.number(sleepers) == count;
    wait_until("the statement to start", || sleeping(1));
    site.ok("record cancel 1");
    wait_until("the statement to end", || sleeping(0));
    assert_eq!((site.outcomes(), site.database.number("SELECT count(*) FROM done")), (vec!["Cancelled - 0".into()], 0));
    site.ok("verify");
}

fn a_record_that_is_cancelled_on_a_dead_node_does_not_run_again(site: Site) {
    site.configure("node_timeout = '2s'\n[queues.q]\nhandler = { command = ['sh', '-c', 'echo >>runs; while [ -e runs ]; do sleep 0.1; done'] }");
    site.ok("queue add q {}");
    let node = site.serve();
    wait_until("the command", || !site.read("runs").is_empty());
    node.kill();
    let _cancel = site.spawn("record cancel 1");
    wait_until("the request", || site.json("record show 1")["note"].is_string());
    site.drain();
    assert_eq!((site.outcomes(), site.read("runs")), (vec!["Cancelled - 0".into()], "\n".into()));
    site.ok("verify");
}

fn a_delayed_record_is_run_now(site: Site) {
    site.configure(&BROKEN.replace("max_attempts = 1", "max_attempts = 2\nretry_delay = '1h'"));
    fail(&site, 1);
    site.ok("queue add work --at 2h {}");
    site.database.sql(MEND);
    assert_eq!(site.json("record run-now 1 2")["changed"], 2);
    site.drain();
    assert_eq!(lines(&site.list("record list"), "status attempts"), ["Completed 2", "Completed 1"]);
    assert_has(site.fails(1, "record run-now 1"), &["waits for a time"]);
}

fn a_record_keeps_its_own_time_and_note_through_a_requeue(site: Site) {
    site.configure(BROKEN);
    site.database.sql(MEND);
    site.ok("queue add work --at 5h {}");
    let time = || site.database.number("SELECT run_at FROM bq_tickets");
    let own = time();
    let requeue = |options: &str| text(&site.json(format!("record retry 1 {options}"))["requeue"]);
    site.ok("record hold 1 --reason legal");
    site.ok(format!("requeue cancel {}", requeue("--at 9h")));
    assert_eq!(lines(&site.list("record list"), "status note"), ["Held legal"]);
    requeue("--at 1h");
    assert_eq!(time(), own, "an earlier requeue does not bring it forward");
    for leave in ["record hold 1", "record dismiss 1 --reason small", "record cancel 1"] {
        site.ok("record hold 1");
        requeue("--at 9h");
        assert!(time() > own);
        site.ok(leave);
        requeue("");
        assert_eq!(time(), own, "{leave}");
    }
    site.ok("record hold 1");
    site.ok(format!("requeue run-now {}", requeue("--at 9h")));
    site.drain();
    assert_eq!((time(), site.database.number("SELECT count(*) FROM done")), (own, 0));
    site.ok("verify");
}

fn a_record_that_leaves_a_scheduled_requeue_does_not_keep_its_time(site: Site) {
    site.configure(BROKEN);
    fail(&site, 4);
    site.database.sql(MEND);
    let id = text(&site.json("record retry 1 2 3 4 --at 3h --rate 100")["requeue"]);
    assert_has(site.fails(1, "record run-now 1"), &[&format!("waiting for a turn in requeue {id}")]);
    for leave in ["record hold 1", "record dismiss 2 --reason small", "record cancel 3"] {
        site.ok(leave);
    }
    site.ok(format!("requeue cancel {id}"));
    site.ok("record retry 1 2 3 4");
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM done"), 4);
    site.ok("verify");
}

fn a_scheduled_requeue_is_seen_cancelled_and_brought_forward(site: Site) {
    site.configure(BROKEN);
    fail(&site, 3);
    site.ok("record hold 3");
    site.database.sql(MEND);
    let standing = || lines(&site.list("record list"), "status cause error");
    let before = standing();
    for pace in ["", "--rate 100"] {
        let id = text(&site.json(format!("record retry 1 2 3 --at 3h {pace}"))["requeue"]);
        assert!(site.json("requeues --limit 1")["not_before"].is_string());
        assert_eq!(site.json(format!("requeue cancel {id}"))["changed"], 3);
        site.drain();
        assert_eq!((standing(), &site.json("requeues --limit 1")["pending"]), (before.clone(), &json!(0)));
        assert_has(site.fails(1, format!("requeue cancel {id}")), &["has finished"]);
    }
    for which in ["1", "2 3 --rate 100"] {
        let id = text(&site.json(format!("record retry {which} --at 3h"))["requeue"]);
        site.ok(format!("requeue run-now {id}"));
    }
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM done"), 3);
    site.ok("verify");
}

fn a_cause_opens_into_its_errors_and_one_of_them_is_retried(site: Site) {
    site.configure("[queues.q]\nmax_attempts = 1\nhandler = { command = ['sh', '-c', 'echo \"$0\" >&2; exit 1'], args = ['{{ why }}'] }");
    let whys = (1..=7)
        .map(|account| format!("no account A-{account}"))
        .chain(["code 404", "code 404", "code 503"].map(String::from));
    site.add_lines("q", whys.map(|why| format!("{}\n", json!({ "why": why }))).collect::<String>()).wait();
    site.drain();
    let errors = site.list("failures --cause command-failed");
    assert_eq!(
        lines(&errors, "count error"),
        ["7 exit status: #: no account A-#", "2 exit status: 1: code 404", "1 exit status: 1: code 503"]
    );
    for error in &errors[..2] {
        let retry =
            ["record", "retry", "--yes", "--cause", "command-failed", "--error", error["error"].as_str().unwrap()];
        assert_eq!(site.json(retry)["changed"], error["count"]);
    }
    assert_eq!(lines(&site.list("record list --failed"), "id"), ["10"]);
}

on_both_databases!(
    an_edit_keeps_the_original_and_what_a_mask_stood_for,
    cancelling_ends_a_command_before_its_keys_next_record_starts,
    among_many_threads_only_the_cancelled_calls_end,
    cancelling_ends_a_statement_and_keeps_nothing_of_it,
    a_record_that_is_cancelled_on_a_dead_node_does_not_run_again,
    a_delayed_record_is_run_now,
    a_record_keeps_its_own_time_and_note_through_a_requeue,
    a_record_that_leaves_a_scheduled_requeue_does_not_keep_its_time,
    a_scheduled_requeue_is_seen_cancelled_and_brought_forward,
    a_cause_opens_into_its_errors_and_one_of_them_is_retried
);

#[test]
fn having_nothing_to_run_now_is_said_in_plain_words() {
    let site = Site::sqlite();
    site.configure(BROKEN);
    fail(&site, 1);
    assert_has(site.fails(1, "record run-now 1"), &["nothing to run now (1 ", "that needs a record that waits"]);
    assert_has(site.ok("record run-now --key none --yes"), &["No record to run now;"]);
}
