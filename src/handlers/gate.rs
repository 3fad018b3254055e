//! Waiting for an access group's limits, inside a record or a run.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::sleep;

use crate::engine::{
    Transcript,
    limits::{CallGate, Permit},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Says meanwhile what it waits for, and gives up at an error from `is_wanted`.
pub async fn enter<F: Future<Output = Result<()>>>(
    gate: &CallGate,
    wanted: usize,
    transcript: &Arc<Transcript>,
    is_wanted: impl Fn() -> F,
) -> Result<Vec<Permit>> {
    let mut has_waited = false;
    let watch = async {
        loop {
            sleep(LOOK_EVERY).await;
            has_waited = true;
            transcript.doing(format!("waiting {}", gate.waited_for()));
            is_wanted().await?;
        }
    };
    let permits = tokio::select! {
        permits = gate.enter(wanted) => permits?,
        unwanted = watch => return unwanted,
    };
    if has_waited {
        transcript.doing(String::new());
    }
    Ok(permits)
}
