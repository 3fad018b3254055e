//! The end of a run, of which its flow's `on_completed` or `on_failed` queue is told.

use anyhow::Result;
use serde_json::json;

use super::case::{self, FlowCase};
use crate::{
    config::Config,
    engine::{Destination, EngineTx, NewRecord},
    model::{CaseId, CaseStatus, mask_json},
};

/// In the transaction that ends the run.
pub async fn announce(tx: &mut EngineTx, config: &Config, run: &FlowCase) -> Result<()> {
    let FlowCase { id, name, status, error, progress, .. } = run;
    let queue = config.flows.get(name).and_then(|flow| match status {
        CaseStatus::Completed => flow.on_completed.clone(),
        CaseStatus::Failed => flow.on_failed.clone(),
        _ => None,
    });
    let Some(queue) = queue else { return Ok(()) };
    let mut notice = json!({
        "case": id, "flow": name, "status": status, "error": error, "date": progress.date,
        "parameters": progress.parameters, "read": progress.counts.read, "rejected": progress.counts.rejected,
    });
    mask_json(&mut notice["error"]);
    let to = Destination::messages(config, queue, &id.to_string());
    let notice = NewRecord::new(None, notice.to_string());
    match status {
        CaseStatus::Completed => tx.enqueue_after_records(&to, notice, *id).await,
        _ => tx.enqueue(&to, vec![notice]).await.map(drop),
    }
}

/// Fails a run that nothing is left to move on.
pub async fn abandon(tx: &mut EngineTx, config: &Config, run: CaseId, error: Option<String>) -> Result<()> {
    let Some(mut case) = FlowCase::find(tx, run).await?.filter(|case| !case.status.is_resolved()) else {
        return Ok(());
    };
    (case.status, case.error) = (CaseStatus::Failed, error);
    case::save(tx, &mut case).await?;
    announce(tx, config, &case).await
}
