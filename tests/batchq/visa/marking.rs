//! Marks that fail, and the repair of the records that they strand.

use serde_json::json;

use super::*;

on_both_databases!(
    a_failed_mark_strands_its_page_until_the_next_run,
    a_retry_of_the_case_marks_at_once,
    a_mark_whose_reply_is_lost_counts_as_read_once_the_items_are_gone,
    later_records_wait_behind_a_stranded_one,
);

fn with_the_last_mark_failed(site: Site) -> Bank {
    let bank = Bank::with_three_pages(site);
    bank.visa.arm(json!({"kind": "error", "operation": "mark", "skip": 2}));
    bank.drain();
    bank.visa.heal();
    bank
}

#[track_caller]
fn assert_repaired(bank: &Bank) {
    let case = bank.case("BQ-1");
    assert_eq!((&case["status"], &case["error"]), (&json!("Resolved-Completed"), &Value::Null));
    let totals = ["saved", "mark_failed", "queued"].map(|count| per_page(&case, count).iter().sum::<u64>());
    assert_eq!(totals, [30, 0, 30]);
    bank.assert_books_balance();
}

fn a_failed_mark_strands_its_page_until_the_next_run(site: Site) {
    let bank = with_the_last_mark_failed(site);
    let case = bank.case("BQ-1");
    assert_eq!(case["status"], "Resolved-Failed");
    assert_says(text(&case["error"]), &["mark", "E-900000003"]);
    let counts = ["marked", "mark_failed", "queued"].map(|count| per_page(&case, count));
    assert_eq!(counts, [[10, 10, 0], [0, 0, 10], [10, 10, 0]]);
    assert_eq!(bank.standing(), ["20 Completed/Yes", "10 New/Failed"]);
    assert_says(text(&bank.list("record list --status New")[0]["waiting"]), &["mark"]);
    assert_says(&bank.run("status --json").stdout, &["stranded-records", "E-900000003", "mend the cause"]);
    bank.ok("verify");

    bank.read_again();
    assert_repaired(&bank);
    assert!(!bank.run("status --json").stdout.contains("stranded-records"));
}

fn a_retry_of_the_case_marks_at_once(site: Site) {
    let bank = with_the_last_mark_failed(site);
    bank.ok("case retry BQ-1");
    bank.drain();
    assert_repaired(&bank);
}

fn a_mark_whose_reply_is_lost_counts_as_read_once_the_items_are_gone(site: Site) {
    let bank = Bank::new(site, &[DISPUTES], "--items 30 --per-dispute 1 --page-size 10 --quirks strict-marks");
    bank.visa.arm(json!({"kind": "lose-reply", "operation": "mark", "skip": 2, "times": 1}));
    bank.drain();
    assert_eq!(bank.visa.count("unread"), 0);
    assert_eq!(bank.standing(), ["20 Completed/Yes", "10 New/Failed"]);

    bank.read_again();
    assert_repaired(&bank);
}

#[test]
fn a_stranded_page_goes_on_when_only_some_of_its_items_are_left_at_visa() {
    let bank =
        Bank::new(Site::sqlite(), &[DISPUTES], "--items 30 --per-dispute 1 --page-size 30 --quirks strict-marks");
    bank.settings("mark_limit = 20\n");
    bank.visa.arm(json!({"kind": "error", "operation": "mark", "skip": 1}));
    bank.drain();
    assert_eq!(bank.visa.count("unread"), 10);

    bank.visa.heal();
    bank.read_again();
    assert_repaired(&bank);
}

fn later_records_wait_behind_a_stranded_one(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.offer(DISPUTES, 501, 1, DECLINED);
    bank.offer(RECALLS, 502, 1, RECALLED);
    bank.visa.arm(json!({"kind": "error", "operation": "mark", "skip": 1}));
    bank.drain();
    assert_eq!(bank.standing(), ["1 New/Failed", "1 New/Yes"]);

    bank.visa.heal();
    bank.read_again();
    assert_eq!(bank.moves(1), ["501 RecordResponse", "502 UndoResponse"]);
}

#[test]
fn a_page_of_more_than_400_items_is_marked_in_several_calls() {
    let bank = Bank::new(Site::sqlite(), &[DISPUTES], "--items 801 --page-size 1000");
    bank.drain();
    assert_eq!(bank.visa.count("marks"), 3);
    bank.assert_books_balance();
}
