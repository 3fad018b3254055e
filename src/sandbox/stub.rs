//! Answering in the place of another system, and recording what it would have been sent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::Sandbox;
use crate::model::{StubName, locked};

/// A scenario keeps every call in memory.
const MAX_CALLS: usize = 200_000;

#[derive(Clone, Default)]
pub struct StubReply {
    pub result: Value,
    pub end: ReplyEnd,
    /// Of an HTTP response that is a success.
    pub status: Option<u16>,
}

#[derive(Clone, Default)]
pub enum ReplyEnd {
    #[default]
    Completed,
    Skipped,
    Investigate,
    Failed(StubFailure),
}

#[derive(Clone)]
pub struct StubFailure {
    pub cause: String,
    pub error: String,
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

/// Whether an answer is for this call.
type CallTest = Box<dyn Fn(&Value) -> Result<bool, String> + Send>;

pub struct Answer {
    pub reply: StubReply,
    pub when: Option<CallTest>,
    /// How many more calls it answers.
    pub times: Option<u32>,
    /// In the scenario.
    pub line: usize,
    pub is_used: bool,
}

#[derive(Default)]
pub struct Stubs {
    /// The latest that fits a call answers it.
    pub answers: BTreeMap<StubName, Vec<Answer>>,
    /// For each stub whose result is read, what reads it.
    pub readers: BTreeMap<StubName, String>,
    /// Of the selects and the lookups, as far as the scenario shows them.
    pub columns: BTreeMap<StubName, Vec<String>>,
    pub calls: Vec<(StubName, Value)>,
}

/// One handler, select, lookup or destination.
#[derive(Clone)]
pub struct Stub {
    sandbox: Arc<Sandbox>,
    name: StubName,
    /// It runs for real, unless it is answered.
    pub has_scratch: bool,
}

impl Stub {
    /// `None` outside a sandbox.
    pub fn new(name: &StubName) -> Option<Self> {
        Some(Self { sandbox: super::current()?, name: name.clone(), has_scratch: false })
    }

    /// For SQL in an access group.
    pub fn in_group(self, group: Option<&str>) -> Self {
        Self { has_scratch: self.sandbox.has_scratch(group), ..self }
    }

    pub fn columns(&self) -> Vec<String> {
        locked(&self.sandbox.stubs).columns.get(&self.name).cloned().unwrap_or_default()
    }

    /// Records an object that tells what would be sent. `None` if it is to be run in the scratch database.
    pub fn call(&self, mut call: Value) -> Option<StubReply> {
        call["name"] = json!(self.name);
        call["at"] = json!(super::now());
        if !self.name.as_str().ends_with(".select") || !self.name.as_str().starts_with("jobs.") {
            *locked(&self.sandbox.changed_at) = super::now().unwrap_or_default();
        }
        let mut stubs = locked(&self.sandbox.stubs);
        let reply = match stubs.answer(&self.name, &call) {
            _ if stubs.calls.len() >= MAX_CALLS => {
                return Some(
                    self.refusal(format!("a scenario may make {MAX_CALLS} calls, and {} made one more", self.name)),
                );
            }
            Ok(None) if self.has_scratch => None,
            Ok(None) => match stubs.readers.get(&self.name) {
                Some(reader) => Some(self.refusal(format!("{} was called and has no answer, but {reader}", self.name))),
                None => {
                    call["is_unanswered"] = true.into();
                    Some(StubReply::default())
                }
            },
            Ok(reply) => reply,
            Err(why) => Some(self.refusal(why)),
        };
        call["cause"] = json!(reply.as_ref().and_then(|reply| Some(&reply.failure()?.cause)));
        stubs.calls.push((self.name.clone(), call));
        reply
    }

    fn refusal(&self, error: String) -> StubReply {
        self.sandbox.fail(error.clone());
        let failure = StubFailure { cause: "unanswered".into(), error, is_final: true, retry_after: None };
        StubReply { end: ReplyEnd::Failed(failure), ..StubReply::default() }
    }
}

impl Stubs {
    fn answer(&mut self, name: &StubName, call: &Value) -> Result<Option<StubReply>, String> {
        for answer in self.answers.get_mut(name).into_iter().flatten().rev() {
            if answer.times != Some(0) && answer.when.as_ref().map_or(Ok(true), |when| when(call))? {
                answer.times = answer.times.map(|times| times - 1);
                answer.is_used = true;
                return Ok(Some(answer.reply.clone()));
            }
        }
        Ok(None)
    }
}

impl StubReply {
    pub fn failure(&self) -> Option<&StubFailure> {
        if let ReplyEnd::Failed(failure) = &self.end { Some(failure) } else { None }
    }

    /// The status of a failure such as `http-503`.
    pub fn http_status(&self) -> Option<u16> {
        self.failure()?.cause.strip_prefix("http-")?.parse().ok()
    }

    /// Its result, unless it is a failure.
    pub fn into_result(self) -> Result<Value, StubFailure> {
        if let ReplyEnd::Failed(failure) = self.end { Err(failure) } else { Ok(self.result) }
    }

    /// Of a select or a lookup.
    pub fn into_rows(self) -> Result<Vec<Value>, StubFailure> {
        Ok(match self.into_result()? {
            Value::Array(rows) => rows,
            Value::Null => Vec::new(),
            row => vec![row],
        })
    }
}
