//! Driving workloads by hand, for tests that move the clock.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{
    TaskState, Workloads,
    cluster::{
        clock,
        nodes::{Identity, NodeOffer},
    },
    records::bulk,
    workers::{
        dispatch::{release_after_cases, release_due},
        worker::{Round, Worker},
    },
};
use crate::{model::QueueName, store::Db};

/// Registers a node that serves the queue, and does nothing.
pub async fn add_idle_node(db: &Db, queue: QueueName) {
    let offer = NodeOffer { queues: vec![queue], ..NodeOffer::default() };
    Identity::register(db, Vec::new(), offer, Duration::from_secs(30)).await.unwrap();
}

/// Runs the periodic tasks and the queues, one after another, until none has anything to do at the present time.
/// Schedules are not fired.
pub async fn drain(db: &Db, work: &Workloads) {
    let node = Arc::new(Identity::register(db, Vec::new(), Default::default(), Duration::from_secs(30)).await.unwrap());
    let clock = clock::task(db);
    let mut busy = true;
    while busy {
        busy = release_due(db).await.unwrap() > 0;
        let own = [clock.run(&mut None).await, bulk::tend(db.clone()).await, release_after_cases(db.clone()).await];
        busy |= own.into_iter().any(|state| state.unwrap() == TaskState::Busy);
        for task in &work.tasks {
            busy |= task.run(&mut None).await.unwrap() == TaskState::Busy;
        }
        for spec in &work.queues {
            let worker = Worker::new(&node, spec.clone());
            busy |= matches!(worker.round(&CancellationToken::new()).await.unwrap(), Round::Worked);
        }
    }
    node.leave().await.unwrap();
}
