//! What operators see of ingestion cases, and do to them.

use std::{path::Path, sync::Arc};

use anyhow::{Result, ensure};
use nix::unistd::{AccessFlags, access};

use super::listener::FileListener;
use super::progress::{Commit, Ingestion, wake};
use super::{blocking, fates, line, mail, renames, retry};
use crate::config::Config;
use crate::engine::cases::AnyCase;
use crate::engine::{CaseRequest, EngineTx};
use crate::flows::{self, rejects};
use crate::listeners::{arrivals, identity::Sources};
use crate::model::{Case, CaseAction, CaseDetail, CaseStatus, IngestDetail, IngestStage, mask_cards};
use crate::outside::{mail::transport, repository::Folder};
use crate::store::Tx;

/// With `whole`, also its first rejects.
pub async fn view(tx: &mut Tx, config: &Arc<Config>, sources: &Sources, case: AnyCase, whole: bool) -> Result<Case> {
    let mut case: Ingestion = case.typed()?;
    let flow_run = case.progress.flow_run;
    let rejects = if whole { rejects::first(tx, flow_run.unwrap_or(case.id)).await? } else { Vec::new() };
    let run = case.progress.run(tx).await?;
    let (rows, records) = if whole { fates::of(tx, &case, run.as_ref()).await? } else { (None, None) };
    let counts = run.as_ref().map(|run| run.progress.counts.clone()).unwrap_or_default();
    let mut progress = case.progress.clone();
    if let Some(run) = &run {
        progress.follow(run);
        if case.status == CaseStatus::Active && run.status == CaseStatus::Active {
            case.error = run.error.clone().or(case.error);
        }
    }
    let set_aside = progress.set_aside && case.status == CaseStatus::Failed;
    let listener = set_aside.then(|| progress.listener_in(config, sources).ok()).flatten();
    let files_in = listener.and_then(|listener| listener.destination(case.id, false));
    Ok(case.view(CaseDetail::Ingest(Box::new(IngestDetail {
        listener: progress.listener,
        process_type: progress.process_type.map(|name| mask_cards(&name).into_owned()),
        stage: progress.stage,
        expected: progress.expected,
        stages: progress.stages,
        awaited: progress.awaited.iter().map(|name| mask_cards(name).into_owned()).collect(),
        files_in: progress.kept_in.or(files_in.map(|folder| folder.to_string())),
        rejects,
        warnings: progress.warnings,
        records,
        flow_run,
        steps: counts.steps,
        destinations: counts.destinations,
        rows,
    }))))
}

/// Stops, reactivates, retries or cancels a case.
pub async fn act(tx: &mut EngineTx, config: &Config, request: &CaseRequest<'_>) -> Result<()> {
    let &CaseRequest { case: id, action, anyway, .. } = request;
    line::lock(tx).await?;
    let mut case = Ingestion::lock(tx, id).await?.allowing(action)?;
    if let Some(listener) = Sources::read(tx, config).await?.listener_of(&case.progress.source) {
        renames::follow(tx, &mut case, listener).await?;
    }
    let now = tx.now();
    let progress = &mut case.progress;
    if matches!(action, CaseAction::Stop | CaseAction::Cancel) {
        ensure!(progress.commit == Commit::No, "{id} is already loading its rows, and will end by itself");
        let whole = action == CaseAction::Stop || progress.queued.rows == 0;
        ensure!(whole, "{id} has queued some of its rows; let it queue the rest, then dismiss those you do not want");
        ensure!(progress.stage != IngestStage::Error, "{id} has failed, and will be resolved in a moment");
    }
    if let Some(run) = progress.flow_run {
        flows::follow(tx, id, run, action, anyway).await?;
    }
    case.status = action.leads_to();
    match action {
        CaseAction::Stop => return Ok(case.save(tx).await?),
        CaseAction::Cancel => {
            progress.files.clear();
            progress.enter(IngestStage::Error, now);
            line::leave(tx, id).await?;
        }
        _ => {
            if action == CaseAction::Retry {
                progress.retried = true;
                progress.anyway = anyway;
                let arrival = progress.arrival.as_str();
                if !progress.set_aside && !arrivals::reclaim(tx, &progress.source, arrival, id).await? {
                    let gone = format!("the files of {id} are gone or have opened another case");
                    ensure!(progress.is_under_way(tx).await?, "{gone}; send the files again");
                    ensure!(anyway, retry::without_files(id, &gone));
                    // What is in the listener's folder is not this case's.
                    progress.set_aside = true;
                }
                // The operator has been told that the rows may be there.
                if progress.commit == Commit::Perhaps {
                    progress.commit = Commit::No;
                }
            }
            case.error = None;
            progress.since = now;
            progress.outage_since = None;
            progress.enter(if progress.commit == Commit::Yes { IngestStage::CleanUp } else { IngestStage::Check }, now);
        }
    }
    wake(tx, &mut case).await
}

/// For `batchq check`: the repositories, the keys and the mail server, and what is wrong with it. It changes nothing.
pub async fn check(config: &Arc<Config>) -> Vec<(String, Result<String>)> {
    let mut checks = Vec::new();
    for name in config.repositories.keys() {
        let root = Folder::root(config, Some(name));
        let listed = blocking(move || root.list().map(|_| format!("{root} can be read"))).await.flatten();
        checks.push((format!("repository {name}"), listed));
    }
    for listener in FileListener::all(config) {
        if let Some(folder) = listener.downloads.clone() {
            let writable = blocking(move || can_write(&folder)).await.flatten();
            checks.push((format!("listener {} downloads", listener.name), writable));
        }
        let Some(decrypt) = &listener.settings.decrypt else { continue };
        let opened = config.decryption(decrypt).and_then(|keys| keys.check());
        checks.push((format!("listener {} keys", listener.name), opened.map(|()| "they can be used".into())));
    }
    if let Some(smtp) = &config.smtp {
        let greet = async {
            let answered =
                tokio::time::timeout(mail::POLICY.timeout, transport(config, smtp)?.test_connection()).await??;
            ensure!(answered, "the server did not answer");
            Ok("it answers".into())
        };
        checks.push((format!("mail server {}", smtp.host), greet.await));
    }
    checks
}

/// A folder that is not there yet is made by the first download.
fn can_write(folder: &Path) -> Result<String> {
    let nearest = folder.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
    let is_writable = nearest.is_dir() && access(nearest, AccessFlags::W_OK).is_ok();
    ensure!(is_writable, "cannot write to {}; mend that, or set the repository's download_folder", folder.display());
    Ok(format!("they are kept in {}", folder.display()))
}
