//! What an item says, and the order in which items are believed.

use super::*;
use crate::support::assert_has;

on_both_databases!(
    deadlines_and_reasons_are_visas_own,
    a_late_retry_keeps_the_newer_facts,
    a_failures_nearest_deadline_follows_its_dispute,
    new_records_wait_for_a_queue_type_that_cannot_be_read,
    the_wait_for_an_unread_queue_type_has_an_end,
);

impl Bank {
    fn offer_with(&self, queue: &str, sid: u64, dispute: u64, status: &str, more: Value) {
        let mut item = item(sid, dispute, status);
        item.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.visa.offer("issuer", &[queue], item);
    }

    fn import(&self, row: &str) {
        self.write("more.csv", format!("visa_case_number,role,condition,assignment,respond_by\n{row}"));
        self.ok("dispute import more.csv");
    }
}

fn deadlines_and_reasons_are_visas_own(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.offer_with(DISPUTES, 1, 1, DECLINED, json!({"DaysToAct": -3, "Reason": {"Code": "R1", "Text": "Too late"}}));
    bank.offer_with(DISPUTES, 2, 2, DECLINED, json!({"DaysToAct": "soon", "RejectReason": [{"Code": 7}, "x"]}));
    bank.drain();
    let (late, unclear) = (bank.json("dispute show 1"), bank.json("dispute show 2"));
    let read_at: chrono::DateTime<chrono::Utc> =
        text(&bank.json("record show 3")["payload"]["read_at"]).parse().unwrap();
    assert_has(&late["respond_by"], &[&(read_at - chrono::TimeDelta::days(3)).date_naive().to_string()]);
    assert_eq!([&late["reason"], &late["flagged"]], [&json!("R1 Too late"), &json!(false)]);
    assert_eq!([&unclear["reason"], &unclear["flagged"]], [&json!("7; x"), &json!(true)]);
}

fn a_late_retry_keeps_the_newer_facts(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.offer_with(RECALLS, 1, 1, RECALLED, json!({"DisputeAmt": {"value": "10.00"}, "MerchantName": "Shop"}));
    bank.offer_with(DISPUTES, 2, 1, DECLINED, json!({"DisputeAmt": {"value": "7.50"}}));
    bank.drain();
    bank.ok("record retry --failed --yes");
    bank.drain();
    assert_eq!(bank.moves(1), ["2 RecordResponse", "1 UndoResponse"]);
    let dispute = bank.json("dispute show 1");
    assert_eq!(["amount", "case_status", "merchant"].map(|field| text(&dispute[field])), ["7.50", DECLINED, "Shop"]);
}

fn a_failures_nearest_deadline_follows_its_dispute(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    let nearest = || {
        Vec::from_iter(bank.list("failures").iter().map(|it| text(&it["nearest_deadline"]).get(..10).map(String::from)))
    };
    bank.import("20,issuer,13.2,ReviewDisputeResponse,2091-01-05");
    bank.offer_with(DISPUTES, 1, 20, "unheard of", json!({"DateToRespond": "2091-06-01"}));
    bank.offer(DISPUTES, 2, 21, DECLINED);
    bank.drain();
    assert_eq!(nearest(), [None, Some("2091-01-05".into())]);

    bank.import("21,issuer,13.2,AwaitDisputeResponse,2091-02-02");
    bank.ok("dispute act 20 AcceptLiability --reason small");
    assert_eq!(nearest(), [Some("2091-02-02".into()), Some("2091-06-01".into())]);
}

fn bank_that_cannot_read_responses(site: Site) -> Bank {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.offer(DISPUTES, 501, 1, DECLINED);
    bank.offer(RECALLS, 502, 1, RECALLED);
    bank.visa.arm(json!({"kind": "error", "queue": DISPUTES}));
    bank.drain();
    bank
}

fn new_records_wait_for_a_queue_type_that_cannot_be_read(site: Site) {
    let bank = bank_that_cannot_read_responses(site);
    assert_has(&bank.json("record list")["waiting"], &[DISPUTES, "can be read"]);
    bank.needs_attention(&["visa-held", DISPUTES, "1 new record"]);
    bank.ok("verify");

    bank.visa.heal();
    bank.read_again();
    assert_eq!(bank.moves(1), ["501 RecordResponse", "502 UndoResponse"]);
    assert!(bank.list("case list --open").is_empty());
}

#[test]
fn the_item_for_held_records_counts_each_queue_type_that_cannot_be_read() {
    let bank = bank_that_cannot_read_responses(Site::sqlite());
    bank.visa.arm(json!({"kind": "error", "queue": RECALLS}));
    bank.read_again();
    bank.needs_attention(&["visa-held", "like 1 other"]);
    assert_has(bank.run("status").stdout, &["stop each of those"]);
}

fn the_wait_for_an_unread_queue_type_has_an_end(site: Site) {
    let bank = bank_that_cannot_read_responses(site);
    assert_eq!(bank.standing(), ["1 New/Yes"]);
    bank.settings("hold = '3s'");
    let _node = bank.serve();
    bank.wait_for_records(1, "Failed");
    crate::support::wait_until("its case to end", || bank.list("case list --open").is_empty());
}
