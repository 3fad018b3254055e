//! Reading a scenario file, and keeping the line of each step.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::{
    format::{ScenarioStep, WrittenScenario, WrittenScenarioStep},
    report::ScenarioFailure,
};

const USUAL_START: &str = "2027-01-04T10:00:00Z";

pub struct Scenario {
    /// Each setting has its line.
    pub start: (String, usize),
    pub scratch: Vec<(String, Vec<PathBuf>, usize)>,
    pub steps: Vec<ScenarioStep>,
}

pub fn scenario(file: &Path) -> Result<Scenario, ScenarioFailure> {
    let text = fs::read_to_string(file).map_err(|error| ScenarioFailure::at(1, format!("cannot read it: {error}")))?;
    let breaks = Vec::from_iter(text.match_indices('\n').map(|(at, _)| at));
    let line = |span: Range<usize>| breaks.partition_point(|at| *at < span.start) + 1;
    let document = DeTable::parse(&text)
        .map_err(|error| ScenarioFailure::at(error.span().map_or(1, line), error.message()))?
        .into_inner();
    let line_of = |key: &str| document.get_key_value(key).map_or(1, |(key, _)| line(key.span()));
    let whole = json(&DeValue::Table(document.clone())).map_err(|(span, why)| ScenarioFailure::at(line(span), why))?;
    let written: WrittenScenario = typed(&whole).map_err(|why| {
        let named = document.keys().find(|key| why.starts_with(&format!("unknown field `{}`", key.get_ref())));
        ScenarioFailure::at(named.map_or(1, |key| line(key.span())), why)
    })?;
    let places = document.get("steps").and_then(|steps| steps.get_ref().as_array()).into_iter().flatten();
    let step = |(step, line): (&Value, usize)| {
        let step = typed::<WrittenScenarioStep>(step).and_then(|step| step.into_step(line));
        step.map_err(|why| ScenarioFailure::at(line, why))
    };
    let steps: Vec<_> =
        written.steps.iter().zip(places.map(|step| line(step.span()))).map(step).collect::<Result<_, _>>()?;
    if steps.is_empty() {
        return Err(ScenarioFailure::at(line_of("steps"), "it has no steps"));
    }
    Ok(Scenario {
        start: (written.start.unwrap_or(USUAL_START.into()), line_of("start")),
        scratch: written.scratch.into_iter().map(|(group, files)| (group, files.0, line_of("scratch"))).collect(),
        steps,
    })
}

/// By way of text, which keeps the digits of a number as they are.
fn typed<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_json::from_str(&value.to_string()).map_err(|error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what).into()
    })
}

/// A number keeps its digits, and a date becomes text.
fn json(value: &DeValue) -> Result<Value, (Range<usize>, &'static str)> {
    let inner = |value: &toml::Spanned<DeValue>| {
        json(value.get_ref()).map_err(|(span, why)| (if span.is_empty() { value.span() } else { span }, why))
    };
    let no_number = (0..0, "JSON has no such number");
    Ok(match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Integer(number) if number.radix() != 10 => {
            i64::from_str_radix(number.as_str(), number.radix()).or(Err(no_number))?.into()
        }
        DeValue::Integer(number) => Value::Number(number.as_str().trim_start_matches('+').parse().or(Err(no_number))?),
        DeValue::Float(number) => Value::Number(number.as_str().trim_start_matches('+').parse().or(Err(no_number))?),
        DeValue::Array(items) => items.iter().map(inner).collect::<Result<_, _>>()?,
        DeValue::Table(table) => {
            let mut fields = Vec::from_iter(table);
            fields.sort_by_key(|(name, _)| name.span().start);
            let field = |(name, value): (&toml::Spanned<toml::de::DeString>, _)| {
                Ok((name.get_ref().to_string(), inner(value)?))
            };
            Value::Object(fields.into_iter().map(field).collect::<Result<_, _>>()?)
        }
    })
}
