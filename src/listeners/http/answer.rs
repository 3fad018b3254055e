//! What an `http` listener answers.

use hyper::StatusCode;
use serde_json::{Value, json};

use crate::model::storable;

pub type HttpAnswer = (StatusCode, Value);

pub fn refusal(status: StatusCode, why: impl AsRef<str>) -> HttpAnswer {
    (status, json!({ "error": storable(why.as_ref()) }))
}

pub fn not_now(why: &str) -> HttpAnswer {
    refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; send it again later, with the same Idempotency-Key"))
}
