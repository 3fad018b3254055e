//! Numbers as people write them. They stay text, so that no digit is rounded away.

use std::borrow::Cow;

use crate::model::DecimalMark;

const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MAX_EXPONENT: u16 = 400;

/// The error continues a sentence about the value.
pub(super) fn parse(
    text: &str,
    mark: Option<DecimalMark>,
    points_may_group: bool,
) -> Result<Cow<'_, str>, &'static str> {
    let (whole, fraction) = text.split_once('.').map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let plain_fraction =
        |digits| is_digits(digits) && mark.map_or(!points_may_group, |mark| mark == DecimalMark::Point);
    if is_digits(whole) && !whole.starts_with('0') && fraction.is_none_or(plain_fraction) {
        return Ok(text.into());
    }
    match (mark, read(text, '.', ','), read(text, ',', '.')) {
        (None, Some(point), Some(comma)) if point != comma && (points_may_group || text.contains(',')) => {
            Err("is ambiguous; set `decimal_mark` (--decimal-mark) to point or comma")
        }
        (None | Some(DecimalMark::Point), Some(number), _) | (None | Some(DecimalMark::Comma), _, Some(number)) => {
            Ok(number.into())
        }
        (_, None, None) => Err("is not a number; write it as 1234.50, without a unit"),
        _ => Err("is not a number with the mark that `decimal_mark` (--decimal-mark) sets"),
    }
}

fn read(text: &str, decimal: char, group: char) -> Option<String> {
    let negative = text.strip_prefix(['-', '−']).or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negative.or_else(|| text.strip_prefix('+')).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i16>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = whole.split(|c| c == group || GROUP_MARKS.contains(&c)).collect();
    let digits = groups.concat() + fraction;
    if !is_digits(&digits) || (groups.len() > 1 && (!is_grouped(&groups) || mantissa != unsigned)) {
        return None;
    }
    let scale = fraction.len() as isize - isize::from(exponent);
    let places = scale.max(0).unsigned_abs();
    let padded = "0".repeat(places) + &digits + &"0".repeat(scale.min(0).unsigned_abs());
    let (whole, fraction) = padded.split_at(padded.len() - places);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Some([if negative.is_some() { "-" } else { "" }, whole, if places > 0 { "." } else { "" }, fraction].concat())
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
