//! Our own trouble is never charged to a record.

use crate::support::{Process, Site, assert_has, find_program, short_or_long, wait_until};

on_both_databases!(a_large_addition_is_all_or_nothing_and_holds_up_no_worker);

const RUN: &str =
    "max_attempts = 1\nhandler = { command = ['sh', '-c', 'echo >>runs; until [ -e go ]; do sleep 0.2; done'] }";

#[test]
fn a_lock_timeout_on_our_own_statements_fails_no_record_and_repeats_none() {
    let site = Site::postgres();
    site.database.set_default("lock_timeout = '100ms'");
    site.configure(&format!("node_timeout = '3s'\n[queues.work]\nthreads = 3\n{RUN}"));
    site.add_lines("work", "1\n2\n3").wait();
    let node = site.serve();
    wait_until("three commands", || site.read("runs").len() == 3);
    let mut holder = site.database.connect();
    holder.sql("SET lock_timeout = 0; BEGIN; LOCK bq_tickets IN EXCLUSIVE MODE");
    site.write("go", "");
    wait_until("the time-out", || node.stderr().contains("queue work: canceling statement due to lock timeout"));
    drop(holder);
    site.wait_for_records(3, "Completed");
    assert_eq!((site.outcomes(), site.read("runs").len()), (vec!["Completed - 1".to_owned(); 3], 3));
}

fn a_large_addition_is_all_or_nothing_and_holds_up_no_worker(site: Site) {
    let count = short_or_long(20_000, 100_000);
    let lines: String =
        (0..count).map(|number| format!("{{\"key\":{},\"number\":{number}}}\n", number % 500)).collect();
    site.configure("[queues.work]\nhandler = { sql = 'SELECT 1' }");
    site.ok("queue stop work");
    let queued = || site.database.number("SELECT count(*) FROM bq_tickets");

    let early = site.add_lines("work --key-field key", &lines);
    wait_until("a part", || site.database.number("SELECT count(*) FROM bq_addition_parts") > 0);
    early.kill();
    site.drain();
    let before = queued();
    assert!([0, count].contains(&before), "{before}");

    // Seeing some of them shows that the lane was free in between.
    let late = site.add_lines("work --key-field key", &lines);
    wait_until("some of the records", || queued() > before);
    late.kill();
    assert!(queued() < before + count);
    site.needs_attention(&["large queue add", "cut off"]);
    site.drain();
    assert_eq!(queued(), before + count);
    let in_order = site.database.column(&format!("SELECT payload FROM bq_records ORDER BY id DESC LIMIT {count}"));
    assert!(in_order.iter().rev().eq(lines.lines()));
    site.ok("verify");
}

#[test]
fn running_out_of_open_files_fails_no_record() {
    let prlimit = find_program("prlimit");
    let site = Site::sqlite();
    site.configure(&format!("node_timeout = '2s'\n[queues.work]\nthreads = 60\n{RUN}"));
    let limited = |limits: &str, command: &str| {
        Process::spawn(site.program(prlimit.to_str().unwrap()).args([
            &format!("--nofile={limits}"),
            Site::BINARY,
            command,
        ]))
    };
    assert_has(limited("100:100", "check").wait().stdout, &["warning", "100 open files"]);
    site.add_lines("work", "{}\n".repeat(60)).wait();

    let short = limited("100:100", "serve");
    site.needs_attention(&["node-trouble", "Too many open files"]);
    site.write("go", "");
    site.wait_for_records(60, "Completed");
    assert_eq!((site.database.number("SELECT count(*) FROM bq_attempts"), site.read("runs").len()), (0, 60));
    short.stop();

    std::fs::remove_file(site.path("go")).unwrap();
    site.add_lines("work", "{}\n".repeat(60)).wait();
    let raised = limited("100:1000", "serve");
    wait_until("sixty commands at once", || site.read("runs").len() == 120);
    site.write("go", "");
    assert!(!raised.stop().stderr.contains("open files"));
}
