//! Testing an expectation, and saying what was found in its place.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::Value;

use super::report::{FailureDetails, ScenarioFailure};
use crate::{
    config::Config,
    model::{CaseId, StubName, mask_json},
    rules::{Expression, Scope},
};

const MAX_ITEMS: usize = 20;
const MAX_LINE_BYTES: usize = 1500;

pub fn test(that: &Expression, found: &Value, config: &Config, line: usize) -> Result<(), ScenarioFailure> {
    // A record has a `payload` of its own.
    let scope = Scope::of(&Value::Null, config.timezone, &config.calendars);
    let scope = scope.with("payload", Cow::Borrowed(found.get("payload").unwrap_or(found)));
    let scope = scope.or_fields(found.as_object().map(Cow::Borrowed).unwrap_or_default());
    let message = match that.holds(&scope) {
        Ok(true) => return Ok(()),
        Ok(false) => "the expectation does not hold".into(),
        Err(error) => format!("the expectation cannot be tested: {error}"),
    };
    let mut lines = Vec::from_iter(false_parts(that, &scope));
    for name in that.names() {
        let Some(value) = found.get(name) else { continue };
        lines.extend(shown(name, value).into_iter().filter(|line| !lines.contains(line)).collect::<Vec<_>>());
    }
    if that.names().iter().any(|name| found.get(name).is_none()) {
        lines.extend(shown("the whole answer", found));
    }
    let evidence =
        FailureDetails { expected: Some(that.to_string()), found: lines, ..FailureDetails::default() }.into();
    Err(ScenarioFailure { evidence, ..ScenarioFailure::at(line, message) })
}

/// The value on the left of each comparison that is false. Text is split only where each part is an expression.
fn false_parts<'a>(that: &Expression, scope: &'a Scope) -> impl Iterator<Item = String> + 'a {
    let parts = that.to_string().split(" and ").map(str::parse).collect::<Result<Vec<Expression>, _>>();
    let parts = parts.unwrap_or_else(|_| vec![that.clone()]);
    parts.into_iter().filter(|part| part.holds(scope).is_ok_and(|holds| !holds)).filter_map(|part| {
        let text = part.to_string();
        let end =
            [" == ", " != ", " >= ", " <= ", " > ", " < ", " in "].iter().filter_map(|sign| text.find(sign)).min()?;
        let value = text[..end].parse::<Expression>().ok()?.value(scope).ok()?;
        Some(format!("{} = {}", &text[..end], brief(&value)))
    })
}

/// A list has a line for each of its first items.
fn shown(name: &str, value: &Value) -> Vec<String> {
    let Some(items) = value.as_array().filter(|items| items.iter().any(Value::is_object)) else {
        return vec![format!("{name} = {}", brief(value))];
    };
    let lines = items.iter().enumerate().take(MAX_ITEMS).map(|(at, item)| format!("{name}[{at}] = {}", brief(item)));
    lines.chain((items.len() > MAX_ITEMS).then(|| format!("and {} more", items.len() - MAX_ITEMS))).collect()
}

fn brief(value: &Value) -> String {
    let mut value = value.clone();
    mask_json(&mut value);
    let text = value.to_string();
    let end = text.floor_char_boundary(MAX_LINE_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// For `--verbose`.
pub fn logged(line: usize, found: Option<&Value>, calls: &[(StubName, Value)]) -> Vec<String> {
    let found = found.filter(|found| !found.is_null() && found.get("calls").is_none());
    let answer = found.map(|found| format!("line {line}: {}", brief(found)));
    answer
        .into_iter()
        .chain(calls.iter().map(|(name, call)| format!("line {line}: {name} got {}", brief(call))))
        .collect()
}

pub fn unanswered(calls: &[(StubName, Value)]) -> Option<String> {
    let unanswered = calls.iter().filter(|(_, call)| call["is_unanswered"] == true);
    let names = Vec::from_iter(BTreeSet::from_iter(unanswered.map(|(name, _)| name.as_str())));
    (!names.is_empty()).then(|| format!("These had no answer, and succeeded with no result: {}.", names.join(", ")))
}

/// The id of the case or the record that a command is about.
pub fn subject(words: &[String], found: &Value) -> Option<String> {
    let named = words.iter().skip(1).take(2).find(|word| word.parse::<CaseId>().is_ok()).map(String::as_str);
    let is_traced =
        words.first().is_some_and(|noun| ["case", "record", "queue", "job", "flow", "work"].contains(&noun.as_str()));
    let answered = found["id"].as_str().or(found["rows"][0]["id"].as_str()).filter(|_| is_traced);
    named.or(answered).map(Into::into)
}
