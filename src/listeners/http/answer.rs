//! What an `http` listener answers.

use hyper::StatusCode;
use serde_json::{Value, json};

use crate::{
    listeners::source::{TOO_LARGE, Taken},
    model::storable,
};

pub type HttpAnswer = (StatusCode, Value);

pub fn refusal(status: StatusCode, why: impl AsRef<str>) -> HttpAnswer {
    (status, json!({ "error": storable(why.as_ref()) }))
}

pub fn not_now(why: &str) -> HttpAnswer {
    refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; send it again later, with the same Idempotency-Key"))
}

pub fn status_of(taken: &Taken) -> StatusCode {
    match taken {
        Taken::Queued(_) => StatusCode::ACCEPTED,
        Taken::Differs(_) => StatusCode::CONFLICT,
        Taken::Refused(why) if why.cause.as_str() == TOO_LARGE => StatusCode::PAYLOAD_TOO_LARGE,
        Taken::Refused(_) => StatusCode::BAD_REQUEST,
        Taken::NotNow(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// A refusal as its listener keeps it.
pub fn in_words((status, why): &HttpAnswer) -> String {
    format!("{}: {}", status.as_u16(), why["error"].as_str().unwrap_or_default())
}
