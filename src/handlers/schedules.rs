//! Users' schedules that run a handler. Each run is a record on the schedule's own queue.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::UsersHandler;
use crate::{
    config::ScheduleConfig,
    engine::{
        BATCH, Destination, EngineTx, Lane, Lanes, NewRecord, Policy, QueueSpec, TaskState, Ticket, USUAL_PAUSE,
        Workloads,
        cluster::{nodes, tunings::Tunings},
        counters::tallies,
        schedules::{Fired, Firing, ScheduleSpec},
        task_fn,
    },
    model::{NodeId, QueueName, RecordKind, ScheduleName, State, StubName},
    outside::AccessGroups,
    store::{Db, Lock, Tx},
};

/// `permits` limits how many of them run at once on a node.
pub fn schedules(groups: &Arc<AccessGroups>, permits: &Arc<Semaphore>) -> Workloads {
    let config = groups.config();
    let mut work = Workloads::default();
    for (name, schedule) in &config.schedules {
        let Some(handler) = &schedule.handler else { continue };
        let handler = UsersHandler::new(groups, handler, StubName::of("schedules", name))
            .in_group(schedule.access_group.as_deref());
        let handler = handler.then(&schedule.on_completed, &schedule.on_failed);
        let queue = QueueName::of_schedule(name);
        let every_node = schedule.every_node;
        let policy = Policy { group: handler.claimed_group(), ..policy(schedule) };
        let lane = Lane::whole(queue.clone(), policy, Arc::new(handler));
        let lanes: Arc<dyn Lanes> = if every_node { Arc::new(OwnLane(lane.clone())) } else { Arc::new(lane.clone()) };
        let spec = QueueSpec::new(lane, 1).on(&schedule.node_types);
        work.queues.push(QueueSpec { lanes, permits: Some(permits.clone()), ..spec });
        let firing = Arc::new(Runs { name: name.clone(), queue, every_node });
        work.schedules.push(ScheduleSpec::configured(name, schedule, config, firing));
    }
    if !work.queues.is_empty() {
        let queues = Vec::from_iter(work.queues.iter().map(|spec| spec.name.clone()));
        let cancel = move |db| cancel_leftovers(db, queues.clone());
        work.tasks.push(task_fn("runs of nodes that have gone", USUAL_PAUSE, groups.own(), cancel));
    }
    work
}

fn policy(schedule: &ScheduleConfig) -> Policy {
    Policy {
        max_attempts: schedule.max_attempts.unwrap_or(1),
        retry_delay: schedule.retry_delay.unwrap_or(Policy::USERS.retry_delay),
        timeout: schedule.timeout.unwrap_or(Policy::USERS.timeout),
        ..Policy::USERS
    }
}

/// The node's own lane, and the shared one, in which runs from before `every_node` was set may wait.
struct OwnLane(Lane);

#[async_trait]
impl Lanes for OwnLane {
    async fn lanes(&self, node: NodeId, tunings: &Tunings) -> Result<Vec<Lane>> {
        let shared = self.0.under(tunings);
        Ok(vec![Lane { number: node.0, ..shared.clone() }, shared])
    }
}

struct Runs {
    name: ScheduleName,
    queue: QueueName,
    every_node: bool,
}

impl Runs {
    /// The lanes that are owed runs, and have finished their last.
    async fn free_lanes(&self, tx: &mut Tx) -> Result<Vec<i64>> {
        let mut lanes = vec![0];
        if self.every_node {
            let serving = nodes::list(tx).await?.into_iter().filter(|node| node.serves(&self.queue));
            lanes = serving.map(|node| node.id.0).collect();
        }
        let mut free = Vec::new();
        for lane in lanes {
            let tallies = tallies::of_lane(tx, &self.queue, lane).await?;
            if !tallies.iter().any(|tally| tally.state.is_unfinished() && tally.present > 0) {
                free.push(lane);
            }
        }
        Ok(free)
    }
}

#[async_trait]
impl Firing for Runs {
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool> {
        Ok(self.free_lanes(tx).await?.is_empty())
    }

    async fn fire(&self, tx: &mut EngineTx, run: &Value, starting: Option<NodeId>) -> Result<Fired> {
        let lanes = match starting.filter(|_| self.every_node) {
            Some(node) => vec![node.0],
            None => self.free_lanes(tx).await?,
        };
        // With the name as its key, a failed run that is requeued cannot overlap a later one.
        let run = NewRecord::new(Some(self.name.to_string()), run.to_string());
        let mut ids = Vec::new();
        for lane in lanes {
            let by = Some(format!("schedule {}", self.name));
            let to = Destination { lane, by, ..Destination::new(self.queue.clone(), RecordKind::Message) };
            ids.extend(tx.enqueue(&to, vec![run.clone()]).await?);
        }
        Ok(Fired::Record(ids.first().copied()))
    }
}

/// Cancels the runs that wait for a node which has gone.
async fn cancel_leftovers(db: Db, queues: Vec<QueueName>) -> Result<TaskState> {
    let mut tx = db.read().await?;
    let mut left = tallies::all(&mut tx).await?;
    let nodes = nodes::list(&mut tx).await?;
    drop(tx);
    left.retain(|tally| {
        let gone = tally.lane != 0 && !nodes.iter().any(|node| node.alive && node.id.0 == tally.lane);
        gone && tally.state.is_waiting() && queues.contains(&tally.queue)
    });
    for tally in left {
        let mut tx = EngineTx::begin(&db).await?;
        tx.lock_lane(&tally.queue, tally.lane, Lock::Exclusive).await?;
        let mut runs = Ticket::oldest(&mut tx, &tally.queue, tally.lane, tally.state, BATCH).await?;
        for run in &mut runs {
            run.state = State::Cancelled;
            run.note = Some("its node has gone".into());
        }
        tx.save(runs).await?;
        tx.commit().await?;
    }
    Ok(TaskState::Idle)
}
