//! A test of one value: a cell of a flow's or Visa's decision table, or a list in a flow's `filter`.

use super::{
    comparison::{Comparison, after, unquote},
    fact::{Fact, as_date},
    lookalike::{check_value, check_words, refusal},
    pattern::Pattern,
};
use crate::files::{ColumnType, Spelling, WrittenValue};

const ANY: [&str; 4] = ["", "any", "-", "*"];
/// Some exports write these for a missing value, so each also holds for its own text.
const NULLS: [&str; 4] = ["null", "blank", "(blank)", "(empty)"];

#[derive(Clone, Debug)]
pub struct Condition {
    pub(super) comparisons: Vec<Comparison>,
    /// It holds where none of them does. `any` excludes nothing.
    pub(super) excludes: bool,
}

/// How an alternative is read if it has no keyword of its own.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Test,
    /// After `is`.
    Value,
    /// After `contains`.
    Words,
    /// In a column of words to find, where tests may stand too.
    WordsOrTest,
}

impl Condition {
    /// The error continues a sentence about the cell.
    pub fn read(cell: WrittenValue) -> Result<Self, String> {
        Self::parse(cell, Mode::Test)
    }

    /// The same, for a column whose plain text is words to find.
    pub fn read_words(cell: WrittenValue) -> Result<Self, String> {
        Self::parse(cell, Mode::WordsOrTest)
    }

    /// Values from the configuration, where a list is TOML's and no word is a keyword.
    /// `spelling` is that of its ranges. One that cannot be read is text only if it has letters, as `<none>` does.
    pub fn one_of(values: &[String], spelling: &Spelling) -> Result<Self, String> {
        let read = |text: &str| match Comparison::range(text, spelling) {
            Ok(Some(range)) => Ok(range),
            Err(why) if !text.contains(char::is_alphabetic) && text.contains(|c: char| c.is_ascii_digit()) => {
                Err(format!("`{text}` {why}"))
            }
            _ => Ok(Comparison::value(text, &Spelling::default())),
        };
        let comparisons = values.iter().map(|value| read(value.trim())).collect::<Result<_, _>>()?;
        Ok(Self { comparisons, excludes: false })
    }

    fn parse(cell: WrittenValue, mode: Mode) -> Result<Self, String> {
        let text = cell.text.trim();
        let Some(rest) = after(text, &["not", "!=", "<>", "≠"]) else {
            let comparisons = alternatives(text, cell.spelling, mode)?;
            return Ok(Self { excludes: comparisons.is_none(), comparisons: comparisons.unwrap_or_default() });
        };
        let has_keyword = is_blank_word(rest) || after(rest, &["contains", "matches", "is"]).is_some();
        if mode == Mode::WordsOrTest && !has_keyword {
            return Err(refusal(text, &format!("write not contains {rest}")));
        }
        // Such as the shop Not On The High Street.
        let is_title =
            text.starts_with("Not ") && rest.contains(' ') && rest.chars().all(|it| it.is_alphabetic() || it == ' ');
        if is_title && !has_keyword {
            return Err(refusal(text, &format!("write not {rest}")));
        }
        let comparisons = alternatives(rest, cell.spelling, mode)?.ok_or("holds for nothing")?;
        Ok(Self { comparisons, excludes: true })
    }

    /// The error continues a sentence about the value. An alternative that holds excuses one that cannot compare.
    pub fn holds(&self, fact: &Fact) -> Result<bool, String> {
        let mut found = Ok(false);
        for comparison in &self.comparisons {
            match comparison.holds(fact) {
                Ok(true) => return Ok(!self.excludes),
                Ok(false) => {}
                Err(why) => found = found.and(Err(why)),
            }
        }
        Ok(found? || self.excludes)
    }

    /// For a column of exceptions, in which `any` excepts nothing.
    pub fn negated(self) -> Self {
        if self.is_any() { self } else { Self { excludes: !self.excludes, ..self } }
    }

    pub fn is_any(&self) -> bool {
        self.excludes && self.comparisons.is_empty()
    }

    pub fn is_negated(&self) -> bool {
        self.excludes && !self.is_any()
    }

    pub fn tests_for_empty(&self) -> bool {
        self.comparisons.iter().any(|one| matches!(one, Comparison::Empty))
    }

    pub fn has_range(&self) -> bool {
        self.comparisons.iter().any(|one| matches!(one, Comparison::Numbers(_) | Comparison::Dates(_)))
    }

    /// What it reads a value as, if that is more than text.
    pub fn column_type(&self) -> Option<ColumnType> {
        self.comparisons.iter().find_map(|one| match one {
            Comparison::Numbers(_) => Some(ColumnType::Decimal),
            Comparison::Dates(_) | Comparison::Equals { date: Some(_), .. } => Some(ColumnType::Date),
            _ => None,
        })
    }

    /// The whole values that it names, in lower case.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.comparisons.iter().filter_map(|one| match one {
            Comparison::Equals { text, .. } => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        match self.comparisons.last() {
            Some(Comparison::Matches(pattern)) if !self.excludes => Some(pattern),
            _ => None,
        }
    }

    /// Whether it has a pattern without a fixed text.
    pub fn has_open_pattern(&self) -> bool {
        self.comparisons.iter().any(|one| matches!(one, Comparison::Matches(pattern) if !pattern.has_fixed_text()))
    }
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn is_blank_word(text: &str) -> bool {
    text.eq_ignore_ascii_case("empty") || is_among(text, &NULLS)
}

/// The first alternative, and the rest. A `|` within quotes is text.
fn split_first(text: &str) -> (&str, &str) {
    let bars = || text.match_indices('|').map(|(at, _)| at).chain([text.len()]);
    let is_quoted = |end: &usize| {
        let first = text[..*end].trim();
        unquote(after(first, &["is", "contains"]).unwrap_or(first)).is_some()
    };
    let quoted = text.split('|').next().filter(|first| first.contains(['"', '“'])).and_then(|_| bars().find(is_quoted));
    let (first, rest) = text.split_at(quoted.or(bars().next()).unwrap_or_default());
    (first.trim(), rest.strip_prefix('|').unwrap_or(rest).trim())
}

/// `None` if one of them is `any`.
fn alternatives(cell: &str, spelling: &Spelling, mut mode: Mode) -> Result<Option<Vec<Comparison>>, String> {
    if is_among(cell, &ANY) {
        return Ok(None);
    }
    let mut all = Vec::new();
    let mut rest = cell;
    let mut has_any = false;
    while !rest.is_empty() {
        // A pattern has bars of its own.
        if let Some(pattern) = after(rest, &["matches"]).filter(|_| mode != Mode::Value) {
            all.push(Comparison::matches(pattern)?);
            break;
        }
        let (mut text, others) = split_first(rest);
        rest = others;
        let is_limit = after(text, &["=>", "=<"]).is_some();
        if let Some(value) = after(text, &["is", "==", "="]).filter(|_| mode != Mode::Words && !is_limit) {
            (text, mode) = (value, Mode::Value);
        } else if let Some(words) = after(text, &["contains"]).filter(|_| mode != Mode::Value) {
            (text, mode) = (words, Mode::Words);
        }
        match mode {
            _ if text.is_empty() => {}
            Mode::Test | Mode::WordsOrTest if is_among(text, &["any", "*"]) => has_any = true,
            Mode::Test | Mode::WordsOrTest if is_blank_word(text) => {
                all.push(Comparison::Empty);
                all.extend(is_among(text, &NULLS).then(|| Comparison::value(text, spelling)));
            }
            _ => all.push(comparison(WrittenValue { text, spelling }, mode, all.is_empty() && !rest.is_empty())?),
        }
    }
    all.shrink_to_fit();
    match (has_any, all.is_empty()) {
        (true, _) => Ok(None),
        (false, true) => Err("names no value".into()),
        (false, false) => Ok(Some(all)),
    }
}

/// `leads` for the first of several alternatives.
fn comparison(cell: WrittenValue, mode: Mode, leads: bool) -> Result<Comparison, String> {
    let WrittenValue { text, spelling } = cell;
    match mode {
        Mode::Words | Mode::WordsOrTest if unquote(text).is_some() => Comparison::contains(text),
        Mode::Test | Mode::Value if unquote(text).is_some() => Ok(Comparison::value(text, spelling)),
        _ if is_blank_word(after(text, &["not"]).unwrap_or(text)) => {
            Err(refusal(text, "start the cell with empty, or with not empty"))
        }
        Mode::Words | Mode::WordsOrTest if let Ok(Some(_)) = Comparison::range(text, spelling) => {
            Err(refusal(text, "write a range before the words to find"))
        }
        Mode::Words | Mode::WordsOrTest => check_words(text).and_then(|()| Comparison::contains(text)),
        Mode::Value => Ok(as_date(cell).map(|_| Comparison::value(text, spelling))?),
        Mode::Test if let Some(range) = Comparison::range(text, spelling)? => Ok(range),
        Mode::Test => check_value(cell, leads).map(|()| Comparison::value(text, spelling)),
    }
}
