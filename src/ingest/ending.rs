//! The Clean-up and Error stages: put the files away, resolve the case, and tell whoever must know.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::{
    case_files::CaseFiles,
    contents,
    inventory::Inventory,
    line,
    listener::FileListener,
    mail,
    progress::{Commit, Ingestion},
    run::{IngestRunner, engine},
    taken,
};
use crate::{
    config::{Config, Disposal, ListenerKind},
    engine::{Destination, EngineTx, NewRecord, cluster::nodes},
    flows,
    listeners::arrivals,
    model::{CaseStatus, IngestStage, QueueName, counted, mask_json},
    outside::folder::{FileName, Version},
};

pub async fn clean_up(run: &mut IngestRunner<'_>) -> Result<()> {
    run.files().blocking(|files| put_away(files, true)).await??;
    settle_copies(run, true).await?;
    run.case.error = None;
    let is_left = run.listener.disposal(true) == Disposal::Leave;
    let left = if is_left { run.files().blocking(left_behind).await? } else { None };
    let archived = run.files().blocking(archived).await?;
    let id = run.case.id;
    let source = run.case.progress.source.clone();
    taken::watch(run.begin().await?, id, &source, &archived).await.map_err(engine)?;
    finish(run, left).await
}

/// The data files that are now in the archive. A move may change a file's time, but not its size.
fn archived(CaseFiles { listener, case, .. }: &CaseFiles) -> Vec<(FileName, Version)> {
    let is_moved = listener.disposal(true) == Disposal::Move;
    let Some(archive) = listener.destination(case.id, true).filter(|_| is_moved) else { return Vec::new() };
    let is_manifest =
        |name: &FileName| listener.common.kind == ListenerKind::Manifest && *name == case.progress.arrival;
    let data =
        case.progress.files.iter().filter(|file| !is_manifest(&file.name) && !file.name.as_str().ends_with(".tok"));
    let moved = data.filter_map(|file| {
        let now = archive.inspect(&file.name).ok()??;
        Some((file.name.clone(), if now.size == file.version.size { now } else { file.version }))
    });
    moved.collect()
}

/// Notes where the files are that only this host has.
async fn settle_copies(run: &mut IngestRunner<'_>, succeeded: bool) -> Result<()> {
    if run.listener.downloads.is_some() {
        let kept = run.files().blocking(move |files| files.settle_copies(succeeded)).await??;
        run.case.progress.kept_in = kept.map(|folder| format!("{}:{}", nodes::host(), folder.display()));
    }
    Ok(())
}

/// Also ends a cancelled case. A file that cannot be moved adds to the case's error, and does not replace it.
pub async fn fail(run: &mut IngestRunner<'_>) -> Result<()> {
    if run.case.progress.files.is_empty() {
        run.case.progress.files = Inventory::take(run.listener, &run.case, run.now()).await?.files;
        run.save().await?;
    }
    // After a failed clean-up the files stay where they are, for its retry.
    let is_loaded = run.case.progress.commit == Commit::Yes;
    let moving = !is_loaded && run.listener.disposal(false) != Disposal::Leave;
    let moved = if moving { run.files().blocking(|files| put_away(files, false)).await.flatten() } else { Ok(()) };
    let kept = if is_loaded { Ok(()) } else { settle_copies(run, false).await };
    if let Some(error) = moved.as_ref().err().or(kept.as_ref().err()) {
        let first = run.case.error.take().map(|first| format!("{first}; and ")).unwrap_or_default();
        run.case.error = Some(format!("{first}{error:#}"));
    }
    let is_only_here =
        run.files().blocking(|files| matches!(files.kept(&files.case.progress.arrival), Ok(Some(_)))).await?;
    let progress = &mut run.case.progress;
    let gone = moving && moved.is_ok() && progress.files.iter().any(|file| file.name == progress.arrival);
    progress.set_aside |= gone || is_only_here;
    let left = run.files().blocking(left_behind).await?;
    finish(run, left).await
}

/// The version of a case's arrival that is still in the listener's folder, and must open no other case.
fn left_behind(CaseFiles { listener, case, .. }: &CaseFiles) -> Option<Version> {
    if case.progress.set_aside {
        return None;
    }
    let taken = case.progress.arrival_left();
    match (listener.folder.listed(&case.progress.arrival), listener.folder.inspect(&case.progress.arrival)) {
        (_, Ok(Some(now))) if taken.is_some_and(|taken| taken != now) => taken,
        (Ok(listed), _) => listed,
        (Err(_), _) => taken,
    }
}

fn put_away(files: &CaseFiles, succeeded: bool) -> Result<()> {
    let CaseFiles { listener, case, .. } = files;
    let to = listener.destination(case.id, succeeded);
    for file in case.progress.files.iter().filter(|_| listener.disposal(succeeded) != Disposal::Leave) {
        files.folder(file.set_aside).dispose(&file.name, file.version, to.as_ref())?;
    }
    if case.progress.retried || !listener.folder.is_remote() {
        listener.error_folder(case.id).remove_if_empty();
    }
    Ok(())
}

async fn finish(run: &mut IngestRunner<'_>, left_behind: Option<Version>) -> Result<()> {
    let listener = run.listener;
    let mut case = run.case.clone();
    let tx = run.begin().await?;
    resolve(tx, &listener.config, Some(&**listener), &mut case, left_behind).await.map_err(engine)?;
    notify(tx, listener, &case).await.map_err(engine)?;
    run.work.checkpoint().await.map_err(engine)
}

/// Without its listener, all of the case's targets count as written.
pub async fn resolve(
    tx: &mut EngineTx,
    config: &Config,
    listener: Option<&FileListener>,
    case: &mut Ingestion,
    left_behind: Option<Version>,
) -> Result<()> {
    if case.status != CaseStatus::Cancelled {
        case.status =
            if case.progress.stage == IngestStage::Error { CaseStatus::Failed } else { CaseStatus::Completed };
    }
    case.progress.enter(IngestStage::Done, tx.now());
    case.progress.wait = None;
    case.progress.awaited.clear();
    case.progress.had_effects = case.progress.has_effects(tx).await?;
    let mut unwritten = Vec::new();
    if let Some(run) = case.progress.flow_run {
        flows::abandon(tx, config, run, case.error.clone()).await?;
        let run = case.progress.run(tx).await?;
        if let Some(calls) = run.as_ref().and_then(flows::unfinished_calls) {
            calls.mention_in(&mut case.error);
        }
        if let Some(listener) = listener {
            let written = run.map(|run| run.progress.written()).unwrap_or_default();
            unwritten = listener.unwritten(case.progress.process_type.as_deref(), &written);
        }
    }
    case.save(tx).await?;
    if case.progress.had_effects {
        line::note_loads(tx, case.id, &unwritten).await?;
    } else {
        contents::forget(tx, case.id).await?;
    }
    line::leave(tx, case.id).await?;
    let left_behind = left_behind.as_ref().map(serde_json::to_string).transpose()?;
    arrivals::release(tx, &case.progress.source, case.progress.arrival.as_str(), case.id, left_behind).await?;
    Ok(())
}

/// The notices are records, so they commit with the case, are retried, and show among the failures if they fail.
pub async fn notify(tx: &mut EngineTx, listener: &FileListener, case: &Ingestion) -> Result<()> {
    let Ingestion { id, name, status, error, progress, .. } = case;
    let rejected: i64 = progress.stages.iter().map(|run| run.rejected).sum();
    let folder = listener.destination(*id, *status == CaseStatus::Completed).map(|folder| folder.to_string());
    let folder = progress.kept_in.clone().or(folder);
    let to = |queue: &QueueName| Destination::messages(&listener.config, queue.clone(), &id.to_string());
    let read = progress.stages.iter().map(|run| run.read).max().unwrap_or(0);
    let mut notice = json!({
        "case": id, "listener": listener.name, "file": progress.arrival, "status": status, "error": error,
        "read": read, "rejected": rejected, "folder": folder,
    });
    mask_json(&mut notice);
    let notice = NewRecord::new(None, notice.to_string());
    let settings = &listener.settings;
    if let Some(queue) = settings.on_completed.as_ref().filter(|_| *status == CaseStatus::Completed) {
        tx.enqueue_after_records(&to(queue), notice.clone(), progress.flow_run.unwrap_or(*id)).await?;
    }
    let event = match status {
        CaseStatus::Failed => "failed".to_owned(),
        CaseStatus::Completed if rejected > 0 => format!("completed with {}", counted(rejected, "rejected row")),
        _ => return Ok(()),
    };
    let on_failed = settings.on_failed.iter().filter(|_| *status == CaseStatus::Failed);
    for queue in BTreeSet::from_iter(on_failed.chain(&settings.notify.queue)) {
        tx.enqueue(&to(queue), vec![notice.clone()]).await?;
    }
    let environment = listener.config.environment.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let files = folder.map(|folder| format!("Files: {folder}"));
    let paragraphs = [error.clone(), files, Some(format!("Details: batchq case show {id}"))];
    let body = Vec::from_iter(paragraphs.into_iter().flatten()).join("\n\n");
    let subject = format!("[batchq{environment}] {id} {event}: {name}");
    let letters = listener.settings.notify.email.iter().map(|address| mail::letter(address, &subject, &body));
    tx.enqueue(&to(&QueueName::mail()), letters.collect()).await.map(drop)
}
