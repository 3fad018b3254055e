//! Where work came from, and how the configuration's parts feed one another.

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(
    one_tree_leads_from_a_files_line_to_the_last_record,
    a_flows_records_and_cases_lead_back_to_their_file
);

fn one_tree_leads_from_a_files_line_to_the_last_record(site: Site) {
    take_refunds(&site, REFUNDS);
    let id = |queue: &str| text(&site.json(format!("record list --queue {queue} --key A"))["id"]);
    let [request, payment, receipt] = ["requests", "pay", "receipts"].map(id);
    let case = text(&site.list("case list --kind user").into_iter().find(|case| case["key"] == "A").unwrap()["id"]);
    let expected = [
        "file day.csv null taken".into(),
        "case IN-1 day.csv Resolved-Completed".into(),
        format!("record {request} IN-1 Completed"),
        format!("case {case} {request} Resolved-Completed"),
        format!("record {payment} {case} Completed"),
        format!("record {receipt} {payment} Completed"),
    ];
    for start in [&request, &case, &payment, &receipt] {
        let trace = site.list(format!("trace {start}"));
        assert_eq!(lines(&trace, "kind id parent status"), expected, "from {start}");
        assert_eq!(lines(&trace[2..3], "file line"), ["day.csv 2"]);
    }
    assert_has(site.ok("trace IN-1"), &["day.csv line 2", "day.csv line 4", "at review", "amount 640.00"]);
    assert_has(site.ok("case show IN-1"), &["3 read: 2 taken, 1 rejected"]);
    assert_has(site.ok(format!("record show {request}")), &["day.csv line 2"]);
}

fn a_flows_records_and_cases_lead_back_to_their_file(site: Site) {
    let flow = "[flows.Sort]\ntolerance = 5\nsteps = [{ filter = \"id != 'B'\" }]\n\
                to = [{ queue = 'receipts', when = \"id == 'A'\" }, { case = 'refund', when = \"id == 'C'\" }]";
    let own = "queue = \"requests\"\nkey = \"id\"\nrequired = [\"amount\"]";
    take_refunds(&site, &(REFUNDS.replace(own, "flow = 'Sort'") + flow));
    let record = text(&site.json("record list --queue receipts")["id"]);
    let trace = site.list(format!("trace {record}"));
    assert_eq!(
        lines(&trace, "kind id line"),
        ["file day.csv null", "case IN-1 null", "flow DF-1 null", &format!("record {record} 2")]
    );
    assert_eq!(lines(&site.list("trace RF-1"), "id line"), ["day.csv null", "IN-1 null", "DF-1 null", "RF-1 4"]);
    assert_has(site.ok("case show RF-1"), &["day.csv line 4"]);
    assert_has(site.ok("case show IN-1"), &["3 read: 2 taken, 1 left out"]);
}

#[test]
fn a_row_of_a_table_and_an_operator_are_origins() {
    let site = Site::sqlite();
    site.configure(&format!("{REFUNDS}[listeners.outbox]\nkind = 'table'\ntable = 'outbox'\nqueue = 'receipts'"));
    site.ok("queue add receipts {}");
    site.database.sql(
        "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT); INSERT INTO outbox VALUES (77, 'x')",
    );
    site.write("inbox/.keep", "");
    let _node = site.serve();
    wait_until("the row", || site.list("record list").len() == 2);
    assert_eq!(lines(&site.list("trace 1"), "kind"), ["sender", "record"]);
    assert_eq!(lines(&site.list("trace 2"), "kind id"), ["row 77 of outbox", "record 2"]);
}

#[test]
fn the_map_has_every_part_with_its_counts_and_the_worst() {
    let site = Site::sqlite();
    site.write("down", "");
    take_refunds(&site, REFUNDS);
    assert_eq!(
        lines(&site.list("map"), "kind name to waiting failed is_worst"),
        [
            r#"listener refunds ["requests"] 0 0 false"#,
            r#"queue pay ["receipts"] 0 1 true"#,
            "queue receipts [] 0 0 false",
            r#"queue requests ["refund"] 0 0 false"#,
            r#"case refund ["pay"] 2 1 false"#,
        ]
    );
    assert_has(site.ok("map"), &["listener refunds", "            └─▶ queue receipts"]);
    assert_has(site.ok("map --dot"), &["digraph", r#""case refund" -> "queue pay";"#]);
}

#[test]
fn a_definition_and_a_reloads_audit_line_have_values_and_no_secrets() {
    let site = Site::sqlite();
    let settings = |threads, token| {
        format!("[queues.pay]\nthreads = {threads}\nhandler = {{ command = ['true', '--token', '{token}'] }}")
    };
    site.configure(&settings(2, "hunter2"));
    let _node = site.serve();
    site.configure(&settings(8, "hunter3"));
    site.ok("reload");
    let [shown, audit] = ["show pay", "audit --json"].map(|command| site.ok(command));
    assert_has(&shown, &["[queues.pay]", "threads = 8", "****"]);
    assert_has(&audit, &["queues.pay.threads: 2 -> 8", "a secret has changed"]);
    assert!(!(shown + &audit).contains("hunter"));
}
