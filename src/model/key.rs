//! A key is a value, however it is written.

use rust_decimal::Decimal;
use serde_json::{Number, Value};

/// `None` unless it is a number, or text that is not empty.
pub fn key_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number_as_key(number)),
        _ => None,
    }
}

/// 42, 42.0 and 4.2e1 are all `42`.
pub fn number_as_key(number: &Number) -> String {
    let text = number.as_str();
    if text.contains(['e', 'E']) {
        return Decimal::from_scientific(text).map_or_else(|_| text.into(), |exact| exact.normalize().to_string());
    }
    match if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text } {
        "-0" => "0".into(),
        plain => plain.into(),
    }
}
