//! `kill -9` at each step of an item's way. The node is held there from outside.

use serde_json::{Value, json};

use super::load::Load;
use crate::support::{Backend, Site, wait_until};

on_both_databases!(page_saved, marked_at_visa_but_not_recorded, recorded_but_not_queued, claimed, applied);

/// Visa refuses a second mark, so a node cannot get by on repeating itself.
fn one_wave(site: Site) -> Load {
    let mut load = Load::new(site, 1, "--quirks strict-marks", "");
    load.feed();
    load
}

/// Kills a node once both connections' calls have stalled, and checks that `evidence` counts some pages.
fn kill_at_a_call(site: Site, fault: Value, evidence: &str) {
    let load = one_wave(site);
    load.visa.arm(fault);
    let node = load.spawn("serve");
    wait_until("both connections to stall", || load.visa.count("stalled") == 2);
    node.kill();
    assert!(load.database.number(&format!("SELECT count(*) FROM bq_pages WHERE saved > 0 AND {evidence}")) > 0);

    load.visa.heal();
    recover(&load);
}

/// A mark that the kill cut off is refused when it is made again, and the next run finds its items gone.
fn recover(load: &Load) {
    load.drain();
    load.read_visa();
    load.drain();
    load.assert_nothing_lost();
}

fn page_saved(site: Site) {
    kill_at_a_call(site, json!({"kind": "stall", "operation": "mark"}), "mark = 'No'");
}

fn marked_at_visa_but_not_recorded(site: Site) {
    kill_at_a_call(site, json!({"kind": "stall-reply", "operation": "mark"}), "mark = 'No'");
}

fn recorded_but_not_queued(site: Site) {
    kill_at_a_call(site, json!({"kind": "stall", "queue": "INCOMING_BQ_REJECTS"}), "mark = 'Yes' AND queued IS NULL");
}

fn claimed(site: Site) {
    kill_in_a_trigger(site, "BEFORE UPDATE ON bq_disputes");
}

fn applied(site: Site) {
    kill_in_a_trigger(site, "AFTER INSERT ON bq_history");
}

fn kill_in_a_trigger(site: Site, when: &str) {
    let load = one_wave(site);
    let database = &load.database;
    match database.backend {
        Backend::Postgres => {
            let mut gate = database.connect();
            gate.sql(&format!(
                "SELECT pg_advisory_lock(1);
                 CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS
                    'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
                 CREATE TRIGGER wait {when} FOR EACH ROW EXECUTE FUNCTION wait()"
            ));
            let node = load.spawn("serve");
            let waiting = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
                WHERE datname = current_database() AND locktype = 'advisory' AND objid = 1 AND NOT granted";
            wait_until("the trigger", || database.number(waiting) > 0);
            node.kill();
        }
        Backend::Sqlite => {
            database.sql(&format!(
                "CREATE VIEW endless AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n;
                 CREATE TRIGGER wait {when} BEGIN SELECT count(*) FROM endless; END"
            ));
            let node = load.spawn("serve");
            // Nothing uncommitted shows from outside, but the one writer's heartbeat stops.
            let stuck = "SELECT count(*) FROM bq_nodes WHERE expires_at < unixepoch('subsec') * 1000 - 1000";
            wait_until("the trigger", || database.number(stuck) > 0);
            node.kill();
            database.sql("DROP TRIGGER wait");
        }
    }
    assert!(database.number("SELECT count(*) FROM bq_pages WHERE queued > 0") > 0);
    recover(&load);
}
