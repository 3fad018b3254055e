//! Cells that are tests in another notation. As plain text they would never hold, so they are refused.

use super::{
    comparison::after,
    fact::{as_date, as_number, normalize},
};
use crate::{
    files::{Spelling, WrittenValue},
    model::DecimalMark,
};

const BEFORE_A_LIMIT: [&str; 16] = [
    "over",
    "under",
    "above",
    "below",
    "more than",
    "greater than",
    "less than",
    "fewer than",
    "at least",
    "at most",
    "up to",
    "from",
    "before",
    "after",
    "since",
    "until",
];
const AFTER_A_LIMIT: [&str; 9] =
    ["+", " or more", " or less", " or above", " or below", " and over", " and above", " and under", " and below"];
const TEXT_TESTS: [&str; 10] = [
    "starts with",
    "begins with",
    "startswith",
    "ends with",
    "endswith",
    "contain",
    "includes",
    "does not contain",
    "doesn't contain",
    "regex",
];

/// `advice` says how to write the test. The error continues a sentence about the cell.
pub(super) fn refusal(text: &str, advice: &str) -> String {
    format!("could be a test or text; {advice}, or put the text in double quotes, as \"{text}\"")
}

/// Refuses a value that was probably meant as a test. `leads` if alternatives follow it, and none stands before it.
pub(super) fn check_value(value: WrittenValue, leads: bool) -> Result<(), String> {
    let WrittenValue { text, spelling } = value;
    if as_date(value)?.is_some() {
        return Ok(());
    }
    let lower = normalize(text);
    let is_limit = |text: &str| is_number_or_date(WrittenValue { text, spelling });
    let has_wildcard = text.trim_end_matches('*').starts_with('*') || text.starts_with('%');
    let advice = if is_list(value) || starts_list(text, leads) {
        "write alternatives as GB | IE, and all others as not GB | IE"
    } else if is_range(&lower, spelling) {
        "write a range as 10..20"
    } else if after(&lower, &BEFORE_A_LIMIT).is_some_and(is_limit)
        || AFTER_A_LIMIT.iter().filter_map(|end| lower.strip_suffix(end)).any(is_limit)
    {
        "write a limit as > 100 or <= 100"
    } else if has_wildcard || after(&lower, &TEXT_TESTS).is_some() || (lower.starts_with("like ") && text.contains('%'))
    {
        "write 44* for a start, contains 44 for a part, or matches 44$ for an end"
    } else if after(&lower, &["not", "!", "≠", "<>", "not(", "except"]).is_some() {
        "write one `not`, at the start of the cell, with a space after it"
    } else if ["else", "otherwise"].contains(&lower.as_str()) {
        "write any for every value"
    } else if text.contains("{{") {
        "set a field to the expression in an earlier step, and test that field"
    } else {
        return Ok(());
    };
    Err(refusal(text, advice))
}

/// The same for the words after `contains`, which may be any phrase but a list.
pub(super) fn check_words(text: &str) -> Result<(), String> {
    match text.contains([',', ';']) {
        true => Err(refusal(text, "write alternatives as refund | money back")),
        false => Ok(()),
    }
}

fn is_number_or_date(value: WrittenValue) -> bool {
    match as_number(value) {
        Ok(_) => true,
        Err(why) => why.starts_with("is ambiguous") || as_date(value) != Ok(None),
    }
}

/// `GB, IE` or `GB or IE`, but not `1,500.00` or `Lost or stolen`.
fn is_list(value: WrittenValue) -> bool {
    let WrittenValue { text, spelling } = value;
    let is_joined = |word| text.split_once(word).is_some_and(|(left, right)| is_code(left) && is_code(right));
    if text.contains(';') || [" or ", " OR ", " / "].into_iter().any(is_joined) {
        return true;
    }
    let Some((left, right)) = text.split_once(',') else { return false };
    let has_decimal_comma = spelling.has_semicolons || spelling.decimal_mark == Some(DecimalMark::Comma);
    let is_fraction = has_decimal_comma && right.len() <= 2;
    let is_grouped = left.len() < 3 && right.len() >= 3 && right.bytes().take_while(u8::is_ascii_digit).count() == 3;
    !(is_number_or_date(value) && (is_fraction || is_grouped || right.contains('.') || right == "000"))
}

/// `in GB | IE` or `in (GB)`, but not `in progress`.
fn starts_list(text: &str, leads: bool) -> bool {
    let is_listed = |rest: &str| leads || rest.starts_with(['(', '[']) || is_code(rest);
    after(text, &["in", "one of", "any of"]).is_some_and(is_listed) || text.starts_with('[') && leads
}

/// A number, or a few capitals.
fn is_code(text: &str) -> bool {
    let text = text.split_whitespace().next().unwrap_or_default();
    text.starts_with(|c: char| c.is_ascii_digit()) || (text.len() <= 3 && !text.contains(char::is_lowercase))
}

/// `10-20` or `between 10 and 20`, but not the month `2026-03` or the sort code `12-34-56`.
fn is_range(text: &str, spelling: &Spelling) -> bool {
    let text = after(text, &["between", "from"]).unwrap_or(text);
    let mut splits = ["-", "–", "—", "…", " to ", " and "].into_iter().flat_map(|mark| text.match_indices(mark));
    splits.any(|(at, mark)| {
        let [low, high] =
            [&text[..at], &text[at + mark.len()..]].map(|end| WrittenValue { text: end.trim(), spelling });
        match (as_number(low), as_number(high)) {
            (Ok(low), Ok(high)) => low < high,
            _ => is_number_or_date(low) && is_number_or_date(high),
        }
    })
}
