//! Format 4 as a killed node left it: a case of each kind is open, and records are claimed.
//!
//! `tests/fixtures/v4/in-flight` was written by this test, with that release's binary in `BATCHQ_TEST_RELEASE`.

use serde_json::json;

use super::{
    upgrade::{fixtures, load, save},
    *,
};
use crate::support::{Visa, wait_until};

const SETTINGS: &str = r#"node_timeout = "2s"
    retention = "100y"
    [queues.work]
    handler = { command = ["sh", "-c", "cat >>work.log; until [ -e go ]; do sleep 0.1; done"] }
    [jobs.fix]
    select = "SELECT id AS key FROM accounts"
    handler = { command = ["sh", "-c", "cat >>fix.log; until [ -e go ]; do sleep 0.1; done"] }
    [listeners.drop]
    kind = "manifest"
    folder = "drop"
    tokens = true
    deadline = "100y"
    [flows.Load]
    table = "customers"
    key = ["id"]
"#;

fn set_up(site: &Site) -> Visa {
    let visa = Visa::start(site, "--items 12 --page-size 5 --roles issuer --queues AWAITING_ACTION_BQ_DISPUTE");
    site.configure(&format!("{SETTINGS}{}queues = ['AWAITING_ACTION_BQ_DISPUTE']", visa.connection("issuer")));
    let files = "<files><file><name>a.csv</name><recordCount>3</recordCount></file></files>";
    let manifest =
        format!("<manifest><processType>Load</processType><totalRecordCount>3</totalRecordCount>{files}</manifest>");
    site.write("drop/a.xml", manifest);
    site.write("drop/a.xml.tok", "");
    visa
}

fn write_fixture(site: &Site, folder: &std::path::Path) {
    let visa = set_up(site);
    site.ok("dispute import disputes.csv");
    site.database.sql("CREATE TABLE customers (id TEXT PRIMARY KEY); CREATE TABLE accounts (id TEXT)");
    site.database.sql("INSERT INTO accounts VALUES ('1'), ('2'), ('3'), ('4'), ('5')");
    site.ok("job create fix --records 2 --auto-complete when-done --keep-days 0 --activate");
    add_lines(site, "work --key a", "1\n2");
    visa.arm(json!({"kind": "stall", "operation": "mark"}));
    let node = site.spawn("serve");
    visa.wait_for_a_stalled_call();
    wait_until("all to be under way", || {
        ["work.log", "fix.log"].iter().all(|log| !site.read(log).is_empty()) && site.list("case list").len() == 3
    });
    node.kill();
    site.write("go", "");
    site.database.sql("UPDATE bq_nodes SET name = 'host:1', host = 'host'; UPDATE bq_audit SET actor = 'operator'");
    wait_until("its time to run out", || site.list("nodes").iter().all(|node| node["alive"] == false));
    std::fs::create_dir_all(folder).unwrap();
    save(site, folder);
}

fn a_killed_nodes_work_is_finished_after_the_upgrade(mut site: Site) {
    let folder = fixtures().join("v4/in-flight");
    if let Ok(release) = std::env::var("BATCHQ_TEST_RELEASE") {
        site.binary = release;
        return write_fixture(&site, &folder);
    }
    load(&site, &folder);
    let before = site.database.connect().sql(
        "SELECT count(*) FROM bq_schema WHERE version = 4
        UNION ALL SELECT count(DISTINCT kind) FROM bq_cases WHERE resolved_at IS NULL
        UNION ALL SELECT count(*) FROM bq_tickets WHERE state = 'running' AND kind <> 'step'
        UNION ALL SELECT sum(saved) FROM bq_pages WHERE mark = 'No'",
    );
    assert_eq!(before.concat(), ["1", "3", "2", "12"]);

    let visa = set_up(&site);
    for (name, content) in [("drop/a.csv", "id\n1\n2\n3"), ("drop/a.csv.tok", ""), ("go", "")] {
        site.write(name, content);
    }
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM bq_cases WHERE status <> 'Resolved-Completed'"), 0);
    // The job's tracker has gone with its case.
    assert_eq!(site.outcomes(), ["Completed - 1"; 12 + 2]);
    assert_eq!((visa.count("unread"), site.database.number("SELECT count(*) FROM bq_history")), (0, 12));
    assert_eq!(site.database.number("SELECT count(*) FROM customers"), 3);
    assert_eq!([site.read("work.log").lines().count(), site.read("fix.log").lines().count()], [2, 5]);
    site.ok("verify");
}

on_both_databases!(a_killed_nodes_work_is_finished_after_the_upgrade);
