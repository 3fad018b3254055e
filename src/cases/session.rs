//! One transaction's changes to cases. They are made in memory, and each table is then written once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    calendars,
    case::{LoadedCase, QueuedEvent, bad_data},
    context::UserCases,
    definitions,
    stored::{CaseBody, CaseProgress, StoredCase, Waiting},
};
use crate::{
    config::{CaseStep, Duplicates},
    engine::{
        BATCH, Destination, EngineTx, Failure, NewCase, NewRecord, Ticket,
        cases::{
            early,
            places::{self, Placed},
            signals,
        },
        maintenance::prune,
        records,
        workers::memory,
    },
    model::{CaseId, CaseKind, CaseStatus, JsonSize, Prefix, QueueName, RecordId, RecordKind, Time},
    store::Tx,
};

const MAX_DEPTH: u32 = 20;
/// How much JSON a batch of cases is read from. A node has one session at a time.
pub const MAX_LOADED_BYTES: usize = 512 << 10;
/// The weight that steps may add to that: data, subcases and records.
const MAX_GROWTH: usize = 16 << 20;

/// What has come of opening a case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opened {
    New,
    /// Its key has one open.
    Already,
    /// Its key has had one, which has ended.
    Before,
}

pub struct CaseSession<'a> {
    pub tx: &'a mut EngineTx,
    pub context: &'a UserCases,
    pub now: Time,
    /// A case that is being worked on is taken out, and put back.
    pub cases: BTreeMap<CaseId, LoadedCase>,
    /// See [`CaseSession::linked_to`].
    links: BTreeMap<CaseId, BTreeSet<CaseId>>,
    /// The records that cases wait for, with their results.
    pub tasks: HashMap<RecordId, (Ticket, Option<String>)>,
    /// For each type and key that has been asked about, its latest case and whether that was open.
    keys: HashMap<(String, String), Option<(CaseId, bool)>>,
    /// The last number given, for each prefix.
    numbers: BTreeMap<Prefix, i64>,
    outbox: BTreeMap<(QueueName, RecordKind), Vec<NewRecord>>,
    /// For each type and key that has been asked about, the events that are queued for it.
    pub events: HashMap<(String, String), Vec<QueuedEvent>>,
    /// Records that their cases no longer wait for: whose each is, and why.
    pub given_up: BTreeMap<RecordId, (CaseId, String)>,
    /// Ended cases that may have other records left.
    pub to_clear: BTreeSet<CaseId>,
    pub ended_parents: Vec<CaseId>,
    /// For a batch of cases: when they stop taking further steps, which the mover then takes.
    stops_at: Option<Instant>,
    pub growth: usize,
}

impl<'a> CaseSession<'a> {
    pub async fn begin(tx: &'a mut EngineTx, context: &'a UserCases) -> Result<Self> {
        places::lock(tx).await?;
        Ok(Self {
            now: tx.now(),
            tx,
            context,
            cases: BTreeMap::new(),
            tasks: HashMap::new(),
            keys: HashMap::new(),
            numbers: BTreeMap::new(),
            outbox: BTreeMap::new(),
            events: HashMap::new(),
            given_up: BTreeMap::new(),
            to_clear: BTreeSet::new(),
            ended_parents: Vec::new(),
            stops_at: None,
            growth: 0,
            links: BTreeMap::new(),
        })
    }

    /// Slow expressions would otherwise keep SQLite's one writer from the heartbeats.
    pub fn limit_time(&mut self) {
        self.stops_at = Some(Instant::now() + Duration::from_secs(1));
    }

    /// It has used up its time or its memory, and leaves further steps to the mover.
    pub fn is_full(&self) -> bool {
        self.growth > MAX_GROWTH || self.stops_at.is_some_and(|time| Instant::now() > time)
    }

    pub async fn load(&mut self, ids: impl IntoIterator<Item = CaseId>) -> Result<()> {
        let wanted: BTreeSet<_> =
            ids.into_iter().filter(|id| id.kind == CaseKind::User && !self.cases.contains_key(id)).collect();
        let mut tasks = Vec::new();
        for case in self.context.load(self.tx, Vec::from_iter(wanted)).await? {
            tasks.extend(case.task());
            self.put(case);
        }
        self.load_tasks(tasks).await
    }

    /// Loads as many of the first of these as go together, and gives how many those are.
    pub async fn load_some(&mut self, ids: &[CaseId]) -> Result<usize> {
        let count = fitting(self.tx, ids).await?;
        self.load(ids[..count].iter().copied()).await.map(|()| count)
    }

    pub async fn load_tasks(&mut self, ids: Vec<RecordId>) -> Result<()> {
        self.tasks.extend(records::with_results(self.tx, ids).await?.into_iter().map(|task| (task.0.id, task)));
        Ok(())
    }

    pub async fn take(&mut self, id: CaseId) -> Result<LoadedCase> {
        self.load([id]).await?;
        self.cases.remove(&id).with_context(|| format!("there is no case {id}; `batchq case list` shows the cases"))
    }

    pub fn put(&mut self, case: LoadedCase) {
        let awaited = if let Waiting::Case(id) = case.row.progress.waiting { Some(id) } else { None };
        for other in case.row.progress.parent.into_iter().chain(awaited) {
            self.links.entry(other).or_default().insert(case.row.id);
        }
        self.cases.insert(case.row.id, case);
    }

    /// The cases in hand that are this one's subcases, or have waited for it.
    pub fn linked_to(&self, id: CaseId) -> impl Iterator<Item = &LoadedCase> {
        self.links.get(&id).into_iter().flatten().filter_map(|other| self.cases.get(other))
    }

    pub async fn look_up(&mut self, name: &str, keys: &[&str]) -> Result<()> {
        let named = |key: &str| (name.to_owned(), key.to_owned());
        let unknown: BTreeSet<_> = keys.iter().copied().filter(|key| !self.keys.contains_key(&named(key))).collect();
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

    /// Opens a case before its first step, or else gives its key's. `anyway` passes over one that has ended.
    pub async fn open(
        &mut self,
        name: &str,
        new: NewCase,
        parent: Option<&StoredCase>,
        anyway: bool,
    ) -> Result<(CaseId, Opened)> {
        let definition = self.context.definition(name)?;
        let depth = parent.map_or(0, |parent| parent.progress.depth + 1);
        let Value::Object(fields) = new.data else {
            return Err(bad_data("a case's data must be a JSON object").into());
        };
        let key = new.key?;
        self.look_up(name, key.as_deref().as_slice()).await?;
        match key.as_ref().and_then(|key| self.with_key(name, key)) {
            Some((id, true)) => return Ok((id, Opened::Already)),
            Some((id, false)) if !anyway && definition.duplicates == Duplicates::Refuse => {
                return Ok((id, Opened::Before));
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Failure::new("too-deep", format!("subcases may be nested {MAX_DEPTH} deep")).into());
        }
        let prefix = definition.prefix;
        let now = self.now;
        let last = match self.numbers.entry(prefix) {
            Entry::Occupied(last) => last.into_mut(),
            Entry::Vacant(place) => {
                definitions::store(self.tx, definition).await?;
                place.insert(self.tx.counter(&counter(prefix)).await?.unwrap_or(0))
            }
        };
        let id = CaseId { kind: CaseKind::User, prefix, number: *last + 1 };
        let first = definition.steps.0.first();
        let progress = CaseProgress {
            definition: definition.written.1.clone(),
            key: key.clone(),
            parent: parent.map(|parent| parent.id),
            depth,
            step: first.map(|step| step.name.clone()).unwrap_or_default(),
            since: now,
            is_rested: true,
            is_strict: true,
            provenance: new.provenance,
            ..CaseProgress::default()
        };
        let row = StoredCase {
            id,
            name: name.to_owned(),
            status: CaseStatus::Active,
            error: None,
            created_by: new.by,
            created_at: now,
            updated_at: now,
            resolved_at: None,
            progress,
        };
        let body = CaseBody { results: Some(BTreeSet::new()), ..CaseBody::default() };
        let mut case = LoadedCase { is_new: true, stood: None, ..LoadedCase::stored(row, body, definition.clone()) };
        case.add(fields)?;
        // Any other's data was in memory already.
        let weight = std::mem::take(&mut case.growth);
        self.growth += if parent.is_some() { weight } else { 0 };
        *last += 1;
        self.keys.extend(key.map(|key| ((case.row.name.clone(), key), Some((id, true)))));
        self.put(case);
        Ok((id, Opened::New))
    }

    /// A notice that is over a record's limits is kept as a failed record. Such a task fails its step.
    pub fn queue(&mut self, case: &LoadedCase, queue: &QueueName, kind: RecordKind, payload: &Value) -> Result<()> {
        let record =
            NewRecord { case: Some(case.row.id), ..NewRecord::new(case.row.progress.key.clone(), payload.to_string()) };
        if kind == RecordKind::Task {
            record.check().map_err(Failure::from)?;
        }
        self.growth += JsonSize::of_fields(1, record.payload.len()).weight();
        self.outbox.entry((queue.clone(), kind)).or_default().push(record);
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let mut loaded = 0;
        while let Some(parent) = self.ended_parents.pop() {
            self.end_subcases(parent, &mut loaded).await?;
        }
        self.flush().await
    }

    /// Writes all that it has in hand, and lets go of it. No case may be taken out.
    pub async fn flush(&mut self) -> Result<()> {
        for ((queue, kind), mut records) in std::mem::take(&mut self.outbox) {
            let has_ended = |id: CaseId| self.cases.get(&id).is_some_and(|case| case.row.status.is_resolved());
            records.retain(|record| kind != RecordKind::Task || !record.case.is_some_and(has_ended));
            let cases: Vec<_> = records.iter().filter_map(|record| record.case).collect();
            let to = Destination { kind, ..Destination::messages(&self.context.config, queue, "case") };
            let ids = self.tx.enqueue(&to, records).await?;
            for (case, id) in cases.iter().zip(ids).filter(|_| kind == RecordKind::Task) {
                self.cases.entry(*case).and_modify(|case| case.row.progress.waiting = Waiting::Task(Some(id)));
            }
        }
        self.clear_records().await?;
        self.write().await?;
        self.cases.clear();
        self.links.clear();
        self.tasks.clear();
        self.keys.clear();
        self.to_clear.clear();
        Ok(())
    }

    async fn write(&mut self) -> Result<()> {
        for LoadedCase { row, body, .. } in self.cases.values_mut().filter(|case| case.has_moved) {
            // Whoever waits for it may go on from this. Its parent waits only for its end.
            let parent = row.progress.parent.filter(|_| !row.status.is_resolved());
            if body.last_action.is_some() && places::is_awaited_beside(self.tx, row.id, parent).await? {
                body.last_action = None;
            }
        }
        let mut placed = Vec::new();
        for case in self.cases.values() {
            let body = serde_json::to_string(&case.body)?;
            placed.push(Placed {
                case: &case.row,
                definition: &case.row.progress.definition,
                body,
                place: case.place(),
                is_new: case.is_new,
                stood: case.stood.as_ref().map(|(step, definition)| (step.as_str(), definition)),
            });
        }
        places::save(self.tx, &placed).await?;
        let moved = self.cases.values().filter(|case| case.has_moved && !case.is_new);
        signals::of_waiters(self.tx, Vec::from_iter(moved.map(|case| case.row.id))).await?;
        let config = &self.context.config;
        if self.cases.values().any(|case| case.step().is_some_and(CaseStep::waits_on_calendar)) {
            calendars::note_use(self.tx, self.context).await?;
        }
        let awaited =
            Vec::from_iter(self.cases.values().filter_map(|case| Some((case.row.id, case.will_await(config)?))));
        prune::refer(self.tx, &awaited).await?;
        let news = self.cases.values().filter(|case| case.has_news_for_events());
        let news: Vec<_> = news
            .filter_map(|LoadedCase { row, .. }| {
                Some((row.name.as_str(), row.progress.key.as_deref()?, row.resolved_at.map(|_| row.id)))
            })
            .collect();
        early::wake(self.tx, news.into_iter()).await?;
        for (prefix, last) in std::mem::take(&mut self.numbers) {
            self.tx.set_counter(&counter(prefix), Some(last)).await?;
        }
        Ok(())
    }
}

/// How many of the first of these can be loaded together.
pub async fn fitting(tx: &mut Tx, ids: &[CaseId]) -> Result<usize> {
    let ids = &ids[..ids.len().min(BATCH)];
    let sizes = places::sizes(tx, ids).await?;
    Ok(memory::fitting(ids.iter().map(|id| sizes.get(id).map_or(0, |(bytes, _)| *bytes)), MAX_LOADED_BYTES).0)
}

fn counter(prefix: Prefix) -> String {
    format!("{prefix} case")
}
