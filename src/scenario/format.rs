//! What a scenario file may hold.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::lists::{Texts, one_or_more},
    model::parse_duration,
    rules::Expression,
    sandbox::{ReplyEnd, StubFailure, StubReply},
};

/// A scenario for `batchq test`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Scenario")]
pub struct WrittenScenario {
    /// When it begins, such as 2027-01-04T10:00:00Z.
    pub start: Option<String>,
    /// The access groups whose SQL is run for real, each with the SQL files that fill its database. `batchq` is for SQL that has no group.
    #[serde(default)]
    pub scratch: BTreeMap<String, SetupFiles>,
    #[schemars(with = "Vec<WrittenScenarioStep>")]
    pub steps: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct SetupFiles(
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub Vec<PathBuf>,
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step such as { advance = \"1d\" }")]
#[schemars(rename = "ScenarioStep")]
pub struct WrittenScenarioStep {
    /// The handler, select, lookup or destination that is to give this answer from now on.
    answer: Option<String>,
    /// What it gives. For a select or a lookup, a list of rows.
    result: Option<Value>,
    /// In place of `result`, as JSON text, which can hold null.
    json: Option<String>,
    /// A select's or a lookup's, where the rows do not show them all.
    columns: Option<Vec<String>>,
    outcome: Option<AnsweredOutcome>,
    /// Of an HTTP response that is a success, such as 202.
    status: Option<u16>,
    /// The cause that it fails with, such as http-503.
    fail: Option<String>,
    error: Option<String>,
    /// The failure is not tried again.
    r#final: Option<bool>,
    retry_after: Option<String>,
    /// It answers only the calls for which this holds.
    when: Option<Expression>,
    /// It answers only so many calls.
    times: Option<u32>,
    /// A command, without `batchq`.
    run: Option<Vec<String>>,
    /// A command whose JSON `that` tests.
    expect: Option<Vec<String>>,
    /// The operator who gives the command.
    r#as: Option<String>,
    /// The command must be refused, with these words in its message.
    refused: Option<String>,
    /// An expression that must hold.
    that: Option<Expression>,
    /// The handler, select, lookup, destination or flow whose calls `that` tests.
    calls: Option<String>,
    /// How far the clock goes on, such as 46d, or the time that it goes to.
    advance: Option<String>,
    /// A file beside the scenario, for `listener`.
    file: Option<PathBuf>,
    /// That file's content, in place of a real file.
    text: Option<String>,
    /// The name that it arrives under.
    name: Option<String>,
    /// A request's body, or a mail, a message, a row or a Visa item.
    deliver: Option<Value>,
    listener: Option<String>,
    /// A request's.
    headers: Option<BTreeMap<String, String>>,
    /// The connection that an item is delivered to.
    visa: Option<String>,
    queue_type: Option<String>,
    /// Statements to run in a scratch database.
    sql: Option<String>,
    /// A query of a scratch database, whose `rows` `that` tests.
    select: Option<String>,
    access_group: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AnsweredOutcome {
    #[serde(alias = "Completed")]
    Completed,
    #[serde(alias = "Skipped")]
    Skipped,
    #[serde(alias = "Investigate")]
    Investigate,
}

pub struct ScenarioStep {
    pub line: usize,
    pub does: ScenarioAction,
    pub that: Option<Expression>,
}

pub enum ScenarioAction {
    Answer(WrittenAnswer),
    Command { words: Vec<String>, operator: Option<String>, refused: Option<String> },
    Calls(String),
    Advance(String),
    Deliver { listener: String, content: Content, headers: BTreeMap<String, String> },
    VisaItem { connection: String, queue_type: Option<String>, item: Value },
    Sql { group: Option<String>, text: String },
    Select { group: Option<String>, text: String },
}

pub struct WrittenAnswer {
    pub name: String,
    pub reply: StubReply,
    pub columns: Vec<String>,
    pub when: Option<Expression>,
    pub times: Option<u32>,
}

pub enum Content {
    Fields(Value),
    File { path: PathBuf, text: Option<String>, name: Option<String> },
}

const KINDS: &str = "a step has one of answer, run, expect, calls, advance, file, deliver, sql and select";

impl WrittenScenarioStep {
    pub fn into_step(mut self, line: usize) -> Result<ScenarioStep, String> {
        let needs_test =
            self.calls.is_some() || self.select.is_some() || (self.expect.is_some() && self.refused.is_none());
        let does = self.take_action()?;
        let has_answer = matches!(
            does,
            ScenarioAction::Command { refused: None, .. }
                | ScenarioAction::Calls(_)
                | ScenarioAction::Select { .. }
                | ScenarioAction::Deliver { .. }
        );
        let that = self.that.take_if(|_| has_answer);
        match self.strays().into_iter().find(|(is_there, _)| *is_there) {
            Some((_, why)) => Err(why.into()),
            None if needs_test && that.is_none() => Err("it tests nothing; add that = \"…\"".into()),
            None => Ok(ScenarioStep { line, does, that }),
        }
    }

    fn take_action(&mut self) -> Result<ScenarioAction, String> {
        Ok(if let Some(name) = self.answer.take() {
            ScenarioAction::Answer(self.take_answer(name)?)
        } else if let Some(words) = self.run.take().or_else(|| self.expect.take()) {
            ScenarioAction::Command { words, operator: self.r#as.take(), refused: self.refused.take() }
        } else if let Some(name) = self.calls.take() {
            ScenarioAction::Calls(name)
        } else if let Some(time) = self.advance.take() {
            ScenarioAction::Advance(time)
        } else if let Some(text) = self.sql.take() {
            ScenarioAction::Sql { group: self.access_group.take(), text }
        } else if let Some(text) = self.select.take() {
            ScenarioAction::Select { group: self.access_group.take(), text }
        } else if let Some(connection) = self.visa.take() {
            let item =
                self.deliver.take().filter(Value::is_object).ok_or("visa needs deliver = { … }, with an item")?;
            ScenarioAction::VisaItem { connection, queue_type: self.queue_type.take(), item }
        } else {
            let content = match self.file.take() {
                Some(path) => Content::File { path, text: self.text.take(), name: self.name.take() },
                None => Content::Fields(self.deliver.take().ok_or(KINDS)?),
            };
            let listener = self.listener.take().ok_or("file and deliver need a listener; a Visa item needs visa")?;
            ScenarioAction::Deliver { listener, content, headers: self.headers.take().unwrap_or_default() }
        })
    }

    fn take_answer(&mut self, name: String) -> Result<WrittenAnswer, String> {
        let result = match (self.result.take(), self.json.take()) {
            (Some(_), Some(_)) => return Err("set result or json, not both".into()),
            (_, Some(text)) => serde_json::from_str(&text).map_err(|error| format!("json is not JSON: {error}"))?,
            (result, None) => result.unwrap_or_default(),
        };
        let end = match (self.fail.take(), self.outcome.take()) {
            (Some(_), Some(_)) => return Err("set fail or outcome, not both".into()),
            (Some(cause), None) => {
                require_spelling(&cause)?;
                let retry_after = self.retry_after.take().as_deref().map(parse_duration).transpose();
                ReplyEnd::Failed(StubFailure {
                    error: self.error.take().unwrap_or_else(|| format!("the scenario answered {cause}")),
                    is_final: self.r#final.take().unwrap_or(false),
                    retry_after: retry_after.map_err(|error| error.to_string())?,
                    cause,
                })
            }
            (None, Some(AnsweredOutcome::Skipped)) => ReplyEnd::Skipped,
            (None, Some(AnsweredOutcome::Investigate)) => ReplyEnd::Investigate,
            (None, _) => ReplyEnd::Completed,
        };
        let reply = StubReply { result, end, status: self.status.take() };
        if reply.status.is_some_and(|status| !(200..300).contains(&status) || reply.failure().is_some()) {
            return Err("status is for a success, from 200 to 299; for a failure, write fail = \"http-404\"".into());
        }
        if reply.http_status().is_some_and(|status| !(300..600).contains(&status)) {
            return Err("a failure's HTTP status is from 300 to 599; for a success, write status".into());
        }
        let columns = self.columns.take().unwrap_or_default();
        Ok(WrittenAnswer { name, reply, columns, when: self.when.take(), times: self.times.take() })
    }

    /// What is left belongs to another kind of step.
    fn strays(&self) -> [(bool, &'static str); 9] {
        let commands = [&self.run, &self.expect].iter().any(|own| own.is_some());
        let others = [&self.calls, &self.advance, &self.sql, &self.select].iter().any(|own| own.is_some());
        let results = self.result.is_some() || self.json.is_some() || self.columns.is_some() || self.outcome.is_some();
        [
            (commands || others || self.file.is_some() || self.deliver.is_some(), KINDS),
            (
                results || self.status.is_some() || self.fail.is_some() || self.when.is_some() || self.times.is_some(),
                "result, json, columns, outcome, status, fail, when and times are for answer",
            ),
            (
                self.error.is_some() || self.r#final.is_some() || self.retry_after.is_some(),
                "error, final and retry_after are for an answer with fail",
            ),
            (self.r#as.is_some() || self.refused.is_some(), "as and refused are for run and expect"),
            (self.that.is_some(), "that is for a command that succeeds, calls, select, and a request"),
            (self.text.is_some() || self.name.is_some(), "text and name are for file"),
            (self.listener.is_some() || self.headers.is_some(), "listener and headers are for file and deliver"),
            (self.visa.is_some() || self.queue_type.is_some(), "visa and queue_type are for a Visa item"),
            (self.access_group.is_some(), "access_group is for sql and select"),
        ]
    }
}

/// A cause may be any word, but one that is nearly a cause of batchq's would not be treated as that is.
fn require_spelling(cause: &str) -> Result<(), String> {
    const CAUSES: &str = "http-503 http-timeout http-unreachable http-auth sql-error sql-unavailable sql-conflict \
        command-failed command-timeout mail-not-sent jms-unreachable jms-rejected repository-unavailable file-exists";
    let shape = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "0");
    let distances =
        CAUSES.split(' ').map(|known| (strsim::osa_distance(&shape(cause).to_lowercase(), &shape(known)), known));
    match distances.min() {
        Some((0..=2, known)) if shape(cause) != shape(known) => {
            Err(format!("'{cause}' is not a cause such as {known}"))
        }
        _ => Ok(()),
    }
}

pub fn schema() -> Value {
    crate::config::schema::of::<WrittenScenario>()
}
