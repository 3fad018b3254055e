//! Handlers that crash, hang, kill their node, or outlast it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Site, wait_until};
use crate::visa::text;

on_both_databases!(
    one_that_aborts_or_hangs_fails_alone,
    one_that_kills_its_node_every_time_ends_up_failed,
    one_that_runs_for_three_node_timeouts_runs_once,
    a_frozen_node_cannot_settle_what_another_has_taken_over,
);

/// A queue whose handler is `script`, with one record for each key. `$record` holds the handler's input.
fn queue_of(site: &Site, settings: &str, script: &str, keys: &[&str]) {
    site.write("handler.sh", format!("record=$(cat)\n{script}\n"));
    let handler = "handler = { command = [\"sh\", \"handler.sh\"] }\nretry_delay = \"0s\"";
    site.configure(&format!("node_timeout = \"1s\"\n[queues.work]\n{handler}\n{settings}\n"));
    for key in keys {
        site.ok(format!("queue add work --key {key} {{}}"));
    }
}

fn outcomes(site: &Site) -> Vec<String> {
    let outcome =
        |record: &Value| format!("{} {} {}", text(&record["key"]), text(&record["status"]), record["attempts"]);
    let mut outcomes: Vec<_> = site.list("record list --queue work").iter().map(outcome).collect();
    outcomes.sort();
    outcomes
}

fn one_that_aborts_or_hangs_fails_alone(site: Site) {
    let script = "case $record in *aborts*) ulimit -c 0; kill -ABRT $$;; *hangs*) sleep 600;; esac";
    queue_of(&site, "timeout = \"1s\"\nmax_attempts = 2", script, &["aborts", "hangs", "sound"]);
    site.drain();
    let failed = "Error - Retry limit exceeded 2";
    assert_eq!(outcomes(&site), [format!("aborts {failed}"), format!("hangs {failed}"), "sound Completed 1".into()]);
    site.ok("verify");
}

fn one_that_kills_its_node_every_time_ends_up_failed(site: Site) {
    // The bystander is still running beside the poison whenever the two are taken together.
    let script = "case $record in *poison*) kill -KILL $PPID;; *) sleep 0.3;; esac";
    queue_of(&site, "threads = 2", script, &["bystander", "poison"]);
    let deaths = (0..10).take_while(|_| site.run("serve --until-idle").code.is_none()).count();
    assert!((2..10).contains(&deaths), "{deaths} nodes died");
    assert_eq!(outcomes(&site), ["bystander Completed 1", "poison Error - Retry limit exceeded 1"]);
    assert_eq!(site.json("failures")["cause"], "node-crashed");
    site.ok("verify");
}

fn one_that_runs_for_three_node_timeouts_runs_once(site: Site) {
    queue_of(&site, "", "echo ran >>runs; sleep 3.5", &["slow"]);
    for node in [(); 2].map(|()| site.spawn("serve --until-idle")) {
        assert_eq!(node.wait().code, Some(0));
    }
    assert_eq!(site.read("runs"), "ran\n");
    assert_eq!(outcomes(&site), ["slow Completed 1"]);
}

fn a_frozen_node_cannot_settle_what_another_has_taken_over(site: Site) {
    // The first run fails, but only after the second has succeeded.
    let script = "if mkdir first; then while [ -e hold ]; do sleep 0.05; done; exit 1; fi";
    queue_of(&site, "max_attempts = 1", script, &["contested"]);
    site.write("hold", "");
    let mut frozen = site.spawn("serve");
    wait_until("the first run", || site.path("first").exists());
    // A node that froze with SQLite's write lock would keep it, so it is frozen while the test has the lock.
    let mut lock = site.database.connect();
    lock.sql("BEGIN; UPDATE bq_schema SET version = version");
    frozen.signal(Signal::SIGSTOP);
    lock.sql("COMMIT");

    site.drain();
    std::fs::remove_file(site.path("hold")).unwrap();
    frozen.signal(Signal::SIGCONT);
    site.ok("queue add work --key later {}");
    wait_until("the woken node to work again", || outcomes(&site) == ["contested Completed 1", "later Completed 1"]);
    assert_eq!(frozen.stop().code, Some(0));

    let record = site.json(["record", "show", text(&site.json("record list --key contested")["id"])]);
    let attempts: Vec<_> =
        record["failed_attempts"].as_array().unwrap().iter().map(|entry| &entry["attempt"]).collect();
    assert_eq!((&record["status"], attempts), (&json!("Completed"), vec![&Value::Null]));
    site.ok("verify");
}

#[test]
fn a_frozen_node_loses_its_locks_in_an_access_groups_database() {
    let site = Site::postgres();
    let crm = site.second_database();
    crm.sql("CREATE TABLE accounts (id BIGINT PRIMARY KEY, fixes BIGINT); INSERT INTO accounts VALUES (1, 0), (2, 0)");
    site.configure(&format!(
        "node_timeout = '1s'
         [access_groups.crm]
         database = '{}'
         receipts = true
         [queues.statement]
         access_group = 'crm'
         handler = {{ sql = 'UPDATE accounts SET fixes = fixes + 1 WHERE id = 1' }}
         [queues.rows]
         timeout = '20s'
         retry_delay = '0s'
         handler = {{ flow = 'Accounts' }}
         [flows.Accounts]
         to = [{{ table = 'accounts', access_group = 'crm', key = ['id'], operation = 'upsert' }}]",
        crm.url
    ));
    site.ok("queue add statement {}");
    site.ok(["queue", "add", "rows", r#"{"id": 2, "fixes": 1}"#]);
    // It freezes while it waits for the test's locks, and is then given them.
    let mut lock = crm.connect();
    lock.sql("BEGIN; UPDATE accounts SET fixes = fixes");
    let mut frozen = site.spawn("serve");
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    wait_until("both statements", || crm.number(waiting) == 2);
    frozen.signal(Signal::SIGSTOP);
    lock.sql("COMMIT");

    let other = site.spawn("serve");
    wait_until("the other node to do both", || site.list("record list --status Completed").len() == 2);
    frozen.signal(Signal::SIGCONT);
    assert_eq!([frozen.stop().code, other.stop().code], [Some(0); 2]);
    assert_eq!(crm.column("SELECT fixes FROM accounts"), ["1", "1"]);
    site.ok("verify");
}
