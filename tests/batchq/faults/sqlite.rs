//! Several processes on one SQLite file, and what can befall that file.

use std::time::Duration;

use super::load::Load;
use crate::support::{Process, Site, find_program, short_or_long, wait_until};

on_both_databases!(several_first_starts_at_once_all_succeed);

fn several_first_starts_at_once_all_succeed(site: Site) {
    site.configure("[schedules.once]\nevery = \"1d\"\nhandler = { command = [\"sh\", \"-c\", \"echo ran >>runs\"] }\n");
    for node in [(); 4].map(|()| site.spawn("serve --until-idle")) {
        let ended = node.wait();
        assert_eq!(ended.code, Some(0), "{ended:?}");
    }
    assert_eq!(site.read("runs"), "ran\n");
}

#[test]
fn three_processes_share_the_work() {
    let waves = short_or_long(2, 20);
    let mut load = Load::new(Site::sqlite(), waves, "", "");
    let nodes = [(); 3].map(|()| load.spawn("serve"));
    for _ in 0..waves {
        load.feed();
        load.wait();
    }
    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 3]);
    load.assert_nothing_lost();
    load.report("three processes");
}

#[test]
fn somebody_else_holds_the_write_lock() {
    let held = Duration::from_secs(short_or_long(3, 60));
    let mut load = Load::new(Site::sqlite(), 1, "--latency 20ms", "");
    let nodes = [(); 2].map(|()| load.spawn("serve"));
    load.feed();
    let mut intruder = load.database.connect();
    intruder.sql("BEGIN IMMEDIATE");
    assert!(!load.is_done());
    std::thread::sleep(held);
    assert!(!load.list("queue list").is_empty(), "reading needs no lock");
    intruder.sql("ROLLBACK");

    load.wait();
    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 2]);
    load.assert_nothing_lost();
    assert_eq!(load.crashes(), 0, "an outage condemns nobody");
    load.report(&format!("write lock held for {held:?}"));
}

/// A limit on the size of the node's files stands in for a full disk, which only root could arrange.
#[test]
fn the_disk_is_full() {
    let prlimit = find_program("prlimit");
    let mut load = Load::new(Site::sqlite(), 1, "--latency 20ms", "");
    let node = Process::spawn(load.program("sh").args(["-c", "trap '' XFSZ; exec \"$0\" serve", Site::BINARY]));
    let limit = |bytes: &str| {
        let limit = ["--pid", &node.id().to_string(), &format!("--fsize={bytes}:")];
        assert!(std::process::Command::new(&prlimit).args(limit).status().unwrap().success());
    };
    load.feed();
    limit("200000");
    wait_until("the node to say what is wrong", || node.stderr().contains("disk"));
    assert!(!load.is_done());
    limit("unlimited");

    load.wait();
    assert_eq!(node.stop().code, Some(0));
    load.assert_nothing_lost();
    assert_eq!(load.database.column("PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn a_long_ingestion_does_not_make_a_live_node_look_dead() {
    let waiter = "[queues.waiter]\nhandler = { command = [\"sh\", \"waiter.sh\"] }\ntimeout = \"5m\"\n";
    let mut load = Load::new(Site::sqlite(), 1, "", waiter);
    load.write("waiter.sh", "echo ran >>runs; while [ -e hold ]; do sleep 0.05; done");
    load.write("hold", "");
    // Loading the first customer keeps the write lock for several node time-outs.
    load.database.sql(&format!(
        "CREATE VIEW slow AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {}) SELECT i FROM n;
         CREATE TRIGGER slow AFTER INSERT ON customers WHEN new.id = 0 BEGIN SELECT count(*) FROM slow; END",
        short_or_long(25_000_000, 200_000_000)
    ));
    load.ok("queue add waiter {}");
    load.feed();
    let nodes = [(); 2].map(|()| load.spawn("serve"));
    load.wait();
    std::fs::remove_file(load.path("hold")).unwrap();
    load.drain();

    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 2]);
    load.assert_nothing_lost();
    assert_eq!((load.read("runs").as_str(), load.crashes()), ("ran\n", 0));
}
