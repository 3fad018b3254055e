//! A claim that covers a whole batch with one ticket.

use super::*;
use crate::engine::workers::settle::{Claims, hand_back};

const SIZE: usize = 200;

struct Batched;

#[async_trait]
impl Handler for Batched {
    fn commits_with_outcomes(&self) -> bool {
        true
    }

    async fn handle(&self, _: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::COMPLETED; records.len()])
    }
}

fn batched() -> Lane {
    Lane::whole(QUEUE.into(), ONCE, Arc::new(Batched))
}

/// Those that were claimed, and then those that the claim reaches over.
async fn claim_batch(db: &Db, number: i64) -> Vec<Claimed> {
    let Claim::Records(mut records) = take(db, &batched(), number, SIZE, false).await else { panic!("none is ready") };
    let reached = records[0].reached.as_deref().unwrap_or_default().to_vec();
    records.extend(claim::with_payloads(&mut db.read().await.unwrap(), reached).await.unwrap());
    records
}

async fn complete(db: &Db, records: &[Claimed]) -> Result<()> {
    let mut tx = EngineTx::begin(db).await?;
    settle::settle(&mut tx, &batched(), "node", records, &vec![Outcome::COMPLETED; records.len()]).await?;
    Ok(tx.commit().await?)
}

async fn other_claims_leave_its_stretch_alone(db: Db) {
    let ids = add(&db, &[(None, "ok"); 2 * SIZE + 3]).await;
    let batches = [claim_batch(&db, 1).await, claim_batch(&db, 2).await, claim_batch(&db, 3).await];
    assert_eq!(Vec::from_iter(batches.iter().flatten().map(|record| record.ticket.id)), ids);
    assert_eq!(states(&db).await.iter().filter(|state| **state == State::Running).count(), 1 + 1 + 3);
    assert!(matches!(take(&db, &batched(), 4, SIZE, false).await, Claim::Empty));
    for batch in &batches {
        complete(&db, batch).await.unwrap();
    }
    assert!(states(&db).await.iter().all(|state| *state == State::Completed));
    assert!(verify::imbalances(&db, Vec::new()).await.unwrap().is_empty());
}

async fn a_crash_is_charged_to_all_of_it_and_they_are_then_claimed_one_by_one(db: Db) {
    add(&db, &[(None, "ok"); SIZE + 1]).await;
    let lost = claim_batch(&db, 1).await;
    hand_back(&db, &QUEUE.into(), &Claims { crashed: Some("node".into()), ..Claims::one(1) }).await.unwrap();
    assert_eq!(
        Vec::from_iter(tickets(&db).await.iter().map(|ticket| ticket.crashes)),
        [vec![1; SIZE], vec![0]].concat()
    );
    assert!(complete(&db, &lost).await.unwrap_err().is::<Stale>());
    assert!(claim_batch(&db, 2).await.iter().all(|record| record.ticket.state == State::Running));
}

async fn it_commits_nothing_if_one_of_its_records_has_been_touched_meanwhile(db: Db) {
    let ids = add(&db, &[(None, "ok"); SIZE]).await;
    let batch = claim_batch(&db, 1).await;
    db.advance_clock(Duration::from_secs(1));
    for state in [State::Held, State::Blocked] {
        let mut tx = EngineTx::begin(&db).await.unwrap();
        let mut touched = tx.lock_tickets(Ticket::by_ids([ids[7]])).await.unwrap();
        touched[0].state = state;
        tx.save(touched).await.unwrap();
        tx.commit().await.unwrap();
        assert!(complete(&db, &batch).await.unwrap_err().is::<Stale>());
    }
}

async fn an_older_record_that_came_back_while_its_key_ran_is_next(db: Db) {
    add(&db, &[(Some("a"), "fail")]).await;
    testing::drain(&db, &workloads(ONCE, &Arc::default())).await;
    add(&db, &[(Some("a"), "ok"); 2]).await;
    let running = claim_batch(&db, 1).await;
    let mut tx = EngineTx::begin(&db).await.unwrap();
    let mut failed = tx.lock_tickets(sql!(Ticket::matching("state = 'failed'"))).await.unwrap();
    failed[0].start_again(db.now());
    tx.save(failed).await.unwrap();
    tx.commit().await.unwrap();
    complete(&db, &running).await.unwrap();
    assert_eq!(states(&db).await, [State::Ready, State::Completed, State::Blocked]);
}

on_both_databases!(
    other_claims_leave_its_stretch_alone,
    a_crash_is_charged_to_all_of_it_and_they_are_then_claimed_one_by_one,
    it_commits_nothing_if_one_of_its_records_has_been_touched_meanwhile,
    an_older_record_that_came_back_while_its_key_ran_is_next,
);
