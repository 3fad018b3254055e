//! Making text from outside safe to keep and to show.

use std::{borrow::Cow, ops::RangeInclusive};

use serde_json::Value;

const CARD_DIGITS: RangeInclusive<usize> = 13..=19;

/// Cuts every Luhn-valid card number to its last four digits, also one written in groups.
pub fn mask_cards(text: &str) -> Cow<'_, str> {
    if text.bytes().filter(u8::is_ascii_digit).count() < *CARD_DIGITS.start() {
        return text.into();
    }
    let bytes = text.as_bytes();
    let (mut masked, mut copied, mut at) = (String::new(), 0, 0);
    while at < bytes.len() {
        // No bank's cards start with 0 or 1, as padded ids and timestamps do.
        let starts_number = matches!(bytes[at], b'2'..=b'9') && (at == 0 || !bytes[at - 1].is_ascii_digit());
        match starts_number.then(|| card_length(&bytes[at..])).flatten() {
            Some(length) => {
                masked.push_str(&text[copied..at]);
                masked.push_str(&last_four(&text[at..at + length]));
                at += length;
                copied = at;
            }
            None => at += 1,
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

/// The length of the longest card number that `bytes` starts with.
fn card_length(bytes: &[u8]) -> Option<usize> {
    let (mut digits, mut group, mut found) = ([0; *CARD_DIGITS.end()], 0, None);
    let mut count = 0;
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' if count < digits.len() => {
                digits[count] = byte - b'0';
                (count, group) = (count + 1, group + 1);
                let ends = !bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
                if ends && CARD_DIGITS.contains(&count) && luhn(&digits[..count]) {
                    found = Some(at + 1);
                }
            }
            // Cards are grouped in fours or more, which tells them from dates.
            b' ' | b'-' | b'.' if group >= 4 => group = 0,
            _ => break,
        }
    }
    found
}

fn luhn(digits: &[u8]) -> bool {
    let doubled = |digit: u32| digit * 2 % 10 + digit / 5;
    let weighted =
        digits.iter().rev().enumerate().map(|(at, &d)| if at % 2 == 1 { doubled(d.into()) } else { d.into() });
    weighted.sum::<u32>() % 10 == 0
}

pub fn last_four(secret: &str) -> String {
    let kept: Vec<char> = secret.chars().rev().filter(char::is_ascii_alphanumeric).take(4).collect();
    "****".chars().chain(kept.into_iter().rev()).collect()
}

/// Masks the card numbers in every key, string and number.
pub fn mask_json(value: &mut Value) {
    let masked = |text: &str| match mask_cards(text) {
        Cow::Owned(masked) => Some(Value::String(masked)),
        Cow::Borrowed(_) => None,
    };
    let replacement = match value {
        Value::String(text) => masked(text),
        Value::Number(number) => masked(number.as_str()),
        Value::Array(items) => return items.iter_mut().for_each(mask_json),
        Value::Object(fields) => {
            if fields.keys().any(|key| masked(key).is_some()) {
                *fields = std::mem::take(fields).into_iter().map(|(k, v)| (mask_cards(&k).into_owned(), v)).collect();
            }
            return fields.values_mut().for_each(mask_json);
        }
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(replacement) = replacement {
        *value = replacement;
    }
}

/// Where an edit has left a masked value as it was shown, puts back what the mask stood for.
pub fn unmask_unchanged(edited: &mut Value, old: &Value) {
    match (edited, old) {
        (Value::Object(fields), _) => fields.iter_mut().for_each(|(name, value)| unmask_unchanged(value, &old[name])),
        (Value::Array(items), _) => {
            items.iter_mut().enumerate().for_each(|(at, item)| unmask_unchanged(item, &old[at]))
        }
        (edited, _) => {
            let mut shown = old.clone();
            mask_json(&mut shown);
            if *edited == shown {
                *edited = old.clone();
            }
        }
    }
}

/// An error without the ids and numbers that tell one record's from another's.
pub fn error_shape(error: &str) -> String {
    let shape = |part: &str| {
        let word = part.trim_end_matches(|character: char| !character.is_alphanumeric());
        if word.contains(|character: char| character.is_ascii_digit()) {
            format!("#{}", &part[word.len()..])
        } else {
            part.into()
        }
    };
    error.split_inclusive(|character: char| !character.is_alphanumeric()).map(shape).collect()
}

/// Whether a character could steer a terminal or reorder a line.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal shows as text: line breaks become spaces, and other controls are spelt out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.push(' '),
            _ if is_unprintable(character) => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown.into()
}

/// An error or note as it is stored: masked, of bounded length, and without the NUL that PostgreSQL refuses.
pub fn storable(text: &str) -> String {
    const MOST: usize = 4000;
    let text = mask_cards(text.trim());
    let end = text.floor_char_boundary(MOST);
    text[..end].replace('\0', "\\0") + if end < text.len() { "…" } else { "" }
}

/// `134210` as `134,210`.
pub fn thousands(count: i64) -> String {
    indicatif::HumanCount(count.max(0).unsigned_abs()).to_string()
}

/// `1 record`, `3,000 records`.
pub fn counted(count: i64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count), if count == 1 { "" } else { "s" })
}

/// Text that a spreadsheet would run as a formula gets an apostrophe, which makes it text.
pub fn inert(text: &str) -> String {
    if text.parse::<serde_json::Number>().is_ok() {
        return text.into();
    }
    // Some spreadsheets split on semicolons, so each part is guarded.
    let guard = |part: &str| if is_formula(part) { format!("'{part}") } else { part.into() };
    text.split(';').map(guard).collect::<Vec<_>>().join(";")
}

/// Undoes [`inert`].
pub fn unguarded(text: &str) -> String {
    Vec::from_iter(text.split(';').map(|part| part.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(part)))
        .join(";")
}

/// One that starts with an apostrophe already counts too, so that its own is not taken for the guard.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches([' ', '"', '\'', '\t', '\r', '\n']);
    text.starts_with(['=', '@']) || text.strip_prefix(['+', '-']).is_some_and(|rest| !is_figure(rest))
}

/// What follows the sign of an amount or a telephone number, with any words after it. It names no cell or function.
fn is_figure(text: &str) -> bool {
    let words =
        text.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_whitespace() || ".,-/()'%£€$¥".contains(c));
    let figure = &text[..text.len() - words.len()];
    let ends_a_number = figure.ends_with(' ') && figure.trim_end().ends_with(|c: char| c.is_ascii_digit());
    words.is_empty() || (ends_a_number && words.chars().all(|c| c.is_alphanumeric() || " .".contains(c)))
}

/// Reads `NAME=VALUE`, where digits are a number and all else is text.
pub fn typed_parameter(text: &str) -> Result<(&str, Value), String> {
    let (name, value) = text.split_once('=').ok_or_else(|| format!("'{text}' is not NAME=VALUE"))?;
    let number = value.trim().parse().ok().filter(|_| !value.contains(['e', 'E']));
    Ok((name.trim(), number.map_or_else(|| value.trim().into(), Value::Number)))
}

/// Follows the first of `count` things of a kind: `, like 2 others`.
pub fn and_others(count: usize) -> String {
    if count > 1 { format!(", like {}", counted(count as i64 - 1, "other")) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn card_numbers_are_cut_however_they_are_written() {
        for (text, masked) in [
            ("card 4111111111111111.", "card ****1111."),
            ("4111 1111 1111 1111 12 27", "****1111 12 27"),
            ("ref 1234 4111-1111-1111-1111", "ref 1234 ****1111"),
            ("é378282246310005é 3782 822463 10005", "é****0005é ****0005"),
            ("4111111111111112", "4111111111111112"),
            ("74111111111111111111111", "74111111111111111111111"),
            ("2026-12-25 2026-12-26", "2026-12-25 2026-12-26"),
        ] {
            assert_eq!(mask_cards(text), masked);
        }
    }

    #[test]
    fn json_is_masked_at_every_depth() {
        let mut value = serde_json::json!({"4111111111111111": [{"pan": 4111111111111111_i64}], "amount": 12});
        mask_json(&mut value);
        assert_eq!(value, serde_json::json!({"****1111": [{"pan": "****1111"}], "amount": 12}));
    }

    #[test]
    fn nothing_that_steers_a_terminal_is_printed() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}店\u{9b}"), "a\\u{1b}[2J \\u{202e}店\\u{9b}");
    }
}
