//! What a connection can set for itself: a queue type's timing, and more of an item's fields.

use super::*;
use crate::support::assert_has;

on_both_databases!(copied_fields_show_export_and_travel_with_outcomes);

fn copied_fields_show_export_and_travel_with_outcomes(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.settings(
        "outcomes = 'moves'\nfields = { arn = 'Transaction.Reference', network = 'NetworkID', card = 'AccountNumber', fee = '(Fee ?? 0) * 2' }
         [queues.moves]\nhandler = { sql = 'SELECT 1' }",
    );
    let offer = |queue, sid, dispute, status, more: &str| {
        let mut item = item(sid, dispute, status);
        item.as_object_mut().unwrap().extend(serde_json::from_str::<serde_json::Map<_, _>>(more).unwrap());
        bank.visa.offer("issuer", &[queue], item);
    };
    offer(
        DISPUTES,
        1,
        1,
        DECLINED,
        r#"{"Transaction":{"Reference":74537604221431003881865},"NetworkID":"=2","AccountNumber":"4111111111111111"}"#,
    );
    offer(RECALLS, 2, 1, RECALLED, r#"{"Fee":0.15}"#);
    offer(DISPUTES, 3, 2, DECLINED, r#"{"Fee":"lots"}"#);
    bank.drain();

    let dispute = bank.json("dispute show 1");
    assert_eq!(
        dispute["fields"].to_string(),
        r#"{"arn":74537604221431003881865,"card":"****1111","fee":0.30,"network":"=2"}"#
    );
    assert_eq!(dispute["arn"], "74537604221431003881865");
    assert_has(
        bank.ok("dispute list --csv"),
        &["fields.arn,fields.card,fields.fee,fields.network\n", ",****1111,0.30,'=2\n"],
    );
    let outcome = bank.json(["record", "show", text(&bank.list("record list --queue moves")[1]["id"])]);
    assert_eq!(outcome["payload"]["dispute"]["fields"], dispute["fields"]);
    assert_eq!(bank.json("record list --failed")["cause"], "expression-error");
    assert_has(bank.ok("record retry --failed --dry-run"), &["1 record would fail again"]);
}

#[test]
fn a_queue_type_has_its_own_timing() {
    let bank = Bank::with_waiting_disputes(Site::sqlite(), "");
    bank.settings(&format!("timing.{RECALLS} = {{ every = '200ms' }}"));
    let _node = bank.serve();
    let reads = |queue: &str| bank.list("case list").iter().filter(|case| case["queue_type"] == queue).count();
    crate::support::wait_until("three reads", || reads(RECALLS) >= 3);
    assert_eq!(reads(DISPUTES), 1);
    bank.settings("timing.OTHER = { every = '1h' }");
    assert_has(bank.fails(2, "check"), &["timing.OTHER: is not one of"]);
}
