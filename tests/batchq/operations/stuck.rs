//! Work that is due and not moving always raises an attention item that names the cause.

use super::*;
use crate::support::{wait_until, with_clock};

on_both_databases!(
    an_overdue_retry_needs_attention,
    an_old_backlog_on_a_served_queue_needs_attention,
    what_no_live_node_runs_needs_attention,
    a_schedule_that_comes_back_is_owed_nothing,
    a_failure_of_our_own_statements_is_named_and_charged_to_nobody,
);

const TICK: &str = "[schedules.tick]\nevery = '1h'\nhandler = { command = ['sh', '-c', 'echo >>ticks'] }\n";

fn an_overdue_retry_needs_attention(site: Site) {
    site.configure("[queues.work]\nhandler = { command = ['false'] }\nretry_delay = '3s'\nmax_attempts = 99");
    site.ok("queue add work {}");
    site.drain();
    site.needs_attention(&["unserved-backlog", "work"]);
}

fn an_old_backlog_on_a_served_queue_needs_attention(site: Site) {
    let waiter = "handler = { command = ['sh', '-c', 'until [ -e go ]; do sleep 0.05; done'] }";
    site.configure(&format!(
        "[attention]\nbacklog_age = '1s'\n[queues.work]\n{waiter}\n[queues.patient]\nbacklog_age = '1d'\n{waiter}"
    ));
    for queue in ["patient", "patient", "work", "work"] {
        site.ok(format!("queue add {queue} {{}}"));
    }
    site.ok("queue add work --at 1d {}");
    let _node = site.serve();
    site.needs_attention(&["backlog-age", "of work has been due", "running for"]);
    assert_eq!(site.attention().len(), 1);
    site.write("go", "");
    site.comes_right();
}

fn what_no_live_node_runs_needs_attention(site: Site) {
    site.configure("[listeners.drop]\nkind = 'manifest'\nfolder = 'home'");
    site.needs_attention(&["no-node", "no node is running", "listener drop"]);
    site.configure(&format!("{TICK}node_types = ['night']"));
    let _day = site.serve();
    site.needs_attention(&["no-node", "no running node runs schedule tick"]);
    let _night = site.spawn("serve --node-type night");
    site.comes_right();
}

fn a_schedule_that_comes_back_is_owed_nothing(site: Site) {
    site.configure(TICK);
    site.drain();
    site.configure("");
    site.drain();
    site.database.sql("UPDATE bq_schedules SET next_at = next_at - 864000000");
    site.configure(TICK);
    site.drain();
    assert_eq!(site.json("schedule list")["last_run"]["missed"], 0);
}

fn a_failure_of_our_own_statements_is_named_and_charged_to_nobody(site: Site) {
    site.configure(
        "node_timeout = '2s'\n[queues.run]\nmax_attempts = 1\nhandler = { command = ['sh', '-c', 'echo ran >>runs'] }
         [queues.sql]\nmax_attempts = 1\nhandler = { sql = 'INSERT INTO done (id) VALUES ($3)' }",
    );
    site.ok("queue add run {}");
    site.ok("queue add sql {}");
    site.database.sql(&format!("{MEND}; ALTER TABLE bq_throughput RENAME COLUMN shard TO gone"));
    let _node = site.serve();
    site.needs_attention(&["node-trouble", "shard"]);
    site.database.sql("ALTER TABLE bq_throughput RENAME COLUMN gone TO shard");
    site.wait_for_records(2, "Completed");
    assert_eq!(site.outcomes(), ["Completed - 1"; 2]);
    assert_eq!((site.read("runs").as_str(), site.database.number("SELECT count(*) FROM done")), ("ran\n", 1));
    site.comes_right();
}

/// SQLite's clock is the process's own.
#[test]
fn one_start_with_the_clock_a_year_ahead_silences_nothing_and_prunes_nothing() {
    let site = Site::sqlite();
    site.configure(&format!(
        "{TICK}[schedules.daily]\ncron = '0 4 * * *'\nhandler = {{ command = ['true'] }}
         [queues.work]\nretry_delay = '1s'\nmax_attempts = 99\nhandler = {{ command = ['test', '-e', 'mended'] }}"
    ));
    site.drain();
    let tomorrow = site.json("schedule show daily")["next_run"].clone();
    site.ok("queue add work {}");
    let mut wrong = with_clock("+365d", site.command("serve"));
    let node = Process::spawn(&mut wrong);
    wait_until("the runs", || site.list("record list --status Completed").len() == 3);
    site.wait_for_records(1, "Error");
    node.kill();
    assert_eq!(site.list("record list").len(), 4);

    site.write("mended", "");
    let _node = site.serve();
    site.wait_for_records(5, "Completed");
    assert_eq!((site.read("ticks").len(), &site.json("schedule show daily")["next_run"]), (3, &tomorrow));
    site.comes_right();
}

#[test]
fn a_held_write_lock_is_no_dead_node() {
    let site = Site::sqlite();
    site.configure("node_timeout = '2s'");
    let _node = site.serve();
    let mut intruder = site.database.connect();
    intruder.sql("BEGIN IMMEDIATE");
    let is_long =
        |item: &String| item.starts_with("database-locked") && !(0..4).any(|age| item.contains(&format!(" {age}s")));
    wait_until("two node time-outs", || site.attention().iter().any(is_long));
    assert_eq!(site.attention().len(), 1, "{:?}", site.attention());
    intruder.sql("ROLLBACK");
    site.comes_right();
}

#[test]
fn a_write_lock_that_has_been_let_go_needs_no_attention() {
    let site = Site::sqlite();
    let with_a_sign_left_up = || {
        site.write("batchq.db.locked", (chrono::Utc::now() - chrono::Duration::minutes(5)).to_rfc3339());
        site.attention()
    };
    let node = site.serve();
    assert_eq!(with_a_sign_left_up(), [""; 0]);
    node.stop();
    assert_eq!(with_a_sign_left_up(), [""; 0]);
}
