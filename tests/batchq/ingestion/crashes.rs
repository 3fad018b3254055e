//! Nodes that die, and databases that stall, in the middle of a case.

use super::*;
use crate::support::{Backend, wait_until};

on_both_databases!(a_crash_at_any_stage_leaves_the_table_as_one_load_would, a_slow_load_is_left_to_its_node);

fn wait_for_stage(site: &Site, stage: &str) {
    wait_until(stage, || cases(site).first().is_some_and(|case| case["stage"] == stage));
}

/// Until it is dropped, a load can stage its rows and cannot write them.
fn block_writes(bank: &Bank) -> impl Sized + use<> {
    let mut session = bank.crm.connect();
    session.sql(match bank.crm.backend {
        Backend::Sqlite => "BEGIN IMMEDIATE",
        Backend::Postgres => "BEGIN; LOCK customers IN SHARE MODE",
    });
    session
}

fn a_crash_at_any_stage_leaves_the_table_as_one_load_would(site: Site) {
    let bank = Bank::new(site, "tokens = true", "tolerance = 1");
    let site = &bank.site;
    bank.drop("a", many_customers(30_000) + ",rejected\n", 30_001);
    let blocker = block_writes(&bank);
    let node = site.spawn("serve");
    wait_for_stage(site, "Check");
    node.kill();

    site.write("drop/a.tok", "");
    let node = site.spawn("serve");
    wait_until("staging", || cases(site)[0]["stage"] != "Check");
    node.kill();

    let node = site.spawn("serve");
    wait_for_stage(site, "Load");
    node.kill();
    drop(blocker);
    bank.assert_untouched();

    // Killed as soon as the rows show: before the case has noted that, or while it cleans up.
    let (node, mut crm) = (site.spawn("serve"), bank.crm.connect());
    wait_until("the commit", || crm.sql("SELECT count(*) FROM customers") != [["1"]]);
    node.kill();

    site.drain();
    let case = completed(site, "a.xml");
    assert_eq!((cases(site).len(), case["rejects"].as_array().unwrap().len()), (1, 1));
    assert_eq!(bank.crm.sql("SELECT count(*), count(nullif(name, 'Old')) FROM customers"), [["30000", "30000"]]);
    assert_eq!(files_in(site, &format!("drop/archive/{}", id(&case))), ["a.csv", "a.tok", "a.xml"]);
}

fn a_slow_load_is_left_to_its_node(site: Site) {
    let bank = Bank::new(site, "", "");
    let site = &bank.site;
    bank.drop("a", TWO, 2);
    let blocker = block_writes(&bank);
    let _nodes = [site.spawn("serve"), site.spawn("serve")];
    wait_for_stage(site, "Load");
    assert!(site.fails(1, format!("case cancel {} --yes", id(&cases(site)[0]))).contains("loading"));
    let oldest_heartbeat = || site.database.number("SELECT min(heartbeat_at) FROM bq_nodes");
    let start = oldest_heartbeat();
    wait_until("two node time-outs of heartbeats", || oldest_heartbeat() > start + 4000);
    drop(blocker);
    wait_for_stage(site, "Done");
    assert_eq!(counts(&completed(site, "a.xml"), "Load"), [0, 0, 1, 1, 0]);
}

#[test]
fn a_load_whose_connection_is_cut_starts_again() {
    let site = Site::postgres();
    let bank = Bank::new(site, "", "");
    bank.drop("a", TWO, 2);
    let blocker = block_writes(&bank);
    let _node = bank.site.spawn("serve");
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND wait_event_type = 'Lock'";
    wait_until("a load to cut off", || !bank.crm.sql(cut).is_empty());
    drop(blocker);
    wait_for_stage(&bank.site, "Done");
    completed(&bank.site, "a.xml");
    assert_eq!(bank.customers(), ["1=Ada", "2=Bob"]);
}

#[test]
fn a_database_that_never_answers_fails_the_case_in_the_end() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let crm = Database::postgres(format!("postgres://user:hunter2@{}/crm", silent.local_addr().unwrap()));
    let bank = Bank { site: Site::sqlite(), crm };
    bank.configure("outage = '1s'", "");
    bank.drop("a", TWO, 2);
    let _node = bank.site.spawn("serve");
    wait_until("the case to fail", || !bank.site.list("case list --status Resolved-Failed").is_empty());
    assert!(!failed(&bank.site, "a.xml", "did not answer").to_string().contains("hunter2"));
}

#[test]
fn a_node_whose_load_holds_sqlites_write_lock_is_alive_until_it_dies() {
    let site = Site::sqlite();
    site.configure(
        "node_timeout = '2s'\n[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Own]\ntable = 'mine'\nkey = 'customer_id'",
    );
    site.ok("case list");
    site.database.sql(
        "CREATE TABLE mine (customer_id TEXT, name TEXT);
         CREATE VIEW endless AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
         CREATE TRIGGER slow AFTER INSERT ON mine BEGIN SELECT count(*) FROM endless; END",
    );
    site.write("drop/a.csv", TWO);
    site.write("drop/a.xml", manifest("Own", &[("a.csv", 2)]));
    let node = site.spawn("serve");
    wait_for_stage(&site, "Load");
    let overdue = "SELECT count(*) FROM bq_nodes WHERE expires_at < unixepoch() * 1000";
    wait_until("a heartbeat to be overdue", || site.database.number(overdue) == 1);
    let looks_dead = || site.run("status --json").stdout.contains("dead-node");
    assert!(!looks_dead());
    node.kill();
    wait_until("its death to show", looks_dead);
}
