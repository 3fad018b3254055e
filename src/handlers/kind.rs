//! What a kind of handler is.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::{HandlerInput, JudgedAnswer, Setting};
use crate::{
    engine::{Failure, Outcome, Work},
    rules::Shape,
};

#[async_trait]
pub trait HandlerImpl: Send + Sync {
    fn batch_size(&self) -> usize {
        1
    }

    /// The access groups in which it makes calls of its own. `None` stands for the one that it runs in.
    fn called_groups(&self) -> &[Option<String>] {
        &[]
    }

    /// Whether it deals with [followers](crate::engine::Handler::followers).
    fn takes_followers(&self, _setting: Setting<'_>) -> bool {
        false
    }

    /// See [`Handler::commits_with_outcomes`](crate::engine::Handler::commits_with_outcomes).
    fn commits_with_outcomes(&self, _setting: Setting<'_>) -> bool {
        false
    }

    /// Says what it runs and whether a crash can repeat it, and gives what is known of its result. It runs nothing.
    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)>;

    /// What it would run or send, without secrets.
    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure>;

    /// Gives a judged answer for the first input, or for more. It keeps to [`Work::timeout`] itself.
    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>>;

    /// Runs it and undoes it.
    async fn rehearse(&self, _: Setting<'_>, _: &[HandlerInput<'_>], _limit: Duration) -> Result<Vec<Outcome>> {
        bail!("only SQL can be rolled back")
    }
}
