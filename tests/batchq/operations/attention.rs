//! The attention rules, through `status`.

use super::*;
use crate::support::{Visa, wait_until};

/// The exit code, and the rules that speak.
fn status(site: &Site) -> (i32, Vec<String>) {
    let output = site.run("status --json");
    let status: Value = serde_json::from_str(&output.stdout).unwrap();
    (output.code.unwrap(), field(status["attention"].as_array().unwrap(), "rule"))
}

#[track_caller]
fn expect(site: &Site, code: i32, rules: &[&str]) {
    assert_eq!(status(site), (code, rules.iter().map(ToString::to_string).collect()));
}

fn records_that_are_not_moving_need_attention(site: Site) {
    site.configure(BROKEN_QUEUE);
    expect(&site, 0, &[]);
    site.ok("queue add work {}");
    expect(&site, 1, &["unserved-backlog"]);
    site.ok("queue stop work --reason INC-9");
    expect(&site, 1, &["queue-stopped"]);
    assert!(site.run("status").stdout.contains("INC-9"));
    site.ok("queue reactivate work");
    site.drain();
    expect(&site, 2, &["failed-records"]);
    site.ok("record hold 1");
    expect(&site, 1, &["held-records"]);
    site.ok("record dismiss 1 --reason test");
    expect(&site, 0, &[]);
}

fn what_did_not_happen_needs_attention(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!("node_timeout = '1s'\n{}", visa.connection("issuer")));
    site.drain();
    expect(&site, 1, &["no-node"]);

    let days = |count: i64| count * 86_400_000;
    site.database
        .sql(&format!("UPDATE bq_reads SET at = at - {0}; UPDATE bq_schedules SET next_at = next_at - {0}", days(3)));
    expect(&site, 2, &["visa-unread", "no-node", "missed-slot"]);
    site.drain();
    expect(&site, 1, &["no-node", "missed-slot"]);
    assert!(site.list("schedule list").iter().all(|schedule| schedule["last_run"]["missed"] == 17));

    let node = site.spawn("serve");
    wait_until("the node to start", || site.list("nodes").len() == 1);
    node.kill();
    wait_until("the node to be missed", || status(&site).1.contains(&"dead-node".into()));
}

fn a_dispute_near_its_deadline_needs_attention_until_someone_acts(site: Site) {
    let today = chrono::Utc::now().date_naive();
    site.write(
        "d.csv",
        format!("visa_case_number,role,condition,assignment,respond_by\n5,issuer,13.2,ReviewDisputeResponse,{today}"),
    );
    site.ok("dispute import d.csv");
    expect(&site, 2, &["dispute-deadline"]);
    assert_eq!(site.list("dispute list --due").len(), 1);
    assert!(site.fails(1, "dispute act 5 RecordWon").contains("FilePreArb"));
    site.ok("dispute act 5 file-pre-arbitration");
    expect(&site, 0, &[]);
}

fn each_item_is_sent_once_and_again_if_it_comes_back(site: Site) {
    site.configure(&format!("{BROKEN_QUEUE}[queues.page]\nhandler = {{ sql = 'INSERT INTO pages VALUES ($2)' }}\n[attention]\nqueue = 'page'\nclear_after = '0s'"));
    site.database.sql("CREATE TABLE pages (item TEXT)");
    for (command, sent) in
        [("queue stop work", 1), ("queue list", 1), ("queue reactivate work", 1), ("queue stop work", 2)]
    {
        site.ok(command);
        site.drain();
        assert_eq!(
            site.database.number("SELECT count(*) FROM pages WHERE item LIKE '%queue-stopped%'"),
            sent,
            "{command}"
        );
    }
}

fn a_fault_that_only_one_node_can_see_is_sent_once(site: Site) {
    site.database.sql("CREATE TABLE pages (item TEXT)");
    let pager = "[queues.page]\nhandler = { sql = 'INSERT INTO pages VALUES ($2)' }\n[attention]\nqueue = 'page'\n";
    site.configure(&format!("key_file = '{}'\n{pager}", site.path("batchq.key").display()));
    site.write("other/batchq.toml", site.read("batchq.toml") + "[decision_tables]\naccept = 'accept.csv'");
    site.ok("init --tables --config other/batchq.toml");
    let _other = site.spawn("serve --config other/batchq.toml");
    let pages = || site.database.number("SELECT count(*) FROM pages");
    crate::support::wait_until("the other node", || site.list("nodes").len() == 1);
    site.write("other/accept.csv", "nonsense");
    crate::support::wait_until("the page", || pages() == 1);
    site.drain();
    assert_eq!((site.database.number("SELECT count(*) FROM bq_alerts"), pages()), (1, 1));
}

on_both_databases!(
    a_fault_that_only_one_node_can_see_is_sent_once,
    records_that_are_not_moving_need_attention,
    what_did_not_happen_needs_attention,
    a_dispute_near_its_deadline_needs_attention_until_someone_acts,
    each_item_is_sent_once_and_again_if_it_comes_back,
);
