//! A value that names a customer, and knowing it again in data and in words.

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{card_numbers, key_text};

/// What stands where something has been erased.
pub const ERASED: &str = "[erased]";

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Person,
    Batchq,
}

pub struct SearchValue {
    typed: String,
    /// In lower case, and a card number without its separators.
    plain: String,
    pattern: Regex,
}

fn plain(text: &str) -> String {
    let text = text.trim();
    let is_card = card_numbers(text).first().is_some_and(|card| card.len() == text.len());
    if is_card { text.chars().filter(char::is_ascii_digit).collect() } else { text.to_lowercase() }
}

impl SearchValue {
    /// `None` if it is blank, or far longer than a key.
    pub fn new(typed: &str) -> Option<Self> {
        let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
        let pattern = RegexBuilder::new(&regex::escape(typed)).case_insensitive(true).build().ok()?;
        Some(Self { typed: typed.into(), plain: plain(typed), pattern })
    }

    /// The keys that it stands for: itself, and a card number also in one piece and in fours.
    pub fn keys(&self) -> Vec<String> {
        let mut keys = vec![self.typed.clone()];
        if self.plain.bytes().all(|byte| byte.is_ascii_digit()) && !card_numbers(&self.plain).is_empty() {
            let fours = Vec::from_iter(self.plain.as_bytes().chunks(4).map(String::from_utf8_lossy));
            keys.extend([self.plain.clone(), fours.join(" "), fours.join("-")]);
        }
        keys
    }

    /// What any stored text that has it contains, though that is JSON, is sealed, or is in another letter case.
    pub fn fragment(&self) -> &str {
        if let Some(card) = card_numbers(&self.typed).first() {
            return self.typed[card.clone()]
                .rsplit(|c: char| !c.is_ascii_digit())
                .next()
                .map_or("", |group| &group[group.len().saturating_sub(4)..]);
        }
        let parts = self.typed.split(|c: char| !c.is_ascii() || c.is_ascii_control() || c == '"' || c == '\\');
        parts.max_by_key(|part| part.len()).unwrap_or_default()
    }

    /// Whether one of these fields is it, or is a list that has it. A dot leads into an object.
    pub fn is_a_field(&self, data: &Value, fields: &[String]) -> bool {
        fields.iter().any(|field| self.is_at(data, field))
    }

    fn is_at(&self, data: &Value, path: &str) -> bool {
        match data {
            Value::Array(items) => items.iter().any(|item| self.is_at(item, path)),
            Value::Object(_) if path.is_empty() => false,
            Value::Object(fields) => {
                let (name, rest) = path.split_once('.').filter(|_| !fields.contains_key(path)).unwrap_or((path, ""));
                fields.get(name).is_some_and(|inner| self.is_at(inner, rest))
            }
            value => path.is_empty() && key_text(value).is_some_and(|text| plain(&text) == self.plain),
        }
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.redact(text, Author::Person).is_some()
            || card_numbers(text).into_iter().any(|card| plain(&text[card]) == self.plain)
    }

    /// A shorter one could be any word, count or id.
    fn is_distinct(&self) -> bool {
        let is_number = self.plain.bytes().all(|byte| byte.is_ascii_digit());
        self.plain.chars().count() >= if is_number { 6 } else { 4 }
    }

    /// Whether it may be a field of this row, though it runs into the next.
    pub fn may_be_in(&self, row: &str) -> bool {
        self.is_distinct() && self.pattern.is_match(row)
    }

    /// The text without it, if it has it as a whole word. In batchq's own words, or if it is short, it counts only
    /// where it is quoted, or follows `key` or `=`.
    pub fn redact(&self, text: &str, author: Author) -> Option<String> {
        let is_distinct = author == Author::Person && self.is_distinct();
        let mut redacted = String::new();
        let mut copied = 0;
        for found in self.pattern.find_iter(text) {
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let is_whole = !goes_on(before.chars().rev()) && !goes_on(after.chars());
            let is_quoted = ['"', '\''].into_iter().any(|quote| before.ends_with(quote) && after.starts_with(quote));
            if is_whole && (is_distinct || is_quoted || before.ends_with("key ") || before.ends_with('=')) {
                redacted.extend([&text[copied..found.start()], ERASED]);
                copied = found.end();
            }
        }
        (copied > 0).then(|| redacted + &text[copied..])
    }
}

/// Whether a word goes on with these characters, as `C-7` does in `C-77`, and `ann@bank.example` in `jo.ann@bank.example`.
fn goes_on(mut characters: impl Iterator<Item = char>) -> bool {
    match characters.next() {
        Some('.' | '-' | '_' | '@' | '+') => characters.next().is_some_and(char::is_alphanumeric),
        next => next.is_some_and(char::is_alphanumeric),
    }
}
