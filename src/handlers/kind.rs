//! What a kind of handler is.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::{
    input::HandlerInput,
    judge::{Judge, JudgedAnswer},
};
use crate::{
    config::AccessGroup,
    engine::{Claimed, Failure, Work},
    outside::AccessGroups,
    rules::{Scope, Shape},
};

#[async_trait]
pub trait HandlerImpl: Send + Sync {
    fn batch_size(&self) -> usize {
        1
    }

    /// Whether it deals with [followers](crate::engine::Handler::followers).
    fn takes_followers(&self, _setting: Setting<'_>) -> bool {
        false
    }

    /// Says what it runs and whether a crash can repeat it, and gives the names that it adds for conditions. It runs nothing.
    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)>;

    /// What it would run or send, without secrets.
    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure>;

    /// Gives a judged answer for the first input, or for more. It keeps to [`Work::timeout`] itself.
    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>>;

    /// The same for records, of which there is at least one. A kind may need more of them than an input has.
    async fn run(&self, setting: Setting<'_>, work: &mut Work, records: &[Claimed]) -> Result<Vec<JudgedAnswer>> {
        let inputs: Vec<_> = records.iter().map(HandlerInput::from).collect();
        self.call(setting, work, &inputs).await
    }

    /// Runs it and undoes it.
    async fn rehearse(
        &self,
        _setting: Setting<'_>,
        _inputs: &[HandlerInput<'_>],
        _limit: Duration,
    ) -> Result<Vec<JudgedAnswer>> {
        bail!("only SQL can be rolled back")
    }
}

/// What a handler runs in.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub groups: &'a AccessGroups,
    pub group: Option<&'a str>,
    pub settings: Option<&'a AccessGroup>,
    pub judge: Judge<'a>,
    /// The result is judged or passed on, so it must be whole, and outlive a crash.
    pub needs_result: bool,
}

impl<'a> Setting<'a> {
    pub fn scope(&self, input: HandlerInput) -> Scope<'a> {
        input.scope(self.judge.zone, self.judge.calendars)
    }
}
