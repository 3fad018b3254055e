//! `verify` finds each kind of imbalance, and `--repair` mends those that can be derived.

use serde_json::Value;

use crate::support::{Site, Visa, wait_until};
use crate::visa::text;

on_both_databases!(
    each_kind_of_imbalance_is_found_and_none_is_papered_over,
    wrong_tallies_and_stuck_records_are_repaired,
    pruned_rows_are_allowed_for,
);

/// Nine Completed Visa records, and three waiting messages of which two share a key.
fn sound_books(site: &Site, settings: &str) -> Visa {
    let visa = Visa::start(site, "--roles issuer --items 9 --per-dispute 1");
    let queue = "[queues.notes]\nhandler = { command = [\"true\"] }\n";
    site.configure(&format!("{settings}\n{queue}{}", visa.connection("issuer")));
    site.ok("dispute import disputes.csv");
    site.drain();
    for key in ["pair", "pair", "single"] {
        site.ok(format!("queue add notes --key {key} {{}}"));
    }
    site.ok("verify");
    visa
}

#[track_caller]
fn assert_finds(site: &Site, command: &str, words: &[&str]) {
    let output = site.run(format!("{command} --json"));
    let verdict: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.code, Some(1), "{verdict}");
    for word in words {
        let problems = verdict["problems"].as_array().unwrap();
        assert!(problems.iter().any(|problem| text(&problem["problem"]).contains(word)), "no '{word}' in {verdict}");
    }
}

fn each_kind_of_imbalance_is_found_and_none_is_papered_over(site: Site) {
    let _visa = sound_books(&site, "");
    let ids = site.database.column("SELECT record_id FROM bq_history ORDER BY record_id");
    let repeat =
        "INSERT INTO bq_history SELECT visa_case_number, role, 9, sid, record_id, action, moved_from, moved_to,
        at, moved_by, reason, stood FROM bq_history";
    let damages = [
        ("UPDATE bq_pages SET items = items + 1".to_owned(), "add up to"),
        ("UPDATE bq_pages SET mark = 'No'".to_owned(), "its mark is No"),
        (format!("UPDATE bq_records SET page_id = NULL WHERE id = {}", ids[0]), "exist"),
        (format!("DELETE FROM bq_history WHERE record_id = {}", ids[1]), "has 0 lines of history"),
        (format!("{repeat} WHERE record_id = {}", ids[2]), "has 2 lines of history"),
        (format!("DELETE FROM bq_tickets WHERE id = {}", ids[3]), "has no ticket"),
        (format!("DELETE FROM bq_records WHERE id = {}", ids[4]), "has no payload"),
        (
            "UPDATE bq_disputes SET assignment = 'Elsewhere'".to_owned(),
            "is at Elsewhere, which is not where its history",
        ),
        ("UPDATE bq_tickets SET state = 'ready' WHERE key = 'pair'".to_owned(), "2 active records"),
    ];
    for (damage, words) in &damages {
        site.database.sql(damage);
        assert_finds(&site, "verify", &[words]);
    }
    assert_finds(&site, "verify --repair --yes", &damages.map(|(_, words)| words));
}

fn wrong_tallies_and_stuck_records_are_repaired(site: Site) {
    let _visa = sound_books(&site, "");
    let first_visa_record = "(SELECT min(id) FROM bq_tickets WHERE kind = 'visa')";
    for (damage, words) in [
        ("UPDATE bq_tallies SET present = present + 5 WHERE queue = 'notes'".to_owned(), "a recount finds"),
        ("DELETE FROM bq_tallies WHERE queue = 'visa-issuer'".to_owned(), "is 0, but a recount finds 9"),
        ("UPDATE bq_tickets SET state = 'blocked', place = id WHERE key = 'pair'".to_owned(), "without a predecessor"),
        (
            "UPDATE bq_tickets SET state = 'running', claim = 7 WHERE key = 'single'".to_owned(),
            "claimed by a dead node",
        ),
        (
            format!(
                "UPDATE bq_disputes SET moves = 0, assignment = h.moved_from FROM bq_history h
                    WHERE h.record_id = {first_visa_record} AND h.visa_case_number = bq_disputes.visa_case_number;
                 DELETE FROM bq_history WHERE record_id = {first_visa_record};
                 UPDATE bq_tickets SET state = 'parked', place = rank WHERE id = {first_visa_record}"
            ),
            "still waits for its mark",
        ),
    ] {
        site.database.sql(&damage);
        assert_finds(&site, "verify", &[words]);
        site.fails(1, "verify --repair --yes --read-only");
        site.ok("verify --repair --yes");
        site.ok("verify");
    }
    assert_eq!(site.list("audit").iter().filter(|entry| entry["action"] == "verify repair").count(), 5);

    site.drain();
    assert_eq!(site.list("record list --status Completed").len(), 12);
    site.ok("verify");
}

fn pruned_rows_are_allowed_for(site: Site) {
    let visa = sound_books(&site, "retention = \"1s\"");
    let gone = || site.database.number("SELECT count(*) FROM bq_records") == 0;
    wait_until("every record to be pruned", || {
        site.drain();
        site.ok("verify");
        gone()
    });

    // Its SID outlives a record, so an item that comes again is still a duplicate.
    let first = &visa.ledger()[0];
    let again = serde_json::json!({"BatchQueueItemSID": first["sid"], "VisaCaseNumber": first["visa_case_number"]});
    visa.offer("issuer", &[text(&first["queues"][0])], again);
    site.ok(format!("schedule run issuer/{}", text(&first["queues"][0])));
    site.drain();
    assert!(visa.count("unread") == 0 && gone());
    assert_eq!(site.database.number("SELECT count(*) FROM bq_history"), 9);
}
