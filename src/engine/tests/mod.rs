//! The guarantees, on both databases: against a simple model, and on running nodes.

mod compaction;
mod model;
mod nodes;
mod onward;
mod reach;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    cluster::{nodes::Identity, stops},
    counters::{
        ranges::IdRanges,
        tallies::{self, Tally},
    },
    limits::Permits,
    maintenance::{prune, verify},
    records::{
        bulk::{self, BulkAction, BulkOperation},
        failures, line, locate, overtaking, transaction,
    },
    workers::{
        claim::{self, Claim, Claimer},
        dispatch,
        front::{Front, ReadyRange},
        settle,
    },
    *,
};
use crate::{
    model::{AuditId, DAY, Priority, RecordId, RecordKind, RequeueId, State},
    store::{Db, Dialect, rows, sql, testing::on_both_databases},
};

const QUEUE: &str = "q";

/// Does what each payload says, and raises a counter in the record's own transaction.
#[derive(Default)]
struct Script {
    calls: Mutex<Vec<RecordId>>,
    hangs: bool,
}

#[async_trait]
impl Handler for Script {
    fn batch_size(&self) -> usize {
        10
    }

    fn followers(&self, _: &Claimed, _: usize) -> usize {
        5
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        self.calls.lock().unwrap().extend(records.iter().map(|record| record.ticket.id));
        if self.hangs || records.iter().any(|record| &*record.payload == "hang") {
            std::future::pending::<()>().await;
        }
        let mut outcomes = Vec::new();
        let mut halted = Vec::new();
        for record in records {
            if record.ticket.key.as_ref().is_some_and(|key| halted.contains(&key)) {
                outcomes.push(Outcome::Later(work.db().now()));
                continue;
            }
            if &*record.payload == "fail" {
                halted.extend(&record.ticket.key);
                outcomes.push(Outcome::Failed(Failure::new("refused", "no")));
                continue;
            }
            work.tx().await?.count_on("effects", 1).await?;
            assert_ne!(&*record.payload, "panic");
            anyhow::ensure!(&*record.payload != "error", "it broke");
            outcomes.push(Outcome::COMPLETED);
        }
        Ok(outcomes)
    }
}

fn lane(policy: Policy, script: &Arc<Script>) -> Lane {
    Lane::whole(QUEUE.into(), policy, script.clone())
}

fn workloads(policy: Policy, script: &Arc<Script>) -> Workloads {
    Workloads { queues: vec![QueueSpec::new(lane(policy, script), 2)], ..Workloads::default() }
}

async fn add(db: &Db, records: &[(Option<&str>, &str)]) -> Vec<RecordId> {
    let records = records.iter().map(|(key, payload)| NewRecord::new(key.map(Into::into), (*payload).into()));
    let mut tx = EngineTx::begin(db).await.unwrap();
    let ids = tx.enqueue(&Destination::new(QUEUE.into(), RecordKind::Message), records.collect()).await.unwrap();
    tx.commit().await.unwrap();
    ids
}

async fn tickets(db: &Db) -> Vec<Ticket> {
    db.read().await.unwrap().all(sql!(Ticket::matching("true ORDER BY id"))).await.unwrap()
}

async fn all_tallies(db: &Db) -> Vec<Tally> {
    tallies::all(&mut db.read().await.unwrap()).await.unwrap()
}

async fn take(db: &Db, lane: &Lane, number: i64, max: usize, alone: bool) -> Claim {
    let claimer = Claimer { lane, front: &Front::default(), permits: &Permits::new(db, QUEUE, DAY), number };
    claimer.claim(db, max, alone, &mut Default::default()).await.unwrap()
}

async fn states(db: &Db) -> Vec<State> {
    tickets(db).await.iter().map(|ticket| ticket.state).collect()
}

async fn effects(db: &Db) -> i64 {
    db.write().await.unwrap().count_on("effects", 0).await.unwrap()
}

async fn order(db: &Db, action: BulkAction, tickets: &[Ticket]) -> RequeueId {
    let seen: Vec<_> = tickets.iter().map(Ticket::seen).collect();
    let mut tx = db.write().await.unwrap();
    let operation = BulkOperation {
        action,
        note: None,
        not_before: None,
        rate: None,
        out_of_order: true,
        same_key: false,
        anyway: false,
    };
    let id = operation.place(&mut tx, "test", "test", AuditId(0), &seen).await.unwrap();
    tx.commit().await.unwrap();
    id
}

const ONCE: Policy = Policy { max_attempts: 1, ..Policy::USERS };

async fn an_error_a_panic_or_a_hang_fails_its_own_record_alone(db: Db) {
    let records = [("a", "ok"), ("a", "error"), ("a", "ok"), ("b", "panic"), ("c", "ok")];
    add(&db, &records.map(|(key, payload)| (Some(key), payload))).await;
    testing::drain(&db, &workloads(ONCE, &Arc::default())).await;
    add(&db, &[(None, "hang")]).await;
    testing::drain(&db, &workloads(Policy { timeout: Duration::from_millis(1), ..ONCE }, &Arc::default())).await;
    let cause = |ticket: &Ticket| ticket.cause.as_ref().map(ToString::to_string).unwrap_or_default();
    let causes: Vec<_> = tickets(&db).await.iter().map(cause).collect();
    assert_eq!(causes, ["", "handler-error", "", "handler-panic", "", "timeout"]);
    assert_eq!(effects(&db).await, 3);
}

async fn retries_wait_longer_each_time_and_keep_their_place(db: Db) {
    add(&db, &[(Some("a"), "fail"), (Some("a"), "ok"), (Some("b"), "ok")]).await;
    let work = workloads(Policy::USERS, &Arc::default());
    for (minutes, attempts, expected) in [
        (0, 1, [State::Delayed, State::Blocked, State::Completed]),
        (1, 2, [State::Delayed, State::Blocked, State::Completed]),
        (1, 2, [State::Delayed, State::Blocked, State::Completed]),
        (1, 3, [State::Failed, State::Completed, State::Completed]),
    ] {
        db.advance_clock(Duration::from_secs(60 * minutes));
        testing::drain(&db, &work).await;
        assert_eq!((tickets(&db).await[0].attempts, states(&db).await), (attempts, expected.into()));
    }
}

async fn an_order_is_finished_by_a_node_and_takes_each_record_once(db: Db) {
    add(&db, &[(None, "fail"); 3]).await;
    let work = workloads(ONCE, &Arc::default());
    testing::drain(&db, &work).await;
    let failed = tickets(&db).await;
    for _ in 0..2 {
        order(&db, BulkAction::Retry, &failed).await;
        testing::drain(&db, &work).await;
    }
    let receipts = super::records::requeues::receipts(&mut db.read().await.unwrap(), 9).await.unwrap();
    let receipts: Vec<_> =
        receipts.iter().map(|receipt| (receipt.pending, receipt.failed_again, receipt.skipped)).collect();
    assert_eq!(receipts, [(0, 0, 3), (0, 3, 0)]);
    assert!(tickets(&db).await.iter().all(|ticket| ticket.attempts == 2));
}

async fn pruning_spares_failures_and_keeps_the_totals(db: Db) {
    add(&db, &[(None, "ok"), (None, "fail"), (None, "ok")]).await;
    let mut work = workloads(ONCE, &Arc::default());
    work.tasks.push(prune::task(&db, DAY * 30, Vec::new()));
    testing::drain(&db, &work).await;
    db.advance_clock(DAY * 29);
    add(&db, &[(None, "ok")]).await;
    testing::drain(&db, &work).await;
    assert_eq!(states(&db).await.len(), 4);

    db.advance_clock(DAY * 2);
    testing::drain(&db, &work).await;
    assert_eq!(states(&db).await, [State::Failed, State::Completed]);
    let tallies = all_tallies(&db).await;
    assert_eq!(tallies.iter().map(|tally| (tally.present, tally.pruned)).collect::<Vec<_>>(), [(1, 2), (1, 0)]);
}

async fn an_unparked_record_takes_its_turn_by_rank(db: Db) {
    use State::{Blocked, Parked, Ready};
    let add = async |records: &[(Option<&str>, i64)], unparked: usize| {
        let records = records.iter().map(|(key, rank)| NewRecord {
            rank: Some(*rank),
            start: Start::Parked,
            ..NewRecord::new(key.map(Into::into), "ok".into())
        });
        let mut tx = EngineTx::begin(&db).await.unwrap();
        let ids = tx.enqueue(&Destination::new(QUEUE.into(), RecordKind::Message), records.collect()).await.unwrap();
        tx.unpark(&QUEUE.into(), ids.into_iter().take(unparked).collect()).await.unwrap();
        tx.commit().await.unwrap();
    };
    add(&[(Some("a"), 5), (Some("a"), 4), (None, 6), (Some("b"), 8), (Some("b"), 7)], 4).await;
    assert_eq!(states(&db).await, [Blocked, Ready, Ready, Blocked, Parked]);
    add(&[(Some("a"), 9), (Some("a"), 3)], 2).await;
    assert_eq!(states(&db).await, [Blocked, Blocked, Ready, Blocked, Parked, Blocked, Ready]);
    let tallies: Vec<_> = all_tallies(&db).await.iter().map(|tally| (tally.state, tally.present)).collect();
    assert_eq!(tallies, [(Blocked, 4), (Parked, 1), (Ready, 2)]);
}

async fn the_claim_and_the_promotion_read_the_front_of_an_index(db: Db) {
    db.fill_with_records().await;
    db.run("UPDATE bq_tickets SET nice = id % 7 - 3 WHERE id % 2 = 0").await;
    db.run("ANALYZE").await;
    let lane = lane(ONCE, &Arc::default());
    for (index, range) in [
        ("bq_tickets_by_state", ReadyRange::Usual(1, 4000)),
        ("bq_tickets_by_state", ReadyRange::Oldest(1, i64::MAX)),
        ("bq_tickets_by_priority", ReadyRange::Urgent((-2, 0))),
        ("bq_tickets_by_priority", ReadyRange::Low((1, 0))),
    ] {
        db.assert_uses(index, claim::statement(&lane, range, 1, 10, None, db.now())).await;
    }
    let groups = [((&lane.queue, 0, State::Ready), IdRanges::all())].into();
    db.assert_uses("bq_tickets_by_state", locate::statement(&groups, 10, db.dialect())).await;
    let keys = [("k3".to_owned(), 1)].into();
    let urgent = [("k3".to_owned(), Priority(1)), ("k6".to_owned(), Priority(2))].into();
    let by_key = if db.dialect() == Dialect::Sqlite {
        "t USING INDEX bq_tickets_in_line (queue=? AND key=?"
    } else {
        "in_line on bq_tickets t"
    };
    db.assert_uses(by_key, line::below(&lane.queue, &urgent)).await;
    db.assert_uses("bq_tickets_rejoined", line::fronts(&lane.queue, &keys, false)).await;
    let deadlines = failures::key_deadlines(&QUEUE.into(), RecordKind::Visa, &[("k4".into(), None)]);
    db.assert_uses("bq_tickets_failed_by_key", deadlines).await;
    let now = db.now();
    let cutoffs = maintenance::retention::Cutoffs { now, usual: now, latest: now, has_own: true };
    db.assert_uses("bq_cases_resolved", prune::old_cases(cutoffs, now - DAY, now)).await;
    db.assert_uses("bq_tickets_in_line", line::behind(&QUEUE.into(), &keys, 5, db.dialect())).await;
    db.assert_uses("bq_tickets_in_line", line::fronts(&QUEUE.into(), &keys, true)).await;
    db.assert_uses("bq_tickets_in_line", line::unpark_in_order(&QUEUE.into(), &[RecordId(3)].into(), db.now())).await;
}

async fn older_records_that_are_set_aside_are_found_by_index(db: Db) {
    db.fill_with_records().await;
    db.run("UPDATE bq_tickets SET kind = 'message'").await;
    db.run("ANALYZE").await;
    db.assert_uses("bq_tickets_holding", sql!(overtaking::first_holders(), QUEUE, BATCH)).await;
    let later = rows!([RecordId(9)], |id| { id: id, queue: QUEUE, key: "k4" });
    db.assert_uses("bq_tickets_set_aside", sql!(transaction::MARK_OVERTAKEN).with(later)).await;
}

on_both_databases!(
    older_records_that_are_set_aside_are_found_by_index,
    an_error_a_panic_or_a_hang_fails_its_own_record_alone,
    retries_wait_longer_each_time_and_keep_their_place,
    an_order_is_finished_by_a_node_and_takes_each_record_once,
    pruning_spares_failures_and_keeps_the_totals,
    an_unparked_record_takes_its_turn_by_rank,
    the_claim_and_the_promotion_read_the_front_of_an_index,
);
