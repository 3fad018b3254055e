//! The `case` handler: it opens a case of a user's own type, or takes an action on one.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    input::Input,
    judge::Answer,
    kind::{Kind, Setting},
};
use crate::{
    config::CaseHandler,
    engine::{BATCH, Claimed, Failure, Outcome, Work},
    rules::Shape,
};

pub struct Opener {
    pub config: CaseHandler,
    /// A condition that fails one record must undo that one alone.
    pub is_judged: bool,
}

#[async_trait]
impl Kind for Opener {
    fn batch_size(&self) -> usize {
        if self.is_judged { 1 } else { BATCH }
    }

    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        let CaseHandler { name, act, .. } = &self.config;
        let does = act.as_ref().map_or("opens".into(), |action| format!("takes {action} on"));
        let names = Shape::nothing().with("result", Shape::of(["case"])).with("response", Shape::nothing());
        Ok((format!("{does} a case of {name}, and commits with its record"), names))
    }

    fn show(&self, setting: Setting<'_>, input: Input<'_>) -> Result<Value, Failure> {
        Ok(json!({ "case": self.config.name, "act": self.config.act, "data": self.data(setting, input)? }))
    }

    async fn run(&self, setting: Setting<'_>, work: &mut Work, _: &Claimed, all: &[Claimed]) -> Result<Vec<Answer>> {
        let records = all
            .iter()
            .map(|record| Ok((record, self.data(setting, record.into())?)))
            .collect::<Result<_, Failure>>()?;
        let desk = work.desk.clone().context("this node runs no cases")?;
        let delivered = desk.deliver(work.tx().await?, &self.config.name, self.config.act.as_deref(), records).await?;
        let judged = |(record, (outcome, case)): (&Claimed, (Outcome, Option<_>))| match case {
            Some(case) => setting.judge.judge(record.into(), Answer::new(outcome, json!({ "case": case }))),
            None => Answer::new(outcome, Value::Null),
        };
        let answers: Vec<_> = all.iter().zip(delivered).map(judged).collect();
        if self.is_judged && answers.iter().any(|answer| matches!(answer.outcome, Outcome::Failed(_))) {
            work.roll_back();
        }
        Ok(answers)
    }
}

impl Opener {
    fn data(&self, setting: Setting, input: Input) -> Result<Value, Failure> {
        match &self.config.data {
            Some(data) => Ok(data.value(&setting.scope(input))?),
            None => Ok(serde_json::from_str(input.payload).unwrap_or_default()),
        }
    }
}
