//! What a flow's steps make is their own, and not spelt as the file is.

use serde_json::Value;

use crate::support::{Site, assert_has};

on_both_databases!(text_that_a_step_makes_is_not_read_by_the_files_spelling, a_time_is_kept_at_the_edges_of_its_zone);

/// Gives the ingestion's case.
fn load(site: &Site, flow: &str, file: &str) -> Value {
    site.configure(&format!(
        "timezone = 'Europe/London'
        [listeners.in]\nkind = 'file'\nfolder = 'in'\nsettle = '10ms'\npoll = '50ms'\nflow = 'F'\nduplicates = 'accept'
        [flows.F]\ntable = 't'\nkey = ['id']\n{flow}"
    ));
    site.write("in/a.csv", file);
    site.drain();
    let newest = site.list("case list --kind ingest").into_iter().max_by_key(|case| case["created_at"].to_string());
    site.shown(newest.unwrap()["id"].as_str().unwrap())
}

fn text_that_a_step_makes_is_not_read_by_the_files_spelling(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, amount NUMERIC, rate NUMERIC, day DATE)");
    let file = "id;amount;day\n1;1.250;04/03/2026\n2;2,50;04/24/2026\n";
    for step in [
        r#"{ lookup = "SELECT '1.085' AS rate" }"#,
        "{ set = { rate = 'string(1.125)' } }",
        r#"{ set = { day = "d('2026-04-03').format('%d/%m/%Y')" } }"#,
    ] {
        assert_has(&load(&site, &format!("steps = [{step}]"), file)["error"], &["is ambiguous, and a step made it"]);
    }
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 0);

    let rates = || site.database.column("SELECT CAST(rate * 100 AS BIGINT) FROM t ORDER BY id");
    let other = "id;amount\n1;1.250\n2;2,50\n";
    let with_step = |step: &str| load(&site, &format!("steps = [{step}]"), other);
    with_step("{ set = { rate = 'trim(amount)' } }");
    assert_eq!(rates(), ["125000", "250"]);
    with_step(r#"{ lookup = "SELECT '1.5' AS rate" }"#);
    assert_eq!(rates(), ["150", "150"]);
    let case =
        with_step("{ call = { sql = 'DELETE FROM t WHERE id = 0', params = [] } }, { set = { rate = 'amuont' } }");
    assert_has(&case["error"], &["did you mean `amount`?"]);
}

fn a_time_is_kept_at_the_edges_of_its_zone(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, at TIMESTAMPTZ)");
    load(&site, "", "id,at\n1,9999-12-31 00:00:00\n2,2026-03-29 02:30:00\n");
    let select = "SELECT id FROM t WHERE at IN ('9999-12-31 00:00:00+00:00', '2026-03-29 01:30:00+00:00') ORDER BY id";
    assert_eq!(site.database.column(select), ["1", "2"]);
}

#[test]
fn an_exported_reject_keeps_the_value_that_its_file_gave_it() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, day DATE, amount NUMERIC)");
    load(&site, "tolerance = 1", "id,day,amount\n1,2026-03-24,\"12,50\"\n2,2026-03-2,1.250\n");
    site.ok("case rejects IN-1 --to mended");
    assert_has(site.read("mended/IN-1-a.rejects.csv"), &["2,2026-03-2,1250"]);
}
