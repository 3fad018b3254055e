//! Several nodes on one PostgreSQL.

use nix::sys::signal::Signal;

use super::load::Load;
use crate::support::{Process, Site, pgbouncer, short_or_long, wait_until, with_clock};

const TICK: &str = "[schedules.tick]\nevery = \"1s\"\nhandler = { sql = \"INSERT INTO ticks VALUES ($3)\" }\n";

fn is_alive(load: &Load, node: &Process) -> bool {
    let alive = "SELECT name FROM bq_nodes WHERE expires_at > extract(epoch FROM clock_timestamp()) * 1000";
    load.database.column(alive).iter().any(|name| name.ends_with(&format!(":{}", node.id())))
}

#[test]
fn three_nodes_of_which_one_is_killed_one_is_frozen_and_one_has_a_wrong_clock() {
    let site = Site::postgres();
    let waves = short_or_long(2, 20);
    let started = chrono::Utc::now().timestamp_millis();
    let mut load = Load::new(site, waves, "--latency 5ms", TICK);
    let wrong = Process::spawn(&mut with_clock("+3h", load.command("serve")));
    let mut frozen = load.spawn("serve");
    for _ in 0..waves {
        let killed = load.spawn("serve");
        wait_until("three nodes", || [&wrong, &frozen, &killed].iter().all(|node| is_alive(&load, node)));
        load.feed();
        frozen.signal(Signal::SIGSTOP);
        killed.kill();
        // It wakes with whatever it had claimed already done by the third.
        wait_until("the frozen node's time to run out", || !is_alive(&load, &frozen));
        load.wait();
        frozen.signal(Signal::SIGCONT);
    }
    wait_until("the frozen node to rejoin", || is_alive(&load, &frozen));
    assert_eq!([wrong.stop().code, frozen.stop().code], [Some(0); 2]);
    load.ok("schedule stop tick");
    load.drain();
    load.assert_nothing_lost();

    let slots = load.database.column("SELECT slot FROM bq_runs WHERE schedule = 'tick' ORDER BY slot");
    let slots: Vec<i64> = slots.iter().map(|slot| slot.parse().unwrap()).collect();
    assert!(slots.len() > 1 && slots.windows(2).all(|pair| pair[1] - pair[0] >= 1000), "{slots:?}");
    assert!(
        slots.iter().all(|slot| (started - 1000..chrono::Utc::now().timestamp_millis()).contains(slot)),
        "{slots:?}"
    );
    assert_eq!(load.database.number("SELECT count(*) FROM ticks"), slots.len() as i64);
    load.report(&format!("{waves} kills and freezes, {} schedule slots", slots.len()));
}

#[test]
fn everything_works_through_pgbouncer_in_transaction_mode() {
    let direct = Site::postgres();
    let (_pooler, pooled) = pgbouncer(&direct);
    let waves = short_or_long(1, 10);
    let mut load = Load::new(Site::on(pooled), waves, "", "");
    let nodes = [load.spawn("serve"), load.spawn("serve")];
    for _ in 0..waves {
        let delivered = |load: &Load| load.database.number("SELECT count(*) FROM deliveries");
        let before = delivered(&load);
        load.ok("queue stop deliveries");
        load.feed();
        wait_until("the other queues", || load.list("case list --status Open-Active").is_empty());
        assert_eq!(delivered(&load), before, "a stopped queue ran");
        load.ok("queue reactivate deliveries");
        load.wait();
    }
    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 2]);
    load.assert_nothing_lost();
    load.report("through PgBouncer");
}

#[test]
fn a_short_node_timeout_does_not_cut_off_a_command() {
    let site = Site::postgres();
    site.configure("node_timeout = '1s'\nqueues.q.handler = { command = ['true'] }");
    site.drain();
    site.database.sql(
        "ALTER TABLE bq_audit ADD idle TEXT;
         ALTER TABLE bq_audit ALTER idle SET DEFAULT current_setting('idle_in_transaction_session_timeout')",
    );
    site.ok("queue stop q");
    assert_eq!(site.database.column("SELECT idle FROM bq_audit WHERE idle IS NOT NULL"), ["10s"]);
}
