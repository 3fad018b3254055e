//! What commands and HTTP endpoints are sent, and what they may answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{HandlerInput, JudgedAnswer, Setting};
use crate::{
    engine::{Failure, Outcome},
    model::{ANSWER_UNREADABLE, DecodeError, RecordId, check_structure},
};

#[derive(Serialize)]
struct Envelope<'a> {
    id: RecordId,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edits: Option<i64>,
    payload: &'a RawValue,
}

/// One line of JSON. The payload's own line breaks can only be spacing.
pub fn envelope(input: HandlerInput, attempt: Option<i64>) -> Result<String, Failure> {
    let HandlerInput { known_as: id, call, key, edits, payload, .. } = input;
    let edits = Some(edits).filter(|edits| *edits > 0);
    let text = serde_json::from_str(payload)
        .and_then(|payload| serde_json::to_string(&Envelope { id, call, key, attempt, edits, payload }));
    Ok(text.map_err(|error| Failure::new("handler-error", error))?.replace(['\n', '\r'], " ") + "\n")
}

/// As JSON if it is that, and otherwise as text.
pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| if text.trim().is_empty() { Value::Null } else { text.into() })
}

/// For an answer that repeats what it was sent.
pub fn without(secrets: &[String], answer: &str) -> String {
    let hide = |text: String, secret: &String| {
        let in_json = Value::from(secret.as_str()).to_string();
        text.replace(secret, "****").replace(&in_json[1..in_json.len() - 1], "****")
    };
    secrets.iter().fold(answer.into(), hide)
}

/// The most that is read of an answer.
pub const MAX_ANSWER_BYTES: usize = 16 << 20;

/// The work may have been done, so it is not tried again unless a person asks.
pub fn unreadable(why: impl std::fmt::Display) -> Failure {
    let error = format!("its answer {why}, so its outcome is not known; see what it did before you retry it");
    Failure::new(ANSWER_UNREADABLE, error).for_good()
}

/// An answer in which some bytes do not decode is not judged. It stands, with a note, unless the result is needed.
pub fn judged(setting: Setting, input: HandlerInput, answer: JudgedAnswer, error: Option<DecodeError>) -> JudgedAnswer {
    let Some(error) = error else { return setting.judge(input, answer) };
    let outcome = match answer.outcome {
        Outcome::Failed(_) => return answer,
        _ if setting.needs_result => Outcome::Failed(unreadable(error)),
        Outcome::Completed { note: None } => Outcome::Completed { note: Some(format!("its answer {error}")) },
        _ => return answer,
    };
    JudgedAnswer { outcome, ..answer }
}

/// JSON that is too complex to parse is kept as text, which will do only where nothing needs the result.
pub fn may_parse(text: &str, outcome: &Outcome, needs_result: bool) -> Result<bool, Failure> {
    let is_json = text.trim_start().starts_with(['[', '{']);
    let Some(Err(excess)) = is_json.then(|| check_structure(text)) else { return Ok(true) };
    let is_needed = needs_result && !matches!(outcome, Outcome::Failed(_));
    if is_needed { Err(unreadable(format_args!("cannot be read ({excess})"))) } else { Ok(false) }
}

/// The name of a field of a verdict. All others are one, so that an answer with very many takes no memory for them.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
struct VerdictField(String);

impl From<String> for VerdictField {
    fn from(name: String) -> Self {
        let is_read = ["status", "note"].iter().any(|read| name.eq_ignore_ascii_case(read));
        Self(if is_read { name } else { String::new() })
    }
}

/// Whether text that starts so can have no verdict in it, however it goes on.
pub fn is_plain(text: &str) -> bool {
    text.trim_start().chars().next().is_some_and(|first| first != '{')
}

/// The outcome of a call that succeeded: Completed, unless its answer is a JSON object that says otherwise.
pub fn verdict(text: &str) -> Result<Outcome, Failure> {
    if text.starts_with("{\0") || text.starts_with("\0{") {
        return Err(unreadable("is UTF-16 without a label"));
    }
    let Some(inside) = text.trim_start().strip_prefix('{') else { return Ok(Outcome::COMPLETED) };
    let objects = serde_json::Deserializer::from_str(text).into_iter::<BTreeMap<VerdictField, &RawValue>>();
    let fields = match objects.last() {
        Some(Ok(fields)) => fields,
        // A program's own notation, such as {1, 2}, was never meant for us.
        Some(Err(error)) if error.is_eof() || inside.trim_start().starts_with('"') || inside.contains("status") => {
            return Err(unreadable(format_args!("starts as JSON and is not ({error})")));
        }
        _ => return Ok(Outcome::COMPLETED),
    };
    let field = |name: &str| {
        let loosely = || Some(fields.iter().find(|(key, _)| key.0.eq_ignore_ascii_case(name))?.1);
        let value = fields.get(&VerdictField(name.into())).or_else(loosely);
        serde_json::from_str::<String>(value?.get()).ok()
    };
    Ok(field("status").and_then(|status| outcome(&status, field("note"))).unwrap_or(Outcome::COMPLETED))
}

pub fn is_verdict(status: &str) -> bool {
    outcome(status, None).is_some()
}

fn outcome(status: &str, note: Option<String>) -> Option<Outcome> {
    Some(match status.trim().to_ascii_lowercase().as_str() {
        "skipped" => Outcome::Skipped { note },
        "investigate" => Outcome::Investigate { note },
        "completed" => Outcome::Completed { note },
        "failed" => Outcome::Failed(Failure::new("handler-failed", note.unwrap_or("it answered Failed".into()))),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::decode;

    #[test]
    fn only_an_answer_that_was_understood_is_a_success() {
        let nested = format!(r#"{{"rows":{}{},"status":"Failed"}}"#, "[".repeat(500), "]".repeat(500));
        for (answer, expected) in [
            (&b""[..], ""),
            (b"OK", ""),
            (b"{1, 2}", ""),
            (br#"{"status":"ok"}"#, ""),
            (br#"{"status":200}"#, ""),
            (br#"{"Status":" FAILED "}"#, "handler-failed"),
            (b"\xef\xbb\xbf{\"note\":\"Caf\xe9\",\"status\":\"Failed\"}", "handler-failed"),
            (b"{\"rows\":1}\n{\"status\":\"Failed\"}", "handler-failed"),
            (nested.as_bytes(), "handler-failed"),
            (br#"{"status":"Fai"#, "answer-unreadable"),
            (b"{'status': 'Failed'}", "answer-unreadable"),
        ] {
            let cause = if let Ok(Outcome::Failed(failure)) | Err(failure) = verdict(&decode(answer, None).text) {
                failure.cause
            } else {
                "".into()
            };
            assert_eq!(cause.as_str(), expected, "{}", String::from_utf8_lossy(answer));
        }
    }
}
