//! A statement's parameters.

use serde_json::{Value, json};

use crate::support::{Site, assert_has};

/// So many alike are sent in one script, which casts them by other code.
const MANY: usize = 30;

/// Queues one record for each value, runs them all, and gives the errors.
fn errors(site: &Site, statement: &str, values: &[Value]) -> Vec<String> {
    site.configure(&format!("[queues.q]\nmax_attempts = 1\nhandler = {{ sql = \"{statement}\", params = ['v'] }}"));
    let before = site.list("record list").len();
    let lines: String = values.iter().map(|value| format!("{}\n", json!({ "v": value }))).collect();
    assert_eq!(site.add_lines("q", lines).wait().code, Some(0));
    site.drain();
    site.list("record list")[before..].iter().filter_map(|record| record["error"].as_str().map(Into::into)).collect()
}

#[test]
fn a_value_that_is_too_long_for_its_domain_is_refused() {
    let site = Site::postgres();
    site.database.sql(
        "CREATE DOMAIN iban AS varchar(22); CREATE DOMAIN own_iban AS iban;
         CREATE TABLE accounts (one iban, own own_iban, many iban[])",
    );
    let fits = "GB29 \"N,W\\B{K}\" NULL ";
    let long = "FR1420041010050500013M02606";
    for column in ["one", "own"] {
        let values = [vec![json!(fits); MANY], vec![json!(null), json!("NULL"), json!(long)]].concat();
        let errors = errors(&site, &format!("INSERT INTO accounts ({column}) VALUES ($1)"), &values);
        assert_eq!(errors.len(), 1, "{errors:?}");
        assert_has(&errors[0], &["too long", "varying(22)"]);
        let stored = format!("SELECT DISTINCT {column} FROM accounts WHERE {column} IS NOT NULL ORDER BY 1");
        assert_eq!(site.database.column(&stored), [fits, "NULL"]);
    }
    let errors = errors(&site, "INSERT INTO accounts (many) VALUES ($1)", &[json!(["a,b", null]), json!([long])]);
    assert_has(errors.concat(), &["too long"]);
    assert_eq!(site.database.column("SELECT many::text FROM accounts WHERE many IS NOT NULL"), [r#"{"a,b",NULL}"#]);
}

#[test]
fn a_date_is_read_in_the_databases_order_or_named() {
    let site = Site::postgres();
    site.database.sql("CREATE DOMAIN day AS date; CREATE TABLE days (a date, b timestamptz, c day, d date[])");
    let insert = |column: &str| format!("INSERT INTO days ({column}) VALUES ($1)");
    let taken = || {
        let days =
            site.database.column("SELECT DISTINCT to_char(coalesce(a, b, c, d[1]), 'YYYY-MM-DD') FROM days ORDER BY 1");
        site.database.sql("DELETE FROM days");
        days
    };
    let each_type = [
        ("a", json!("03/04/2026")),
        ("b", json!("3.4.2026 12:00")),
        ("c", json!("03-04-26")),
        ("d", json!(["03/04/2026"])),
    ];
    for (column, value) in &each_type {
        let errors = errors(&site, &insert(column), &vec![value.clone(); MANY]);
        assert_eq!(errors.len(), MANY);
        assert_has(&errors[0], &["ambiguous", "SET DateStyle"]);
    }
    let clear = ["2026-04-03", "2026-04-03 01:02:03", "3 April 2026", "04/04/2026"].map(Value::from);
    assert_eq!(errors(&site, &insert("a"), &clear), [""; 0]);
    assert_eq!(taken(), ["2026-04-03", "2026-04-04"]);

    for (style, day) in [("SQL, DMY", "2026-04-03"), ("ISO, MDY", "2026-03-04")] {
        site.database.set_default(&format!("DateStyle = '{style}'"));
        for (column, value) in &each_type {
            assert_eq!(errors(&site, &insert(column), std::slice::from_ref(value)), [""; 0]);
        }
        let from_text = "INSERT INTO days (a) VALUES (CAST(CAST($1 AS text) AS date))";
        assert_eq!(errors(&site, from_text, &[json!("03/04/2026")]), [""; 0]);
        assert_eq!(taken(), [day]);
    }
}

#[test]
fn text_in_sqlite_that_is_not_utf_8_is_named() {
    let errors = errors(&Site::sqlite(), "SELECT CAST(x'4dfc' AS TEXT) AS name, $1", &[json!(1)]);
    assert_has(errors.concat(), &["column name", "not UTF-8"]);
}
