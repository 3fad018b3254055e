//! The `table` listener.

use serde_json::json;

use super::QUEUE;
use crate::support::{Site, assert_has, example, wait_until};

on_both_databases!(a_row_becomes_a_record_and_is_deleted_or_marked, ids_that_do_not_tell_rows_apart_lose_none);

fn a_row_becomes_a_record_and_is_deleted_or_marked(site: Site) {
    site.database.sql("CREATE TABLE outbox (id BIGINT PRIMARY KEY, customer_id BIGINT, note TEXT, sent TIMESTAMP, state TEXT DEFAULT 'new')");
    let listener = example("listeners.md", r#"kind = "table""#).replace("notify", "in");
    let modes = [
        ("", "true"),
        ("mark = 'sent'", "sent IS NULL"),
        ("mark = { column = 'state', waiting = 'new', queued = \"it's sent\" }", "state = 'new'"),
    ];
    for (round, (mark, waiting)) in (1..).zip(modes) {
        site.configure(&format!("{QUEUE}{listener}{mark}"));
        site.database.sql(
            "DELETE FROM outbox; INSERT INTO outbox (id, customer_id, note) VALUES (2, 7, 'second'), (1, 7, 'first')",
        );
        assert_has(site.ok("check"), &["listener outbox: 2 rows waiting"]);
        site.drain();
        site.drain();
        let records = site.taken(round * 2).split_off(round * 2 - 2);
        assert_eq!((&records[0]["key"], &records[1]["payload"]["note"]), (&json!("7"), &json!("second")));
        assert_eq!(
            records[0]["payload"],
            json!({ "id": 1, "customer_id": 7, "note": "first", "sent": null, "state": "new" })
        );
        let left = format!("SELECT count(*), count(CASE WHEN {waiting} THEN 1 END) FROM outbox");
        assert_eq!(site.database.sql(&left), [[if mark.is_empty() { "0" } else { "2" }, "0"]]);
    }
    site.database.sql(&format!("INSERT INTO outbox (id, customer_id, note) VALUES (3, 7, '{}')", "x".repeat(1 << 20)));
    site.drain();
    let large = site.taken(7).remove(6);
    assert_eq!(
        (&large["cause"], large["payload"]["note"].as_str().unwrap().len()),
        (&json!("delivery-too-large"), 1 << 20)
    );
}

fn ids_that_do_not_tell_rows_apart_lose_none(site: Site) {
    // More than the largest fetch. One that reads every row with an id loses none, and so succeeds.
    site.database.sql(&format!(
        "CREATE TABLE outbox (id BIGINT); {} INSERT INTO outbox SELECT 1 FROM n",
        crate::flows::numbers(600)
    ));
    site.configure(&format!("{QUEUE}[listeners.l]\nkind = 'table'\ntable = 'outbox'\nqueue = 'in'"));
    site.drain();
    site.needs_attention(&["listener-failing", "id must be unique"]);
    assert_eq!((site.database.number("SELECT count(*) FROM outbox"), site.outcomes().len()), (600, 0));
}

#[test]
fn a_lower_id_that_commits_later_is_not_skipped() {
    let site = Site::postgres();
    site.database.sql("CREATE TABLE outbox (id SERIAL PRIMARY KEY)");
    site.configure(&format!(
        "{QUEUE}[listeners.l]\nkind = 'table'\ntable = 'public.outbox'\nqueue = 'in'\npoll = '20ms'"
    ));
    let (_node, mut slow) = (site.serve(), site.database.connect());
    slow.sql("BEGIN; INSERT INTO outbox DEFAULT VALUES");
    site.database.sql("INSERT INTO outbox DEFAULT VALUES");
    assert_eq!(site.taken(1)[0]["payload"]["id"], 2);
    slow.sql("COMMIT");
    assert_eq!(site.taken(2)[1]["payload"]["id"], 1);
}

#[test]
fn a_row_just_like_an_earlier_one_is_a_new_one() {
    let site = Site::sqlite();
    let crm = site.second_database();
    crm.sql("CREATE TABLE outbox (id INTEGER PRIMARY KEY, note TEXT)");
    site.configure(&format!(
        "{QUEUE}[access_groups.crm]\ndatabase = '{}'\n[listeners.l]\nkind = 'table'\naccess_group = 'crm'\ntable = 'outbox'\nqueue = 'in'\npoll = '20ms'",
        crm.url
    ));
    assert_has(site.ok("check"), &["warning", "AUTOINCREMENT"]);
    let _node = site.serve();
    for count in 1..=3 {
        crm.sql("INSERT INTO outbox (note) VALUES ('ping')");
        assert_eq!(site.taken(count)[count - 1]["payload"]["id"], 1);
        wait_until("the row to go", || crm.number("SELECT count(*) FROM outbox") == 0);
    }
    crm.sql("INSERT INTO outbox (note) VALUES (CAST(x'ff41' AS TEXT)), ('after')");
    assert_eq!(site.taken(5)[4]["payload"]["note"], "after", "text that is not UTF-8 blocks nothing");
}

#[test]
fn no_row_is_taken_while_our_database_is_read_only() {
    let site = Site::postgres();
    let crm = site.second_database();
    // A sequence counts even the deletes that are rolled back.
    crm.sql(
        "CREATE TABLE outbox (id BIGINT PRIMARY KEY); CREATE SEQUENCE deletes;
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''deletes''); RETURN OLD; END';
         CREATE TRIGGER note BEFORE DELETE ON outbox FOR EACH ROW EXECUTE FUNCTION note()",
    );
    site.configure(&format!(
        "{QUEUE}[access_groups.crm]\ndatabase = '{}'\n[listeners.l]\nkind = 'table'\naccess_group = 'crm'\ntable = 'outbox'\nqueue = 'in'\npoll = '20ms'",
        crm.url
    ));
    let node = site.serve();
    crm.sql("INSERT INTO outbox VALUES (1)");
    site.taken(1);
    let set_read_only = |value: &str| {
        site.database.set_default(&format!("default_transaction_read_only = {value}"));
        site.database.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
        );
    };
    set_read_only("on");
    crm.sql("INSERT INTO outbox VALUES (2)");
    wait_until("the listener to notice", || {
        node.stderr().lines().any(|line| line.contains("listener l") && line.contains("read-only"))
    });
    assert_eq!(crm.number("SELECT last_value FROM deletes"), 1);
    set_read_only("off");
    assert_eq!(site.taken(2)[1]["payload"]["id"], 2);
}
