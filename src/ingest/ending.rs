//! The Clean-up and Error stages: put the files away, resolve the case, and tell whoever must know.

use anyhow::Result;
use serde_json::json;

use super::{
    blocking, contents,
    inventory::Inventory,
    line,
    listener::FileListener,
    mail,
    progress::{Commit, Ingestion},
    run::{IngestRunner, engine},
    taken,
};
use crate::{
    config::{Disposal, ListenerKind},
    engine::{Destination, EngineTx, NewRecord, cluster::nodes},
    flows,
    listeners::arrivals,
    model::{CaseStatus, IngestStage, QueueName, counted, mask_json},
    outside::folder::{FileName, Version},
};

pub async fn clean_up(run: &mut IngestRunner<'_>) -> Result<()> {
    put_away(run, true).await?;
    settle_copies(run, true).await?;
    run.case.error = None;
    let is_left = run.listener.disposal(true) == Disposal::Leave;
    let left = if is_left { left_behind(run.listener, &run.case).await? } else { None };
    let archived = archived(run).await?;
    let id = run.case.id;
    let source = run.case.progress.source.clone();
    taken::watch(run.begin().await?, id, &source, &archived).await.map_err(engine)?;
    finish(run, left).await
}

/// The data files that are now in the archive. A move may change a file's time, but not its size.
async fn archived(run: &IngestRunner<'_>) -> Result<Vec<(FileName, Version)>> {
    let progress = &run.case.progress;
    let archive = run.listener.destination(run.case.id, true);
    let Some(archive) = archive.filter(|_| run.listener.disposal(true) == Disposal::Move) else {
        return Ok(Vec::new());
    };
    let is_manifest = |name: &FileName| run.listener.common.kind == ListenerKind::Manifest && *name == progress.arrival;
    let mut files = progress.files.clone();
    files.retain(|file| !is_manifest(&file.name) && !file.name.as_str().ends_with(".tok"));
    let look = move || {
        let moved = files.into_iter().filter_map(|file| {
            let now = archive.inspect(&file.name).ok()??;
            Some((file.name, if now.size == file.version.size { now } else { file.version }))
        });
        moved.collect()
    };
    blocking(look).await
}

/// Notes where the files are that only this host has.
async fn settle_copies(run: &mut IngestRunner<'_>, succeeded: bool) -> Result<()> {
    if run.listener.downloads.is_some() {
        let case_files = run.files();
        let files = run.case.progress.files.clone();
        let kept = blocking(move || case_files.settle_copies(&files, succeeded)).await??;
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
    let moving = run.case.progress.commit != Commit::Yes && run.listener.disposal(false) != Disposal::Leave;
    let moved = if moving { put_away(run, false).await } else { Ok(()) };
    let is_loaded = run.case.progress.commit == Commit::Yes;
    let kept = if is_loaded { Ok(()) } else { settle_copies(run, false).await };
    if let Some(error) = moved.as_ref().err().or(kept.as_ref().err()) {
        run.case.error =
            Some(run.case.error.iter().cloned().chain([format!("{error:#}")]).collect::<Vec<_>>().join("; and "));
    }
    let case_files = run.files();
    let arrival = run.case.progress.arrival.clone();
    let is_only_here = blocking(move || matches!(case_files.kept(&arrival), Ok(Some(_)))).await?;
    let progress = &mut run.case.progress;
    let gone = moving && moved.is_ok() && progress.files.iter().any(|file| file.name == progress.arrival);
    progress.set_aside |= gone || is_only_here;
    let left = left_behind(run.listener, &run.case).await?;
    finish(run, left).await
}

/// The version of a case's arrival that is still in the listener's folder, and must open no other case.
async fn left_behind(listener: &FileListener, case: &Ingestion) -> Result<Option<Version>> {
    if case.progress.set_aside {
        return Ok(None);
    }
    let folder = listener.folder.clone();
    let name = case.progress.arrival.clone();
    let taken = case.progress.arrival_left();
    let look = move || match (folder.listed(&name), folder.inspect(&name)) {
        (_, Ok(Some(now))) if taken.is_some_and(|taken| taken != now) => taken,
        (Ok(listed), _) => listed,
        (Err(_), _) => taken,
    };
    blocking(look).await
}

async fn put_away(run: &IngestRunner<'_>, succeeded: bool) -> Result<()> {
    let listener = run.listener.clone();
    let id = run.case.id;
    let mut files = run.case.progress.files.clone();
    files.retain(|_| listener.disposal(succeeded) != Disposal::Leave);
    let is_retried = run.case.progress.retried;
    blocking(move || {
        let to = listener.destination(id, succeeded);
        files.iter().try_for_each(|file| file.folder(&listener, id).dispose(&file.name, file.version, to.as_ref()))?;
        if is_retried || !listener.folder.is_remote() {
            listener.error_folder(id).remove_if_empty();
        }
        Ok(())
    })
    .await?
}

async fn finish(run: &mut IngestRunner<'_>, left_behind: Option<Version>) -> Result<()> {
    let (listener, mut case) = (run.listener, run.case.clone());
    let tx = run.begin().await?;
    resolve(tx, Some(&**listener), &mut case, left_behind).await.map_err(engine)?;
    notify(tx, listener, &case).await.map_err(engine)?;
    run.work.checkpoint().await.map_err(engine)
}

/// Without its listener, all of the case's targets count as written.
pub async fn resolve(
    tx: &mut EngineTx,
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
        flows::abandon(tx, run, case.error.clone()).await?;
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
    let event = match status {
        CaseStatus::Failed => "failed".to_owned(),
        CaseStatus::Completed if rejected > 0 => format!("completed without {}", counted(rejected, "rejected row")),
        _ => return Ok(()),
    };
    let folder = listener.destination(*id, *status == CaseStatus::Completed).map(|folder| folder.to_string());
    let folder = progress.kept_in.clone().or(folder);
    let to = |queue| Destination::messages(&listener.config, queue, &id.to_string());
    if let Some(queue) = &listener.settings.notify.queue {
        let mut notice = json!({
            "case": id, "listener": listener.name, "file": progress.arrival, "status": status, "error": error,
            "rejected": rejected, "folder": folder,
        });
        mask_json(&mut notice);
        tx.enqueue(&to(queue.clone()), vec![NewRecord::new(None, notice.to_string())]).await?;
    }
    let environment = listener.config.environment.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let body = [
        error.clone(),
        folder.map(|folder| format!("Files: {folder}")),
        Some(format!("Details: batchq case show {id}")),
    ];
    let body = body.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    let subject = format!("[batchq{environment}] {id} {event}: {name}");
    let letters = listener.settings.notify.email.iter().map(|address| mail::letter(address, &subject, &body));
    tx.enqueue(&to(QueueName::mail()), letters.collect()).await.map(drop)
}
