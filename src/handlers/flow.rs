//! The `flow` handler: each payload is one row of a flow.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{HandlerInput, JudgedAnswer, Setting, kind::HandlerImpl};
use crate::{
    config::{Config, TargetKind},
    engine::{BATCH, Failure, Origin, Outcome, Work},
    rules::Shape,
};

/// Each row's file is synced while the records' transaction is open.
const FILES_AT_ONCE: usize = 8;

pub struct Feeder {
    name: String,
    batch_size: usize,
    called_groups: Vec<Option<String>>,
}

impl Feeder {
    pub fn new(config: &Config, name: String) -> Self {
        let flows = config.flows.get(&name).map(|flow| config.flows_from(flow, None)).unwrap_or_default();
        let calls = flows.iter().flat_map(|(flow, _)| flow.calls());
        let files = flows.iter().flat_map(|(flow, _)| &flow.to).filter(|to| matches!(to.kind, TargetKind::File(_)));
        let calls_out = calls.filter(|call| call.handler.kind.calls_out()).map(|call| call.at_once).max();
        let limits = files.map(|_| FILES_AT_ONCE).chain(calls_out);
        let groups =
            flows.iter().flat_map(|(flow, group)| flow.calls().map(|call| call.access_group.as_deref().or(*group)));
        let called_groups = groups.map(|group| group.map(Into::into)).collect();
        Self { name, batch_size: limits.fold(BATCH, usize::min), called_groups }
    }
}

#[async_trait]
impl HandlerImpl for Feeder {
    fn batch_size(&self) -> usize {
        self.batch_size
    }

    fn called_groups(&self) -> &[Option<String>] {
        &self.called_groups
    }

    /// The flow has a check of its own.
    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        Ok((format!("takes each record through flow {}", self.name), Shape::UNKNOWN))
    }

    fn show(&self, _: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        Ok(json!({ "flow": self.name, "row": row(&input) }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let origin = |input: &HandlerInput| Origin {
            id: input.id,
            name: input.identity(),
            key: input.key.map(Into::into),
            attempt: input.attempt,
        };
        let rows = all.iter().map(|input| (origin(input), row(input))).collect();
        let ends = work.apis()?.flows.run(work, &self.name, setting.group, rows).await?;
        let mut answers = Vec::new();
        for (input, (outcome, row)) in all.iter().zip(ends) {
            let was_rejected = matches!(outcome, Outcome::Failed(_));
            let answer = setting.judge(*input, JudgedAnswer::new(outcome, row));
            if setting.is_judged() && !was_rejected && answer.has_failed() {
                work.roll_back();
            }
            answers.push(answer);
        }
        Ok(answers)
    }
}

/// A Batch Job's is the one that its select gave.
fn row(input: &HandlerInput) -> Value {
    let mut payload = input.parsed();
    payload.get_mut("row").filter(|_| input.has_row).map(Value::take).unwrap_or(payload)
}
