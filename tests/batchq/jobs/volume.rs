//! A big fix on another database, interrupted in every way.

use super::*;
use crate::support::{Process, Visa, short_or_long, wait_until};

const MOST_MIB: u64 = 100;

fn assert_small(node: &Process) {
    let peak = node.peak_memory_mib();
    println!("the node has held {peak:?} MiB at most");
    assert!(peak.is_none_or(|peak| peak < MOST_MIB), "{peak:?} MiB");
}

fn a_fix_that_is_stopped_changed_and_killed_touches_each_row_once(site: Site) {
    let (rows, crm) = (short_or_long(6000, 200_000), site.second_database());
    accounts(&crm, rows);
    site.configure(&format!("node_timeout = '2s'\n{}", fix_in(&crm)));
    let completed = |case: &str| site.tracker(case)[1];
    // The rate keeps the case from ending before it can be interrupted.
    let case = site.create_job(&format!("fix --activate --auto-complete when-done --rate {}", rows / 10));
    let mut node = site.spawn("serve");
    wait_until("a start", || completed(&case) > rows / 20);
    site.ok(format!("case stop {case}"));
    site.drain();
    assert_eq!(completed(&case), touched_once(&crm));
    site.ok(format!("case change {case} --records 250"));
    site.ok(format!("case reactivate {case}"));
    for _ in 0..3 {
        let before = completed(&case);
        wait_until("progress", || completed(&case) > before + rows / 20);
        assert_small(&node);
        node.kill();
        node = site.spawn("serve");
    }
    site.ok(format!("case stop {case}"));
    assert!(completed(&case) < rows);
    site.ok(format!("case change {case} --rate 0"));
    site.ok(format!("case reactivate {case}"));
    for tenths in 1..10 {
        wait_until("progress", || completed(&case) >= rows / 10 * tenths);
    }
    wait_until("the end", || site.job(&case)["status"] == "Pending-Completion");
    assert_small(&node);
    assert_eq!((site.tracker(&case), touched_once(&crm)), ([0, rows, 0, 0, 0], rows));
    wait_until("the receipts to be swept", || crm.number("SELECT count(*) FROM batchq_receipts") == 0);
}

/// Holding batchq's own database makes the node die at the one moment that receipts are for.
#[test]
fn a_node_killed_between_the_two_commits_repeats_nothing() {
    let site = Site::sqlite();
    let crm = site.second_database();
    accounts(&crm, 10);
    site.configure(&format!("node_timeout = '2s'\n{}", fix_in(&crm)));
    let case = site.create_job("fix --activate");
    let (mut theirs, mut ours) = (crm.connect(), site.database.connect());
    theirs.sql("BEGIN IMMEDIATE");
    let node = site.spawn("serve");
    wait_until("a claim", || {
        site.database.number("SELECT count(*) FROM bq_tickets WHERE kind = 'tracker' AND state = 'running'") > 0
    });
    ours.sql("BEGIN IMMEDIATE");
    theirs.sql("ROLLBACK");
    wait_until("their commit", || touched_once(&crm) > 0);
    node.kill();
    ours.sql("ROLLBACK");
    assert_eq!(site.tracker(&case), [10, 0, 0, 0, 0]);
    site.drain();
    assert_eq!((site.tracker(&case), touched_once(&crm)), ([0, 10, 0, 0, 0], 10));
}

/// The job has hours of slow statements to run in the database that Visa's records need.
#[test]
fn a_job_does_not_starve_visa() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, "--items 60 --roles issuer --queues AWAITING_ACTION_BQ_DISPUTE");
    let count =
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000) SELECT count(*) FROM n";
    let connection =
        format!("{}queues = ['AWAITING_ACTION_BQ_DISPUTE']\ncron = '0 0 29 2 *'", visa.connection("issuer"));
    site.configure(&format!("{}{connection}", fix().replace(TOUCH, &format!("{TOUCH} AND ({count}) > 0"))));
    accounts(&site.database, 50_000);
    site.ok("dispute import disputes.csv");
    let case = site.create_job("fix --activate --records 5000");
    let _node = site.spawn("serve");
    wait_until("the job to run", || site.tracker(&case)[1] > 0);
    site.ok("schedule run issuer/AWAITING_ACTION_BQ_DISPUTE");
    wait_until("Visa's records", || site.list("record list --queue visa-issuer --status completed").len() == 60);
    assert_eq!(site.tracker(&case)[0], 5000);
}

on_both_databases!(a_fix_that_is_stopped_changed_and_killed_touches_each_row_once);
