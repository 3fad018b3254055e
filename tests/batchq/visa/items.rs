//! Items that are duplicates, somebody else's, or malformed.

use serde_json::json;

use super::*;

on_both_databases!(
    an_item_in_two_queues_or_offered_twice_is_processed_once,
    an_ignored_item_stays_unread_and_is_counted_with_its_reason,
    a_malformed_item_fails_alone_and_once,
    the_largest_ids_and_the_oddest_text_are_kept,
);

fn an_item_in_two_queues_or_offered_twice_is_processed_once(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.visa.offer("issuer", &[DISPUTES, DISPUTES], item(501, 1, DECLINED));
    bank.drain();
    let case = bank.last_case(DISPUTES);
    assert_eq!(["items", "saved", "duplicates"].map(|count| per_page(&case, count)), [[2], [1], [1]]);

    bank.visa.offer("issuer", &[RECALLS, DISPUTES], item(501, 1, DECLINED));
    bank.read_again();
    assert_eq!(per_page(&bank.last_case(RECALLS), "duplicates"), [1]);
    assert_eq!(bank.visa.count("unread"), 0, "a duplicate is marked again");
    assert_eq!(bank.moves(1), ["501 RecordResponse"]);
    assert_eq!(bank.standing(), ["1 Completed/Yes"]);
    bank.ok("verify");
}

fn an_ignored_item_stays_unread_and_is_counted_with_its_reason(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.write(
        "accept.csv",
        "role,queue,status,decision,reason\nany,any,fraud,ignore,fraud desk\nany,any,any,process,\n",
    );
    bank.settings("[decision_tables]\naccept = \"accept.csv\"\n");
    bank.offer(DISPUTES, 501, 1, "Fraud Dispute - Pre-Arb Declined");
    bank.offer(DISPUTES, 502, 2, DECLINED);
    bank.drain();

    let case = bank.last_case(DISPUTES);
    assert_eq!(["items", "saved", "ignored", "marked"].map(|count| per_page(&case, count)), [[2], [1], [1], [1]]);
    assert_eq!(case["pages"][0]["ignored_reasons"], json!({"fraud desk": 1}));
    assert_eq!(bank.visa.ledger().iter().map(|item| &item["state"]).collect::<Vec<_>>(), ["unread", "marked"]);
    assert_eq!(bank.standing(), ["1 Completed/Yes"]);
    bank.ok("verify");
}

#[test]
fn an_item_in_two_queues_is_left_to_the_queue_that_owns_it() {
    let bank = Bank::with_waiting_disputes(Site::sqlite(), "");
    bank.write("owner.csv", format!("role,queue,status,owner\nany,any,declined,{DISPUTES}\n"));
    bank.settings("[decision_tables]\nowner = \"owner.csv\"\n");
    bank.visa.offer("issuer", &[RECALLS, DISPUTES], item(501, 1, DECLINED));
    bank.drain();
    assert_eq!(bank.json("record list --queue visa-issuer")["case"], bank.last_case(DISPUTES)["id"]);
    assert_eq!(bank.moves(1), ["501 RecordResponse"]);
    assert_eq!(bank.visa.count("unread"), 0);
}

fn a_malformed_item_fails_alone_and_once(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    let without_a_sid = [json!({"VisaCaseNumber": 2, "CaseStatus": DECLINED}), json!("text"), json!([1, {}])];
    let with_a_sid = [json!({"BatchQueueItemSID": 502}), json!({"BatchQueueItemSID": 503, "VisaCaseNumber": 1.5})];
    bank.offer(DISPUTES, 501, 1, DECLINED);
    for item in without_a_sid.into_iter().chain(with_a_sid) {
        bank.visa.offer("issuer", &[DISPUTES], item);
    }
    bank.drain();
    assert_eq!(bank.last_case(DISPUTES)["status"], "Resolved-Completed");
    assert_eq!(bank.moves(1), ["501 RecordResponse"]);
    assert_eq!(bank.visa.count("unread"), 3);

    bank.read_again();
    assert_eq!(per_page(&bank.last_case(DISPUTES), "duplicates"), [3]);
    let failures = bank.json("failures");
    assert_eq!((&failures["cause"], &failures["count"]), (&json!("malformed-item"), &json!(5)));

    bank.ok("record retry --failed --yes");
    bank.drain();
    assert_eq!(bank.json("failures")["count"], 5);
    bank.ok("verify");
}

fn the_largest_ids_and_the_oddest_text_are_kept(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    let largest = i64::MAX.unsigned_abs();
    let mut odd = item(largest, 1, DECLINED);
    odd["MerchantName"] = json!("'); DROP TABLE bq_disputes; -- \u{1b}[2J\u{0}店");
    odd["NewThisYear"] = json!({"nested": [1, "two"]});
    bank.visa.offer("issuer", &[DISPUTES], odd);
    bank.drain();

    assert_eq!(bank.visa.count("unread"), 0);
    assert_eq!(bank.moves(1), [format!("{largest} RecordResponse")]);
    let shown = bank.ok("dispute show 1");
    assert!(shown.contains("DROP TABLE bq_disputes") && shown.contains('店') && !shown.contains('\u{1b}'), "{shown}");
    let record = bank.json(["record", "show", text(&bank.json("record list --queue visa-issuer")["id"])]);
    assert!(record["payload"].to_string().contains(r#""NewThisYear":{"nested":[1,"two"]}"#), "{record}");
}
