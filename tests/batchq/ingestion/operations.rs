//! Deltas, inserting only, and replacing a table's rows; each through a plain flow and through one with steps.

use super::*;
use crate::support::assert_has;

on_both_databases!(
    a_delta_is_applied_in_order,
    inserting_rejects_a_key_that_is_there,
    replacing_is_all_or_nothing,
    a_record_can_be_a_delta
);

const COLUMNS: &str = "id BIGINT PRIMARY KEY, amount BIGINT NOT NULL, note TEXT DEFAULT 'new'";

/// Runs a test on each kind of flow, with the rows 1 to 3 in the table.
fn on_each_flow(site: &Site, flow: &str, test: impl Fn(&str)) {
    for (kind, more) in [("plain", ""), ("stepped", "steps = [{ filter = 'true' }]")] {
        loading(site, COLUMNS, "duplicates = 'accept'", &format!("table = 't'\n{flow}\n{more}"));
        site.database.sql("DELETE FROM t; INSERT INTO t VALUES (1, 10, 'old'), (2, 20, 'old'), (3, 30, 'old')");
        test(kind);
    }
}

fn table(site: &Site) -> Vec<String> {
    rows(site, "SELECT * FROM t ORDER BY id")
}

fn a_delta_is_applied_in_order(site: Site) {
    let flow = "key = 'id'\ntolerance = 2\noperation_column = { name = 'op', delete = ['D'], upsert = ['U'] }";
    on_each_flow(&site, flow, |name| {
        send(
            &site,
            name,
            "Op,id,amount\nU,1,11\nd,1,\nD,2,\nU,2,22\nU,4,40\nU,5,50\nD,5,\nD,9,\nU,3,31\nU,3,32\nX,3,33\n,3,34\nD,9,\n",
        );
        assert_eq!(table(&site), ["2|22|new", "3|32|old", "4|40|new"], "{name}");
        let case = completed(&site, name);
        assert_eq!(counts(&case, "Load")[2..], [2, 2, 2]);
        assert_has(format!("{:?}", rejects(&case)), &["(12, \"op is not one of U, D", "(13, \"op has no value"]);
    });
}

fn inserting_rejects_a_key_that_is_there(site: Site) {
    on_each_flow(&site, "key = 'id'\noperation = 'insert'\ntolerance = 2", |name| {
        send(&site, name, "id,amount\n4,40\n2,21\n5,50\n4,41\n");
        assert_eq!(table(&site), ["1|10|old", "2|20|old", "3|30|old", "4|40|new", "5|50|new"], "{name}");
        let case = completed(&site, name);
        assert_eq!(
            Vec::from_iter(rejects(&case).iter().map(|(line, why)| (*line, why.contains("only inserts")))),
            [(3, true), (5, true)]
        );
    });
}

fn replacing_is_all_or_nothing(site: Site) {
    for (keys, kept) in [("key = 'id'", "old"), ("", "new")] {
        on_each_flow(&site, &format!("{keys}\noperation = 'replace'\nmay_delete = '100%'"), |name| {
            send(&site, &format!("bad-{kept}-{name}"), "id,amount\n2,21\n4,lots\n");
            failed(&site, &format!("bad-{kept}-{name}"), "line 3");
            assert_eq!(table(&site).len(), 3);
            send(&site, name, "id,amount\n2,21\n4,40\n");
            assert_eq!(table(&site), [format!("2|21|{kept}"), "4|40|new".into()], "{name}");
            send(&site, name, "id,amount\n");
            assert!(table(&site).is_empty(), "{name}");
        });
    }
    let live = site.read("batchq.toml") + "\n[queues.q]\nhandler = { flow = 'Load' }";
    site.write("batchq.toml", live);
    assert_has(site.fails(2, "check"), &["replaces a table's rows"]);
}

fn a_record_can_be_a_delta(site: Site) {
    let to = "to = [{ table = 't', key = 'id', operation_column = { name = 'op', delete = 'D' } }]\n[queues.q]\nhandler = { flow = 'Load' }";
    loading(&site, COLUMNS, "", to);
    let changes = [("U", 1, 10), ("U", 2, 20), ("D", 1, 0), ("D", 2, 0), ("U", 2, 21)];
    let lines =
        changes.map(|(op, id, amount)| format!("{{\"op\":\"{op}\",\"id\":{id},\"amount\":{amount}}}\n")).concat();
    site.add_lines("q --key-field id", lines).wait();
    site.drain();
    assert_eq!(table(&site), ["2|21|new"]);
}
