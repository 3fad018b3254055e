//! Driving workloads by hand, for tests that move the clock.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Duty, DutyState, Workloads,
    clock::ClockWatch,
    dispatch::{release_after_cases, release_due},
    nodes::Identity,
    orders,
    worker::{Round, Worker},
};
use crate::store::Db;

/// Runs the duties and the queues, one after another, until none has anything to do at the present time.
/// Schedules are not fired.
pub async fn drain(db: &Db, work: &Workloads) {
    let node = Arc::new(Identity::register(db, Vec::new(), Default::default(), Duration::from_secs(30)).await.unwrap());
    let clock = ClockWatch::new(db);
    let mut busy = true;
    while busy {
        busy = release_due(db).await.unwrap() > 0;
        let own = [clock.run().await, orders::tend(db.clone()).await, release_after_cases(db.clone()).await];
        busy |= own.into_iter().any(|state| state.unwrap() == DutyState::Busy);
        for duty in &work.duties {
            busy |= duty.run().await.unwrap() == DutyState::Busy;
        }
        for spec in &work.queues {
            let worker = Worker::new(db, &node, spec.clone(), watch::channel(0).0);
            busy |= matches!(worker.round(&CancellationToken::new()).await.unwrap(), Round::Worked);
        }
    }
    node.leave(db).await.unwrap();
}
