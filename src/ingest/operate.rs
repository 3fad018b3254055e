//! What operators see of ingestion cases, and do to them.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::inventory::Inventory;
use super::listener::Listener;
use super::progress::{Commit, Ingestion, wake};
use super::{blocking, fates, line, mail};
use crate::config::Config;
use crate::engine::Txn;
use crate::engine::cases::AnyCase;
use crate::flows::{self, load::Load, rejects};
use crate::listeners::arrivals;
use crate::model::{
    Case, CaseAction, CaseDetail, CaseId, CaseStatus, FileFormat, IngestDetail, IngestStage, mask_cards,
};
use crate::outside::{mail::transport, repository::Folder};
use crate::store::Tx;

/// With `whole`, also its first rejects.
pub async fn view(tx: &mut Tx, config: &Arc<Config>, case: AnyCase, whole: bool) -> Result<Case> {
    let case: Ingestion = case.typed()?;
    let flow_run = case.progress.flow_run;
    let rejects = if whole { rejects::first(tx, flow_run.unwrap_or(case.id)).await? } else { Vec::new() };
    let records = if whole { fates::of(tx, flow_run.unwrap_or(case.id)).await? } else { None };
    let counts = if let Some(run) = flow_run { flows::tallies(tx, run).await? } else { None };
    let (mut progress, masked) = (case.progress.clone(), |text: &str| mask_cards(text).into_owned());
    if let Some((stage, counts)) =
        progress.stages.last_mut().filter(|run| run.stage == IngestStage::Stage).zip(counts.as_ref())
    {
        (stage.read, stage.rejected) = (counts.read, counts.rejected);
    }
    let set_aside = progress.set_aside && case.status == CaseStatus::Failed;
    let listener = Listener::all(config).find(|listener| set_aside && listener.name == progress.listener);
    let files_in = listener.and_then(|listener| listener.destination(case.id, false));
    Ok(case.view(CaseDetail::Ingest(IngestDetail {
        listener: progress.listener,
        process_type: progress.process_type.as_deref().map(masked),
        stage: progress.stage,
        expected: progress.expected,
        stages: progress.stages,
        awaited: progress.awaited.iter().map(|name| masked(name)).collect(),
        files_in: files_in.map(|folder| folder.to_string()),
        rejects,
        warnings: progress.warnings,
        records,
        flow_run,
        steps: counts.map(|counts| counts.steps).unwrap_or_default(),
    })))
}

/// What to know before a retry. It is refused if the case's files are gone.
pub async fn warnings(tx: &mut Tx, config: &Arc<Config>, id: CaseId, action: CaseAction) -> Result<Vec<String>> {
    let mut case = Ingestion::read(tx, id).await?;
    case.progress.retried = true;
    if action != CaseAction::Retry || case.progress.commit == Commit::Yes {
        return Ok(Vec::new());
    }
    let listener = Listener::named(config, &case.progress.listener)?;
    let inventory = Inventory::take(&listener, &case, tx.now()).await?;
    // A console on another host may not see the folder at all. The node that runs the case will.
    let folder = listener.folder.clone();
    if inventory.files.is_empty() && blocking(move || folder.list().is_ok()).await? {
        return Err(inventory.fault.unwrap_or_else(|| anyhow!("its files are gone; send the files again")));
    }
    let mut warnings = Vec::new();
    let process_type = inventory.manifest.map(|manifest| manifest.process_type).or(case.progress.process_type);
    for target in listener.targets(process_type.as_deref()) {
        if let Some(later) = line::loaded_since(tx, id, &target).await? {
            warnings.push(format!("{later} has loaded {target} since; these older rows will overwrite its newer ones"));
        }
    }
    let sent_again = inventory.files.iter().filter(|file| case.progress.set_aside && !file.set_aside);
    warnings.extend(sent_again.map(|file| format!("{} will be taken from {}", file.name, listener.folder)));
    Ok(warnings.iter().map(|warning| mask_cards(warning).into_owned()).collect())
}

/// Stops, reactivates, retries or cancels a case.
pub async fn act(tx: &mut Txn, id: CaseId, action: CaseAction) -> Result<()> {
    line::lock(tx).await?;
    let mut case = Ingestion::lock(tx, id).await?.allowing(action)?;
    let (now, progress) = (tx.now(), &mut case.progress);
    if matches!(action, CaseAction::Stop | CaseAction::Cancel) {
        ensure!(progress.commit == Commit::No, "{id} is already loading its rows, and will end by itself");
        let whole = action == CaseAction::Stop || progress.queued.rows == 0;
        ensure!(whole, "{id} has queued some of its rows; let it queue the rest, then dismiss those you do not want");
        ensure!(progress.stage != IngestStage::Error, "{id} has failed, and will be resolved in a moment");
    }
    if let Some(run) = progress.flow_run.filter(|_| action != CaseAction::Retry) {
        flows::follow(tx, run, action).await?;
    }
    match action {
        CaseAction::Stop => {
            case.status = CaseStatus::Stopped;
            return Ok(case.save(tx).await?);
        }
        CaseAction::Cancel => {
            case.status = CaseStatus::Cancelled;
            progress.files.clear();
            progress.enter(IngestStage::Error, now);
            line::leave(tx, id, false).await?;
        }
        _ => {
            if action == CaseAction::Retry && !progress.set_aside {
                let ours = arrivals::reclaim(tx, &progress.listener, progress.arrival.as_str(), id).await?;
                ensure!(ours, "the files of {id} are gone or have opened another case; send the files again");
            }
            progress.retried |= action == CaseAction::Retry;
            // The operator has been told that the rows may be there.
            if action == CaseAction::Retry && progress.commit == Commit::Perhaps {
                progress.commit = Commit::No;
            }
            (case.status, case.error, progress.since, progress.outage_since) = (CaseStatus::Active, None, now, None);
            progress.enter(if progress.commit == Commit::Yes { IngestStage::CleanUp } else { IngestStage::Check }, now);
        }
    }
    wake(tx, &mut case).await
}

/// For `batchq check`: each flow's tables, the repositories, the keys and the mail server, and what is wrong with it. It changes nothing.
pub async fn check(config: &Arc<Config>) -> Vec<(String, Result<String>)> {
    let mut checks = Vec::new();
    for (name, flow) in config.flows.iter().filter(|(_, flow)| flow.is_plain() && flow.select.is_none()) {
        // A flow that only another one runs may have its database from that one.
        if flow.access_group.is_some() || !config.flows.values().any(|other| other.flows.contains(name)) {
            let parts = config.flows_of(flow).into_iter().map(|part| (part, FileFormat::default())).collect();
            checks.push((
                format!("flow {name}"),
                Load::of_flows(
                    config.database_of(flow),
                    config.zone_of(config.group_of(flow)),
                    config.node_timeout,
                    parts,
                )
                .await
                .map(|_| "its tables and columns exist".into()),
            ));
        }
    }
    for name in config.repositories.keys() {
        let root = Folder::root(config, Some(name));
        checks.push((
            format!("repository {name}"),
            blocking(move || root.list().map(|_| format!("{root} can be read"))).await.flatten(),
        ));
    }
    for listener in Listener::all(config) {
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
