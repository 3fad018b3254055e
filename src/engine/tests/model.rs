//! Random enqueues, failures, crashes, stops, holds and requeues, with the engine compared to a model after each.

use std::collections::BTreeMap;

use super::*;
use crate::{engine::workers::settle::Claims, model::Switch};

const POLICY: Policy =
    Policy { max_attempts: 2, retry_factor: 1.0, retry_delay: Duration::from_secs(3600), ..Policy::USERS };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Waiting { due: bool },
    Running,
    Held,
    Out(State),
}

struct ModelRecord {
    key: Option<&'static str>,
    stage: Stage,
    tries: u32,
    attempts: i64,
}

#[derive(Default)]
struct Model {
    items: BTreeMap<RecordId, ModelRecord>,
    stopped: bool,
}

impl Model {
    fn state(&self, id: RecordId) -> State {
        let item = &self.items[&id];
        let ahead = |(other_id, other): (&RecordId, &ModelRecord)| {
            let in_line = item.key.is_some() && other.key == item.key && !matches!(other.stage, Stage::Out(_));
            in_line && (*other_id < id || other.stage == Stage::Running)
        };
        match item.stage {
            Stage::Waiting { .. } if self.items.iter().any(ahead) => State::Blocked,
            Stage::Waiting { due: true } => State::Ready,
            Stage::Waiting { due: false } => State::Delayed,
            Stage::Running => State::Running,
            Stage::Held => State::Held,
            Stage::Out(state) => state,
        }
    }

    fn item(&mut self, id: RecordId) -> &mut ModelRecord {
        self.items.get_mut(&id).unwrap()
    }
}

struct Trial {
    db: Db,
    lane: Lane,
    random: fastrand::Rng,
    model: Model,
    claims: Vec<(i64, Vec<Claimed>)>,
}

impl Trial {
    async fn enqueue(&mut self) {
        let keys = [None, Some("a"), Some("b"), Some("c")];
        let records: Vec<_> = (0..self.random.usize(1..4)).map(|_| (keys[self.random.usize(..4)], "ok")).collect();
        for (id, (key, _)) in add(&self.db, &records).await.into_iter().zip(records) {
            let item = ModelRecord { key, stage: Stage::Waiting { due: true }, tries: 0, attempts: 0 };
            self.model.items.insert(id, item);
        }
    }

    async fn claim(&mut self, number: i64) {
        let ready =
            self.model.items.keys().copied().filter(|id| !self.model.stopped && self.model.state(*id) == State::Ready);
        let ready: Vec<_> = ready.collect();
        let claimed = match take(&self.db, &self.lane, number, self.lane.handler.batch_size(), false).await {
            Claim::Suspect(_) => take(&self.db, &self.lane, number, 1, true).await,
            other => other,
        };
        let Claim::Records(records) = claimed else { return assert_eq!(ready, []) };
        assert!(ready.starts_with(&records.iter().map(|record| record.ticket.id).collect::<Vec<_>>()));
        records.iter().for_each(|record| self.model.item(record.ticket.id).stage = Stage::Running);
        self.claims.push((number, records));
    }

    async fn settle(&mut self, records: Vec<Claimed>) {
        let mut outcomes = Vec::new();
        for record in &records {
            let item = self.model.item(record.ticket.id);
            let fails = self.random.bool();
            (item.attempts, item.tries) = (item.attempts + 1, item.tries + 1);
            item.stage = match fails {
                false => Stage::Out(State::Completed),
                true if item.tries == POLICY.max_attempts => Stage::Out(State::Failed),
                true => Stage::Waiting { due: false },
            };
            outcomes.push(if fails { Outcome::Failed(Failure::new("refused", "no")) } else { Outcome::COMPLETED });
        }
        let mut tx = EngineTx::begin(&self.db).await.unwrap();
        settle::settle(&mut tx, &self.lane, "n", &records, &outcomes).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// The worker wakes up after its work was taken back, and must not be able to write.
    async fn crash(&mut self, number: i64, records: Vec<Claimed>) {
        let claims = Claims { crashed: Some("n".into()), ..Claims::one(number) };
        settle::hand_back(&self.db, &self.lane.queue, &claims).await.unwrap();
        records.iter().for_each(|record| self.model.item(record.ticket.id).stage = Stage::Waiting { due: true });
        self.claim(number + 1_000_000).await;
        let mut tx = EngineTx::begin(&self.db).await.unwrap();
        let late = settle::settle(&mut tx, &self.lane, "n", &records, &[Outcome::COMPLETED]).await;
        assert!(late.unwrap_err().is::<Stale>());
    }

    async fn operate(&mut self, action: BulkAction) {
        let mut tickets = tickets(&self.db).await;
        tickets.retain(|ticket| {
            action.applies(ticket) && self.random.u8(..if action == BulkAction::Retry { 2 } else { 8 }) == 0
        });
        for ticket in &tickets {
            let item = self.model.item(ticket.id);
            item.stage = match (action, item.stage) {
                (BulkAction::Retry | BulkAction::RunNow, _) => Stage::Waiting { due: true },
                (BulkAction::Hold, Stage::Out(_)) => Stage::Out(State::Shelved),
                (BulkAction::Hold, _) => Stage::Held,
                (BulkAction::Dismiss, _) => Stage::Out(State::Dismissed),
                (BulkAction::Replay, stage) => stage,
            };
            item.tries = if action == BulkAction::Retry { 0 } else { item.tries };
        }
        bulk::carry_on(&self.db, order(&self.db, action, &tickets).await).await.unwrap();
    }

    async fn pass_time(&mut self) {
        self.db.advance_clock(POLICY.retry_delay * 2);
        dispatch::release_due(&self.db).await.unwrap();
        for item in self.model.items.values_mut().filter(|item| item.stage == Stage::Waiting { due: false }) {
            item.stage = Stage::Waiting { due: true };
        }
    }

    async fn switch(&mut self, stopped: bool) {
        let mut tx = self.db.write().await.unwrap();
        let queue = Switch::Queue(QUEUE.into());
        if stopped {
            stops::stop(&mut tx, &queue, "test", None).await.unwrap();
        } else {
            stops::reactivate(&mut tx, &queue).await.unwrap();
        }
        tx.commit().await.unwrap();
        self.model.stopped = stopped;
    }

    async fn step(&mut self, number: i64) {
        let claim = (!self.claims.is_empty()).then(|| self.random.usize(..self.claims.len()));
        match (self.random.u8(..20), claim) {
            (0..5, Some(at)) => {
                let (_, records) = self.claims.swap_remove(at);
                self.settle(records).await;
            }
            (5, Some(at)) => {
                let (number, records) = self.claims.swap_remove(at);
                self.crash(number, records).await;
            }
            (6..9, _) => self.enqueue().await,
            (9 | 10, _) => self.pass_time().await,
            (11 | 12, _) => self.operate(BulkAction::Retry).await,
            (13, _) => self.operate(if number % 2 == 0 { BulkAction::Hold } else { BulkAction::Dismiss }).await,
            (14, _) => self.switch(number % 3 == 0).await,
            _ => self.claim(number).await,
        }
    }
}

async fn the_engine_agrees_with_the_model(db: Db) {
    let lane = lane(POLICY, &Arc::default());
    let random = fastrand::Rng::with_seed(7);
    let mut trial = Trial { db: db.clone(), lane, random, model: Model::default(), claims: Vec::new() };
    let mut reached = std::collections::BTreeSet::new();
    for number in 1..=400 {
        trial.step(number).await;
        let expected: Vec<_> =
            trial.model.items.iter().map(|(id, item)| (*id, trial.model.state(*id), item.attempts)).collect();
        let stored: Vec<_> =
            tickets(&db).await.iter().map(|ticket| (ticket.id, ticket.state, ticket.attempts)).collect();
        assert_eq!(stored, expected, "after step {number}");

        reached.extend(stored.iter().map(|ticket| ticket.1));
        let mut unexplained = BTreeMap::<State, i64>::new();
        expected.iter().for_each(|(_, state, _)| *unexplained.entry(*state).or_default() += 1);
        for tally in all_tallies(&db).await {
            *unexplained.entry(tally.state).or_default() -= tally.present;
        }
        assert!(unexplained.values().all(|count| *count == 0), "after step {number}: {unexplained:?}");
    }
    for state in [State::Blocked, State::Delayed, State::Failed, State::Held, State::Dismissed] {
        assert!(reached.contains(&state), "{reached:?}");
    }
}

on_both_databases!(the_engine_agrees_with_the_model);
