//! Taking a case through its stages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;

use super::{
    contents, ending, flow,
    inventory::{Inventory, MissingFile},
    line,
    listener::FileListener,
    progress::{Commit, Ingestion, Wait, wake},
    rows,
    run::{IngestRunner, Interruption, engine, passes},
};
use crate::{
    config::ListenerKind,
    engine::{Claimed, EngineTx, Failure, Handler, Outcome, Work, cluster::nodes},
    flows::{Flows, SourceFile, overtaking},
    listeners::identity::Sources,
    model::{CaseStatus, IngestStage, State, span},
};

/// A file that will have settled this soon is waited for on the spot.
const BRIEF: Duration = Duration::from_secs(5);
const NAMED_IN_AN_ERROR: usize = 20;

pub struct IngestHandler(pub Arc<FileListener>, pub Arc<Flows>);

#[async_trait]
impl Handler for IngestHandler {
    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let id = records.first().and_then(|step| step.case).context("a step has no case")?;
        let mut tx = work.db().read().await?;
        let case = Ingestion::read(&mut tx, id).await?;
        // This queue's name may have gone to another source's listener.
        let sources = Sources::read(&mut tx, &self.0.config).await?;
        drop(tx);
        let listener = case.progress.listener_in(&self.0.config, &sources).unwrap_or_else(|_| self.0.clone());
        let mut run = IngestRunner { listener: &listener, flows: &self.1, case, work };
        let outcome = match advance(&mut run).await.map_err(anyhow::Error::downcast) {
            Ok(outcome) => outcome,
            Err(Ok(Interruption::Operator)) => Outcome::COMPLETED,
            Err(Ok(Interruption::FileChanged)) => Outcome::Later(run.now()),
            Err(Ok(Interruption::Later(until))) => Outcome::Later(until),
            Err(Ok(Interruption::Engine(error)) | Err(error)) => return Err(error),
        };
        work.roll_back();
        Ok(vec![outcome])
    }

    /// A step that fails, as by crashing its nodes, sends its case to the error stage, or else resolves it as it is.
    async fn settled(&self, tx: &mut EngineTx, steps: &[Claimed]) -> Result<()> {
        for step in steps.iter().filter(|step| step.ticket.state == State::Failed) {
            line::lock(tx).await?;
            let mut case = Ingestion::lock(tx, step.case.context("a step has no case")?).await?;
            case.error = case.error.or(step.ticket.error.clone());
            if case.progress.stage == IngestStage::Error {
                let left_behind = case.progress.arrival_left();
                ending::resolve(tx, &self.0.config, Some(&*self.0), &mut case, left_behind).await?;
                ending::notify(tx, &self.0, &case).await?;
            } else if case.status == CaseStatus::Active {
                case.progress.enter(IngestStage::Error, tx.now());
                wake(tx, &mut case).await?;
            }
        }
        Ok(())
    }
}

async fn advance(run: &mut IngestRunner<'_>) -> Result<Outcome> {
    if run.case.status == CaseStatus::Active && run.case.progress.stage != IngestStage::Error {
        let Err(error) = proceed(run).await else { return Ok(Outcome::COMPLETED) };
        if error.is::<Interruption>() {
            return Err(error);
        }
        let now = run.now();
        let settings = &run.listener.settings;
        let progress = &mut run.case.progress;
        if passes(&error) && now.distance(*progress.outage_since.get_or_insert(now)) < settings.outage {
            run.case.error = Some(format!("{error:#}; trying again"));
            run.save().await?;
            return Ok(Outcome::Later(now + run.listener.common.poll()));
        }
        run.case.error = Some(match progress.commit {
            Commit::No => format!("{error:#}"),
            Commit::Perhaps => format!("{error:#}; an attempt that was cut off may have loaded all the rows"),
            Commit::Yes => format!("the rows are loaded, but the clean-up failed: {error:#}"),
        });
        run.enter(IngestStage::Error).await?;
    }
    if run.case.progress.stage == IngestStage::Error {
        ending::fail(run).await?;
    }
    Ok(Outcome::COMPLETED)
}

/// Returns when the case is resolved, or has to wait.
async fn proceed(run: &mut IngestRunner<'_>) -> Result<()> {
    let flow_run = run.flow_run().await?;
    let has_delivered = flow_run.as_ref().is_some_and(|it| it.progress.has_delivered());
    // With --anyway, a flow run that is under way finishes whatever has become of its files.
    let needs_files = !(run.case.progress.anyway && flow_run.is_some_and(|it| it.progress.is_under_way()));
    let is_loaded = run.case.progress.commit == Commit::Yes;
    if let Some(process_type) = run.case.progress.process_type.clone().filter(|_| has_delivered && !is_loaded) {
        // It was cut off before it could note that. The files that it read are the ones to put away.
        flow::load(run, &process_type, Vec::new()).await?;
    } else if !is_loaded {
        run.case.progress.has_other_content = false;
        let Some(inventory) = check(run, needs_files).await? else { return Ok(()) };
        let loaded = match run.case.progress.process_type.clone().filter(|_| !needs_files) {
            Some(process_type) => flow::load(run, &process_type, Vec::new()).await,
            None => load(run, &inventory).await,
        };
        // A file that was still being written is not to blame for what was read of it.
        if loaded.as_ref().is_err_and(|error| !error.is::<Interruption>())
            && let Err(changed) = run.confirm_files().await
            && changed.is::<Interruption>()
        {
            return Err(changed);
        }
        loaded?;
    }
    ending::clean_up(run).await
}

async fn load(run: &mut IngestRunner<'_>, inventory: &Inventory) -> Result<()> {
    let (names, counts): (Vec<_>, Vec<_>) = match &inventory.manifest {
        Some(manifest) => manifest.files().iter().map(|entry| (&entry.name, Some(entry.record_count.into()))).unzip(),
        None => (vec![&run.case.progress.arrival], vec![None]),
    };
    let files = names.into_iter().map(|name| inventory.file(name).cloned()).collect::<Result<_>>()?;
    let mut inputs = contents::fetch(run, files).await?;
    match run.case.progress.process_type.clone() {
        Some(process_type) => {
            let sources = inputs.into_iter().zip(counts).map(|(input, expected)| SourceFile { input, expected });
            flow::load(run, &process_type, sources.collect()).await
        }
        None => rows::queue(run, inputs.pop().context("the file is missing")?).await,
    }
}

/// The case's files, if they are all there and it is its turn.
async fn check(run: &mut IngestRunner<'_>, needs_files: bool) -> Result<Option<Inventory>> {
    let mut inventory = Inventory::take(run.listener, &run.case, run.now()).await?;
    if let Some(left) = inventory.unsettled.filter(|left| *left <= BRIEF) {
        run.case.progress.sightings = inventory.sightings;
        tokio::time::sleep(left + Duration::from_millis(5)).await;
        inventory = Inventory::take(run.listener, &run.case, run.now()).await?;
    }
    // A server that is away has not lost its files.
    if let Some(away) = inventory.fault.take_if(|fault| passes(fault)) {
        return Err(away);
    }
    if !needs_files {
        inventory.fault = None;
        inventory.awaited.clear();
    }
    if let Some(host) = run.case.progress.downloaded_on.as_ref().filter(|host| **host != nodes::host())
        && let Some(missing) = inventory.fault.take_if(|fault| fault.is::<MissingFile>())
    {
        bail!(Failure::new(Failure::REPOSITORY_AWAY, format!("{missing}, unless a node on {host} has its copy")));
    }
    if run.listener.downloads.is_some() && inventory.manifest.is_some() {
        run.case.progress.downloaded_on = Some(nodes::host());
    }
    let id = run.case.id;
    let now = run.now();
    let deadline = run.listener.deadline();
    let progress = &mut run.case.progress;
    progress.enter(IngestStage::Check, now);
    progress.files.clone_from(&inventory.files);
    progress.sightings.clone_from(&inventory.sightings);
    progress.awaited.clone_from(&inventory.awaited);
    let named = inventory.manifest.as_ref().map(|manifest| manifest.process_type.clone());
    // A case whose manifest has gone still needs its flow, if its run is to finish.
    let has_manifests = run.listener.common.kind == ListenerKind::Manifest;
    let earlier = progress.process_type.take().filter(|_| has_manifests && progress.flow_run.is_some());
    progress.process_type = named.or(run.listener.settings.flow.clone()).or(earlier);
    progress.expected = inventory.manifest.as_ref().map(|manifest| manifest.total_record_count.into());
    if let Some(fault) = inventory.fault.take() {
        return Err(fault);
    }
    if inventory.is_overdue(now.distance(progress.since), deadline) {
        let named = &inventory.awaited[..inventory.awaited.len().min(NAMED_IN_AN_ERROR)];
        bail!("the deadline of {} has passed, and these were still awaited: {}", span(deadline), named.join(", "));
    }

    let targets = run.listener.targets(progress.process_type.as_deref());
    let overwritten = run.listener.overwritten(progress.process_type.as_deref());
    let is_guarded = progress.retried && !progress.anyway;
    let opened = run.case.created_at;
    let tx = run.begin().await?;
    line::join(tx, id, &targets).await.map_err(engine)?;
    let ahead = line::ahead_of(tx, id).await.map_err(engine)?;
    let is_ready = inventory.awaited.is_empty() && ahead.is_none();
    if is_ready {
        if is_guarded
            && let Some(overtaken) =
                overtaking::LatestLoads::read(tx).await.map_err(engine)?.after(id, opened, &overwritten).first()
        {
            bail!(overtaking::refusal(id, overtaken));
        }
        line::start(tx, id).await.map_err(engine)?;
    }
    let progress = &mut run.case.progress;
    progress.wait = if inventory.awaited.is_empty() { ahead.map(|_| Wait::Turn) } else { Some(Wait::Files) };
    if progress.wait == Some(Wait::Turn) {
        progress.awaited.extend(ahead.map(|ahead| format!("its turn, after {ahead}")));
    }
    run.commit().await?;
    Ok(is_ready.then_some(inventory))
}
