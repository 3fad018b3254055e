//! Records that follow from others, and repeats that are dropped.

use super::{service::Service, *};
use crate::{console::pty::Console, support::example};

on_both_databases!(
    the_manuals_chain_reads_a_row_calls_with_oauth2_and_writes_back,
    a_failure_for_good_is_passed_on_once_with_its_cause,
    a_repeat_is_dropped_and_said_to_be,
);

fn the_manuals_chain_reads_a_row_calls_with_oauth2_and_writes_back(mut site: Site) {
    let service =
        Service::start(3600, |call| match (call.line.as_str(), call.header("authorization"), call.body.as_str()) {
            ("PUT /accounts/1/score", "Bearer token-1", r#"{"balance":1250.75}"#) => (200, r#"{"score":71.25}"#.into()),
            ("PUT /accounts/2/score", ..) => (404, String::new()),
            _ => (400, String::new()),
        });
    site.database.sql("CREATE TABLE accounts (id INT, balance NUMERIC(12, 2), score NUMERIC); INSERT INTO accounts VALUES (1, 1250.75, 0), (2, 5, 0)");
    site.environment.push(("RISK_SECRET".into(), "plum-Tree-77".into()));
    site.configure(&example("handlers.md", "score-account").replace("https://risk.example", &service.url));
    site.add_lines("read-account --key-field account", "{\"account\":1}\n{\"account\":2}\n{\"account\":3}").wait();
    site.drain();
    assert_eq!(site.database.column("SELECT score FROM accounts ORDER BY id"), ["71.25", "0"]);

    let of = |key| site.list(["record", "list", "--key", key]);
    assert_eq!(
        [ends(&of("1")), ends(&of("2")), ends(&of("3"))],
        [vec!["Completed"; 3], vec!["Completed", "Skipped"], vec!["Skipped"]]
    );
    let (chain, middle) = (of("1"), site.record(&of("1")[1]["id"]));
    assert_eq!((&middle["came_from"], &middle["followed_by"]), (&chain[0]["id"], &json!([chain[2]["id"]])));
    assert_eq!(middle["payload"].to_string(), r#"{"payload":{"account":1},"result":{"id":1,"balance":1250.75}}"#);
    assert!(!site.ok("check").contains("warning"));
    site.ok("verify");
    let find = format!(":{}\r", middle["id"].as_str().unwrap());
    Console::open(&site, "--attach", 100, 40).press(&find).shows("Came from").shows("Followed by").shows("71.25");
}

fn a_failure_for_good_is_passed_on_once_with_its_cause(site: Site) {
    site.configure(
        "[queues.q]\nhandler = { command = ['sh', '-c', 'echo no >&2; exit 1'] }\nretry_delay = '0s'
         on_failed = 'support'\non_completed = 'support'\n[queues.support]\nmask = true\nhandler = { command = ['true'] }",
    );
    let failed = site.handled("q", &[&format!(r#"{{"card":"{CARD}"}}"#)]).remove(0);
    let next = site.record(&site.json("record list --queue support")["id"]);
    assert_eq!(
        next["payload"],
        json!({"payload": {"card": "****1111"}, "result": null, "cause": "command-failed", "error": failed["error"]})
    );
    assert_eq!(site.database.number("SELECT count(*) FROM bq_records WHERE payload LIKE '%<sealed %'"), 1);

    assert_has(site.run("record retry --queue q --yes").stderr, &["on_failed has already queued a record"]);
    site.drain();
    assert_eq!(
        (site.list("record list --queue support").len(), &site.record(&failed["id"])["cause"]),
        (1, &failed["cause"])
    );
}

fn a_repeat_is_dropped_and_said_to_be(site: Site) {
    site.configure(
        "[queues.q]\nhandler = { sql = 'SELECT 1' }\n[queues.other]\nhandler = { sql = 'SELECT 1' }\nmask = true",
    );
    let adders = [(); 4].map(|()| site.spawn("--json queue add q --key 0 --unique-for 24h {}"));
    let said = adders.map(|adder| serde_json::from_str::<Value>(&adder.wait().stdout).unwrap());
    assert_eq!(said.iter().filter(|record| record["dropped"] == true && record["id"] == "1").count(), 3);
    site.drain();
    assert_has(site.ok("queue add q --key 0 --unique-for 24h {}"), &["Dropped", "record 1"]);
    assert_has(site.ok("queue add other --key 0 --unique-for 24h {}"), &["Queued"]);
    assert_has(site.ok("queue add q --key 0 --unique-for 1ms {}"), &["Queued"]);

    let lines: String = (0..1500).map(|number| format!("{{\"k\":{}}}\n", number % 700)).collect();
    assert_eq!(
        site.add_lines("q --json --key-field k --unique-for 1h", lines).wait().stdout.trim(),
        r#"{"queued":699,"dropped":801}"#
    );
    assert_has(site.fails(1, "queue add q --unique-for 1h {}"), &["needs --key"]);
    assert_has(site.fails(1, "queue add q --key 1 --unique-for 90d {}"), &["retention"]);
    assert_has(site.fails(1, format!("queue add other --key {CARD} --unique-for 1h {{}}")), &["masked"]);
}
