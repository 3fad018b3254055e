//! When nothing goes wrong at Visa.

use serde_json::json;

use super::*;
use crate::support::{short_or_long, wait_until};

on_both_databases!(
    every_item_moves_its_dispute_exactly_once,
    a_declined_dispute_goes_to_review_and_a_person_takes_it_on,
    a_record_without_its_dispute_fails_twice_and_an_import_cures_it,
    a_recall_read_first_does_not_overtake_the_response_it_recalls,
    one_number_in_both_roles_is_two_disputes,
    listed_disputes_can_be_imported_into_another_database,
);

fn for_both_roles(site: &Site, options: &str) -> Visa {
    let visa = Visa::start(site, options);
    let section = |role| format!("{}[queues.visa-{role}]\nretry_delay = \"0s\"\n", visa.connection(role));
    site.configure(&["issuer", "acquirer"].map(section).concat());
    site.ok("dispute import disputes.csv");
    visa
}

fn every_item_moves_its_dispute_exactly_once(site: Site) {
    let items = short_or_long(10_000, 100_000);
    let visa = for_both_roles(&site, &format!("--items {items} --per-dispute 3"));
    let node = site.spawn("serve");
    let completed = || site.list("queue list").iter().map(|queue| queue["completed"].as_u64().unwrap()).sum::<u64>();
    wait_until("every item to be completed", || completed() == items);
    if let Some(peak) = node.peak_memory_mib() {
        println!("{items} items on {:?}: peak memory {peak} MiB", site.database.backend);
        assert!(peak < 100, "{peak} MiB");
    }
    assert_eq!(node.stop().code, Some(0));
    ledger::assert_books_balance(&site, &visa);

    let cases = site.list("case list --kind visa");
    assert_eq!(cases.len(), 18);
    let mut read = 0;
    for case in cases {
        let case = site.json(["case", "show", text(&case["id"])]);
        assert_eq!(case["status"], "Resolved-Completed");
        let sizes = per_page(&case, "items");
        for count in ["saved", "marked", "queued"] {
            assert_eq!(per_page(&case, count), sizes, "{count}");
        }
        for count in ["duplicates", "ignored", "mark_failed"] {
            assert_eq!(per_page(&case, count), vec![0; sizes.len()], "{count}");
        }
        read += sizes.iter().sum::<u64>();
    }
    assert_eq!(read, items);
}

#[test]
fn every_way_that_visa_may_answer_is_understood() {
    for quirks in ["ids-as-text,long-dates,empty-is-not-found", "bare-item,empty-is-success,strict-marks"] {
        let site = Site::sqlite();
        let visa = for_both_roles(&site, &format!("--items 25 --page-size 1 --quirks {quirks}"));
        site.drain();
        ledger::assert_books_balance(&site, &visa);
        let cases = site.list("case list");
        assert!(cases.iter().any(|case| case["totals"]["items"] == 0), "no queue was empty");
        assert!(cases.iter().all(|case| case["status"] == "Resolved-Completed"), "{quirks}: {cases:?}");
    }
}

#[test]
fn failures_are_grouped_by_cause_and_hold_up_nothing_else() {
    let site = Site::sqlite();
    let visa = for_both_roles(&site, "--items 200 --missing-share 0.1 --no-rule-share 0.05 --malformed-share 0.02");
    site.drain();
    ledger::assert_books_balance(&site, &visa);
    let groups = site.list("failures");
    let mut groups: Vec<_> =
        groups.iter().map(|group| format!("{} {}", text(&group["cause"]), group["count"])).collect();
    groups.sort();
    assert_eq!(groups, ["dispute-not-found 20", "malformed-item 4", "no-resume-rule 10"]);
}

fn a_declined_dispute_goes_to_review_and_a_person_takes_it_on(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    let mut declined = item(501, 1, DECLINED);
    declined["DisputeAmt"] = serde_json::from_str(r#"{"value": 42.50, "currency": "840"}"#).unwrap();
    declined["MerchantName"] = json!("Café Müller");
    declined["DateToRespond"] = json!("2031-03-04");
    bank.visa.offer("issuer", &[DISPUTES], declined);
    bank.drain();

    let dispute = bank.json("dispute show 1");
    let fields = ["assignment", "condition", "amount", "merchant"].map(|field| text(&dispute[field]));
    assert_eq!(fields, ["ReviewDisputeResponse", "13.2", "42.50", "Café Müller"]);
    assert!(text(&dispute["respond_by"]).starts_with("2031-03-04"), "{dispute}");

    assert_says(&bank.fails(1, "dispute act 2 FilePreArb"), &["AwaitDisputeResponse"]);
    bank.ok("dispute act 1 FilePreArb");
    bank.ok("dispute import waiting.csv");
    assert_eq!(bank.json("dispute show 1")["assignment"], "AwaitPreArbResponse");
    assert_eq!(bank.moves(1), ["501 RecordResponse", "- FilePreArb"]);
}

fn a_record_without_its_dispute_fails_twice_and_an_import_cures_it(site: Site) {
    let bank = Bank::new(site, &[DISPUTES], "--items 1 --missing-share 1");
    bank.drain();
    let record = bank.json("record list --failed");
    assert_eq!((&record["attempts"], &record["cause"]), (&json!(2), &json!("dispute-not-found")));
    assert_eq!(bank.standing(), ["1 Error - Retry limit exceeded/Yes"]);

    bank.ok("dispute import missing-disputes.csv");
    bank.ok(["record", "retry", text(&record["id"])]);
    bank.drain();
    assert_eq!(bank.standing(), ["1 Completed/Yes"]);
    let record = bank.json(["record", "show", text(&record["id"])]);
    assert_eq!((&record["attempts"], &record["cause"]), (&json!(3), &Value::Null));
    assert_eq!(record["failed_attempts"].as_array().unwrap().len(), 2);
    assert_eq!(bank.moves(text(&record["key"]).parse().unwrap()).len(), 1);
}

fn a_recall_read_first_does_not_overtake_the_response_it_recalls(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    // By their text, 100 would come before 98.
    bank.offer(DISPUTES, 100, 1, DECLINED);
    bank.offer(RECALLS, 99, 1, RECALLED);
    bank.offer(DISPUTES, 98, 1, DECLINED);
    bank.drain();
    assert_eq!(bank.moves(1), ["98 RecordResponse", "99 UndoResponse", "100 RecordResponse"]);
}

fn one_number_in_both_roles_is_two_disputes(site: Site) {
    let visa = for_both_roles(&site, "--items 0");
    site.write("ours.csv", "visa_case_number,role,condition,assignment\n7,issuer,13.2,AwaitDisputeResponse\n");
    site.ok("dispute import ours.csv");
    for role in ["issuer", "acquirer"] {
        visa.offer(role, &[DISPUTES], item(501, 7, DECLINED));
    }
    site.drain();
    assert_says(&site.fails(1, "dispute show 7"), &["--role"]);
    assert_eq!(site.json("dispute show 7 --role issuer")["assignment"], "ReviewDisputeResponse");
    assert_eq!(site.json("dispute show 7 --role acquirer")["assignment"], "ReviewDispute");
}

fn listed_disputes_can_be_imported_into_another_database(new: Site) {
    let old = Site::sqlite();
    let visa = for_both_roles(&old, "--items 120");
    visa.offer("acquirer", &[DISPUTES], item(1, 7, "It gives no condition"));
    old.drain();
    new.write("moved.csv", old.ok("dispute list --csv"));
    new.ok("dispute import moved.csv");

    let disputes = |site: &Site| {
        let mut disputes = site.list("dispute list");
        disputes.iter_mut().for_each(|dispute| dispute["updated_at"] = Value::Null);
        disputes
    };
    assert!(disputes(&old).iter().any(|dispute| dispute["flagged"] == true));
    assert_eq!(disputes(&new), disputes(&old));
}
