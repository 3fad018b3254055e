//! The versions of the things that a plan depends on. This is the one place that tells whether a plan still holds.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt};

use anyhow::{Result, bail};

use super::choice::PAGE;
use crate::{
    config::{ListenerKind, with_included},
    engine::{
        EngineTx,
        cases::{AnyCase, places},
        cluster::stops::Stops,
        cluster::tunings::Tunings,
        counters::tallies,
        records,
    },
    ingest::FileListener,
    jobs::TrackerCounts,
    model::{Basis, CaseId, CaseKind, CaseStatus, Dependency, Fingerprint, Plan, QueueName},
    service::Service,
    store::{Lock, Tx},
    visa,
};

/// Notes the versions of these in the plan. Call it before reading what the plan shows, so that a change in between
/// makes the plan stale.
pub async fn pin(service: &Service, plan: &mut Plan, dependencies: Vec<Dependency>) -> Result<()> {
    for dependency in dependencies {
        let version = current(service, &mut service.db.read().await?, &dependency).await?;
        plan.basis.versions.push((dependency, version));
    }
    Ok(())
}

/// Pins the definitions that a retry of the plan's records, or of `case`, would run. A service has one configuration,
/// so this can come last.
pub async fn pin_definitions(service: &Service, plan: &mut Plan, case: Option<CaseId>) -> Result<()> {
    let mut tx = service.db.read().await?;
    let mut lanes = BTreeSet::new();
    let mut names = BTreeSet::new();
    for chunk in plan.records.chunks(PAGE) {
        lanes.extend(records::lanes(&mut tx, chunk.iter().map(|seen| seen.0)).await?);
    }
    let mut flows = Vec::new();
    match case {
        Some(run) if run.kind == CaseKind::Flow => flows.push(AnyCase::read(&mut tx, run).await?.name),
        Some(file) if file.kind == CaseKind::Ingest => {
            let case = AnyCase::read(&mut tx, file).await?;
            let listener = case.progress["listener"].as_str().unwrap_or_default();
            names.insert(format!("listeners.{listener}"));
            match FileListener::named(&service.config, listener) {
                Ok(own) if own.common.kind == ListenerKind::File => flows.extend(own.settings.flow.clone()),
                // A mended manifest may name any flow.
                _ => flows.extend(service.config.flows.keys().cloned()),
            }
        }
        _ => {}
    }
    for (queue, lane) in lanes {
        let flow = service.config.queues.get(&queue).and_then(|queue| queue.handler.as_ref()?.kind.flow());
        flows.extend(flow.map(str::to_owned));
        names.insert(match queue.schedule() {
            Some(schedule) => format!("schedules.{schedule}"),
            None if queue == QueueName::jobs() => {
                format!("jobs.{}", AnyCase::read(&mut tx, CaseId::of_tracker(lane)).await?.name)
            }
            None => format!("queues.{queue}"),
        });
    }
    drop(tx);
    pin(service, plan, names.into_iter().map(Dependency::Definition).collect()).await?;
    pin_flows(service, plan, flows).await
}

/// Pins these flows, and each that they run, call or pass their rows to.
pub async fn pin_flows(service: &Service, plan: &mut Plan, mut flows: Vec<String>) -> Result<()> {
    let mut names = BTreeSet::new();
    while let Some(name) = flows.pop() {
        if names.insert(format!("flows.{name}"))
            && let Some(flow) = service.config.flows.get(&name)
        {
            flows.extend(flow.flows.iter().chain(flow.next_flows()).cloned());
            flows.extend(flow.called_flows().map(str::to_owned));
        }
    }
    pin(service, plan, names.into_iter().map(Dependency::Definition).collect()).await
}

/// A transaction in which all of them are as they were shown, and stay so.
pub async fn begin(service: &Service, basis: &Basis) -> Result<EngineTx> {
    let mut tx = EngineTx::begin(&service.db).await?;
    for (dependency, _) in &basis.versions {
        lock(&mut tx, dependency).await?;
    }
    require(service, &mut tx, basis).await?;
    Ok(tx)
}

pub async fn require(service: &Service, tx: &mut Tx, basis: &Basis) -> Result<()> {
    for (dependency, shown) in &basis.versions {
        if current(service, tx, dependency).await? == *shown {
            continue;
        }
        let change = match dependency {
            Dependency::Case(id) => format!("{id} has moved on"),
            Dependency::TrackerRows(id, _) => format!("the rows of {id} that would be deleted have changed"),
            Dependency::Dispute(key) => format!("{} dispute {} has moved on", key.role, key.visa_case_number),
            Dependency::Definition(name) => format!("[{name}] has been edited"),
            Dependency::File(path) => format!("{} has been edited", path.display()),
            Dependency::Tuning(of) => format!("the tuning of {of} has changed"),
            Dependency::Owner(subject) => {
                match service.work_on(tx, &[*subject]).await?.pop().and_then(|item| item.owner) {
                    Some(owner) => format!("{owner} has taken {}", subject.in_words()),
                    None => format!("{} has been given back or has moved on", subject.in_words()),
                }
            }
        };
        bail!("nothing was changed: {change} since this was shown; look at it again");
    }
    Ok(())
}

async fn lock(tx: &mut EngineTx, dependency: &Dependency) -> Result<()> {
    match dependency {
        Dependency::Case(id) if id.kind == CaseKind::User => places::lock(tx).await?,
        Dependency::Case(id) if id.kind == CaseKind::Job => drop(AnyCase::lock(tx, *id).await?),
        Dependency::TrackerRows(id, _) => tx.lock_lane(&QueueName::jobs(), id.number, Lock::Exclusive).await?,
        Dependency::Dispute(_) => visa::PlannedMove::lock(tx).await?,
        Dependency::Tuning(_) => tx.lock("tunings", Lock::Exclusive).await?,
        Dependency::Owner(_) => tx.lock("work", Lock::Exclusive).await?,
        // The other cases have only a status, which their types check again under locks of their own.
        Dependency::Case(_) | Dependency::Definition(_) | Dependency::File(_) => {}
    }
    Ok(())
}

async fn current(service: &Service, tx: &mut Tx, dependency: &Dependency) -> Result<Fingerprint> {
    Ok(match dependency {
        Dependency::Case(id) if id.kind == CaseKind::User => {
            Fingerprint::of(&service.user_cases.version(tx, *id).await?)
        }
        Dependency::Case(id) => of_case_at_rest(tx, *id).await?,
        Dependency::TrackerRows(id, statuses) => {
            let counts = TrackerCounts::read(tx, *id).await?;
            Fingerprint::of(&Vec::from_iter(statuses.iter().map(|status| counts.present(*status))))
        }
        Dependency::Dispute(key) => Fingerprint::of(&visa::PlannedMove::moves(tx, *key).await?),
        Dependency::Definition(name) => {
            let own = service.work.config.definitions.get(name);
            // Half of a handler's address may stand in its access group.
            let urls = service.config.urls_used_by(name);
            if urls.is_empty() { Fingerprint::of(&own) } else { Fingerprint::of(&(own, urls)) }
        }
        Dependency::File(path) => {
            let stamp = |file: std::fs::Metadata| (file.ino(), file.size(), file.mtime(), file.mtime_nsec());
            Fingerprint::of(&Vec::from_iter(with_included(path).iter().map(|path| path.metadata().ok().map(stamp))))
        }
        Dependency::Tuning(of) => Fingerprint::of(&Tunings::read(tx).await?.0.iter().find(|tuning| tuning.of == *of)),
        Dependency::Owner(subject) => {
            Fingerprint::of(&service.work_on(tx, &[*subject]).await?.pop().map(|item| item.owner))
        }
    })
}

/// Of a case that no node is moving. A job's has its settings, its stop, and its rows once they have all been tried.
async fn of_case_at_rest(tx: &mut Tx, id: CaseId) -> Result<Fingerprint> {
    let case = AnyCase::read(tx, id).await?;
    let mut rows = Vec::new();
    if let Some(lane) = id.tracker().filter(|_| case.status == CaseStatus::PendingCompletion) {
        rows = tallies::of_lane(tx, &QueueName::jobs(), lane).await?;
    }
    let rows = Vec::from_iter(rows.iter().map(|tally| (tally.state, tally.present)));
    let settings = [&case.progress["parameters"], &case.progress["fingerprint"]];
    let stopped_at = Stops::read(tx).await?.of(id).map(|stop| stop.at);
    Ok(Fingerprint::of(&(case.status, case.resolved_at, stopped_at, &case.name, settings, rows)))
}
