//! Expressions in what a case keeps as it was written. Validation checks them, which stored steps do not go through.

use serde::{Deserialize, Deserializer};

use crate::rules::Expression;

pub fn unchecked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Expression, D::Error> {
    String::deserialize(deserializer).map(|text| Expression::unchecked(&text))
}

pub fn unchecked_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Expression>, D::Error> {
    unchecked(deserializer).map(Some)
}
