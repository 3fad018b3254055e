//! The Stage and Load stages of a case whose files go through a flow.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::progress::Commit;
use super::run::{Interruption, Run, engine};
use crate::config::{FlowConfig, Operation};
use crate::engine::{Failure, cases};
use crate::files::Input;
use crate::flows::{
    PATIENCE,
    load::{Changes, Delivery, Load, Meter, Source},
};
use crate::model::IngestStage;
use crate::outside::{Book, Database, ReceiptId};
use crate::store::{Dialect, Hold, is_outage};

/// Each file comes with the count that its manifest gives it.
pub async fn load(run: &mut Run<'_>, process_type: &str, files: Vec<(Input, Option<i64>)>) -> Result<()> {
    let (listener, config) = (run.listener, &run.listener.config);
    let flow = listener.flow(process_type)?;
    let (parts, url) = (config.flows_of(flow), config.database_of(flow));
    let source =
        |(input, expected): (Input, _)| Ok(Source { flow: config.flow_for(flow, &input.name)?, input, expected });
    let mut sources = files.into_iter().map(source).collect::<Result<Vec<_>, String>>().map_err(anyhow::Error::msg)?;
    sources.sort_by_key(|source| source.flow);
    let delivery = Delivery { sources, expected: run.case.progress.expected, tolerance: flow.tolerance };

    if !flow.is_plain() {
        return super::flow::load(run, process_type, flow, delivery).await;
    }
    ensure!(
        !delivery.sources.is_empty() || run.case.progress.flow_run.is_none(),
        "its run has begun with steps that the flow no longer has; put them back"
    );
    let database = run.flows.library.database(config.group_of(flow)).await?;
    if run.case.progress.commit == Commit::Perhaps
        && run.case.progress.has_receipt
        && recover(run, &database, flow).await?
    {
        return run.save().await;
    }
    run.clear_rejects().await?;
    run.enter(if flow.staging { IngestStage::Stage } else { IngestStage::Load }).await?;
    let formats =
        parts.iter().map(|part| (*part, run.flows.format(process_type, part, &listener.settings.format))).collect();
    let mut load =
        Load::of_flows(url, config.zone_of(config.group_of(flow)), config.node_timeout.max(PATIENCE), formats).await?;
    let with_case = database.is_own && load.can_include().await?;
    let has_receipt = !with_case && database.receipts.is_some();
    if has_receipt && run.case.error.is_some() {
        // A case that waits for the receipts' table must not stage its rows anew at each look.
        book(run, &database).await?;
    }
    let would_repeat = parts.iter().any(|part| part.operation == Operation::Insert && part.key.is_empty());
    let is_known = with_case || run.case.progress.commit != Commit::Perhaps;
    ensure!(
        is_known || !would_repeat,
        "without a key its rows could be inserted twice; look at the table, and retry only if they are missing"
    );
    let meter = Arc::new(Meter::default());
    let mut unstaged = Some(delivery);
    if let Some(delivery) = unstaged.take_if(|_| flow.staging) {
        run.reporting(&meter, load.read(delivery, meter.clone(), false)).await?;
    }

    let staged = meter.rejected();
    let before = std::mem::replace(&mut run.case.progress.commit, Commit::Perhaps);
    run.case.progress.has_receipt = has_receipt;
    run.enter(IngestStage::Load).await?;
    let _announced = database.is_own.then(|| run.work.db().announce(Hold::Busy, run.now()));
    let written = write(run, &mut load, &database, unstaged, &meter).await;
    load.refusals.rows.iter().for_each(|refusal| meter.reject(refusal));
    if let Some(stage) = run.case.progress.stages.last_mut() {
        (stage.read, stage.rejected) = (if flow.staging { 0 } else { meter.read() }, meter.rejected() - staged);
    }
    let (changes, book) = match written {
        Ok(written) => written,
        Err(error) => {
            drop(load);
            run.case.progress.commit = before;
            if !error.is::<Interruption>() {
                run.save_rejects(&meter).await?;
            }
            return Err(error);
        }
    };
    if with_case {
        let mut loaded = run.case.progress.clone();
        loaded.committed(changes, run.now());
        load.include(cases::SET_PROGRESS, &[&serde_json::to_string(&loaded)?, &run.case.id.to_string()]).await?;
        load.include_rejects(run.case.id, &meter.take_rejects()).await?;
    } else if book.is_some() {
        // After a crash the receipt spares the load, which then cannot find them again.
        run.save_rejects(&meter).await?;
    }
    match load.commit().await {
        // Whether it committed is then in the case, which the next run reads.
        Err(error) if is_outage(&error) && with_case => return Err(engine(error)),
        Err(error) if !is_outage(&error) => {
            run.case.progress.commit = before;
            return Err(error);
        }
        other => other?,
    }
    book.iter().for_each(Book::note_use);
    run.case.progress.committed(changes, run.work.db().now());
    run.save_rejects(&meter).await
}

/// Writes the rows, and leaves only the commit to do.
async fn write(
    run: &mut Run<'_>,
    load: &mut Load,
    database: &Database,
    unstaged: Option<Delivery>,
    meter: &Arc<Meter>,
) -> Result<(Changes, Option<Book>)> {
    let book = if run.case.progress.has_receipt { book(run, database).await? } else { None };
    // SQLite has one writer, so the case cannot be saved while the load holds that same database.
    let can_save = !database.is_own || database.db.dialect() != Dialect::Sqlite;
    load.lock(run.work).await?;
    let changes = match unstaged {
        None => load.apply().await?,
        Some(delivery) if can_save => run.reporting(meter, load.read(delivery, meter.clone(), true)).await?,
        Some(delivery) => load.read(delivery, meter.clone(), true).await?,
    };
    load.judge()?;
    run.confirm_reading().await?;
    if let Some(book) = &book {
        let rejected = meter.rejected() + load.refusals.rows.len() as i64;
        let facts = [files_digest(run), meter.read(), rejected, changes.inserted, changes.updated, changes.deleted];
        for (id, fact) in receipts(run).iter().zip(facts) {
            load.include_receipt(book, id, fact).await?;
        }
    }
    // A node that has taken the case over cannot get the tables' lock before the commit, so this check holds until then.
    run.confirm_claim().await?;
    Ok((changes, book))
}

/// A case waits for the receipts' table however long that takes.
async fn book(run: &mut Run<'_>, database: &Database) -> Result<Option<Book>> {
    let book = database.book().await;
    if book.as_ref().is_err_and(|error| error.downcast_ref::<Failure>().is_some_and(|failure| failure.is_excused)) {
        run.case.progress.outage_since = None;
    }
    book
}

/// Each holds one number: which files were loaded, then the rows read, rejected, inserted, updated and deleted.
fn receipts(run: &Run<'_>) -> [ReceiptId; 6] {
    std::array::from_fn(|number| ReceiptId::of_case(run.case.id, "load", number as i64))
}

fn files_digest(run: &Run<'_>) -> i64 {
    let files = Vec::from_iter(run.case.progress.contents.iter().map(|content| &content.digest));
    Sha256::digest(json!(files).to_string()).iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte))
}

/// Finds out how a load ended that was cut off. True if it had committed.
async fn recover(run: &mut Run<'_>, database: &Database, flow: &FlowConfig) -> Result<bool> {
    // It may have to wait for the tables, as a load does.
    run.enter(IngestStage::Load).await?;
    let ids = receipts(run);
    let book = book(run, database).await?;
    let found = match &book {
        Some(book) => book.find_settled(run.work, &ids).await?,
        None => HashMap::new(),
    };
    run.case.progress.enter(IngestStage::Check, run.work.db().now());
    if found.is_empty() {
        run.case.progress.commit = if book.is_some() { Commit::No } else { Commit::Perhaps };
        return Ok(false);
    }
    let [files, read, rejected, inserted, updated, deleted] =
        ids.map(|id| found.get(&id).map_or(0, |receipt| receipt.changed));
    ensure!(
        files == files_digest(run),
        "the files have been loaded as they were, and these are others; put those back, and send these as a new delivery"
    );
    let (now, progress) = (run.now(), &mut run.case.progress);
    progress.enter(if flow.staging { IngestStage::Stage } else { IngestStage::Load }, now);
    if let Some(stage) = progress.stages.last_mut() {
        (stage.read, stage.rejected) = (read, rejected);
    }
    progress.enter(IngestStage::Load, now);
    progress.committed(Changes { inserted, updated, deleted }, now);
    Ok(true)
}
