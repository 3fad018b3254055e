//! One transaction's changes to cases. They are made in memory, and each table is then written once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry},
    sync::Arc,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    case::{Body, Live, Progress, Row, Waiting, bad_data},
    definitions::{self, Definitions},
    early,
};
use crate::{
    config::{CaseConfig, Config},
    engine::{
        CaseRequest, CaseTypes, Destination, Failure, MOST_KEY_BYTES, NewRecord, Ticket, Txn,
        places::{self, Placed},
        records, wakings,
    },
    model::{
        CaseAction, CaseId, CaseKind, CaseStatus, Prefix, QueueName, RecordId, RecordKind, State, Time, mask_cards,
        storable,
    },
    rules::Scope,
    store::{Json, StoreError, without_nul},
};

const MOST_DEPTH: u32 = 20;

/// What every session works with.
pub struct Office {
    pub config: Arc<Config>,
    pub definitions: Definitions,
    /// The other types, whose cases can be subcases.
    pub others: CaseTypes,
}

impl Office {
    pub fn definition(&self, name: &str) -> Result<&Arc<CaseConfig>, Failure> {
        self.config.cases.get(name).ok_or_else(|| {
            Failure::new("case-type-unknown", format!("there is no [cases.{name}] in the configuration"))
        })
    }

    pub fn key_of(&self, definition: &CaseConfig, data: &Value) -> Result<Option<String>, Failure> {
        let Some(expression) = &definition.key else { return Ok(None) };
        let key = match expression.value(&Scope::of(data, self.config.timezone))? {
            Value::String(text) if !text.is_empty() && text.len() <= MOST_KEY_BYTES => without_nul(&text),
            Value::Number(number) if number.as_str().len() <= MOST_KEY_BYTES => number.to_string(),
            _ => {
                return Err(bad_data(format!(
                    "the data has no key: `{expression}` must be a number, or text of up to {MOST_KEY_BYTES} bytes"
                )));
            }
        };
        match definition.mask && mask_cards(&key) != key {
            true => Err(bad_data("the key is a card number, and masked it could not be told from another")),
            false => Ok(Some(key)),
        }
    }
}

pub struct Session<'a> {
    pub tx: &'a mut Txn,
    pub office: &'a Office,
    pub now: Time,
    /// A case that is being worked on is taken out, and put back.
    pub cases: BTreeMap<CaseId, Live>,
    /// The records that cases wait for, with their results.
    pub tasks: HashMap<RecordId, (Ticket, Option<String>)>,
    /// For each type and key that has been asked about, its latest case and whether that was open.
    keys: HashMap<(String, String), Option<(CaseId, bool)>>,
    /// The last number given, for each prefix.
    numbers: BTreeMap<Prefix, i64>,
    outbox: BTreeMap<(QueueName, RecordKind), Vec<NewRecord>>,
    /// Records that their cases no longer wait for, and why.
    given_up: BTreeMap<RecordId, String>,
    ended_parents: Vec<CaseId>,
}

impl<'a> Session<'a> {
    pub async fn begin(tx: &'a mut Txn, office: &'a Office) -> Result<Self> {
        places::lock(tx).await?;
        let (cases, tasks, keys, numbers, outbox, given_up, ended_parents) = Default::default();
        Ok(Self { now: tx.now(), tx, office, cases, tasks, keys, numbers, outbox, given_up, ended_parents })
    }

    pub async fn load(&mut self, ids: impl IntoIterator<Item = CaseId>) -> Result<()> {
        let wanted: BTreeSet<_> =
            ids.into_iter().filter(|id| id.kind == CaseKind::User && !self.cases.contains_key(id)).collect();
        let (found, mut tasks): (Vec<(Row, _)>, _) = (places::load(self.tx, wanted).await?, Vec::new());
        for (row, Json(body)) in found {
            let definition = self.office.definitions.get(self.tx, &row.progress.definition).await?;
            tasks.extend(if let Waiting::Task(record) = row.progress.waiting { record } else { None });
            let stood = (!row.status.is_resolved()).then(|| row.progress.step.clone());
            self.cases.insert(row.id, Live { row, body, definition, is_new: false, has_moved: false, stood });
        }
        self.tasks.extend(records::with_results(self.tx, tasks).await?.into_iter().map(|task| (task.0.id, task)));
        Ok(())
    }

    pub async fn take(&mut self, id: CaseId) -> Result<Live> {
        self.load([id]).await?;
        self.cases.remove(&id).with_context(|| format!("there is no case {id}; `batchq case list` shows the cases"))
    }

    pub fn put(&mut self, case: Live) {
        self.cases.insert(case.row.id, case);
    }

    pub async fn look_up(&mut self, name: &str, keys: impl Iterator<Item = &str>) -> Result<()> {
        let named = |key: &str| (name.to_owned(), key.to_owned());
        let unknown: BTreeSet<_> = keys.filter(|key| !self.keys.contains_key(&named(key))).collect();
        self.keys.extend(unknown.iter().map(|key| (named(key), None)));
        let found = places::by_keys(self.tx, name, unknown).await?;
        self.keys.extend(found.into_iter().map(|(key, case)| (named(&key), Some(case))));
        Ok(())
    }

    /// The latest case of a key that has been looked up, and whether it is open.
    pub fn with_key(&self, name: &str, key: &str) -> Option<(CaseId, bool)> {
        let (id, was_open) = (*self.keys.get(&(name.into(), key.into()))?)?;
        Some((id, self.cases.get(&id).map_or(was_open, |case| !case.row.status.is_resolved())))
    }

    /// Opens a case before its first step. False with the one that its key has open already.
    pub async fn open(&mut self, name: &str, data: Value, by: &str, parent: Option<&Row>) -> Result<(CaseId, bool)> {
        let (definition, depth) = (self.office.definition(name)?, parent.map_or(0, |parent| parent.progress.depth + 1));
        let Value::Object(fields) = &data else { return Err(bad_data("a case's data must be a JSON object").into()) };
        let key = self.office.key_of(definition, &data)?;
        self.look_up(name, key.as_deref().into_iter()).await?;
        if let Some((open, true)) = key.as_ref().and_then(|key| self.with_key(name, key)) {
            return Ok((open, false));
        } else if depth > MOST_DEPTH {
            return Err(Failure::new("too-deep", format!("subcases may be nested {MOST_DEPTH} deep")).into());
        }
        let (prefix, now) = (definition.prefix, self.now);
        let last = match self.numbers.entry(prefix) {
            Entry::Occupied(last) => last.into_mut(),
            Entry::Vacant(place) => {
                definitions::store(self.tx, definition).await?;
                place.insert(self.tx.counter(&counter(prefix)).await?.unwrap_or(0))
            }
        };
        let (id, first) = (CaseId { kind: CaseKind::User, prefix, number: *last + 1 }, definition.steps.0.first());
        let progress = Progress {
            definition: definition.written.1.clone(),
            key: key.clone(),
            parent: parent.map(|parent| parent.id),
            depth,
            has_subcases: false,
            step: first.map(|step| step.name.clone()).unwrap_or_default(),
            since: now,
            waiting: Waiting::Turn,
            reached: BTreeSet::new(),
            outcome: None,
            version: 0,
        };
        let (name, created_by, status) = (name.to_owned(), by.to_owned(), CaseStatus::Active);
        let row = Row {
            id,
            name,
            status,
            error: None,
            created_by,
            created_at: now,
            updated_at: now,
            resolved_at: None,
            progress,
        };
        let mut case = Live {
            row,
            body: Body::default(),
            definition: definition.clone(),
            is_new: true,
            has_moved: false,
            stood: None,
        };
        case.add(fields.clone())?;
        *last += 1;
        self.keys.extend(key.map(|key| ((case.row.name.clone(), key), Some((id, true)))));
        self.put(case);
        Ok((id, true))
    }

    pub fn queue(&mut self, case: &Live, queue: &QueueName, kind: RecordKind, payload: &Value) -> Result<()> {
        let mut record =
            NewRecord { case: Some(case.row.id), ..NewRecord::new(case.row.progress.key.clone(), payload.to_string()) };
        if self.office.config.queues.get(queue).is_some_and(|queue| queue.mask) {
            record.mask()?;
        }
        self.outbox.entry((queue.clone(), kind)).or_default().push(record);
        Ok(())
    }

    /// A retry of its record would do work that nobody waits for.
    pub fn give_up_task(&mut self, case: &Live, why: &str) {
        if let Waiting::Task(Some(record)) = case.row.progress.waiting {
            self.given_up.insert(record, format!("{} {why}", case.row.id));
        }
    }

    pub fn resolve(&mut self, case: &mut Live, outcome: &str, by: Option<&str>) {
        let ends = [("failed", CaseStatus::Failed), ("cancelled", CaseStatus::Cancelled)];
        let status = ends
            .into_iter()
            .find(|(name, _)| outcome.eq_ignore_ascii_case(name))
            .map_or(CaseStatus::Completed, |(_, status)| status);
        self.give_up_task(case, &format!("is {status}"));
        self.ended_parents.extend(case.row.progress.has_subcases.then_some(case.row.id));
        case.note(self.now, format!("resolved as {outcome}"), by);
        case.row.error =
            case.body.data["failure"]["error"].as_str().filter(|_| status == CaseStatus::Failed).map(storable);
        (case.row.status, case.row.resolved_at, case.has_moved) = (status, Some(self.now), true);
        (case.row.progress.outcome, case.row.progress.waiting) = (Some(outcome.into()), Waiting::Turn);
    }

    pub async fn finish(mut self) -> Result<()> {
        while let Some(parent) = self.ended_parents.pop() {
            self.cancel_subcases(parent).await?;
        }
        for ((queue, kind), mut records) in std::mem::take(&mut self.outbox) {
            let has_ended = |id: CaseId| self.cases.get(&id).is_some_and(|case| case.row.status.is_resolved());
            records.retain(|record| kind != RecordKind::Task || !record.case.is_some_and(has_ended));
            let cases: Vec<_> = records.iter().filter_map(|record| record.case).collect();
            let ids = self.tx.enqueue(&Destination { kind, ..Destination::messages(queue, "case") }, records).await?;
            for (case, id) in cases.iter().zip(ids).filter(|_| kind == RecordKind::Task) {
                self.cases.entry(*case).and_modify(|case| case.row.progress.waiting = Waiting::Task(Some(id)));
            }
        }
        let mut tickets = self.tx.lock_tickets(Ticket::by_ids(self.given_up.keys().copied())).await?;
        tickets.retain(|ticket| {
            !matches!(
                ticket.state,
                State::Running | State::Completed | State::Skipped | State::Dismissed | State::Cancelled
            )
        });
        for ticket in &mut tickets {
            ticket.state = if ticket.state.is_unfinished() { State::Cancelled } else { State::Dismissed };
            (ticket.note, ticket.run_at) = (self.given_up.remove(&ticket.id), None);
        }
        self.tx.save(tickets).await?;
        self.write().await
    }

    async fn cancel_subcases(&mut self, parent: CaseId) -> Result<()> {
        let mut stored = places::subcases(self.tx, parent, usize::MAX).await?;
        // A Batch Job that is Pending-Completion has done its work.
        stored.retain(|subcase| subcase.status < CaseStatus::PendingCompletion);
        self.load(stored.iter().map(|subcase| subcase.id)).await?;
        let by = parent.to_string();
        for subcase in stored.iter().filter(|subcase| subcase.id.kind != CaseKind::User) {
            let request = CaseRequest {
                case: subcase.id,
                action: CaseAction::Cancel,
                delete: &[],
                anyway: false,
                by: &by,
                reason: None,
            };
            match self.office.others.of(subcase.id.kind)?.act(self.tx, &request).await {
                Err(error) if error.is::<StoreError>() => return Err(error),
                // It has ended meanwhile.
                _ => {}
            }
        }
        let is_open = |case: &&Live| case.row.progress.parent == Some(parent) && !case.row.status.is_resolved();
        for id in Vec::from_iter(self.cases.values().filter(is_open).map(|case| case.row.id)) {
            let mut case = self.take(id).await?;
            self.resolve(&mut case, "cancelled", Some(&by));
            self.put(case);
        }
        Ok(())
    }

    async fn write(self) -> Result<()> {
        let mut placed = Vec::new();
        for case in self.cases.values() {
            let body = serde_json::to_string(&case.body)?;
            placed.push(Placed {
                case: &case.row,
                body,
                place: case.place(),
                is_new: case.is_new,
                stood: case.stood.as_deref(),
            });
        }
        places::save(self.tx, &placed).await?;
        let moved = self.cases.values().filter(|case| case.has_moved && !case.is_new);
        wakings::of_waiters(self.tx, Vec::from_iter(moved.map(|case| case.row.id))).await?;
        let is_news = |case: &&Live| case.assignment().is_some() || (case.has_moved && case.row.status.is_resolved());
        let news = self.cases.values().filter(is_news);
        let news: Vec<_> = news
            .filter_map(|Live { row, .. }| {
                Some((row.name.as_str(), row.progress.key.as_deref()?, row.resolved_at.map(|_| row.id)))
            })
            .collect();
        early::wake(self.tx, news.into_iter()).await?;
        for (prefix, last) in self.numbers {
            self.tx.set_counter(&counter(prefix), Some(last)).await?;
        }
        Ok(())
    }
}

fn counter(prefix: Prefix) -> String {
    format!("{prefix} case")
}
