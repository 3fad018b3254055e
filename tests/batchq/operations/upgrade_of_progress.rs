//! What format 8 no longer reads: progress that lacks fields, and the second spellings of settings.

use serde_json::json;

use super::{
    upgrade::{WORK, fixtures, load},
    *,
};
use crate::support::assert_has;

on_both_databases!(progress_that_format_7_never_rewrote_is_completed_around_its_seals);

/// Format 7 sealed the cases of format 5, and left them as they were otherwise.
fn progress_that_format_7_never_rewrote_is_completed_around_its_seals(site: Site) {
    load(&site, &fixtures().join("v7"));
    let payload = site.database.column("SELECT payload FROM bq_records WHERE payload LIKE '%<sealed %'").remove(0);
    let seal = payload.strip_prefix(r#"{"card":"#).unwrap().strip_suffix('}').unwrap();
    // Users' fields that are named like the missing ones.
    let row = json!({ "card": "SEAL", "anyway": true, "counts": { "read": 1 }, "finished": [] });
    let counts = json!({ "read": 3, "rejected": 0, "steps": [], "destinations": [] });
    let run = json!({
        "parameters": row, "date": "2026-12-30", "row": row, "ingestion": "IN-1", "files": [], "stage": "Done",
        "attempt": 1, "shelf": 1, "is_shelved": true, "expected": 3, "counts": counts, "counts_before": counts,
        "changes": { "inserted": 3, "updated": 0, "deleted": 0 }, "pace": null, "outage_since": null,
    });
    let spelling = json!({ "has_semicolons": false, "has_both_marks": true, "is_delimited": true });
    let rows = json!([{ "card": "SEAL", "entry": 1, "has_both_marks": 1 }]);
    let chunk = json!({ "file": "é.csv", "spelling": spelling, "lines": [2], "rows": rows, "unread": [] });
    let sealed = |json: &Value| json.to_string().replace(r#""SEAL""#, seal);
    site.database.sql(&format!(
        r#"UPDATE bq_cases SET progress = '{}' WHERE id = 'DF-1';
           UPDATE bq_cases SET progress = replace(progress, '"source":"drop"', '"source":null') WHERE id = 'IN-1';
           INSERT INTO bq_shelves (id, case_id, held) VALUES (9, 'DF-1', 1);
           INSERT INTO bq_shelved_rows (shelf, part, number, size, chunk) VALUES (9, 0, 0, 1, '{}')"#,
        sealed(&run),
        sealed(&chunk)
    ));
    site.configure(WORK);
    site.drain();

    let stored = |select: &str| site.database.column(select)[0].replace(seal, r#""SEAL""#).parse::<Value>().unwrap();
    let progress = stored("SELECT progress FROM bq_cases WHERE id = 'DF-1'");
    assert_eq!([&progress["parameters"], &progress["row"]], [&row, &row]);
    let shown = site.json("case show DF-1");
    assert_eq!(shown["read"], 3);
    assert_has(&shown["parameters"], &["1881"]);
    assert_eq!(stored("SELECT progress FROM bq_cases WHERE id = 'IN-1'")["source"], "drop");
    let chunk = stored("SELECT chunk FROM bq_spilled_rows WHERE spill = 9");
    assert_eq!([&chunk["entry"], &chunk["spelling"]["points_may_group"]], [&json!(0), &json!(true)]);
    assert_eq!(chunk["rows"], rows);
    site.ok("verify");
}

#[test]
fn a_removed_spelling_is_refused_with_the_one_to_write() {
    let site = Site::sqlite();
    for (settings, advice) in [
        ("listeners.in = { kind = 'manifest', folder = 'in', on_success = 'archive' }", "now written `move`"),
        (
            "listeners.in = { kind = 'jms', broker = 'b', source = { queue = 'q', selector = 'n > 1' } }",
            "`selector` beside `source`",
        ),
        ("queues.q.handler = { jms = { broker = 'b', queue = 'q', json = 'n' } }", "`json` beside `jms`"),
    ] {
        site.configure(settings);
        assert_has(site.run("check").stderr, &["batchq.toml, line", advice]);
    }
}
