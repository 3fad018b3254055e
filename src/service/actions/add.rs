//! `queue add`: records for a user's queue.

use std::{
    io::{BufRead, Cursor, stdin},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{
    context::{Actor, OnProgress},
    lines::read_lines,
};
use crate::{
    engine::{
        BATCH, Destination, EngineTx, NewRecord,
        cases::AnyCase,
        records::{
            self,
            additions::{self, AddedRecord, AdditionPart, AdditionTerms},
        },
    },
    files::{LineSpool, next_chunk},
    model::{CaseId, JsonSize, MAX_PAYLOAD_BYTES, Priority, QueueName, RecordId, Time, counted, span},
    service::Service,
    store::acting,
};

const PART_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub struct Addition {
    /// A queue that has a handler in the configuration
    pub name: QueueName,
    /// Records with one key run one at a time, oldest first
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Take each record's key from this field of its payload
    #[arg(long, value_name = "FIELD", conflicts_with = "key")]
    pub key_field: Option<String>,
    /// Not before this time: 22:00, 2026-12-25 22:00, RFC 3339, or a delay such as 10m
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Not before this case is resolved
    #[arg(long, value_name = "CASE")]
    pub after: Option<CaseId>,
    /// The higher goes first, in place of what the queue's `priority` gives
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<Priority>,
    /// Another access group that the queue allows
    #[arg(long, value_name = "G")]
    pub access_group: Option<String>,
    /// Drop a record whose key has had one on this queue within this time, such as 24h
    #[arg(long, value_name = "TIME", value_parser = crate::model::parse_duration)]
    pub unique_for: Option<Duration>,
    /// The payload; - reads one payload per line from standard input
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: String,
}

pub struct Added {
    pub queued: i64,
    /// The repeats.
    pub dropped: i64,
    /// For one payload: its record, or the one that it repeats.
    pub record: Option<RecordId>,
}

impl std::fmt::Display for Added {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let dropped =
            if self.dropped > 0 { format!("; dropped {}", counted(self.dropped, "repeat")) } else { String::new() };
        write!(f, "Queued {}{dropped}", counted(self.queued, "record"))
    }
}

impl Addition {
    pub fn reads_stdin(&self) -> bool {
        self.payload == "-"
    }

    /// The record, on one line. An error never quotes the payload.
    fn check(&self, text: &str, to: &Destination, now: Time) -> Result<Vec<u8>> {
        JsonSize::of(text).check().context("the payload is refused")?;
        let payload: Value = serde_json::from_str(text).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
        let key = match self.key_field.as_ref().map(|field| (field, &payload[field])) {
            None => self.key.clone(),
            Some((_, Value::String(key))) => Some(key.clone()),
            Some((_, Value::Number(key))) => Some(crate::model::number_as_key(key)),
            Some((field, _)) => return Err(anyhow!("the payload has no text or number in its field {field}")),
        };
        let mut record = NewRecord::new(key.clone(), payload.to_string());
        record.check().context("the payload is refused")?;
        // Here already, since it is stored before it is queued.
        if to.mask {
            record.mask();
        }
        ensure!(
            self.unique_for.is_none() || record.key == key,
            "the key is masked, so --unique-for could not tell it from another"
        );
        let rule = to.priority.as_ref().filter(|_| self.priority.is_none());
        let priority = rule.map(|rule| rule.apply(record.key.as_deref(), &record.payload, now)).transpose();
        let priority = priority.context("its priority cannot be worked out")?.or(self.priority);
        Ok(serde_json::to_vec(&AddedRecord(record.key, record.payload, priority))?)
    }

    /// Checks every payload before the transaction begins, so that a slow pipe holds no lock.
    fn spool(&self, to: &Destination, now: Time) -> Result<Box<dyn BufRead + Send>> {
        if !self.reads_stdin() {
            return Ok(Box::new(Cursor::new(self.check(&self.payload, to, now)?)));
        }
        let mut spool = LineSpool::new()?;
        let each = |line: &str| Ok(spool.push(self.check(line, to, now)?)?);
        read_lines(stdin().lock(), MAX_PAYLOAD_BYTES, each)
            .map_err(|error| anyhow!("nothing was queued; {error:#}"))?;
        Ok(Box::new(spool.into_reader()?))
    }
}

impl Service {
    /// Queues all of the payloads or none.
    pub async fn add(&self, addition: &Addition, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Added> {
        let actor = self.actor(reason)?;
        require_allowed(self, addition).await?;
        acting(enqueue(self, &actor, addition, progress)).await
    }
}

async fn require_allowed(service: &Service, addition: &Addition) -> Result<()> {
    let name = &addition.name;
    ensure!(
        service.config.is_users_queue(name),
        "{name} is not a queue that takes records: it needs [queues.{name}] with a handler"
    );
    if let Some(group) = &addition.access_group {
        let queue = service.config.queue(name);
        let allowed = queue.access_group.iter().chain(&queue.allowed_access_groups).any(|allowed| allowed == group);
        ensure!(
            allowed,
            "queue {name} does not allow access group {group}; add it to the queue's allowed_access_groups"
        );
    }
    if let Some(period) = addition.unique_for {
        ensure!(addition.key.is_some() || addition.key_field.is_some(), "--unique-for needs --key or --key-field");
        let kept = service.config.retention;
        ensure!(
            period <= kept,
            "--unique-for cannot be longer than records are kept, which is {}; raise retention",
            span(kept)
        );
    }
    if let Some(case) = addition.after {
        AnyCase::read(&mut service.db.read().await?, case).await?;
    }
    Ok(())
}

async fn enqueue(service: &Service, actor: &Actor, addition: &Addition, progress: OnProgress<'_>) -> Result<Added> {
    let Addition { name, after, unique_for, .. } = addition;
    let now = service.db.now();
    let not_before = addition.at.as_deref().map(|text| Time::typed(text, now, service.config.timezone)).transpose()?;
    let to = Destination::messages(&service.config, name.clone(), &actor.by);
    let mut lines = addition.spool(&to, now)?.lines().peekable();
    let access_group = addition.access_group.clone();
    let terms =
        AdditionTerms { by: actor.by.clone(), access_group, after: *after, not_before, unique_for: *unique_for };
    // What an earlier command left unfinished comes first in its keys' lines.
    while additions::carry_on(&service.db, name).await?.is_some() {}

    let mut part: AdditionPart = next_chunk(&mut lines, BATCH, PART_BYTES)?;
    if lines.peek().is_none() {
        let count = part.len() as i64;
        let key = part.last().and_then(|record| record.0.clone());
        let mut tx = EngineTx::begin(&service.db).await?;
        let ids = terms.enqueue(&mut tx, name, part).await?;
        let mut added =
            Added { queued: ids.len() as i64, dropped: count - ids.len() as i64, record: ids.last().copied() };
        if let Some(key) = key.filter(|_| ids.is_empty()) {
            added.record = records::since(&mut tx, name, &[&key], Time(0)).await?.pop().map(|(_, id)| id);
        }
        actor.commit(tx, "queue add", name.as_str(), &added.to_string()).await?;
        return Ok(added);
    }
    let stored = additions::AdditionId::begin(&service.db, name, &terms).await?;
    let mut count = 0;
    while !part.is_empty() {
        stored.store(&service.db, &part).await?;
        count += part.len() as i64;
        progress(count.unsigned_abs());
        part = next_chunk(&mut lines, BATCH, PART_BYTES)?;
    }
    let mut tx = EngineTx::begin(&service.db).await?;
    stored.complete(&mut tx).await?;
    let but = if terms.unique_for.is_some() { ", less any repeats" } else { "" };
    actor.commit(tx, "queue add", name.as_str(), &format!("Queued {}{but}", counted(count, "record"))).await?;
    // They are as good as queued now. If the database fails us here, the nodes finish the work.
    while let Ok(Some(_)) = additions::carry_on(&service.db, name).await {}
    let unknown = "they are stored, and a node will queue them; how many are repeats is not yet known";
    let dropped = match terms.unique_for {
        Some(_) => {
            async { stored.dropped(&mut service.db.read().await?).await }.await.ok().flatten().context(unknown)?
        }
        None => 0,
    };
    Ok(Added { queued: count - dropped, dropped, record: None })
}
