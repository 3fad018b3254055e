//! The versions of the things that a plan depends on. This is the one place that tells whether a plan still holds.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt};

use anyhow::{Result, bail};

use super::choice::PAGE;
use crate::{
    engine::{Txn, cases::AnyCase, records, tallies},
    model::{Basis, CaseId, CaseKind, CaseStatus, Fingerprint, Plan, QueueName, Subject},
    service::Service,
    store::{Lock, Tx},
    visa,
};

/// Notes the versions of these in the plan. Call it before reading what the plan shows, so that a change in between
/// makes the plan stale.
pub async fn pin(service: &Service, plan: &mut Plan, subjects: Vec<Subject>) -> Result<()> {
    for subject in subjects {
        let version = current(service, &mut service.db.read().await?, &subject).await?;
        plan.basis.versions.push((subject, version));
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
    if let Some(run) = case.filter(|case| case.kind == CaseKind::Flow) {
        names.insert(format!("flows.{}", AnyCase::read(&mut tx, run).await?.name));
    }
    for (queue, lane) in lanes {
        let flow = service.config.queues.get(&queue).and_then(|queue| queue.handler.as_ref()?.kind.flow());
        names.extend(flow.map(|flow| format!("flows.{flow}")));
        names.insert(match queue.schedule() {
            Some(schedule) => format!("schedules.{schedule}"),
            None if queue == QueueName::jobs() => {
                format!("jobs.{}", AnyCase::read(&mut tx, CaseId::of_tracker(lane)).await?.name)
            }
            None => format!("queues.{queue}"),
        });
    }
    drop(tx);
    let definitions = names.into_iter().map(Subject::Definition).collect();
    pin(service, plan, definitions).await
}

/// A transaction in which all of them are as they were shown, and stay so.
pub async fn begin(service: &Service, basis: &Basis) -> Result<Txn> {
    let mut tx = Txn::begin(&service.db).await?;
    for (subject, _) in &basis.versions {
        lock(service, &mut tx, subject).await?;
    }
    require(service, &mut tx, basis).await?;
    Ok(tx)
}

pub async fn require(service: &Service, tx: &mut Tx, basis: &Basis) -> Result<()> {
    for (subject, shown) in &basis.versions {
        if current(service, tx, subject).await? == *shown {
            continue;
        }
        let change = match subject {
            Subject::Case(id) => format!("{id} has moved on"),
            Subject::Dispute(key) => format!("{} dispute {} has moved on", key.role, key.visa_case_number),
            Subject::Definition(name) => format!("[{name}] has been edited"),
            Subject::File(path) => format!("{} has been edited", path.display()),
            Subject::Owner(topic) => match service.work_on(tx, &[*topic]).await?.pop().and_then(|item| item.owner) {
                Some(owner) => format!("{owner} has taken {} {}", topic.kind(), topic.id()),
                None => format!("{} {} has been given back or has moved on", topic.kind(), topic.id()),
            },
        };
        bail!("nothing was changed: {change} since this was shown; look at it again");
    }
    Ok(())
}

async fn lock(service: &Service, tx: &mut Tx, subject: &Subject) -> Result<()> {
    match subject {
        Subject::Case(id) if id.kind == CaseKind::User => drop(service.user_cases.lock_version(tx, *id).await?),
        Subject::Case(id) if id.kind == CaseKind::Job => drop(AnyCase::lock(tx, *id).await?),
        Subject::Dispute(_) => visa::Act::lock(tx).await?,
        Subject::Owner(_) => tx.lock("work", Lock::Exclusive).await?,
        // The other cases have only a status, which their types check again under locks of their own.
        Subject::Case(_) | Subject::Definition(_) | Subject::File(_) => {}
    }
    Ok(())
}

async fn current(service: &Service, tx: &mut Tx, subject: &Subject) -> Result<Fingerprint> {
    Ok(match subject {
        Subject::Case(id) if id.kind == CaseKind::User => Fingerprint::of(&service.user_cases.version(tx, *id).await?),
        Subject::Case(id) => of_case_at_rest(tx, *id).await?,
        Subject::Dispute(key) => Fingerprint::of(&visa::Act::moves(tx, *key).await?),
        Subject::Definition(name) => Fingerprint::of(&service.work.config.definitions.get(name)),
        Subject::File(path) => {
            let file = std::fs::metadata(path).ok();
            Fingerprint::of(&file.map(|file| (file.ino(), file.size(), file.mtime(), file.mtime_nsec())))
        }
        Subject::Owner(topic) => Fingerprint::of(&service.work_on(tx, &[*topic]).await?.pop().map(|item| item.owner)),
    })
}

/// Of a case that no node is moving. A job's has its settings, and the rows that finalising it could delete.
async fn of_case_at_rest(tx: &mut Tx, id: CaseId) -> Result<Fingerprint> {
    let case = AnyCase::read(tx, id).await?;
    let mut rows = Vec::new();
    if let Some(lane) = id.tracker().filter(|_| case.status == CaseStatus::PendingCompletion) {
        rows = tallies::of_lane(tx, &QueueName::jobs(), lane).await?;
    }
    let rows = Vec::from_iter(rows.iter().map(|tally| (tally.state, tally.present)));
    let settings = [&case.progress["parameters"], &case.progress["fingerprint"]];
    Ok(Fingerprint::of(&(case.status, case.resolved_at, &case.name, settings, rows)))
}
