//! A value is loaded as it was written, or is rejected.

use super::*;
use crate::support::assert_has;

fn load(site: &Site, table: &str, rows: &str) -> Vec<String> {
    site.database.sql(table);
    site.configure(
        "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'
         [flows.T]\ntable = 't'\nkey = 'id'\ntolerance = 9\ndate_order = 'day-first'\ndecimal_mark = 'comma'",
    );
    site.write("drop/a.csv", rows);
    site.write("drop/a.xml", manifest("T", &[("a.csv", rows.lines().count() - 1)]));
    site.drain();
    completed(site, "a.xml")["rejects"].as_array().unwrap().iter().map(|reject| reject["reason"].to_string()).collect()
}

#[test]
fn postgres_rounds_nothing_and_a_domain_is_its_base_type() {
    let site = Site::postgres();
    let table = "CREATE DOMAIN cents AS NUMERIC(9, 2); CREATE DOMAIN price AS cents; CREATE DOMAIN day AS DATE;
                 CREATE TYPE double_entry AS ENUM ('debit', 'credit');
                 CREATE TABLE t (id INT, plain NUMERIC(9, 2), price price, day day, side double_entry)";
    let rows = "id;plain;price;day;side\n1;12,3400;1.234,50;03/04/2026;debit\n2;12,349;;;\n3;;0,001;;\n4;12345678;;;";
    let rejects = load(&site, table, rows);
    assert_eq!(site.database.sql("SELECT * FROM t"), [["1", "12.34", "1234.50", "2026-04-03", "debit"]]);
    assert_has(&rejects[0], &["12,349", "rounded", "2 decimal places"]);
    assert_has(&rejects[1], &["price", "rounded"]);
    assert_has(&rejects[2], &["too large"]);
}

#[test]
fn sqlite_rounds_nothing() {
    let site = Site::sqlite();
    let rows = "id;amount;side\n1;12,349;debit\n2;12345678901234567,89;credit\n3;12345678901234567;debit";
    let rejects = load(&site, "CREATE TABLE t (id INT, amount NUMERIC, side double_entry)", rows);
    assert_eq!(site.database.column("SELECT amount || side FROM t"), ["12.349debit", "12345678901234567debit"]);
    assert_has(&rejects[0], &["rounded"]);
}

#[test]
fn a_flow_that_no_file_can_reach_is_refused() {
    let site = Site::sqlite();
    for (first, second, reachable) in [
        ("accounts*", "accounts_eu*", false),
        ("*.csv", "cards_?.CSV", false),
        ("*", "[ab]*", false),
        ("accounts_eu*", "accounts*", true),
        ("a?.csv", "a*.csv", true),
    ] {
        site.configure(&format!(
            "[flows.All]\nflows = ['A', 'B']\n[flows.A]\ntable = 'a'\nkey = 'id'\nfiles = '{first}'
             [flows.B]\ntable = 'b'\nkey = 'id'\nfiles = '{second}'"
        ));
        let refusal = site.run("nodes").stderr;
        assert_eq!(
            refusal.contains("line 3: flows.All.flows: no file can reach B"),
            !reachable,
            "{first} {second}: {refusal}"
        );
    }
}

#[test]
fn a_load_into_our_own_database_works_at_a_strict_isolation_level() {
    let site = Site::postgres();
    site.database.set_default("default_transaction_isolation = serializable");
    load(&site, "CREATE TABLE t (id INT)", "id\n1\n2");
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 2);
}
