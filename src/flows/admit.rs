//! What a flow does to a row before its steps: `filter`, `exclude`, `ignore`, `columns` and `types`.

use std::borrow::Cow;

use chrono::SecondsFormat;
use serde_json::Value;

use super::{
    plan::{FlowPart, FlowPlan},
    row::{FlowRow, Row, Sight, bad_value, loosely, unreadable},
};
use crate::{config::ValueType, engine::Failure, files::WrittenValue, model::Zone};

pub struct Admission<'a> {
    plan: &'a FlowPlan,
    part: &'a FlowPart,
    dropped: Vec<&'a String>,
    /// Null in a row that lacks them.
    declared: Vec<&'a String>,
}

impl<'a> Admission<'a> {
    pub fn new(plan: &'a FlowPlan, part: &'a FlowPart) -> Self {
        Self { plan, part, dropped: plan.dropped(part), declared: plan.declared(part) }
    }

    /// False for a row that is left out.
    pub fn admit(&self, sight: Sight, item: &mut FlowRow) -> Result<bool, Failure> {
        let flow = &self.part.config;
        let row = &mut item.fields;
        // A file's reader has done the same, but a record's or a select's row has had none.
        let is_null = |text: &str| flow.format.is_null(text);
        if !flow.format.nulls.is_empty() {
            row.values_mut().filter(|value| value.as_str().is_some_and(is_null)).for_each(|value| *value = Value::Null);
        }
        if !self.part.filter.keeps_fields(row, &sight.context.spelling)? {
            return Ok(false);
        }
        let mut take =
            |name: &String| loosely(row, name).map(|(own, _)| own.clone()).and_then(|own| row.shift_remove(&own));
        let renamed: Vec<_> = flow.columns.iter().filter_map(|(from, to)| Some((to.clone(), take(from)?))).collect();
        self.dropped.iter().for_each(|name| drop(take(name)));
        row.extend(renamed);
        for (name, wanted) in &flow.types {
            let row = &item.fields;
            let Some((own, value)) = loosely(row, name) else {
                item.fields.extend(self.declared.contains(&name).then(|| (name.clone(), Value::Null)));
                continue;
            };
            let own = if own == name { Cow::Borrowed(name) } else { Cow::Owned(own.clone()) };
            match convert(item, name, value, *wanted, sight) {
                Ok(converted) => item.fields[own.as_str()] = converted,
                Err(_) if self.only_deletes(row) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(true)
    }

    /// Such a row needs only its key, which its table checks.
    fn only_deletes(&self, row: &Row) -> bool {
        let deleting = self.plan.tables_of(self.part).filter(|table| matches!(table.deletes(row), Ok(true)));
        !self.part.to.is_empty() && deleting.count() == self.part.to.len()
    }
}

fn convert(item: &FlowRow, name: &str, value: &Value, wanted: ValueType, sight: Sight) -> Result<Value, Failure> {
    match (sight.written(item, value), value, wanted) {
        (Some(written), ..) if written.text.trim().is_empty() => Ok(Value::Null),
        (Some(written), ..) => typed(written, wanted, sight.zone).map_err(|why| unreadable(item, name, value, why)),
        (_, Value::Null, _) | (_, Value::Bool(_), ValueType::Boolean) => Ok(value.clone()),
        _ => Err(bad_value(name, value, "is not of the type that `types` gives it")),
    }
}

fn typed(value: WrittenValue, wanted: ValueType, zone: Zone) -> Result<Value, &'static str> {
    let number = |digits: &str| digits.parse().map(Value::Number).map_err(|_| "is not a number");
    match wanted {
        ValueType::Decimal => number(&value.decimal()?),
        ValueType::Integer => {
            // An exponent is a spreadsheet's doing, and has cost digits.
            if value.text.contains(['e', 'E']) {
                value.id()?;
            }
            let digits = value.decimal()?;
            match digits.split_once('.').unwrap_or((&digits, "")) {
                (whole, fraction) if fraction.bytes().all(|digit| digit == b'0') => number(whole),
                _ => Err("is not a whole number"),
            }
        }
        ValueType::Date => Ok(value.date()?.to_string().into()),
        ValueType::Timestamp => Ok(value.timestamp(zone)?.to_rfc3339_opts(SecondsFormat::AutoSi, true).into()),
        ValueType::Boolean => value.boolean().map(Into::into),
    }
}
