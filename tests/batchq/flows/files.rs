//! A manifest whose flow has steps.

use serde_json::json;

use super::{completed, failed};
use crate::{
    ingestion::manifest,
    support::{Site, assert_has, wait_until},
};

on_both_databases!(
    a_users_validation_fails_the_ingestion_and_a_mended_file_is_loaded,
    types_and_the_old_settings_come_before_the_steps,
    the_ingestion_and_its_run_are_steered_as_one,
);

fn with_flow(site: &Site, flow: &str) {
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, amount NUMERIC, note TEXT)");
    site.configure(&format!("[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'\n[flows.F]\ntable = 't'\nkey = 'id'\n{flow}"));
}

fn drop_file(site: &Site, name: &str, text: &str, count: usize) {
    site.write(&format!("drop/{name}.csv"), text);
    site.write(&format!("drop/{name}.xml"), manifest("F", &[(&format!("{name}.csv"), count)]));
}

fn a_users_validation_fails_the_ingestion_and_a_mended_file_is_loaded(site: Site) {
    with_flow(&site, "types = { amount = 'decimal' }\nsteps = [{ reject_if = 'amount < 0', reason = 'negative' }]");
    drop_file(&site, "a", "id,amount\n01,5\n02,-5\n", 2);
    drop_file(&site, "b", "id,sum\n03,5\n", 1);
    drop_file(&site, "c", "id,amount\n04,5\n", 2);
    site.drain();
    let ingestion = failed(site.shown("IN-1"), &["a.csv, line 3: negative"]);
    assert_eq!(ingestion["rejects"], failed(site.shown("DF-1"), &["negative"])["rejects"]);
    failed(site.shown("IN-2"), &["b.csv, line 1: unknown column `sum`", "`ignore`"]);
    failed(site.shown("IN-3"), &["count mismatch"]);
    let failures = site.attention().into_iter().filter(|item| item.starts_with("case-failed"));
    assert_eq!((failures.count(), site.rows("SELECT id FROM t").len()), (3, 0), "each is listed once");
    site.write("drop/error/IN-1/a.csv", "id,amount\n01,5\n02,6\n");
    site.ok("case retry DF-1");
    site.drain();
    let ingestion = completed(site.shown("IN-1"));
    assert_eq!((&ingestion["rejects"], &ingestion["stages"][2]["inserted"]), (&json!([]), &json!(2)));
    completed(site.shown("DF-1"));
    assert_eq!(site.rows("SELECT id, amount FROM t ORDER BY id"), ["01 5", "02 6"]);
    assert!(site.path("drop/archive/IN-1/a.csv").exists());
}

fn types_and_the_old_settings_come_before_the_steps(site: Site) {
    with_flow(
        &site,
        r#"columns = { "Cust No" = "id" }
        ignore = ["note"]
        exclude = { kind = "test" }
        date_order = "day-first"
        tolerance = 3
        types = { amount = "decimal", n = "integer", day = "date", at = "timestamp", ok = "boolean" }
        to = [{ file = "out.jsonl" }]"#,
    );
    let rows = "CUST NO,kind,note,amount,n,day,at,ok\na,,x,\"1,234.50\",007,03/04/2026,03/04/2026 9:05 PM,Yes\nb,test,,,,,,\nc,,,,,,,\n\
                d,,,,1.5,,,\ne,,,,1.2E+15,,,\nf,,,,,,,maybe\n";
    drop_file(&site, "a", rows, 6);
    site.drain();
    assert_has(
        &completed(site.shown("IN-1"))["rejects"],
        &["n `1.5` is not a whole number", "spreadsheet", "neither true nor false"],
    );
    assert_eq!(
        Vec::from_iter(site.read("out.jsonl").lines()),
        [
            r#"{"kind":"","amount":1234.50,"n":7,"day":"2026-04-03","at":"2026-04-03T21:05:00Z","ok":true,"id":"a"}"#,
            r#"{"kind":"","amount":null,"n":null,"day":null,"at":null,"ok":null,"id":"c"}"#
        ]
    );
    assert_eq!(site.rows("SELECT id, note FROM t ORDER BY id"), ["a NULL", "c NULL"]);
}

fn the_ingestion_and_its_run_are_steered_as_one(site: Site) {
    with_flow(
        &site,
        r#"steps = [{ call = { command = ["sh", "-c", "echo >> called; until [ -e go ]; do sleep 0.02; done"] } }]"#,
    );
    let statuses = |number| {
        ["IN", "DF"].map(|prefix| site.shown(&format!("{prefix}-{number}"))["status"].as_str().unwrap().to_owned())
    };
    let _node = site.serve();
    drop_file(&site, "a", "id\n1\n", 1);
    wait_until("the call", || site.read("called").len() == 1);
    site.ok("case stop DF-1");
    assert_eq!(statuses(1), ["Open-Stopped"; 2]);
    site.ok("case reactivate IN-1");
    assert_eq!(statuses(1), ["Open-Active"; 2]);
    site.write("go", "");
    wait_until("both to complete", || statuses(1) == ["Resolved-Completed"; 2]);

    std::fs::remove_file(site.path("go")).unwrap();
    drop_file(&site, "b", "id\n2\n", 1);
    wait_until("the call", || site.read("called").len() == 2);
    site.ok("case cancel IN-2 --yes");
    site.write("go", "");
    wait_until("the files to be put away", || site.path("drop/error/IN-2/b.xml").exists());
    assert_eq!(
        (statuses(2), site.rows("SELECT id FROM t")),
        (["Resolved-Cancelled"; 2].map(String::from), vec!["1".into()])
    );
}
