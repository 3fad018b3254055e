//! A case that an earlier release left as it committed a load of its own, without a flow run.

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{progress::Commit, run::Run};
use crate::{
    config::{FlowConfig, Operation},
    engine::Failure,
    flows::{MAY_DOUBLE, load::Changes},
    model::IngestStage,
    outside::{Book, ReceiptId},
    store::DbQuestion,
};

/// Finds out how that load ended. True if it had committed, which the case then shows.
pub async fn has_loaded(run: &mut Run<'_>, flow: &FlowConfig) -> Result<bool> {
    if run.case.progress.commit != Commit::Perhaps && !run.case.progress.has_receipt {
        return Ok(false);
    }
    let config = &run.listener.config;
    let group = config.group_of(flow);
    let database = run.flows.library.database(group).await?;
    let book = if run.case.progress.has_receipt { database.book().await } else { Ok(None) };
    if book.as_ref().is_err_and(|error| error.downcast_ref::<Failure>().is_some_and(|failure| failure.is_excused)) {
        // A case waits for the receipts' table however long that takes.
        run.case.progress.outage_since = None;
    }
    match book? {
        Some(book) if has_receipts(run, &book).await? => return Ok(true),
        Some(_) => {}
        None => {
            let appends =
                config.flows_of(flow).iter().any(|part| part.operation == Operation::Insert && part.key.is_empty());
            if appends && run.case.progress.commit == Commit::Perhaps {
                // Where the rows commit with the case, it would say so.
                let is_stricter = database.db.read().await?.ask(DbQuestion::IsStricter).await?;
                ensure!(database.is_own && !is_stricter, MAY_DOUBLE);
            }
        }
    }
    run.case.progress.commit = Commit::No;
    run.case.progress.has_receipt = false;
    Ok(false)
}

/// Each holds one number: which files were loaded, then the rows read, rejected, inserted, updated and deleted.
async fn has_receipts(run: &mut Run<'_>, book: &Book) -> Result<bool> {
    let ids: [_; 6] = std::array::from_fn(|number| ReceiptId::of_case(run.case.id, "load", number as i64));
    let found = book.find_settled(run.work, &ids).await?;
    if found.is_empty() {
        return Ok(false);
    }
    let [files, read, rejected, inserted, updated, deleted] =
        ids.map(|id| found.get(&id).map_or(0, |receipt| receipt.changed));
    let (now, progress) = (run.now(), &mut run.case.progress);
    let digests = Vec::from_iter(progress.contents.iter().map(|content| &content.digest));
    let digest = Sha256::digest(json!(digests).to_string());
    ensure!(
        files == digest.iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte)),
        "the files have been loaded as they were, and these are others; put those back, and send these as a new delivery"
    );
    progress.enter(IngestStage::Stage, now);
    progress.count(read, rejected);
    progress.enter(IngestStage::Load, now);
    progress.committed(Changes { inserted, updated, deleted }, now);
    Ok(true)
}
