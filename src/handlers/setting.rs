//! What a handler runs in, and what its conditions make of its answer.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{input::HandlerInput, naming::Names};
use crate::{
    config::{AccessGroup, HandlerConfig, OnCondition},
    engine::{Claimed, Failure, Outcome},
    model::{CONDITION_ERROR, StubName, Zone},
    outside::AccessGroups,
    rules::{Expression, ExpressionError, Scope},
};

#[derive(Clone, Debug)]
pub struct JudgedAnswer {
    pub outcome: Outcome,
    pub result: Value,
    /// Of an HTTP response.
    pub status: Option<u16>,
}

impl JudgedAnswer {
    pub fn new(outcome: Outcome, result: Value) -> Self {
        Self { outcome, result, status: None }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }
}

impl From<Failure> for JudgedAnswer {
    fn from(failure: Failure) -> Self {
        Self::new(Outcome::Failed(failure), Value::Null)
    }
}

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub handler: &'a HandlerConfig,
    pub name: &'a StubName,
    pub groups: &'a AccessGroups,
    pub group: Option<&'a str>,
    pub settings: Option<&'a AccessGroup>,
    pub zone: Zone,
    /// The result is judged or passed on, so it must be whole, and outlive a crash.
    pub needs_result: bool,
    /// One for each input, or none for a flow's calls.
    pub records: &'a [Claimed],
    pub names: &'a Names,
}

impl<'a> Setting<'a> {
    pub fn scope(&self, input: HandlerInput) -> Scope<'a> {
        input.scope(self.zone, &self.groups.config().calendars)
    }

    pub fn is_judged(&self) -> bool {
        !self.handler.conditions.is_empty()
    }

    /// The first condition that holds decides.
    pub fn judge(&self, input: HandlerInput, answer: JudgedAnswer) -> JudgedAnswer {
        let outcome = match self.first_that_holds(input, &answer) {
            Ok(None) => return answer,
            Ok(Some((condition, test))) => {
                let status = answer.status.map(|status| format!("; it answered {status}")).unwrap_or_default();
                let why = format!("{condition} holds: {test}{status}");
                match condition {
                    OnCondition::Retry => {
                        let mut retry = Failure::new("retry-if", why);
                        if let Outcome::Failed(failure) = &answer.outcome {
                            retry.retry_after = failure.retry_after;
                            retry.is_excused = failure.is_excused;
                        }
                        Outcome::Failed(retry)
                    }
                    OnCondition::Fail => Outcome::Failed(Failure::new("fail-if", why).for_good()),
                    OnCondition::Investigate => Outcome::Investigate { note: Some(why) },
                    OnCondition::Skip => Outcome::Skipped { note: Some(why) },
                }
            }
            // What the handler has done cannot be rolled back.
            Err(error) if self.handler.kind.calls_out() => {
                let why = format!("the call was made, but its answer cannot be judged: {error}");
                Outcome::Failed(Failure::new(CONDITION_ERROR, why).for_good())
            }
            Err(error) => Outcome::Failed(error.into()),
        };
        JudgedAnswer { outcome, ..answer }
    }

    fn first_that_holds(
        &self,
        input: HandlerInput,
        answer: &JudgedAnswer,
    ) -> Result<Option<&(OnCondition, Expression)>, ExpressionError> {
        if !self.is_judged() {
            return Ok(None);
        }
        let scope = |result| {
            let scope = self.scope(input).with("result", Cow::Borrowed(result));
            let Some(status) = answer.status else { return scope };
            scope.with("response", Cow::Owned(json!({ "status": status })))
        };
        let with_result = scope(&answer.result);
        let has_failed = answer.has_failed();
        let has_no_row = matches!(answer.outcome, Outcome::Skipped { .. }) && answer.result.is_null();
        for found @ (_, test) in &self.handler.conditions {
            let holds = match test.holds(&with_result) {
                // An error page lacks the fields of a real answer, and must not pass for one that says no.
                Ok(true) if has_failed && !test.reads("response") => !test.holds(&scope(&Value::Null)).unwrap_or(false),
                Err(_) if has_failed || (has_no_row && test.reads("result")) => false,
                other => other?,
            };
            if holds {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
