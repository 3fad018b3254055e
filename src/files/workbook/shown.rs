//! A workbook's numbers and dates as text: what their author sees, with every digit that counts.

use calamine::ExcelDateTime;

use crate::files::numbers::{self, CurrencyMark};

/// Excel keeps this many digits of a number.
const DIGITS: usize = 15;
/// It shows this many in the General format.
const GENERAL_DIGITS: usize = 10;
/// What lies this many places behind the last that is shown is an error of binary arithmetic.
const NOISE_PLACES: i32 = 5;

#[derive(Default)]
pub(super) struct Style {
    pub number: NumberFormat,
    pub currency: Option<CurrencyMark>,
    /// Of a positive number, and of a negative one.
    pub signs: (Option<ShownSign>, Option<ShownSign>),
}

impl Style {
    pub fn of(code: &str) -> Self {
        Self { number: NumberFormat::of(code), currency: currency(code), signs: signs(code) }
    }
}

/// What a cell's format does to a number that is not negative.
#[derive(Clone, Default)]
pub(super) enum NumberFormat {
    #[default]
    General,
    /// With the decimal places of the value that it shows.
    Fixed(usize),
    /// Such as `000000` or `00-00-00`, which make a code of a whole number.
    Padded(Vec<FormatSlot>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FormatSlot {
    Digit,
    DigitOrZero,
    Literal(char),
}

impl NumberFormat {
    pub fn of(code: &str) -> Self {
        let (slots, marks) = first_section(code);
        let is_whole = !marks.contains(['.', ',', '%', 'E', '/']);
        let places = marks.split_once('.').map_or(0, |(_, rest)| rest.matches(['0', '#', '?']).count());
        match marks.contains(['0', '#']) {
            true if is_whole && (marks.matches('0').count() > 1 || slots.contains(&FormatSlot::Literal('0'))) => {
                Self::Padded(slots)
            }
            true if !marks.contains(['E', '/']) => Self::Fixed(places + if marks.contains('%') { 2 } else { 0 }),
            _ => Self::General,
        }
    }

    /// `None` unless the format makes a code of it.
    pub fn code(&self, float: f64) -> Option<String> {
        let Self::Padded(slots) = self else { return None };
        let mut digits = (float >= 0.0 && float.fract() == 0.0 && is_exact(float)).then(|| float.to_string())?;
        let first = slots.iter().position(|slot| !matches!(slot, FormatSlot::Literal(_)));
        let mut reversed = String::new();
        for (at, slot) in slots.iter().enumerate().rev() {
            reversed.extend(match slot {
                FormatSlot::Digit => digits.pop(),
                FormatSlot::DigitOrZero => digits.pop().or(Some('0')),
                FormatSlot::Literal(char) => Some(*char),
            });
            if Some(at) == first {
                reversed.extend(digits.drain(..).rev());
            }
        }
        Some(reversed.trim().chars().rev().collect())
    }

    /// One that has lost digits is written as Excel writes it in CSV. Digits that the format only hides are kept.
    pub fn number(&self, float: f64) -> String {
        let scientific = |digits: usize| format!("{float:.*E}", digits - 1);
        if !is_exact(float) {
            return scientific(DIGITS).replace('E', "E+");
        }
        let plain = |text: String| text.parse().unwrap_or(float) + 0.0;
        let kept = plain(scientific(DIGITS)).to_string();
        // Noise fills all the digits.
        if kept.trim_start_matches(['-', '0', '.']).len() < DIGITS - 2 {
            return kept;
        }
        let (shown, places) = match self {
            Self::Fixed(places) => (plain(format!("{float:.*}", DIGITS.min(*places))), *places),
            _ => {
                let shown = plain(scientific(GENERAL_DIGITS));
                (shown, shown.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len()))
            }
        };
        let is_noise = (float - shown).abs() < 10_f64.powi(-(places.min(DIGITS) as i32) - NOISE_PLACES);
        if is_noise { shown.to_string() } else { kept }
    }
}

/// Its slots, and the characters that shape its number.
fn first_section(code: &str) -> (Vec<FormatSlot>, String) {
    let mut chars = code.chars();
    let mut slots = Vec::new();
    let mut marks = String::new();
    while let Some(char) = chars.next().filter(|char| *char != ';') {
        match char {
            '0' => slots.push(FormatSlot::DigitOrZero),
            '#' | '?' => slots.push(FormatSlot::Digit),
            '"' => slots.extend(chars.by_ref().take_while(|char| *char != '"').map(FormatSlot::Literal)),
            '\\' => slots.extend(chars.next().map(FormatSlot::Literal)),
            // Spacing, and a colour or a locale.
            '_' | '*' => drop(chars.next()),
            '[' => drop(chars.find(|char| *char == ']')),
            '.' | ',' | '%' | 'E' | '/' => {}
            other => slots.push(FormatSlot::Literal(other)),
        }
        marks.extend("0#?.,%E/".contains(char).then_some(char));
    }
    (slots, marks)
}

/// A sign that a format shows, and that the number need not have.
pub(super) enum ShownSign {
    /// Such as `Dr` or `Cr`.
    Word(String),
    /// Or brackets.
    Minus,
}

/// What a format's sections for positive and for negative numbers show. The second is `None` where it has only one.
fn signs(code: &str) -> (Option<ShownSign>, Option<ShownSign>) {
    let mut sections = code.split(';');
    let first = sections.next().unwrap_or_default();
    let second = sections.next();
    match second {
        Some(second) if first.contains("[<0]") || first.contains("[<=0]") => (sign(second), sign(first)),
        _ => (sign(first), second.and_then(sign)),
    }
}

fn sign(section: &str) -> Option<ShownSign> {
    let shown = shown(section);
    let shown = shown.trim();
    // In `0.-` the dash stands for no cents.
    let ends_in_minus = shown.strip_suffix('-').is_some_and(|rest| !rest.ends_with(['.', ',', '/', '-']))
        && !first_section(section).1.ends_with('.');
    if shown.starts_with(['(', '-']) || ends_in_minus {
        return Some(ShownSign::Minus);
    }
    let word = words(shown).map(|word| word.trim_end_matches('.')).find(|word| numbers::is_credit(word).is_some());
    word.map(|word| ShownSign::Word(word.into()))
}

/// The currency that a format shows, as in `"£"0.00` or `0.00 [$€-407]`.
fn currency(code: &str) -> Option<CurrencyMark> {
    let unit = |word: &str| numbers::marks(&format!("1 {word}"), None).1;
    let positive = code.split(';').next()?;
    match positive.split_once("[$").and_then(|(_, named)| named.split(['-', ']']).next()) {
        Some(named) if !named.is_empty() => unit(named),
        _ => words(&shown(positive)).find_map(unit),
    }
}

/// With a zero for each digit.
fn shown(section: &str) -> String {
    let (slots, _) = first_section(section);
    slots.into_iter().map(|slot| if let FormatSlot::Literal(char) = slot { char } else { '0' }).collect()
}

fn words(shown: &str) -> impl Iterator<Item = &str> {
    shown.split(|char: char| char.is_whitespace() || "0()-".contains(char))
}

pub(super) fn is_exact(float: f64) -> bool {
    float.abs() < 10_f64.powi(DIGITS as i32)
}

pub(super) fn moment(time: &ExcelDateTime) -> Option<String> {
    let days = Some(time.as_f64()).filter(|days| (0.0..3e6).contains(days))?;
    if time.is_duration() || days < 1.0 {
        let seconds = (days * 86_400.0).round() as u64;
        return Some(format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    }
    Some(time.as_datetime()?.to_string().trim_end_matches(" 00:00:00").into())
}
