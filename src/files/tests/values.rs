//! Dates, numbers and ids.

use super::super::{dates, numbers};
use crate::model::{DateOrder, DecimalMark};

/// Or why it is none.
fn date(text: &str, order: Option<DateOrder>) -> String {
    dates::parse(text, order, None).map_or_else(str::to_owned, |moment| moment.date.to_string())
}

#[test]
fn unambiguous_dates_are_read() {
    for text in [
        "2026-03-24",
        "2026/3/24",
        "20260324",
        "24/03/2026",
        "3/24/2026",
        "24.03.2026",
        "24 Mar 2026",
        "24-MAR-2026",
        "March 24, 2026",
        "2026-03-24T10:00:00Z",
        "24/03/2026 00:00",
    ] {
        assert_eq!(date(text, None), "2026-03-24", "{text}");
    }
}

#[test]
fn the_setting_decides_an_ambiguous_date() {
    assert_eq!(date("03/04/2026", Some(DateOrder::DayFirst)), "2026-04-03");
    assert_eq!(date("03/04/2026", Some(DateOrder::MonthFirst)), "2026-03-04");
    assert!(date("03/04/2026", None).contains("date_order"));
    assert!(date("24/03/2026", Some(DateOrder::MonthFirst)).contains("date_order"));
    assert!(date("46105", None).contains("serial"));
    for text in ["03/04/26", "2026-02-30", "24/03/20261"] {
        assert!(date(text, None).contains("not a date"), "{text}");
    }
}

#[test]
fn unambiguous_numbers_are_read() {
    for (text, number) in [
        ("1234.50", "1234.50"),
        ("1,234.50", "1234.50"),
        ("1.234,50", "1234.50"),
        ("1\u{a0}234,50", "1234.50"),
        ("1'234.50", "1234.50"),
        ("12,34,567", "1234567"),
        ("12,5", "12.5"),
        ("0,125", "0.125"),
        ("1.234", "1.234"),
        ("(.5)", "-0.5"),
        ("+007", "7"),
        ("1.2345E+03", "1234.5"),
        ("-15e-3", "-0.015"),
        ("1e3", "1000"),
    ] {
        assert_eq!(numbers::parse(text, None, false, None).as_deref(), Ok(number), "{text}");
    }
    for text in ["", "-", ".", "NaN", "12 kg", "1,23,4", "1e999", "#N/A", "１２"] {
        assert!(numbers::parse(text, None, false, None).unwrap_err().contains("not a number"), "{text}");
    }
}

#[test]
fn the_setting_decides_an_ambiguous_number() {
    assert!(numbers::parse("1,234", None, false, None).unwrap_err().contains("decimal_mark"));
    assert!(numbers::parse("1.234", None, true, None).unwrap_err().contains("decimal_mark"));
    assert_eq!(numbers::parse("1,234", Some(DecimalMark::Point), false, None).unwrap(), "1234");
    assert_eq!(numbers::parse("1,234", Some(DecimalMark::Comma), false, None).unwrap(), "1.234");
    assert!(numbers::parse("12,5", Some(DecimalMark::Point), false, None).unwrap_err().contains("decimal_mark"));
}

#[test]
fn only_ids_that_a_spreadsheet_reformatted_are_refused() {
    for id in ["1.0E+09", "1,23457E+11", "1E+09", "1000000001.0", "1,000,000,001"] {
        assert!(numbers::is_reformatted_id(id), "{id}");
    }
    for id in ["0001", "12E45", "1e5", "10.0", "192.168.100.200", "A-1.0E+09", "1.e@example.com"] {
        assert!(!numbers::is_reformatted_id(id), "{id}");
    }
}
