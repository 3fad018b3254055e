//! Numbers as people write them. They stay text, so that no digit is rounded away.

use std::borrow::Cow;

use crate::model::{DecimalMark, Sign};

const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MAX_EXPONENT: u16 = 400;
const CURRENCIES: [char; 12] = ['£', '€', '$', '¥', '₹', '₩', '₽', '₺', '₪', '₦', '₱', '฿'];
pub(super) const AMBIGUOUS: &str = "is ambiguous; set `decimal_mark` (--decimal-mark) to point or comma";
const NO_NUMBER: &str = "is not a number; write it as 1234.50, or list it in `nulls`";
pub(super) const BOTH_MARKS: u8 = 3;

/// The error continues a sentence about the value.
pub(super) fn parse(
    text: &str,
    mark: Option<DecimalMark>,
    points_may_group: bool,
    credit: Option<Sign>,
) -> Result<Cow<'_, str>, &'static str> {
    let (whole, fraction) = text.split_once('.').map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let plain_fraction =
        |digits| is_digits(digits) && mark.map_or(!points_may_group, |mark| mark == DecimalMark::Point);
    if is_digits(whole) && !whole.starts_with('0') && fraction.is_none_or(plain_fraction) {
        return Ok(text.into());
    }
    let (is_negative, text) = bare(text, credit)?;
    match (mark, read(text, '.', ','), read(text, ',', '.')) {
        (None, Some(point), Some(comma)) if point != comma && (points_may_group || text.contains(',')) => {
            Err(AMBIGUOUS)
        }
        (None | Some(DecimalMark::Point), Some(number), _) | (None | Some(DecimalMark::Comma), _, Some(number)) => {
            Ok(if is_negative { format!("-{number}") } else { number }.into())
        }
        (_, None, None) => Err(NO_NUMBER),
        _ => Err("is not a number with the mark that `decimal_mark` (--decimal-mark) sets"),
    }
}

/// Whether it is negative, and the rest without its sign and its currency, wherever those stand.
fn bare(text: &str, credit: Option<Sign>) -> Result<(bool, &str), &'static str> {
    // An apostrophe keeps a spreadsheet from taking a minus for a formula.
    let (mut rest, mut signs, mut currencies) = (text.strip_prefix('\'').unwrap_or(text), Vec::new(), 0);
    while !rest.starts_with(|c: char| c.is_ascii_digit()) || !rest.ends_with(|c: char| c.is_ascii_digit()) {
        let either_end = |marks: &[char]| rest.strip_prefix(marks).or(rest.strip_suffix(marks));
        let letters = rest.trim_matches(|c: char| c.is_ascii_alphabetic());
        let word = rest.strip_prefix(letters).or(rest.strip_suffix(letters)).unwrap_or_default();
        let is_credit = word.eq_ignore_ascii_case("cr");
        let (inside, sign) = match () {
            () if let Some(inside) =
                either_end(&['-', '−']).or(rest.strip_prefix('(').and_then(|it| it.strip_suffix(')'))) =>
            {
                (inside, Some(true))
            }
            () if let Some(inside) = either_end(&['+']) => (inside, Some(false)),
            () if let Some(inside) = either_end(&CURRENCIES) => (inside, None),
            () if iso_currency::Currency::from_code(word).is_some() => (letters, None),
            () if !letters.is_empty() && (is_credit || word.eq_ignore_ascii_case("dr")) => {
                let credit = credit.ok_or("could have either sign; set `credit` (--credit) to positive or negative")?;
                (letters, Some(is_credit == (credit == Sign::Negative)))
            }
            () => break,
        };
        signs.extend(sign);
        (rest, currencies) = (inside.trim(), currencies + usize::from(sign.is_none()));
        if signs.len() > 1 || currencies > 1 {
            return Err(NO_NUMBER);
        }
    }
    Ok((signs == [true], rest))
}

/// 1 for an end such as that of 1.234, which may be a thousand, and 2 for one such as that of 12,50.
pub(super) fn marks(text: &str) -> u8 {
    let text =
        text.trim_matches(|c: char| !c.is_ascii_alphanumeric() && (CURRENCIES.contains(&c) || "-+() ".contains(c)));
    match text.as_bytes() {
        [.., b'0'..=b'9', b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] if text.len() <= 8 && !text.starts_with('0') => {
            1
        }
        [.., b'0'..=b'9', b',', b'0'..=b'9'] | [.., b'0'..=b'9', b',', b'0'..=b'9', b'0'..=b'9'] => 2,
        _ => 0,
    }
}

/// Such as 1.23457E+15: a spreadsheet writes long numbers so, with only their first digits.
pub(super) fn has_lost_digits(text: &str) -> bool {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return false };
    exponent
        .parse()
        .is_ok_and(|exponent: usize| exponent >= 11 && digits.bytes().filter(u8::is_ascii_digit).count() <= exponent)
}

fn read(text: &str, decimal: char, group: char) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i16>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = whole.split(|c| c == group || GROUP_MARKS.contains(&c)).collect();
    let digits = groups.concat() + fraction;
    if !is_digits(&digits) || (groups.len() > 1 && (!is_grouped(&groups) || mantissa != text)) {
        return None;
    }
    let scale = fraction.len() as isize - isize::from(exponent);
    let places = scale.max(0).unsigned_abs();
    let padded = "0".repeat(places) + &digits + &"0".repeat(scale.min(0).unsigned_abs());
    let (whole, fraction) = padded.split_at(padded.len() - places);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Some([whole, if places > 0 { "." } else { "" }, fraction].concat())
}

/// Thousands, or India's lakhs and crores.
fn is_grouped(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return false };
    let middle_is = |size| middle.iter().all(|group| group.len() == size);
    (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3 && (middle_is(3) || middle_is(2))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// 1.0E+09, 1000000001.0 or 1,000,000,001. Ids such as 12E45, 10.0 and 192.168.100.200 are their owners' own.
pub(super) fn is_reformatted_id(text: &str) -> bool {
    let Some(at) = text.find(|c: char| !c.is_ascii_digit()).filter(|&at| at > 0) else { return false };
    let rest = &text[at..];
    let scientific = at == 1 && (rest.contains(['e', 'E']) && rest.contains(['+', '.', ',']));
    let pointed = at > 3 && matches!(rest, ".0" | ".00" | ",0" | ",00");
    let grouped = rest.matches([',', '\u{a0}', '\u{202f}']).count() > 1;
    (scientific || pointed || grouped) && read(text, '.', ',').or_else(|| read(text, ',', '.')).is_some()
}
