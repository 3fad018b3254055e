//! A thread that calls out claims its next record as it settles.

use tokio_util::sync::CancellationToken;

use super::*;
use crate::engine::workers::worker::Worker;

/// Works outside any transaction, and asks the node to stop at the payload `stop`.
struct Caller(CancellationToken);

#[async_trait]
impl Handler for Caller {
    async fn handle(&self, _: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        if &*records[0].payload == "stop" {
            self.0.cancel();
        }
        Ok(vec![Outcome::COMPLETED])
    }
}

async fn one_round(db: &Db) -> Vec<State> {
    let node = Identity::register(db, Vec::new(), Default::default(), DAY).await.unwrap();
    let stop = CancellationToken::new();
    let spec = QueueSpec::new(Lane::whole(QUEUE.into(), ONCE, Arc::new(Caller(stop.clone()))), 1);
    Worker::new(&node.into(), spec).round(&stop).await.unwrap();
    assert!(verify::imbalances(db, Vec::new()).await.unwrap().is_empty());
    states(db).await
}

async fn it_goes_down_a_line_until_the_node_stops(db: Db) {
    add(&db, &["ok", "stop", "ok"].map(|payload| (Some("a"), payload))).await;
    assert_eq!(one_round(&db).await, [State::Completed, State::Completed, State::Ready]);
}

async fn it_leaves_a_suspect_to_be_claimed_alone(db: Db) {
    add(&db, &[(None, "ok"); 3]).await;
    db.run("UPDATE bq_tickets SET crashes = 2 WHERE id = 2").await;
    assert_eq!(one_round(&db).await, [State::Completed, State::Ready, State::Ready]);
    assert_eq!(one_round(&db).await, [State::Completed, State::Completed, State::Ready]);
}

on_both_databases!(it_goes_down_a_line_until_the_node_stops, it_leaves_a_suspect_to_be_claimed_alone);
