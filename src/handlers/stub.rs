//! What a scenario answers in a handler's place.

use serde_json::{Value, json};

use super::{HandlerInput, JudgedAnswer, Setting};
use crate::{
    config::HandlerKind,
    engine::{Failure, Outcome},
    sandbox::{ReplyEnd, Stub, StubReply},
};

impl Setting<'_> {
    /// `None` outside a sandbox, and for a handler that works inside batchq.
    pub(super) fn stub(&self) -> Option<Stub> {
        match self.handler.kind {
            HandlerKind::Case(_) | HandlerKind::Flow(_) => None,
            HandlerKind::Sql(_) => Some(Stub::new(self.name)?.in_group(self.group)),
            _ => Stub::new(self.name),
        }
    }

    /// The scenario's reply to what would be `sent`. `None` if the call is to be made.
    pub(super) fn ask_stub(
        &self,
        input: HandlerInput,
        sent: impl FnOnce() -> Result<Value, Failure>,
    ) -> Result<Option<StubReply>, Failure> {
        let Some(stub) = self.stub() else { return Ok(None) };
        let mut call = json!({
            "id": input.id, "key": input.key, "attempt": input.attempt, "access_group": self.group, "payload": input.parsed(),
        });
        sent()?.as_object().into_iter().flatten().for_each(|(name, value)| call[name] = value.clone());
        Ok(stub.call(call))
    }

    /// `usual` is the result where the scenario gives none.
    pub(super) fn judge_reply(
        &self,
        input: HandlerInput,
        StubReply { result, end, .. }: StubReply,
        usual: Value,
    ) -> JudgedAnswer {
        let note = Some("the scenario says so".into());
        let outcome = match end {
            ReplyEnd::Completed => Outcome::COMPLETED,
            ReplyEnd::Skipped => Outcome::Skipped { note },
            ReplyEnd::Investigate => Outcome::Investigate { note },
            ReplyEnd::Failed(failure) => return Failure::from(failure).into(),
        };
        self.judge(input, JudgedAnswer::new(outcome, if result.is_null() { usual } else { result }))
    }
}

/// A reply as a program would print it, or a service send it.
pub(super) fn written(StubReply { result, end, .. }: &StubReply) -> String {
    let with_status = |status: &str| {
        let mut fields = result.as_object().cloned().unwrap_or_default();
        fields.insert("status".into(), status.into());
        Value::from(fields).to_string()
    };
    match (end, result) {
        (ReplyEnd::Skipped, _) => with_status("Skipped"),
        (ReplyEnd::Investigate, _) => with_status("Investigate"),
        (_, Value::Null) => String::new(),
        (_, result) => result.to_string(),
    }
}
