//! Adding PostgreSQL's tallies up while others write.

use super::*;
use crate::{engine::counters::compaction::add_up, store::testing::postgres};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_entry_that_commits_late_is_not_left_below_the_floor() {
    let db = postgres().await;
    let mut late = db.write().await.unwrap();
    let insert = "INSERT INTO bq_tallies (queue, lane, kind, state, cause, present, pruned)
                  VALUES ('q', 0, 'message', 'completed', '', 0, 7)";
    late.execute(sql!(insert)).await.unwrap();
    add(&db, &[(None, "ok"); 3]).await;
    assert_eq!(add_up(&db).await.unwrap(), None);
    late.commit().await.unwrap();
    for _ in 0..2 {
        assert_eq!(add_up(&db).await.unwrap(), Some(2));
        assert_eq!(Vec::from_iter(all_tallies(&db).await.iter().map(|it| (it.present, it.pruned))), [(0, 7), (3, 0)]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_ranges_come_to_leave_out_what_lies_between_a_straggler_and_the_rest() {
    let db = postgres().await;
    let ids = add(&db, &[(None, "ok"); 3000]).await;
    let mut tx = EngineTx::begin(&db).await.unwrap();
    let mut between = tx.lock_tickets(Ticket::by_ids(ids[1..2900].iter().copied())).await.unwrap();
    between.iter_mut().for_each(|ticket| ticket.state = State::Dismissed);
    tx.save(between).await.unwrap();
    tx.commit().await.unwrap();
    add_up(&db).await.unwrap();
    let ready = tallies::in_state(&mut db.read().await.unwrap(), State::Ready).await.unwrap().remove(0);
    assert_eq!(Vec::from_iter(ready.ids.iter()), [(ids[0].0, ids[0].0), (ids[2900].0, ids[2999].0)]);
}
