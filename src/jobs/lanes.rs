//! Working trackers: each active case is a lane of the jobs queue.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    backlog,
    case::{JobCase, TrackerCounts, handler, missing_group},
    pace::{limit, policy},
    upkeep,
};
use crate::{
    engine::{Claimed, EngineTx, Handler, Lane, Lanes, Outcome, Policy, Work, cluster::tunings::Tunings},
    handlers::UsersHandler,
    model::{CaseKind, CaseStatus, NodeId, QueueName, State},
    outside::AccessGroups,
};

/// A longer wait between two batches is a pause, and says nothing of the pace.
const LONGEST_BATCH: Duration = Duration::from_secs(60);

/// Those that go through the queue, or the immediate ones, which its stop, off hours and rate do not touch.
pub struct ActiveCases {
    groups: Arc<AccessGroups>,
    handlers: BTreeMap<String, UsersHandler>,
    immediate: bool,
}

impl ActiveCases {
    pub fn new(groups: &Arc<AccessGroups>, immediate: bool) -> Self {
        let handlers = groups.config().jobs.iter().map(|(name, job)| (name.clone(), handler(groups, name, job)));
        Self { groups: groups.clone(), handlers: handlers.collect(), immediate }
    }

    fn lane(&self, case: JobCase, queue: &Policy, tunings: &Tunings) -> Option<Lane> {
        let config = self.groups.config();
        let job = config.jobs.get(&case.name).filter(|job| case.progress.fits(Some(&job.fingerprint)))?;
        if missing_group(config, &case).is_some() {
            return None;
        }
        let parameters = case.progress.parameters;
        let handler = self.handlers.get(&case.name)?.in_group(parameters.access_group.as_deref());
        let queue = Policy { group: handler.claimed_group(), ..queue.clone() }.under(tunings, &QueueName::jobs());
        let tracked = Arc::new(Tracked { handler, repeats: job.repeat_after.is_some() });
        let policy = Policy {
            off_hours: parameters.off_hours.map(|hours| (hours, config.timezone)),
            rate: limit(config, case.id, &parameters, tunings),
            calendar: None,
            max_running: queue.max_running.filter(|_| !self.immediate),
            ..queue
        };
        let mut lane = Lane { number: case.id.number, ..Lane::whole(QueueName::jobs(), policy, tracked) };
        if self.immediate {
            lane.stops.clear();
        }
        lane.stops.push(case.id.into());
        Some(lane)
    }
}

#[async_trait]
impl Lanes for ActiveCases {
    async fn lanes(&self, _: NodeId, tunings: &Tunings) -> Result<Vec<Lane>> {
        let db = self.groups.own();
        let queue = policy(self.groups.config());
        if !self.immediate && queue.off_until(db.now()).is_some() {
            return Ok(Vec::new());
        }
        let mut cases = JobCase::with_status(&mut db.read().await?, CaseKind::Job, CaseStatus::Active).await?;
        cases
            .retain(|case| case.progress.parameters.immediate == self.immediate && !case.progress.is_overdue(db.now()));
        Ok(cases.into_iter().filter_map(|case| self.lane(case, &queue, tunings)).collect())
    }
}

/// A job's handler, which tops the tracker up in the transaction that settles.
struct Tracked {
    handler: UsersHandler,
    /// The job repeats, so it notes when each key was done.
    repeats: bool,
}

#[async_trait]
impl Handler for Tracked {
    fn batch_size(&self) -> usize {
        self.handler.batch_size()
    }

    fn keeps_own_time(&self) -> bool {
        self.handler.keeps_own_time()
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        self.handler.handle(work, records).await
    }

    /// If someone else holds the case, the next batch or the upkeep makes up for this one.
    async fn settled(&self, tx: &mut EngineTx, records: &[Claimed]) -> Result<()> {
        let Some(id) = records.first().and_then(|record| record.case) else { return Ok(()) };
        self.handler.settled(tx, records).await?;
        let done = records
            .iter()
            .filter(|record| self.repeats && matches!(record.ticket.state, State::Completed | State::Skipped));
        backlog::note_done(tx, id, done.filter_map(|record| record.ticket.key.as_deref())).await?;
        let case = JobCase::try_lock(tx, id).await?;
        let Some(mut case) = case.filter(|case| case.status == CaseStatus::Active) else { return Ok(()) };
        let count =
            |wanted: fn(State) -> bool| records.iter().filter(|record| wanted(record.ticket.state)).count() as i64;
        let now = tx.now();
        let finished = count(|state| !state.is_unfinished());
        let mut load = TrackerCounts::read(tx, case.id).await?.load();
        case.progress.failures_seen = case.progress.failures_seen.min(load.failed);
        load.queued -= finished;
        load.failed += count(|state| state == State::Failed);
        if now.since(case.updated_at) < LONGEST_BATCH {
            let (records, millis) = case.progress.worked;
            case.progress.worked = (records + finished, millis + (now.0 - case.updated_at.0));
        }
        if let Some(next) = case.progress.next_while_working(load, now) {
            upkeep::make(tx, &mut case, next, load).await?;
        }
        Ok(case.save(tx).await?)
    }
}
