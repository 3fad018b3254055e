//! The configuration's parts, with their live counts.

use std::collections::BTreeMap;

use anyhow::Result;

use super::queues::QueueSnapshot;
use crate::{
    engine::cases::{AnyCase, places},
    model::*,
    service::Service,
};

impl Service {
    pub async fn map(&self) -> Result<Vec<MapPart>> {
        let new = |(part, to): (PartName, _)| {
            (part.clone(), MapPart { part, to, waiting: 0, failed: 0, status: None, is_worst: false, job: None })
        };
        let mut parts = BTreeMap::from_iter(self.config.topology().into_iter().map(new));
        let mut tx = self.db.read().await?;
        let books = QueueSnapshot::read(&mut tx).await?;
        let queues = self.queues_from(&mut tx, &books).await?;
        // A queue that has been renamed or removed may have left work behind.
        for queue in queues.iter().filter(|queue| queue.settings.is_none() && queue.waiting + queue.failed > 0) {
            let (name, part) = new((PartName::of_queue(&queue.name), Vec::new()));
            parts.entry(name).or_insert(part);
        }
        let mut add = |part: PartName, waiting: i64, failed: i64, status: Option<Activity>| {
            if let Some(part) = parts.get_mut(&part) {
                part.waiting += waiting;
                part.failed += failed;
                part.status = part.status.or(status);
            }
        };
        for schedule in self.schedules(&mut tx).await? {
            let has_failed = schedule.last_run.as_ref().is_some_and(|run| run.case.is_some() && run.error.is_some());
            match schedule.name.as_str().split_once('/') {
                Some((connection, _)) => add(PartKind::Visa.named(connection), 0, has_failed.into(), None),
                None => add(PartKind::Schedule.named(&schedule.name), 0, 0, Some(schedule.status)),
            }
        }
        for queue in queues {
            add(PartName::of_queue(&queue.name), queue.waiting, queue.failed, Some(queue.status));
        }
        for listener in self.listeners(&mut tx).await? {
            add(PartKind::Listener.named(listener.name), 0, listener.error.is_some().into(), Some(listener.status));
        }
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        for status in [CaseStatus::Active, CaseStatus::Stopped, CaseStatus::PendingCompletion] {
            for case in self.jobs_with(&mut tx, status).await? {
                let stopped = (status == CaseStatus::Stopped).then_some(Activity::Stopped);
                case.job().inspect(|job| add(case.part(), job.left, job.tracker.failed, stopped));
                jobs.entry(case.part())
                    .or_default()
                    .extend((status != CaseStatus::PendingCompletion).then_some(case.id));
            }
        }
        let since = tx.now() - DAY;
        for kind in [CaseKind::Ingest, CaseKind::Flow] {
            let active = AnyCase::with_status(&mut tx, kind, CaseStatus::Active).await?;
            for case in active.into_iter().chain(AnyCase::failed_since(&mut tx, kind, since).await?) {
                let listener = case.progress["listener"].as_str().filter(|_| kind == CaseKind::Ingest);
                let part =
                    listener.map_or_else(|| PartKind::Flow.named(&case.name), |name| PartKind::Listener.named(name));
                let has_failed = case.status == CaseStatus::Failed;
                add(part, (!has_failed).into(), has_failed.into(), None);
            }
        }
        for ((name, _), (open, _)) in places::counts(&mut tx).await? {
            add(PartKind::Case.named(name), open, 0, None);
        }
        for (name, stuck) in places::count_of_concern(&mut tx, places::Concern::Stuck).await? {
            add(PartKind::Case.named(name), 0, stuck, None);
        }
        let mut parts = Vec::from_iter(parts.into_values());
        for part in &mut parts {
            part.job = if let Some([only]) = jobs.get(&part.part).map(Vec::as_slice) { Some(*only) } else { None };
        }
        // Open cases are no backlog.
        let backlog = |part: &MapPart| if part.part.kind == PartKind::Case { 0 } else { part.waiting };
        let is_halted =
            |part: &MapPart| matches!(part.status, Some(Activity::Stopped | Activity::Paused | Activity::Unserved));
        // A case that is stuck is as bad as the record that it waits for, and that is the one to see to.
        let badness = |part: &MapPart| {
            let has_failed_records = part.failed > 0 && part.part.kind != PartKind::Case;
            (part.failed, has_failed_records, is_halted(part) && backlog(part) > 0, backlog(part))
        };
        if let Some(worst) =
            parts.iter_mut().filter(|part| badness(part) > (0, false, false, 0)).max_by_key(|part| badness(part))
        {
            worst.is_worst = true;
        }
        Ok(parts)
    }
}
