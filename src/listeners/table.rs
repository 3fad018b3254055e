//! The `table` listener: each row that an application inserts becomes a record, and is then deleted or marked.
//!
//! It keeps no position in the table, so a row that commits late is simply the next one. The rows are taken in a
//! transaction that stays open until their records have committed. In batchq's own database that is the same one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use serde_json::Value;

use super::source::{
    Fetched, Message, Simulation, Source, SourceSession, Taken, digest, from_hex, over_limit, unreadable,
};
use crate::{
    config::{OutboxConfig, OutboxMark},
    engine::{
        BATCH, Work,
        workers::memory::{self, Reservation},
    },
    model::{JsonSize, Provenance, SourceId, TraceKind, counted, raw},
    outside::{AccessGroups, Database, lock_order},
    sandbox::{self, SimulatedDelivery},
    store::{Db, DbCommand, DbQuestion, Described, DriverSpec, Parameters, StoreError, Tx, literal, sql},
};

const LIMIT: Duration = Duration::from_secs(30);
const FIRST_FETCH: usize = 16;

#[derive(Clone)]
pub struct Outbox {
    groups: Arc<AccessGroups>,
    config: OutboxConfig,
    /// How many rows are measured for a fetch. It grows while they are small.
    at_once: Arc<AtomicUsize>,
}

struct Taking {
    outbox: Outbox,
    database: Database,
    /// In another database, from a fetch until its acknowledgement.
    user_tx: Option<Tx>,
    /// For the rows of that fetch.
    reserved: Reservation,
}

/// A table's statements, as its database has accepted them.
struct OutboxStatements {
    /// The lengths of the first rows.
    measure: String,
    /// Without its limit.
    select: String,
    take: (String, Described),
}

impl Outbox {
    pub fn new(groups: &Arc<AccessGroups>, config: &OutboxConfig) -> Self {
        Self { groups: groups.clone(), config: config.clone(), at_once: Arc::new(FIRST_FETCH.into()) }
    }

    /// No error of the table's may pass for one of batchq's own database.
    fn refused(&self, error: StoreError) -> anyhow::Error {
        anyhow!("table {}: {error}", self.config.table)
    }

    fn waiting_rows(&self) -> String {
        let waiting = match &self.config.mark {
            None => String::new(),
            Some(OutboxMark::Time(column)) => format!(" WHERE {column} IS NULL"),
            Some(OutboxMark::Status { column, waiting, .. }) => format!(" WHERE {column} = {}", literal(waiting)),
        };
        format!("{} AS selected{waiting}", self.config.table)
    }

    async fn statements(&self, db: &Db) -> Result<OutboxStatements, StoreError> {
        let OutboxConfig { table, id, mark, .. } = &self.config;
        let DriverSpec { row_version, in_list, hex_function, .. } = db.spec();
        let rows = self.waiting_rows();
        let columns =
            db.describe(&format!("SELECT * FROM {rows} ORDER BY selected.{id}"), Parameters::Own(0)).await?.columns;
        let row = db.driver().row_as_json(&columns);
        let max = self.at_once.load(Relaxed);
        let measure =
            format!("SELECT CAST(octet_length({row}) AS BIGINT) FROM {rows} ORDER BY selected.{id} LIMIT {max}");
        // A row that is not UTF-8 must not hold up the rest.
        let row = hex_function.map(|hex| format!("{hex}({row})")).unwrap_or(row);
        let select =
            format!("SELECT CAST(selected.{id} AS TEXT), {row_version}, {row} FROM {rows} ORDER BY selected.{id}");
        let take = match mark {
            None => format!("DELETE FROM {table} WHERE {id} {in_list}"),
            Some(OutboxMark::Time(column)) => {
                format!("UPDATE {table} SET {column} = CURRENT_TIMESTAMP WHERE {id} {in_list}")
            }
            Some(OutboxMark::Status { column, queued, .. }) => {
                format!("UPDATE {table} SET {column} = {} WHERE {id} {in_list}", literal(queued))
            }
        };
        let described = db.describe(&take, Parameters::Own(1)).await?;
        Ok(OutboxStatements { measure, select, take: (take, described) })
    }

    /// How many of the first rows the node has the memory for, and their weight.
    async fn fitting(&self, db: &Db, statements: &OutboxStatements) -> Result<(usize, usize), StoreError> {
        let mut tx = db.read().await?;
        tx.limit_statements(LIMIT).await?;
        let lengths: Vec<i64> = tx.all(sql!(statements.measure.clone()).verbatim()).await?;
        let weights = lengths.into_iter().map(|length| JsonSize::weight_of_length(length as usize));
        let (count, weight) = memory::fitting(weights, memory::room());
        self.at_once.store((count * 4).clamp(FIRST_FETCH, BATCH), Relaxed);
        Ok((count, weight))
    }

    /// Gives the rows, and how many were deleted or marked.
    async fn take(
        &self,
        tx: &mut Tx,
        OutboxStatements { select, take, .. }: OutboxStatements,
        count: usize,
    ) -> Result<(Vec<(Option<String>, String, String)>, usize), StoreError> {
        tx.limit_statements(LIMIT).await?;
        tx.perform(DbCommand::SetZone(self.groups.config().zone_of(self.config.access_group.as_deref()))).await?;
        let select = format!("{select} LIMIT {count} {}", tx.db().spec().for_update);
        let rows: Vec<(Option<String>, String, String)> = tx.all(sql!(select).verbatim()).await?;
        let take = tx.bind(&take.0, &take.1, &[rows.iter().map(|(id, ..)| id.clone()).collect()]).await?;
        let taken = tx.execute(take).await?;
        tx.lift_limit().await.map(|()| (rows, taken))
    }

    async fn count(&self, db: &Db, max: usize) -> Result<i64, StoreError> {
        let mut tx = db.read().await?;
        tx.limit_statements(LIMIT).await?;
        let select = format!("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT {max}) AS counted", self.waiting_rows());
        tx.one(sql!(select).verbatim()).await
    }
}

#[async_trait]
impl Source for Outbox {
    fn place(&self) -> String {
        let group = self.config.access_group.as_ref().map(|group| format!(" in {group}")).unwrap_or_default();
        format!("table {}{group}", self.config.table)
    }

    async fn check(&self) -> Result<String> {
        let Database { db, is_own, .. } = self.groups.database(self.config.access_group.as_deref()).await?;
        let look = async {
            self.statements(&db).await?;
            let may_reuse = !is_own && self.config.mark.is_none();
            let reuses = may_reuse && db.read().await?.ask(DbQuestion::ReusesIds(&self.config.table)).await?;
            Ok((self.count(&db, 1_000_000).await?, reuses))
        };
        let (count, reuses) = look.await.map_err(|error| self.refused(error))?;
        let warning = "warning: SQLite gives a deleted row's id again, so after a crash a new row could pass for a repeat; add AUTOINCREMENT. ";
        Ok(format!("{}{} waiting", if reuses { warning } else { "" }, counted(count, "row")))
    }

    async fn open(&self, _: &SourceId) -> Result<Box<dyn SourceSession>> {
        let database = self.groups.database(self.config.access_group.as_deref()).await?;
        Ok(Box::new(Taking { outbox: self.clone(), database, user_tx: None, reserved: Reservation::default() }))
    }

    fn simulation(&self, _: &SourceId) -> Option<Box<dyn Simulation>> {
        let has_table = sandbox::current()?.has_scratch(self.config.access_group.as_deref());
        if has_table { None } else { Some(Box::new(self.clone())) }
    }
}

#[async_trait]
impl Simulation for Outbox {
    async fn read(&mut self, delivery: &SimulatedDelivery, _: &Work) -> Result<Fetched> {
        ensure!(delivery.content.is_object(), "a row is a table of its columns");
        let provenance = Provenance::new(TraceKind::Row, &format!("{} of {}", delivery.number, self.config.table));
        let row = Message {
            payloads: vec![delivery.content.to_string()],
            provenance: Some(provenance),
            ..Message::default()
        };
        Ok(Fetched { messages: vec![row], ..Fetched::default() })
    }
}

#[async_trait]
impl SourceSession for Taking {
    async fn fetch(&mut self, work: &mut Work) -> Result<Fetched> {
        let Self { outbox, database: Database { db, is_own, .. }, user_tx, reserved } = self;
        *reserved = Reservation::default();
        let refused = |error| outbox.refused(error);
        if outbox.count(db, 1).await.map_err(refused)? == 0 {
            return Ok(Fetched::default());
        }
        let statements = outbox.statements(db).await.map_err(refused)?;
        if !outbox.groups.own().is_writable().await? {
            return Err(StoreError::Unreachable("batchq's database is read-only, so no row is taken".into()).into());
        }
        let (count, weight) = outbox.fitting(db, &statements).await.map_err(refused)?;
        *reserved = memory::reserve(weight).await;
        let place = outbox.place();
        let tx: &mut Tx =
            if *is_own { work.tx().await? } else { user_tx.insert(lock_order::begin(work, db, &place).await?) };
        let (rows, taken) =
            outbox.take(tx, statements, count).await.map_err(|error| match error.is_lock_timeout() {
                true => lock_order::failure(&place, &error).into(),
                false => refused(error),
            })?;
        if rows.is_empty() {
            // No acknowledgement follows, which would end the transaction.
            *user_tx = None;
            return Ok(Fetched::default());
        }
        let OutboxConfig { table, id, .. } = &outbox.config;
        ensure!(
            taken == rows.len(),
            "table {table}: {} were read, and their ids match {taken}; {id} must be unique and never NULL",
            counted(rows.len() as i64, "row")
        );
        let message = |(row_id, birth, row): (Option<String>, String, String)| {
            let row = from_hex(&row).unwrap_or_else(|| row.into_bytes());
            let parsed = JsonSize::of(&row).check_structure().map(|()| serde_json::from_slice::<Value>(&row));
            let (payload, failure) = match parsed {
                Ok(Ok(payload)) => (payload, None),
                Ok(Err(error)) => (raw(&row), Some(unreadable(format!("the row cannot be made a payload: {error}")))),
                Err(excess) => (raw(&row), Some(over_limit(excess))),
            };
            Message {
                identity: (!*is_own).then(|| digest([birth.into_bytes(), row])),
                payloads: vec![payload.to_string()],
                failure,
                provenance: Some(Provenance::new(
                    TraceKind::Row,
                    &format!("{} of {table}", row_id.unwrap_or_default()),
                )),
                ..Message::default()
            }
        };
        Ok(Fetched { messages: rows.into_iter().map(message).collect(), are_fleeting: true, ..Fetched::default() })
    }

    /// A node that was frozen may have lost its transaction, and another taken the rows.
    async fn confirm(&mut self) -> Result<()> {
        let Some(tx) = &mut self.user_tx else { return Ok(()) };
        tx.script("SELECT 1").await.map_err(|error| self.outbox.refused(error))
    }

    async fn acknowledge(&mut self, _: Vec<Taken>) -> Result<()> {
        self.reserved = Reservation::default();
        let Some(tx) = self.user_tx.take() else { return Ok(()) };
        tx.commit().await.map_err(|error| self.outbox.refused(error))
    }
}
