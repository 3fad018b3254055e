//! What a handler did is what its record says.

use axum::{Json, Router, routing::post};
use serde_json::json;

use super::*;
use crate::support::{Web, assert_has, wait_until};

const FAILED: &str = "Error - Retry limit exceeded";

on_both_databases!(a_deferred_constraint_fails_its_own_record_alone, a_queue_can_store_card_numbers_masked);

fn run_each(site: &Site, statements: &[&str]) -> Vec<String> {
    let queue = |(at, sql)| format!("[queues.q{at}]\nmax_attempts = 1\nhandler = {{ sql = \"{sql}\" }}\n");
    site.configure(&statements.iter().enumerate().map(queue).collect::<String>());
    for at in 0..statements.len() {
        site.ok(format!("queue add q{at} --key 1 {{}}"));
    }
    site.drain();
    site.outcomes()
}

#[test]
fn a_statement_that_gives_no_count_is_completed() {
    let site = Site::postgres();
    accounts(&site.database, 1);
    site.database.sql("CREATE PROCEDURE fix (key TEXT) LANGUAGE sql AS 'UPDATE accounts SET touches = touches + 1'");
    let statements = [
        "CALL fix($1)",
        "/* x */ DO 'BEGIN CALL fix(NULL); END'",
        "CREATE TABLE made (id INT)",
        "(SELECT 1 WHERE false)",
    ];
    assert_eq!(run_each(&site, &statements), ["Completed - 1", "Completed - 1", "Completed - 1", "Skipped - 1"]);
    assert_eq!(site.database.number("SELECT touches FROM accounts"), 2);
}

#[test]
fn on_sqlite_what_a_trigger_changes_counts() {
    let site = Site::sqlite();
    accounts(&site.database, 1);
    site.database.sql(
        "CREATE VIEW outside AS SELECT id FROM accounts;
         CREATE TRIGGER fix INSTEAD OF UPDATE ON outside BEGIN UPDATE accounts SET touches = 1; END",
    );
    let statements =
        ["UPDATE outside SET id = $1 -- through the view", "DELETE FROM accounts WHERE id = 9;", "SELECT 1"];
    assert_eq!(run_each(&site, &statements), ["Completed - 1", "Skipped - 1", "Completed - 1"]);
}

#[test]
fn a_statement_that_fails_with_the_code_of_an_outage_is_charged() {
    let site = Site::postgres();
    site.database.sql(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE TABLE t (id INT);
         CREATE SERVER away FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}');
         CREATE USER MAPPING FOR PUBLIC SERVER away; CREATE FOREIGN TABLE remote (id INT) SERVER away",
        crate::support::postgres::free_port()
    ));
    let statements = ["SELECT CAST($4 AS TEXT)", "SELECT * FROM remote", "COPY t FROM '/no/such/file'"];
    assert_eq!(run_each(&site, &statements), vec![format!("{FAILED} sql-error 1"); 3]);
}

fn a_deferred_constraint_fails_its_own_record_alone(site: Site) {
    accounts(&site.database, 2);
    site.database.sql("CREATE TABLE cards (account BIGINT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)");
    site.configure("[queues.q]\nmax_attempts = 1\nhandler = { sql = 'INSERT INTO cards VALUES (CAST($2 AS BIGINT))' }");
    site.queue_lines("q", "1\n9\n2");
    site.drain();
    assert_eq!(site.outcomes(), ["Completed - 1", &format!("{FAILED} sql-error 1"), "Completed - 1"]);
}

#[test]
fn a_long_answer_is_read_to_its_end_or_is_no_success() {
    let answer = |length: usize| json!({"log": "x".repeat(length), "status": "Failed"}).to_string();
    let web = Web::serve(
        Router::new()
            .route("/", post(async move |Json(call): Json<Value>| answer(call["payload"].as_u64().unwrap() as usize))),
    );
    let site = Site::sqlite();
    site.configure(&format!(
        "[queues.call]\nmax_attempts = 1\nhandler = {{ http = '{}' }}\n\
         [queues.run]\nmax_attempts = 1\nhandler = {{ command = ['sh', '-c', 'seq 50000; cat answer'] }}",
        web.url
    ));
    for (length, cause) in [(200_000, "handler-failed"), (20_000_000, "answer-unreadable")] {
        site.write("answer", answer(length));
        site.ok(format!("queue add call {length}"));
        site.ok("queue add run {}");
        site.drain();
        assert_eq!(site.outcomes().split_off(site.outcomes().len() - 2), vec![format!("{FAILED} {cause} 1"); 2]);
    }
    site.write("answer", format!("{:#}\n", json!({"status": "Failed"})));
    site.ok("queue add run {}");
    site.drain();
    assert_eq!(site.outcomes()[4], format!("{FAILED} handler-failed 1"));
}

#[test]
fn a_command_is_asked_to_end_before_it_is_killed() {
    let site = Site::sqlite();
    site.write(
        "gentle.sh",
        "trap 'echo tidying; sleep 0.3; echo $1 >>tidied; exit 1' TERM; touch $1; sleep 600 & wait",
    );
    site.configure(
        "shutdown_timeout = '0s'
         [queues.late]\ntimeout = '2s'\nmax_attempts = 1\nhandler = { command = ['sh', 'gentle.sh', 'late'] }
         [queues.deaf]\ntimeout = '2s'\nmax_attempts = 1\nhandler = { command = ['sh', '-c', 'trap \"\" TERM; sleep 600'] }
         [queues.cut]\nhandler = { command = ['sh', 'gentle.sh', 'cut'] }",
    );
    for queue in ["late", "deaf", "cut"] {
        site.ok(format!("queue add {queue} {{}}"));
    }
    let node = site.serve();
    site.wait_for_records(2, "Failed");
    wait_until("the third command", || site.path("cut").exists());
    assert_eq!(node.stop().code, Some(0));
    assert_eq!(site.read("tidied"), "late\ncut\n");
    assert_eq!(site.outcomes()[1..], [format!("{FAILED} command-timeout 1"), "New - 0".into()]);
}

fn a_queue_can_store_card_numbers_masked(site: Site) {
    const CARD: &str = "4111111111111111";
    site.configure(&format!(
        "[queues.q]\nmask = true\n{LOG}\n[listeners.inbox]\nkind = 'file'\nfolder = 'inbox'\nqueue = 'q'\nkey = 'card'\nsettle = '0s'"
    ));
    site.write("inbox/a.csv", format!("card,name\n{CARD},Ada"));
    site.ok(format!("queue add q --key {CARD} {{\"card\":{CARD}}}"));
    site.drain();
    assert_eq!(site.handler_calls().len(), 2);
    assert_has(site.read("calls"), &["****1111"]);
    let stored = site.database.column("SELECT key || payload FROM bq_records UNION ALL SELECT key FROM bq_tickets");
    assert!(!stored.concat().contains(CARD), "{stored:?}");
}
