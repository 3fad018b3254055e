//! Beside a long report, PostgreSQL removes no dead rows. The work is measured in index entries read, and not in time.

use axum::{Router, routing::post};
use serde_json::json;

use crate::support::{Database, Site, Web, assert_has, postgres::Server, wait_until};

const REPORT: &str =
    "SET application_name = 'month-end'; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM bq_nodes";

/// A backend reports its counts as it ends.
fn entries_read(site: &Site, index: &str) -> i64 {
    let others =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name <> 'month-end'";
    wait_until("batchq's connections to end", || site.database.number(others) == 1);
    site.database.number(&format!("SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = '{index}'"))
}

/// Another test's transaction would hold a snapshot too.
fn on_a_server_of_its_own() -> (Server, Site) {
    let server = Server::start();
    let site = Site::on(Database::postgres(server.create_database()));
    (server, site)
}

fn fill(site: &Site, options: &str, count: usize) {
    let lines = String::from_iter((0..count).map(|at| format!("{}\n", json!({"key": at % 2, "id": at}))));
    assert_eq!(site.add_lines(options, lines).wait().code, Some(0));
}

#[test]
fn a_keys_next_record_is_found_without_walking_its_past() {
    const COUNT: i64 = 600;
    let site = Site::postgres();
    let web = Web::serve(Router::new().route("/", post(async |_: String| {})));
    site.configure(&format!("[queues.q]\nhandler = {{ http = '{}' }}\nthreads = 2", web.url));
    fill(&site, "q --key-field key", COUNT as usize);
    let mut report = site.database.connect();
    report.sql(REPORT);
    site.drain();
    assert_eq!(site.list("record list --status Completed").len(), COUNT as usize);
    assert!(entries_read(&site, "bq_tickets_in_line") < COUNT * 10);
    site.ok("verify");
}

#[test]
fn an_old_record_that_becomes_ready_makes_nobody_walk_over_the_dead() {
    const COUNT: usize = 20_000;
    let site = Site::postgres();
    // Under a limit, each record is claimed by itself, and so leaves two dead tickets.
    site.configure("[queues.q]\nhandler = { sql = 'SELECT 1' }\nmax_running = 100");
    site.ok("queue add q {} --at 1h");
    fill(&site, "q", COUNT);
    let mut report = site.database.connect();
    report.sql(REPORT);
    let node = site.serve();
    let completed = || site.list("queue list").iter().map(|queue| queue["completed"].as_u64().unwrap()).sum::<u64>();
    wait_until("the backlog to be done", || completed() == COUNT as u64);
    wait_until("the tallies to be added up", || site.database.number("SELECT count(*) FROM bq_tallies") < 50);
    node.stop();
    site.ok("record run-now 1");
    site.ok("queue add q {}");

    let before = ["bq_tickets_by_state", "bq_tallies_pkey"].map(|index| entries_read(&site, index));
    site.run("status");
    site.drain();
    assert_eq!(completed(), COUNT as u64 + 2);
    let after = ["bq_tickets_by_state", "bq_tallies_pkey"].map(|index| entries_read(&site, index));
    assert!(after[0] - before[0] < COUNT as i64 / 2 && after[1] - before[1] < 10_000, "{before:?} {after:?}");
    site.ok("verify");
}

#[test]
fn an_old_snapshot_is_named_until_it_ends() {
    let (_server, site) = on_a_server_of_its_own();
    site.configure("[attention]\nsnapshot_age = '2s'");
    let _node = site.serve();
    let mut report = site.database.connect();
    let pid = report.sql("SELECT pg_backend_pid()").remove(0).remove(0);
    report.sql(REPORT);
    site.needs_attention(&["old-snapshot", &format!("connection {pid} (user batchq, month-end, from 127.0.0.1")]);
    assert_has(site.run("status").stdout, &[&format!("pg_terminate_backend({pid})")]);
    drop(report);
    site.comes_right();
}

#[test]
fn dead_rows_that_nothing_will_vacuum_need_attention() {
    let (_server, site) = on_a_server_of_its_own();
    let _node = site.serve();
    site.database.sql(
        "ALTER TABLE bq_tallies SET (autovacuum_enabled = false); COMMIT; BEGIN;
         INSERT INTO bq_tallies (id, queue, lane, kind, state, cause, present, pruned)
         SELECT -n, 'q', 0, 'message', 'completed', '', 0, 0 FROM generate_series(1, 300000) n; ROLLBACK",
    );
    site.needs_attention(&["vacuum-behind", "bq_tallies has about", "autovacuum is off"]);
}

#[test]
fn a_record_that_the_tallies_have_lost_is_found_by_verify_and_mended() {
    let site = Site::postgres();
    site.configure("[queues.q]\nhandler = { sql = 'SELECT 1' }");
    site.ok("queue add q {}");
    site.database.sql("UPDATE bq_tallies SET ids = 'fff:fff,'");
    assert_has(site.run("verify").stdout, &["record 1 is not where the tally of ready records in q says"]);
    site.ok("verify --repair --reason test");
    site.drain();
    assert_eq!(site.outcomes(), ["Completed - 1"]);
}
