//! Fields to type in, tick or choose from, each with its error beside it.

use std::str::FromStr;

use crossterm::event::{Event, KeyCode};
use tui_input::{Input, InputRequest, backend::crossterm::EventHandler};
use unicode_width::UnicodeWidthChar;

use super::text::{Line, hang, join, muted, pad, plain, remark, spaces, strong, styled};
use super::theme::{self, Tone};
use crate::model::printable;

const MAX_TYPED: usize = 1000;

/// Applies a key or a paste to one line of text.
pub fn edit(input: &mut Input, event: &Event) {
    let Event::Paste(text) = event else {
        input.handle_event(event);
        return;
    };
    let room = MAX_TYPED.saturating_sub(input.value().chars().count());
    for character in printable(text.trim()).chars().take(room) {
        input.handle(InputRequest::InsertChar(character));
    }
}

/// The part of the text around its cursor, which is drawn as a reversed cell.
pub fn typing(input: &Input, width: usize) -> Line {
    let (before, after) = input.value().split_at(input.value().chars().take(input.cursor()).map(char::len_utf8).sum());
    let mut used = 2;
    let fitting = before.char_indices().rev().take_while(|(_, character)| {
        used += character.width().unwrap_or(0);
        used < width
    });
    let start = fitting.last().map_or(before.len(), |(at, _)| at);
    let mut after = after.chars();
    let cursor = styled(after.next().unwrap_or(' '), theme::PLAIN.reversed());
    pad(vec![plain(&before[start..]), cursor, plain(after.as_str())].into(), width)
}

/// The parts of `day=2026-12-24; limit=5`.
pub fn pairs(text: Option<String>) -> Vec<String> {
    text.iter().flat_map(|text| text.split(';')).filter(|pair| !pair.trim().is_empty()).map(Into::into).collect()
}

enum Value {
    Text(Input),
    Tick(bool),
    Choice(Vec<String>, usize),
}

pub struct FormField<K> {
    key: K,
    label: String,
    hint: String,
    value: Value,
    error: Option<String>,
}

impl<K> FormField<K> {
    fn new(key: K, label: &str, value: Value) -> Self {
        Self { key, label: label.to_owned(), hint: String::new(), value, error: None }
    }

    pub fn text(key: K, label: &str, text: Option<impl ToString>) -> Self {
        Self::new(key, label, Value::Text(Input::new(text.map(|text| text.to_string()).unwrap_or_default())))
    }

    pub fn tick(key: K, label: &str, ticked: bool) -> Self {
        Self::new(key, label, Value::Tick(ticked))
    }

    pub fn choice(key: K, label: &str, options: Vec<String>, chosen: Option<&str>) -> Self {
        let at = options.iter().position(|option| Some(option.as_str()) == chosen).unwrap_or(0);
        Self::new(key, label, Value::Choice(options, at))
    }

    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: hint.to_string(), ..self }
    }

    fn shown(&self, focused: bool, width: usize) -> Line {
        let bracket = |text| Line::from(if focused { styled(text, theme::KEY) } else { muted(text) });
        let (open, inside, close) = match &self.value {
            Value::Text(input) if focused => ("[", typing(input, width), "]"),
            Value::Text(input) => ("[", pad(plain(input.value()).into(), width), "]"),
            Value::Tick(ticked) => ("[", strong(if *ticked { "x" } else { " " }).into(), "]"),
            Value::Choice(options, at) => {
                ("‹", pad(options.get(*at).map(plain).unwrap_or_default().into(), width), "›")
            }
        };
        join([bracket(open), inside, bracket(close)])
    }
}

pub struct Form<K> {
    fields: Vec<FormField<K>>,
    pub focus: Option<usize>,
}

impl<K: Copy + PartialEq> Form<K> {
    pub fn new(fields: Vec<FormField<K>>, focus: Option<usize>) -> Self {
        Self { fields, focus }
    }

    fn value(&self, key: K) -> Option<&Value> {
        self.fields.iter().find(|field| field.key == key).map(|field| &field.value)
    }

    pub fn has(&self, key: K) -> bool {
        self.value(key).is_some()
    }

    /// What was typed or chosen, unless that is nothing.
    pub fn text(&self, key: K) -> Option<String> {
        let text = match self.value(key)? {
            Value::Text(input) => input.value().trim(),
            Value::Choice(options, at) => options.get(*at)?,
            Value::Tick(_) => "",
        };
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub fn is_ticked(&self, key: K) -> bool {
        matches!(self.value(key), Some(Value::Tick(true)))
    }

    /// Leaves an error beside the field if its text is not a whole number.
    pub fn whole<T: FromStr>(&mut self, key: K) -> Option<T> {
        let number = self.text(key)?.parse().ok();
        if number.is_none() {
            self.refuse(key, "needs a whole number, in digits alone");
        }
        number
    }

    pub fn decimal(&mut self, key: K) -> Option<f64> {
        let number = self.text(key)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        if number.is_none() {
            self.refuse(key, "needs a number, such as 20 or 0.5");
        }
        number
    }

    /// Puts an error beside a field and moves to it.
    pub fn refuse(&mut self, key: K, error: &str) {
        let Some(at) = self.fields.iter().position(|field| field.key == key) else { return };
        self.fields[at].error = Some(error.to_owned());
        self.focus = Some(at);
    }

    pub fn focus_on(&mut self, key: K) {
        self.focus = self.fields.iter().position(|field| field.key == key);
    }

    pub fn forget_errors(&mut self) {
        self.fields.iter_mut().for_each(|field| field.error = None);
    }

    pub fn has_errors(&self) -> bool {
        self.fields.iter().any(|field| field.error.is_some())
    }

    pub fn is_typing(&self) -> bool {
        self.focus.and_then(|at| self.fields.get(at)).is_some_and(|field| matches!(field.value, Value::Text(_)))
    }

    /// Moves between the fields, or changes the one in focus.
    pub fn on_event(&mut self, event: &Event) {
        let code = event.as_key_event().map(|key| key.code);
        let count = self.fields.len().max(1);
        match code {
            Some(KeyCode::Tab | KeyCode::Down) => self.focus = Some(self.focus.map_or(0, |at| (at + 1) % count)),
            Some(KeyCode::BackTab | KeyCode::Up) => self.focus = Some((self.focus.unwrap_or(0) + count - 1) % count),
            _ => {
                let Some(field) = self.focus.and_then(|at| self.fields.get_mut(at)) else { return };
                field.error = None;
                match (&mut field.value, code) {
                    (Value::Text(input), _) => edit(input, event),
                    (Value::Tick(ticked), Some(KeyCode::Char(' '))) => *ticked = !*ticked,
                    (Value::Choice(options, at), Some(KeyCode::Char(' ') | KeyCode::Right)) => {
                        *at = (*at + 1) % options.len().max(1);
                    }
                    (Value::Choice(options, at), Some(KeyCode::Left)) => {
                        *at = at.checked_sub(1).unwrap_or(options.len().saturating_sub(1));
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let labels = self.fields.iter().map(|field| field.label.len() + 2).max().unwrap_or(0);
        let inside = (width.saturating_sub(labels) / 3).max(6);
        let field_lines = |(at, field): (usize, &FormField<K>)| {
            let focused = self.focus == Some(at);
            let pointer = styled(if focused { "▶ " } else { "  " }, theme::KEY);
            let label = pad(if focused { strong(&field.label) } else { plain(&field.label) }.into(), labels);
            let whole_line = width.saturating_sub(labels + 6);
            let value = field.shown(focused, if field.hint.is_empty() { whole_line } else { inside });
            let line = join([pointer.into(), label, value, spaces(2).into()]);
            match &field.error {
                Some(error) if field.hint.is_empty() => [vec![line], remark(Tone::Bad, error, width)].concat(),
                Some(error) => hang(line, styled(format_args!("✖ {error}"), Tone::Bad.style()).into(), width),
                None => vec![pad(join([line, muted(&field.hint).into()]), width)],
            }
        };
        self.fields.iter().enumerate().flat_map(field_lines).collect()
    }
}
