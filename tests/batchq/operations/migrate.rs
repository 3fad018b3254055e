//! Moving from SQLite to PostgreSQL.

use std::{collections::BTreeMap, fs};

use serde_json::json;

use super::{
    upgrade::{WORK, fixtures},
    *,
};
use crate::support::{Database, assert_has, wait_until};

const CLAIMS: &str = "[cases.claim]\nprefix = 'CL'\nsteps = [{ assign = 'desk', actions = { pay = 'paid' } }, { name = 'paid', resolve = 'paid' }]";

fn rows_by_table(old: &Site, database: &Database) -> BTreeMap<String, Vec<Vec<String>>> {
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'bq_*' AND name <> 'bq_birthmark'";
    let mut session = database.connect();
    let rows = |table: String| {
        let mut rows = session.sql(&format!("SELECT * FROM {table}"));
        rows.retain(|row| table != "bq_audit" || !row.contains(&"migrate".into()));
        rows.sort();
        (table, rows)
    };
    old.database.column(tables).into_iter().map(rows).collect()
}

fn migrate(new: &Site) -> String {
    format!("migrate --to {}", new.database.url)
}

#[test]
fn every_row_arrives_and_the_work_goes_on_with_new_ids() {
    let (old, new) = (Site::sqlite(), Site::postgres());
    old.write("batchq.db", fs::read(fixtures().join("v4/sqlite.db")).unwrap());
    for site in [&old, &new] {
        site.configure(&format!("{WORK}{CLAIMS}"));
    }
    assert_has(old.fails(1, migrate(&new)), &["run `batchq serve` to upgrade"]);
    old.drain();
    old.ok(["case", "open", "claim", r#"{"note":"Zoë's \"quote\" \\ \u0001 😀","reference":12345678901234567890123}"#]);
    let long = format!("{}\n", json!("x".repeat(1000)));
    assert_eq!(add_lines(&old, "work", &long.repeat(1500)).0, Some(0));
    old.drain();
    let before = rows_by_table(&old, &old.database);

    let done = old.json(format!("{} --reason CHG-7", migrate(&new)));
    assert_eq!((&done["verify"]["ok"], &done["copied"]["left"]), (&json!(true), &json!(["done", "accounts"])));
    assert_eq!(done["copied"]["rows"], before.values().map(Vec::len).sum::<usize>() - before["bq_schema"].len());
    for database in [&old.database, &new.database] {
        rows_by_table(&old, database).iter().for_each(|(table, rows)| assert!(*rows == before[table], "{table}"));
    }
    let entry = &new.list("audit --limit 1")[0];
    assert_eq!((&entry["action"], &entry["reason"]), (&json!("migrate"), &json!("CHG-7")));
    assert_has(old.fails(1, migrate(&new)), &["a whole copy of this installation already"]);

    new.database.sql(&format!(
        "{MEND}; CREATE TABLE accounts (id TEXT PRIMARY KEY); INSERT INTO accounts VALUES ('1'), ('2'), ('3')"
    ));
    new.write("batchq.key", old.read("batchq.key"));
    new.ok("queue add work {}");
    let last_given = old.database.number("SELECT value FROM bq_counters WHERE name = 'record'");
    assert_eq!(new.database.number("SELECT max(id) FROM bq_records"), last_given + 1);
    for command in ["queue reactivate work", "case activate BJ-2", "case act CL-1 pay"] {
        new.ok(command);
    }
    new.drain();
    assert_eq!(new.database.number("SELECT count(DISTINCT id) FROM done"), 2 + 1500 + 1 + 3);
    assert_eq!(new.json("case show CL-1")["status"], "Resolved-Completed");
    new.ok("verify");
}

#[test]
fn it_refuses_what_it_cannot_do_safely() {
    let (old, new) = (Site::sqlite(), Site::postgres());
    assert_has(old.fails(1, migrate(&new)), &["no such file"]);
    let node = old.serve();
    assert_has(old.fails(1, migrate(&new)), &["is running; stop it first"]);
    node.stop();
    assert_has(old.fails(1, format!("{} --read-only", migrate(&new))), &["read-only"]);
    assert_has(old.fails(1, "migrate --to sqlite://other.db"), &["copies SQLite into PostgreSQL"]);
    assert!(!old.fails(2, "migrate --to mysql://me:secret@db/x").contains("secret"));
    fail(&new, 1);
    assert_has(old.fails(1, migrate(&new)), &["nothing was copied", "is in use"]);
    assert_eq!(new.list("record list").len(), 1);
}

#[test]
fn a_copy_that_is_cut_leaves_nothing_and_runs_again() {
    let (old, new) = (Site::sqlite(), Site::postgres());
    fail(&old, 5);
    let before = rows_by_table(&old, &old.database);
    new.ok("nodes");
    let mut gate = new.database.connect();
    gate.sql(
        "CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END';
         CREATE TRIGGER held BEFORE INSERT ON bq_audit FOR EACH ROW WHEN (NEW.action = 'migrate') EXECUTE FUNCTION held();
         SELECT pg_advisory_lock(7)",
    );
    let copying = old.spawn(migrate(&new));
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    wait_until("the copy's last statement", || new.database.number(waiting) == 1);
    copying.kill();
    drop(gate);
    assert_eq!(new.database.number("SELECT count(*) FROM bq_records"), 0);
    assert!(rows_by_table(&old, &old.database) == before);

    assert_has(old.ok(migrate(&new)), &["The books balance"]);
    assert!(rows_by_table(&old, &new.database) == before);
}
