//! What a flow does to a row before its steps: `filter`, `exclude`, `ignore`, `columns` and `types`.

use chrono::SecondsFormat;
use serde_json::Value;

use crate::{
    config::{FlowConfig, ValueType, Values},
    engine::Failure,
    files::Written,
    flows::row::{Row, Sight, bad_value, loosely},
    model::Zone,
};

/// False for a row that is left out.
pub fn admit(flow: &FlowConfig, sight: Sight, row: &mut Row) -> Result<bool, Failure> {
    let is_listed = |(name, Values(values)): (&String, &Values)| {
        let value = loosely(row, name).map(|(_, value)| value).filter(|value| !value.is_null());
        let text = value.map(|value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()));
        values.contains(&text.unwrap_or_default())
    };
    if !flow.filter.iter().all(is_listed) || flow.exclude.iter().any(is_listed) {
        return Ok(false);
    }
    let mut take =
        |name: &String| loosely(row, name).map(|(own, _)| own.clone()).and_then(|own| row.shift_remove(&own));
    let renamed: Vec<_> = flow.columns.iter().filter_map(|(from, to)| Some((to.clone(), take(from)?))).collect();
    flow.ignore.iter().for_each(|name| drop(take(name)));
    row.extend(renamed);
    for (name, wanted) in &flow.types {
        let Some(value) = row.get_mut(name) else { continue };
        *value = match (sight.written(value), &*value, wanted) {
            (Some(written), ..) if written.text.trim().is_empty() => Value::Null,
            (Some(written), ..) => typed(written, *wanted, sight.zone).map_err(|why| bad_value(name, value, why))?,
            (_, Value::Null, _) | (_, Value::Bool(_), ValueType::Boolean) => continue,
            _ => return Err(bad_value(name, value, "is not of the type that `types` gives it")),
        };
    }
    Ok(true)
}

fn typed(value: Written, wanted: ValueType, zone: Zone) -> Result<Value, &'static str> {
    let number = |digits: &str| digits.parse().map(Value::Number).map_err(|_| "is not a number");
    match wanted {
        ValueType::Decimal => number(&value.decimal()?),
        ValueType::Integer => {
            // An exponent is a spreadsheet's doing, and has cost digits.
            let digits = if value.text.contains(['e', 'E']) {
                value.id().and_then(|_| value.decimal())
            } else {
                value.decimal()
            }?;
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
