//! Making text from outside safe to keep and to show.

use std::borrow::Cow;

use serde_json::Value;

use super::mask_cards;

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
    const MAX: usize = 4000;
    let text = mask_cards(text.trim());
    let end = text.floor_char_boundary(MAX);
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
    fn nothing_that_steers_a_terminal_is_printed() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}店\u{9b}"), "a\\u{1b}[2J \\u{202e}店\\u{9b}");
    }
}
