//! The `case` handler: it opens a case of a user's own type, or takes an action on one.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    input::HandlerInput,
    judge::JudgedAnswer,
    kind::{HandlerImpl, Setting},
};
use crate::{
    config::CaseHandler,
    engine::{BATCH, Claimed, Failure, Outcome, Work},
    model::CaseId,
    rules::Shape,
};

pub struct CaseOpener {
    pub config: CaseHandler,
    /// A condition that fails one record must undo that one alone.
    pub is_judged: bool,
}

#[async_trait]
impl HandlerImpl for CaseOpener {
    fn batch_size(&self) -> usize {
        if self.is_judged { 1 } else { BATCH }
    }

    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        let CaseHandler { name, act, .. } = &self.config;
        let does = act.as_ref().map_or("opens".into(), |action| format!("takes {action} on"));
        let names = Shape::nothing().with("result", Shape::of(["case"])).with("response", Shape::nothing());
        Ok((format!("{does} a case of {name}, and commits with its record"), names))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        Ok(json!({ "case": self.config.name, "act": self.config.act, "data": self.data(setting, input)? }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let by = all.iter().map(|input| format!("call {}", input.identity())).collect();
        let opened = self.open(work, by, self.all_data(setting, all)?).await?;
        Ok(self.judged(setting, work, all, opened))
    }

    async fn run(&self, setting: Setting<'_>, work: &mut Work, records: &[Claimed]) -> Result<Vec<JudgedAnswer>> {
        let inputs = Vec::from_iter(records.iter().map(HandlerInput::from));
        let name = &self.config.name;
        let data = self.all_data(setting, &inputs)?;
        let delivered = match &self.config.act {
            Some(action) => {
                let api = work.apis()?.cases;
                let events = records.iter().zip(data).collect();
                api.act(work.tx().await?, name, action, self.config.data.is_some(), events).await?
            }
            None => self.open(work, records.iter().map(Claimed::title).collect(), data).await?,
        };
        Ok(self.judged(setting, work, &inputs, delivered))
    }
}

impl CaseOpener {
    async fn open(&self, work: &mut Work, by: Vec<String>, data: Vec<Value>) -> Result<Vec<(Outcome, Option<CaseId>)>> {
        let (api, name) = (work.apis()?.cases, &self.config.name);
        let all = by.into_iter().zip(data).map(|(by, data)| api.prepare(name, by, data)).collect();
        api.open(work.tx().await?, name, all).await
    }

    fn judged(
        &self,
        setting: Setting,
        work: &mut Work,
        inputs: &[HandlerInput],
        delivered: Vec<(Outcome, Option<CaseId>)>,
    ) -> Vec<JudgedAnswer> {
        let judged = |(input, (outcome, case)): (&HandlerInput, (Outcome, Option<_>))| match case {
            Some(case) => setting.judge.judge(*input, JudgedAnswer::new(outcome, json!({ "case": case }))),
            None => JudgedAnswer::new(outcome, Value::Null),
        };
        let answers: Vec<_> = inputs.iter().zip(delivered).map(judged).collect();
        if self.is_judged && answers.iter().any(|answer| matches!(answer.outcome, Outcome::Failed(_))) {
            work.roll_back();
        }
        answers
    }

    fn all_data(&self, setting: Setting, inputs: &[HandlerInput]) -> Result<Vec<Value>, Failure> {
        inputs.iter().map(|input| self.data(setting, *input)).collect()
    }

    fn data(&self, setting: Setting, input: HandlerInput) -> Result<Value, Failure> {
        match &self.config.data {
            Some(data) => Ok(data.value(&setting.scope(input))?),
            None => Ok(serde_json::from_str(input.payload).unwrap_or_default()),
        }
    }
}
