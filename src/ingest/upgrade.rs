//! A case that release 0.1 left as it committed a load. Only the flow's settings tell whether that may be done again.

use anyhow::{Result, ensure};

use super::{progress::Commit, run::IngestRunner};
use crate::{
    config::{FlowConfig, TableOperation},
    flows::MAY_DOUBLE,
    store::DbQuestion,
};

/// Fails if loading the case's files again could double their rows.
pub async fn allow_reload(run: &mut IngestRunner<'_>, flow: &FlowConfig) -> Result<()> {
    if run.case.progress.commit != Commit::Perhaps {
        return Ok(());
    }
    let config = &run.listener.config;
    let group = config.group_of(flow);
    let database = run.flows.library.database(group).await?;
    if config.flows_of(flow).iter().any(|part| part.operation == TableOperation::Insert && part.key.is_empty()) {
        // Where the rows commit with the case, it would say so.
        let is_stricter = database.db.read().await?.ask(DbQuestion::IsStricter).await?;
        ensure!(database.is_own && !is_stricter, MAY_DOUBLE);
    }
    run.case.progress.commit = Commit::No;
    Ok(())
}
