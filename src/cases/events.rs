//! Records that take an action. A case takes them, and its limits, by their own times, and a copy of one not at all.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{
    case::{LoadedCase, MAX_EVENTS, QueuedEvent},
    data::Merge,
    session::{CaseSession, MAX_LOADED_BYTES},
    stored::{Clocks, Obstacle, TakenEvent, Waiting},
};
use crate::{
    config::{CaseHandler, HandlerKind, IfEnded},
    engine::{
        Claimed, Failure, Outcome,
        cases::{
            early::{self, Sleeper},
            places,
        },
        records,
        workers::memory,
    },
    model::{CASE_ENDED, CaseId, DAY, Fingerprint, RecordId, Time, mask_json, span},
};

/// A record that waits for an open case is woken by it, and looks by itself only this often.
const LONG: Duration = DAY.saturating_mul(30);

pub type Delivered = (Outcome, Option<CaseId>);

/// One record's failure is its own.
pub fn its_own(result: Result<Delivered>) -> Result<Delivered> {
    result.or_else(|error| Ok((Outcome::Failed(error.downcast()?), None)))
}

struct IncomingEvent<'a> {
    record: &'a Claimed,
    action: &'a str,
    if_ended: IfEnded,
    data: (Value, Merge),
    at: Time,
    /// Since when it has waited for a case.
    since: Time,
    /// The case that ended while it waited.
    ended: Option<CaseId>,
}

fn refused(cause: &str, why: String) -> Result<Delivered> {
    Err(Failure::new(cause, why).for_good().into())
}

fn has_passed_a_limit(case: &LoadedCase, now: Time) -> bool {
    match case.row.progress.waiting {
        Waiting::Person(Clocks { next: Some((_, at)), .. }) | Waiting::Event(Some(at)) => at <= now,
        _ => false,
    }
}

impl IncomingEvent<'_> {
    fn digest(&self, case: &LoadedCase) -> Fingerprint {
        let mut payload: Value = serde_json::from_str(&self.record.payload).unwrap_or_default();
        payload.sort_all_objects();
        if case.definition.mask {
            mask_json(&mut payload);
        }
        Fingerprint::of(&(&self.record.ticket.queue, self.action, payload))
    }

    /// The record that it is a copy of. The same answer to an assignment is new if it came after that asked again.
    fn original(&self, case: &LoadedCase, digest: &Fingerprint) -> Option<RecordId> {
        let taken = case.body.taken.iter().rfind(|taken| taken.digest == *digest)?;
        let progress = &case.row.progress;
        let is_asked_again = !case.row.status.is_resolved()
            && case.step().is_some_and(|step| step.name == taken.step && step.assignment().is_some())
            && self.at > progress.since;
        (!is_asked_again && taken.set_aside_at.is_none_or(|at| self.at <= at)).then_some(taken.record)
    }

    fn missed(&self, case: CaseId) -> Result<Delivered> {
        let why = format!("{case} has ended, and did not take {}", self.action);
        match self.if_ended {
            IfEnded::Fail => refused(CASE_ENDED, why),
            IfEnded::Skip => Ok((Outcome::Skipped { note: Some(why) }, None)),
        }
    }
}

impl CaseSession<'_> {
    /// Finds each key's first event on each queue that takes actions on the type.
    async fn look_up_events(&mut self, name: &str, keys: &[&str]) -> Result<()> {
        let named = |key: &str| (name.to_owned(), key.to_owned());
        let unknown = Vec::from_iter(keys.iter().copied().filter(|key| !self.events.contains_key(&named(key))));
        self.events.extend(unknown.iter().map(|key| (named(key), Vec::new())));
        for (queue, settings) in &self.context.config.queues {
            if let Some(HandlerKind::Case(CaseHandler { name: of_type, act: Some(action), .. })) =
                settings.handler.as_ref().map(|handler| &handler.kind)
                && of_type == name
            {
                for (key, record, at) in early::first_events(self.tx, queue, &unknown).await? {
                    let event = QueuedEvent { at, record, action: action.clone() };
                    self.events.entry(named(&key)).or_default().push(event);
                }
            }
        }
        Ok(())
    }

    /// For all the cases in hand at once, which would otherwise ask one by one.
    pub async fn look_up_events_before_limits(&mut self) -> Result<()> {
        let mut keys = HashMap::<String, Vec<String>>::new();
        for LoadedCase { row, .. } in self.cases.values().filter(|case| has_passed_a_limit(case, self.now)) {
            keys.entry(row.name.clone()).or_default().extend(row.progress.key.clone());
        }
        for (name, keys) in keys {
            self.look_up_events(&name, &Vec::from_iter(keys.iter().map(String::as_str))).await?;
        }
        Ok(())
    }

    /// The earliest queued event whose action the case's step offers.
    pub async fn first_event(&mut self, case: &LoadedCase) -> Result<Option<QueuedEvent>> {
        let (Some(key), Some(actions)) = (&case.row.progress.key, case.step().and_then(|step| step.actions())) else {
            return Ok(None);
        };
        self.look_up_events(&case.row.name, &[key]).await?;
        let events = self.events.get(&(case.row.name.clone(), key.clone())).into_iter().flatten();
        Ok(events.filter(|event| actions.contains_key(&event.action)).min().cloned())
    }

    /// Whether a limit that has passed must wait for an event that came in time.
    pub async fn waits_for_answer(&mut self, case: &mut LoadedCase, limit: Time) -> Result<bool> {
        let is_answered = self.first_event(case).await?.is_some_and(|event| event.at <= limit);
        if is_answered {
            case.row.progress.obstacle =
                Some(Obstacle::Passing(Obstacle::next_look(limit.max(case.wait_began()), self.now)));
        }
        Ok(is_answered)
    }

    /// Deals with the limits that passed before the first of its events, whether or not a node has seen them pass.
    async fn catch_up(&mut self, case: &mut LoadedCase) -> Result<()> {
        if has_passed_a_limit(case, self.now) { self.advance(case).await } else { Ok(()) }
    }

    /// A person's action comes after whatever has happened to the case before it.
    pub async fn require_turn(&mut self, case: &mut LoadedCase) -> Result<()> {
        let id = case.row.id;
        let version = case.row.progress.version;
        self.catch_up(case).await?;
        ensure!(
            case.row.progress.version == version,
            "{id} has passed a limit of its step, which comes first; a running node will move it on"
        );
        match self.first_event(case).await? {
            Some(QueuedEvent { at, record, action }) if at <= self.now && case.offered().is_some() => {
                bail!("record {record} came first, and is to take {action} on {id}; let it run, or cancel it")
            }
            _ => Ok(()),
        }
    }

    /// Looks these keys up, and gives how many of the first have cases that can be loaded together.
    async fn fitting(&mut self, name: &str, keys: &[Option<&str>]) -> Result<usize> {
        self.look_up(name, &Vec::from_iter(keys.iter().flatten().copied())).await?;
        let cases = Vec::from_iter(keys.iter().map(|key| Some(self.with_key(name, (*key)?)?.0)));
        let found = Vec::from_iter(cases.iter().flatten().copied());
        if found.len() <= 1 {
            return Ok(keys.len());
        }
        let sizes = places::sizes(self.tx, &found).await?;
        let size = |id: &Option<CaseId>| id.and_then(|id| sizes.get(&id)).map_or(0, |(bytes, _)| *bytes);
        Ok(memory::fitting(cases.iter().map(size), MAX_LOADED_BYTES).0)
    }

    pub async fn act_for<'r>(
        &mut self,
        CaseHandler { name, act, data, if_ended }: &CaseHandler,
        mut records: Vec<(&'r Claimed, Value)>,
    ) -> Result<Vec<Delivered>> {
        let action = act.as_deref().unwrap_or_default();
        let merge = if data.is_some() { Merge::Replace } else { Merge::Add };
        // A case's key has no spaces round it, unless it is from before format 10.
        let padded =
            records.iter().filter_map(|(record, _)| record.ticket.key.as_deref().filter(|key| key.trim() != *key));
        let mut padded = Vec::from_iter(padded);
        self.look_up(name, &padded).await?;
        padded.retain(|key| self.with_key(name, key).is_some());
        let key_of = |record: &'r Claimed| {
            record.ticket.key.as_deref().map(|key| if padded.contains(&key) { key } else { key.trim() })
        };
        let keys = Vec::from_iter(records.iter().map(|(record, _)| key_of(record)));
        records.truncate(self.fitting(name, &keys).await?);
        let keyed = records.iter().filter_map(|(record, _)| Some((key_of(record)?, record.ticket.id)));
        let (keys, ids): (Vec<&str>, Vec<RecordId>) = keyed.unzip();
        self.load(Vec::from_iter(keys.iter().filter_map(|key| Some(self.with_key(name, key)?.0)))).await?;
        self.look_up_events(name, &keys).await?;
        let times: HashMap<_, _> = early::event_times(self.tx, &ids).await?.into_iter().collect();
        let waited = early::take(self.tx, name, keys.iter().copied().zip(ids.iter().copied())).await?;
        let waited: HashMap<_, _> = waited.into_iter().collect();
        let mut delivered = Vec::new();
        let mut sleepers = Vec::new();
        let mut taken = Vec::new();
        self.limit_time();
        for (record, data) in records {
            let id = record.ticket.id;
            let Some(key) = key_of(record) else {
                delivered.push(its_own(refused("case-not-found", "the record has no key to find its case by".into()))?);
                continue;
            };
            let (since, ended) = waited.get(&id).copied().unwrap_or((self.now, None));
            let at = times.get(&id).copied().unwrap_or(self.now);
            // A job's or a schedule's record is on no queue that was looked at.
            let queued = QueuedEvent { at, record: id, action: action.into() };
            self.events.entry((name.into(), key.into())).or_default().push(queued);
            let event = IncomingEvent { record, action, if_ended: *if_ended, data: (data, merge), at, since, ended };
            let done = its_own(self.deliver(name, key, event).await)?;
            if let Outcome::Waits(..) = done.0 {
                let case = self.with_key(name, key).and_then(|(id, _)| self.cases.get(&id));
                let is_stuck =
                    |case: &&LoadedCase| *if_ended == IfEnded::Fail && !case.actions_ahead().contains(action);
                let stuck_on = case.filter(is_stuck).map(|case| case.row.id);
                sleepers.push(Sleeper { key, record: id, since, stuck_on });
            }
            taken.extend(done.1.map(|case| (id, case)));
            delivered.push(done);
        }
        records::keep_with(self.tx, &taken).await?;
        early::add(self.tx, name, &sleepers).await?;
        Ok(delivered)
    }

    async fn deliver(&mut self, name: &str, key: &str, event: IncomingEvent<'_>) -> Result<Delivered> {
        let config = &self.context.config;
        let timeout = config.queue(&event.record.ticket.queue).backlog_age.unwrap_or(config.attention.backlog_age);
        let Some(id) = event.ended.or(self.with_key(name, key).map(|(id, _)| id)) else {
            let until = event.since + timeout;
            if self.now < until {
                return Ok((Outcome::Waits(until, format!("for a case of {name} with its key")), None));
            }
            let why = format!("no case of {name} with its key was opened in {}", span(timeout));
            return refused("case-not-found", why);
        };
        self.load([id]).await?;
        let Some(mut case) = self.cases.remove(&id) else { return event.missed(id) };
        let delivered = self.offer(&mut case, key, event).await;
        self.put(case);
        delivered
    }

    async fn offer(&mut self, case: &mut LoadedCase, key: &str, event: IncomingEvent<'_>) -> Result<Delivered> {
        self.catch_up(case).await?;
        let id = case.row.id;
        let record = event.record.ticket.id;
        let action = event.action;
        let digest = event.digest(case);
        if let Some(original) = event.original(case, &digest) {
            case.note(self.now, format!("skipped {action}, a copy of record {original}"), Some(&event.record.title()));
            let note = Some(format!("a copy of record {original}, which {id} has taken"));
            return Ok((Outcome::Skipped { note }, None));
        } else if case.row.status.is_resolved() || event.ended.is_some() {
            if event.if_ended == IfEnded::Skip {
                case.note(self.now, format!("skipped {action}, which came too late"), Some(&event.record.title()));
            }
            return event.missed(id);
        } else if !case.offered().is_some_and(|actions| actions.contains_key(action)) {
            let why = match case.actions_ahead().contains(action) {
                true => format!("for {id} to reach a step with the action {action}"),
                false => format!("for {id}, which can no longer offer the action {action}"),
            };
            return Ok((Outcome::Waits(self.now + LONG, why), None));
        } else if let Some(first) = self.first_event(case).await?.filter(|first| first.record != record) {
            let why = format!("for record {}, which came first, to take {} on {id}", first.record, first.action);
            return Ok((Outcome::Waits(Obstacle::next_look(event.since, self.now), why), None));
        }
        let step = case.row.progress.step.clone();
        self.take_action(case, action, Some(event.data), event.at, &event.record.title())?;
        case.body.last_action = None;
        if case.body.taken.len() >= MAX_EVENTS {
            case.body.taken.remove(0);
        }
        case.body.taken.push(TakenEvent { digest, record, step, set_aside_at: None });
        self.events.entry((case.row.name.clone(), key.into())).or_default().retain(|queued| queued.record != record);
        self.advance(case).await.map(|()| (Outcome::COMPLETED, Some(id)))
    }
}
