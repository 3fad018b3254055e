//! Remedies that work from where they are offered, and confirmations that say what they touch.

use super::*;
use crate::support::assert_has;

on_both_databases!(
    a_rejected_row_is_mended_once_and_keeps_its_card,
    a_row_that_has_been_exported_is_not_mended_as_well,
    an_erasure_reaches_tunings_and_stops_and_names_a_proposal,
    retrying_a_file_retries_its_failed_records_and_their_cause_keeps_its_first_time,
    a_finalised_jobs_failures_are_no_emergency,
);

fn a_rejected_row_is_mended_once_and_keeps_its_card(site: Site) {
    let handler = "handler = { command = ['sh', '-c', 'cat >>seen'] }";
    take_refunds(&site, &REFUNDS.replace(r#"handler = { case = "refund" }"#, handler));
    let mut row = site.json("case rejected IN-1")["fields"].take();
    assert_eq!(row.to_string(), r#"{"id":"B","amount":"","card":"****1111"}"#);
    assert_has(site.fails(1, ["case", "mend", "IN-1", "3", &row.to_string()]), &["amount has no value"]);
    assert_has(site.fails(1, "case mend IN-1 2 {}"), &["has not rejected line 2"]);

    let unknown_card = r#"{"id":"B","amount":"7.00","card":"****9999"}"#;
    assert_has(site.fails(1, ["case", "mend", "IN-1", "3", unknown_card]), &["****9999 stands for no card number"]);
    assert_has(
        site.ok(r#"case mend IN-1 3 {"id":"B","amount":1,"crad":""} --dry-run"#),
        &["leaves out card", "adds crad"],
    );

    row["amount"] = "7.00".into();
    let mend = ["case", "mend", "IN-1", "3", &row.to_string()];
    site.ok(mend);
    assert_has(site.fails(1, mend), &["mended already"]);
    site.drain();
    assert_eq!(site.read("seen").matches(r#"{"id":"B","amount":"7.00","card":"4111111111111111"}"#).count(), 1);
    assert_has(site.ok("case show IN-1"), &["3 read: 2 taken, 1 mended"]);
    assert!(!site.attention().concat().contains("rejected"));
    site.ok("verify");
}

fn a_row_that_has_been_exported_is_not_mended_as_well(site: Site) {
    take_refunds(&site, REFUNDS);
    site.ok("case rejects IN-1");
    assert_has(site.fails(1, r#"case mend IN-1 3 {"id":"B","amount":"7.00"}"#), &["was exported at"]);
    assert_eq!(site.list("record list --key B").len(), 0);
}

fn an_erasure_reaches_tunings_and_stops_and_names_a_proposal(site: Site) {
    take_refunds(&site, &format!("[access]\napprove = {{ actions = ['retry'] }}\n{REFUNDS}"));
    site.ok(r#"case mend IN-1 3 {"id":"C-1042","amount":"7.00"}"#);
    site.ok("queue tune pay --threads 2 --for 1h --reason C-1042");
    site.ok("queue stop receipts --reason C-1042");
    assert_has(site.ok("erase C-1042 --yes"), &["approval 1"]);
    assert!(!site.ok("handover").contains("C-1042"));
}

fn retrying_a_file_retries_its_failed_records_and_their_cause_keeps_its_first_time(site: Site) {
    site.write("down", "");
    take_refunds(&site, &REFUNDS.replace(r#"queue = "requests""#, "queue = 'pay'"));
    let first_seen = site.json("failures")["first_seen"].take();
    assert_eq!(site.json("case retry IN-1 --yes")["changed"], 2);
    site.drain();
    assert_eq!(site.json("failures")["first_seen"], first_seen);

    std::fs::remove_file(site.path("down")).unwrap();
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!(lines(&site.list("record list --queue pay"), "key status"), ["A Completed", "C Completed"]);
}

fn a_finalised_jobs_failures_are_no_emergency(site: Site) {
    site.configure("[jobs.fix]\nselect = \"SELECT 'a' AS key\"\nhandler = { command = ['false'] }\n[queues.jobs]\nmax_attempts = 1");
    site.ok("job create fix --activate");
    site.drain();
    site.fails(2, "status");
    site.ok("case stop BJ-1");
    site.ok("case finalise BJ-1 --yes");
    assert_eq!(
        site.attention(),
        ["job-left-failures: BJ-1 (fix) has ended with 1 failed record, which cannot be retried"]
    );
    let remedy = text(&site.json("alert list")["remedy"]);
    site.ok(format!("{} --yes", remedy.split_once("batchq ").unwrap().1));
    site.ok("status");
}

#[test]
fn a_cases_columns_are_in_its_lists() {
    let site = Site::sqlite();
    take_refunds(&site, REFUNDS);
    assert_has(site.ok("work list"), &["amount 640.00"]);
    assert_has(site.ok("case list --type refund"), &["AMOUNT", "42.50", "640.00"]);
}
