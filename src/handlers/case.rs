//! The `case` handler: it opens a case of a user's own type, or takes an action on one.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{HandlerInput, JudgedAnswer, Setting, kind::HandlerImpl};
use crate::{
    config::CaseHandler,
    engine::{BATCH, Claimed, Failure, Outcome, Work},
    model::CaseId,
    rules::Shape,
};

#[async_trait]
impl HandlerImpl for CaseHandler {
    fn batch_size(&self) -> usize {
        BATCH
    }

    /// An event that comes early waits, and its place among the others matters.
    fn commits_with_outcomes(&self, setting: Setting<'_>) -> bool {
        self.act.is_none() && !setting.is_judged()
    }

    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        let Self { name, act, .. } = self;
        let does = act.as_ref().map_or("opens".into(), |action| format!("takes {action} on"));
        Ok((format!("{does} a case of {name}, and commits with its record"), Shape::of(["case"])))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        Ok(json!({ "case": self.name, "act": self.act, "data": self.data_for(setting, input)? }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let Self { name, act, .. } = self;
        let data = all.iter().map(|input| self.data_for(setting, *input)).collect::<Result<Vec<_>, _>>()?;
        let api = work.apis()?.cases;
        let delivered = match act {
            // A flow's call may not act, so these are records.
            Some(_) => {
                let events = setting.records.iter().zip(data).collect();
                api.act(work.tx().await?, self, events).await?
            }
            None => {
                let by: Vec<_> = match setting.records {
                    [] => all.iter().map(|input| format!("call {}", input.identity())).collect(),
                    records => records.iter().map(Claimed::title).collect(),
                };
                let cases = by.into_iter().zip(data).map(|(by, data)| api.prepare(name, by, data)).collect();
                api.open(work.tx().await?, name, cases).await?
            }
        };
        let judged = |(input, (outcome, case)): (&HandlerInput, (Outcome, Option<CaseId>))| match case {
            Some(case) => setting.judge(*input, JudgedAnswer::new(outcome, json!({ "case": case }))),
            None => JudgedAnswer::new(outcome, Value::Null),
        };
        let answers: Vec<_> = all.iter().zip(delivered).map(judged).collect();
        if setting.is_judged() && answers.iter().any(JudgedAnswer::has_failed) {
            work.roll_back();
        }
        Ok(answers)
    }
}

impl CaseHandler {
    fn data_for(&self, setting: Setting, input: HandlerInput) -> Result<Value, Failure> {
        match &self.data {
            Some(data) => Ok(data.value(&setting.scope(input))?),
            None => Ok(input.parsed()),
        }
    }
}
