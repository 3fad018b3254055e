//! Numbers as people write them. They stay text, so that no digit is rounded away.

use std::{borrow::Cow, fmt};

use iso_currency::Currency;

use crate::model::{DecimalMark, Sign};

const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MAX_EXPONENT: u16 = 400;
const SYMBOLS: [char; 12] = ['£', '€', '$', '¥', '₹', '₩', '₽', '₺', '₪', '₦', '₱', '฿'];
const ABBREVIATIONS: [(&str, Currency); 18] = [
    ("US$", Currency::USD),
    ("CA$", Currency::CAD),
    ("AU$", Currency::AUD),
    ("NZ$", Currency::NZD),
    ("HK$", Currency::HKD),
    ("SG$", Currency::SGD),
    ("MX$", Currency::MXN),
    ("NT$", Currency::TWD),
    ("A$", Currency::AUD),
    ("C$", Currency::CAD),
    ("S$", Currency::SGD),
    ("R$", Currency::BRL),
    ("SFr.", Currency::CHF),
    ("Fr.", Currency::CHF),
    ("Rs.", Currency::INR),
    ("Rs", Currency::INR),
    ("kr.", Currency::DKK),
    ("kr", Currency::SEK),
];
const AMBIGUOUS: &str = "is ambiguous; set `decimal_mark` (--decimal-mark) to point or comma";
const NO_NUMBER: &str = "is not a number; write it as 1234.50, or list it in `nulls`";

/// A currency as a number names it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CurrencyMark {
    Symbol(char),
    Code(Currency),
}

impl CurrencyMark {
    /// A sender that names a dollar or a yen in one row may mean another by the bare symbol.
    pub fn may_be(self, other: Self) -> bool {
        match (self, other) {
            (Self::Symbol(symbol), Self::Code(code)) | (Self::Code(code), Self::Symbol(symbol)) => {
                !['$', '¥'].contains(&symbol) && code.symbol().symbol.contains(symbol)
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for CurrencyMark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Symbol(symbol) => symbol.fmt(f),
            Self::Code(currency) => currency.code().fmt(f),
        }
    }
}

/// A number before its decimal mark is known.
struct Number<'a> {
    is_negative: bool,
    unit: Option<CurrencyMark>,
    /// Without the sign and the currency.
    body: &'a str,
}

/// What a number says under one decimal mark.
struct Parts<'a> {
    whole: &'a str,
    fraction: &'a str,
    exponent: i16,
}

/// The error continues a sentence about the value.
pub(super) fn parse(
    text: &str,
    mark: Option<DecimalMark>,
    points_may_group: bool,
    credit: Option<Sign>,
) -> Result<Cow<'_, str>, &'static str> {
    match (plain(text), mark) {
        (Some([true, true]), None) if !points_may_group => return Ok(text.into()),
        (Some([true, false]), None) | (Some(_), Some(DecimalMark::Point)) => return Ok(text.into()),
        (Some([false, false]), _) => return Ok(text.into()),
        _ => {}
    }
    let number = Number::of(text, credit)?;
    let parts = match (mark, number.parts(DecimalMark::Point), number.parts(DecimalMark::Comma)) {
        (None, Some(_), Some(_)) if number.body.contains(',') || (points_may_group && number.body.contains('.')) => {
            return Err(AMBIGUOUS);
        }
        (None | Some(DecimalMark::Point), Some(parts), _) | (None | Some(DecimalMark::Comma), _, Some(parts)) => parts,
        (_, None, None) => return Err(NO_NUMBER),
        _ => return Err("is not a number with the mark that `decimal_mark` (--decimal-mark) sets"),
    };
    Ok(parts.written(number.is_negative).into())
}

/// The decimal marks with which it is a number, as point and comma, and its currency. A number without a mark has
/// neither.
pub(super) fn marks(text: &str, credit: Option<Sign>) -> ([bool; 2], Option<CurrencyMark>) {
    if let Some(marks) = plain(text) {
        return (marks, None);
    }
    let Ok(number) = Number::of(text, credit) else { return ([false; 2], None) };
    let marks = [DecimalMark::Point, DecimalMark::Comma].map(|mark| number.parts(mark).is_some());
    let unit = number.unit.filter(|_| marks.contains(&true));
    (marks.map(|fits| fits && number.body.contains(['.', ','])), unit)
}

pub(super) fn is_number(text: &str) -> bool {
    let fits = |number: Number| number.parts(DecimalMark::Point).or(number.parts(DecimalMark::Comma)).is_some();
    Number::of(text, Some(Sign::Positive)).is_ok_and(fits)
}

/// The same as `marks`, for the usual spelling, which needs no rewriting.
fn plain(text: &str) -> Option<[bool; 2]> {
    let body = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, rest) = body.split_at(body.iter().take_while(|byte| byte.is_ascii_digit()).count());
    match (whole, rest) {
        ([] | [b'0', _, ..], _) => None,
        (_, []) => Some([false, false]),
        (_, [b'.', fraction @ ..]) if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => {
            Some([true, fraction.len() == 3 && whole.len() <= 3 && whole != b"0"])
        }
        _ => None,
    }
}

impl<'a> Number<'a> {
    /// Takes off one sign and one currency, wherever those stand.
    fn of(text: &'a str, credit: Option<Sign>) -> Result<Self, &'static str> {
        // An apostrophe keeps a spreadsheet from taking a minus for a formula.
        let mut body = text.strip_prefix('\'').unwrap_or(text);
        let mut is_negative = None;
        let mut unit = None;
        while !body.starts_with(|c: char| c.is_ascii_digit()) || !body.ends_with(|c: char| c.is_ascii_digit()) {
            if let Some(whole) = without_dash_for_cents(body) {
                body = whole;
                continue;
            }
            let is_second;
            (body, is_second) = match (without_sign(body, credit)?, without_unit(body)) {
                (Some((rest, sign)), _) => (rest.trim(), is_negative.replace(sign).is_some()),
                (_, Some((rest, own))) => (rest.trim(), unit.replace(own).is_some()),
                _ => break,
            };
            if is_second {
                return Err(NO_NUMBER);
            }
        }
        Ok(Self { is_negative: is_negative == Some(true), unit, body })
    }

    fn parts(&self, mark: DecimalMark) -> Option<Parts<'a>> {
        let (decimal, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let (mantissa, exponent) = self.body.split_once(['e', 'E']).unwrap_or((self.body, "0"));
        let exponent = exponent.parse::<i16>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)?;
        let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
        let groups = whole.split(|c| c == group || GROUP_MARKS.contains(&c));
        let is_whole = is_digits(whole) || (mantissa == self.body && is_grouped(groups));
        let is_number = is_whole && is_digits(fraction) && whole.len() + fraction.len() > 0;
        is_number.then_some(Parts { whole, fraction, exponent })
    }
}

impl Parts<'_> {
    fn written(&self, is_negative: bool) -> String {
        let scale = self.fraction.len() as isize - isize::from(self.exponent);
        let places = scale.max(0).unsigned_abs();
        let mut digits = "0".repeat(places + 1);
        digits.extend(self.whole.chars().filter(char::is_ascii_digit).chain(self.fraction.chars()));
        digits.extend(std::iter::repeat_n('0', scale.min(0).unsigned_abs()));
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
        [if is_negative { "-" } else { "" }, whole, if places > 0 { "." } else { "" }, fraction].concat()
    }
}

/// In `25.-`, `25,--` and `500/-` the dash stands for no cents, and is no minus. A decimal mark is kept.
fn without_dash_for_cents(text: &str) -> Option<&str> {
    let rest = text.trim_end_matches(['-', '−', '–', '—']);
    let digits = rest.strip_suffix(['.', ',', '/']).filter(|digits| digits.ends_with(|c: char| c.is_ascii_digit()));
    digits.filter(|_| rest.len() < text.len()).map(|_| rest.trim_end_matches('/'))
}

/// The rest, and whether the sign is a minus.
fn without_sign(text: &str, credit: Option<Sign>) -> Result<Option<(&str, bool)>, &'static str> {
    let either_end = |marks: &[char]| text.strip_prefix(marks).or(text.strip_suffix(marks));
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (rest, word) = without_word(text);
    // A letter that touches its digits is part of an id.
    let stands_apart = word.len() > 1 || rest.ends_with(char::is_whitespace);
    if let Some(is_credit) = is_credit(word).filter(|_| !rest.is_empty() && stands_apart) {
        let credit = credit.ok_or("could have either sign; set `credit` (--credit) to positive or negative")?;
        return Ok(Some((rest, is_credit == (credit == Sign::Negative))));
    }
    let minus = either_end(&['-', '−']).or(bracketed).map(|rest| (rest, true));
    Ok(minus.or(either_end(&['+']).map(|rest| (rest, false))))
}

/// `None` for a word that means neither credit nor debit. A small `h` or `s` is a length of time.
pub(super) fn is_credit(word: &str) -> Option<bool> {
    let is = |names: [&str; 3]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    match word {
        "C" | "H" => Some(true),
        "D" | "S" => Some(false),
        _ if is(["cr", "credit", "haben"]) => Some(true),
        _ => is(["dr", "debit", "soll"]).then_some(false),
    }
}

fn without_unit(text: &str) -> Option<(&str, CurrencyMark)> {
    let abbreviation = |(name, code): &(&str, Currency)| {
        text.strip_prefix(name).or(text.strip_suffix(name)).map(|rest| (rest, CurrencyMark::Code(*code)))
    };
    let symbol =
        |own: &char| text.strip_prefix(*own).or(text.strip_suffix(*own)).map(|rest| (rest, CurrencyMark::Symbol(*own)));
    let (rest, word) = without_word(text);
    let code = || Currency::from_code(word).map(|code| (rest, CurrencyMark::Code(code)));
    ABBREVIATIONS.iter().find_map(abbreviation).or_else(|| SYMBOLS.iter().find_map(symbol)).or_else(code)
}

/// The rest, and the letters at its end or else at its start.
fn without_word(text: &str) -> (&str, &str) {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    match (text.trim_end_matches(is_letter), text.trim_start_matches(is_letter)) {
        (rest, _) if rest.len() < text.len() => (rest, &text[rest.len()..]),
        (_, rest) => (rest, &text[..text.len() - rest.len()]),
    }
}

/// Such as 1.23457E+15: a spreadsheet writes long numbers so, with only their first digits.
pub(super) fn has_lost_digits(text: &str) -> bool {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return false };
    exponent
        .parse()
        .is_ok_and(|exponent: usize| exponent >= 11 && digits.bytes().filter(u8::is_ascii_digit).count() <= exponent)
}

/// Thousands, or India's lakhs and crores.
fn is_grouped<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str> + Clone) -> bool {
    let are_digits = groups.clone().all(is_digits);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let middle_is = |size| groups.clone().all(|group| group.len() == size);
    let is_first = (1..=3).contains(&first.len()) && !first.starts_with('0');
    are_digits && is_first && last.len() == 3 && (middle_is(3) || middle_is(2))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// 1.0E+09, 1000000001.0 or 1,000,000,001. Ids such as 12E45, 10.0 and 192.168.100.200 are their owners' own.
pub(super) fn is_reformatted_id(text: &str) -> bool {
    let Some(at) = text.find(|c: char| !c.is_ascii_digit()).filter(|&at| at > 0) else { return false };
    let rest = &text[at..];
    let scientific = at == 1 && (rest.contains(['e', 'E']) && rest.contains(['+', '.', ',']));
    let pointed = at > 3 && matches!(rest, ".0" | ".00" | ",0" | ",00");
    let grouped = rest.matches([',', '\u{a0}', '\u{202f}']).count() > 1;
    (scientific || pointed || grouped) && text.ends_with(|c: char| c.is_ascii_digit()) && is_number(text)
}
