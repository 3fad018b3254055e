//! Receipts: rows in another database that commit with an effect there, so that it never happens twice.
//!
//! A receipt is needed for as long as its record or case could run again, and is then swept away.

mod id;
mod sweep;
mod tables;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

pub use self::id::ReceiptId;
use self::{
    id::ReceiptOwner,
    tables::{RECEIPTS, RESULTS, ReceiptTable},
};
use super::lock_order;
use crate::{
    engine::{Failure, Stale, Ticket, Work, cases::AnyCase, records},
    model::{CaseStatus, RecordId, State},
    store::{self, Db, FromCell, Json, ToCell, Tx, rows, sql},
};

/// The cause of work that waits for the receipts' tables.
pub const NO_RECEIPTS: &str = "no-receipts";
/// A table that has been created, granted or dropped is noticed this soon.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Those in one database.
pub struct Receipts {
    own: Db,
    other: Db,
    /// The other database, in words.
    place: String,
    installation: OnceCell<String>,
    /// For each table: when it was last looked at, and why it could not be used.
    looks: Mutex<HashMap<&'static str, (Instant, Option<String>)>>,
    to_sweep: AtomicBool,
}

#[derive(Clone)]
pub struct Receipt {
    /// Whatever its writer needs to know of the effect, such as whether it changed a row.
    pub changed: i64,
    pub result: Option<Value>,
}

/// The receipts of this installation, in tables that can be used.
pub struct ReceiptBook {
    receipts: Arc<Receipts>,
    installation: String,
    with_results: bool,
}

impl Receipts {
    pub fn new(own: &Db, other: &Db, place: String) -> Self {
        Self {
            own: own.clone(),
            other: other.clone(),
            place,
            installation: OnceCell::new(),
            looks: Mutex::default(),
            to_sweep: false.into(),
        }
    }

    /// Creates the table if need be. Where that cannot be done, the error is a [`Failure`] that says what to create.
    pub async fn book(self: &Arc<Self>) -> Result<ReceiptBook> {
        let installation = self.installation.get_or_try_init(|| self.own.installation()).await?.clone();
        self.require(RECEIPTS).await?;
        Ok(ReceiptBook { receipts: self.clone(), installation, with_results: false })
    }

    /// For `batchq check`: what to create, if the table is not there and could not be made. It changes nothing.
    pub async fn advice(&self) -> Result<Option<String>> {
        Ok(RECEIPTS.obstacle(&self.other, true).await?.map(|obstacle| tables::advice(&self.place, &obstacle)))
    }

    async fn require(&self, table: ReceiptTable) -> Result<(), Failure> {
        let mut looks = self.looks.lock().await;
        if looks.get(table.name).is_none_or(|(at, _)| at.elapsed() > LOOK_EVERY) {
            let obstacle = table.obstacle(&self.other, false).await;
            let obstacle = obstacle.map_err(|error| lock_order::failure(&self.place, &error))?;
            looks.insert(table.name, (Instant::now(), obstacle));
        }
        let Some((_, Some(obstacle))) = looks.get(table.name) else { return Ok(()) };
        let failure = Failure::new(NO_RECEIPTS, tables::advice(&self.place, obstacle)).excused();
        Err(Failure { retry_after: Some(LOOK_EVERY), ..failure })
    }
}

impl ReceiptBook {
    /// Makes it keep results too.
    pub async fn add_results(&mut self) -> Result<(), Failure> {
        self.receipts.require(RESULTS).await?;
        self.with_results = true;
        Ok(())
    }

    fn source(&self, scope: &str) -> String {
        format!("{}{scope}", self.installation)
    }

    /// Those of these that are there, and perhaps others.
    pub async fn find(&self, tx: &mut Tx, ids: &[ReceiptId]) -> store::Result<HashMap<ReceiptId, Receipt>> {
        let mut ranges = BTreeMap::new();
        for ReceiptId { scope, number } in ids {
            let (low, high) = ranges.entry(scope).or_insert((*number, *number));
            *low = *number.min(low);
            *high = *number.max(high);
        }
        let result = match self.with_results {
            true => "(SELECT result FROM batchq_results WHERE source = $1 AND record = r.record)",
            false => "CAST(NULL AS TEXT)",
        };
        let select = format!(
            "SELECT record, changed, {result} FROM batchq_receipts r WHERE source = $1 AND record BETWEEN $2 AND $3"
        );
        let mut found = HashMap::new();
        for (scope, (low, high)) in ranges {
            let select = sql!(select.clone(), self.source(scope), low, high);
            for (number, changed, result) in tx.all::<(i64, i64, Option<String>)>(select).await? {
                let result = result.map(|result| self.receipts.own.opener().open(result)).transpose()?;
                let result = Option::<Json<Value>>::from_cell(result.to_cell())?;
                let receipt = Receipt { changed, result: result.map(|result| result.0) };
                found.insert(ReceiptId { scope: scope.clone(), number }, receipt);
            }
        }
        if !found.is_empty() {
            self.note_use();
        }
        Ok(found)
    }

    /// The same for receipts that commit together, once any transaction that has written them has ended.
    pub async fn find_settled(&self, work: &Work, ids: &[ReceiptId]) -> Result<HashMap<ReceiptId, Receipt>> {
        let Receipts { other, place, .. } = &*self.receipts;
        let mut tx = lock_order::begin(work, other, place).await?;
        // Writing one waits for its other writer, which reading would not. It is rolled back.
        let probe = Vec::from_iter(ids.first().map(|id| (id.clone(), Receipt { changed: 0, result: None })));
        let found = match self.write(&mut tx, &probe).await {
            Ok(true) => Ok(HashMap::new()),
            Ok(false) => self.find(&mut tx, ids).await,
            Err(error) => Err(error),
        };
        Ok(found.map_err(|error| lock_order::failure(place, &error))?)
    }

    /// False if someone else has written one of them meanwhile.
    pub async fn write(&self, tx: &mut Tx, receipts: &[(ReceiptId, Receipt)]) -> store::Result<bool> {
        let rows = rows!(receipts, |(id, receipt)| {
            record: id.number, source: self.source(&id.scope), changed: receipt.changed,
        });
        let is_first = tx.execute(rows.insert_new_into(RECEIPTS.name)).await? == receipts.len();
        let with_results = receipts.iter().filter(|_| self.with_results);
        let (ids, results): (Vec<_>, Vec<_>) =
            with_results.filter_map(|(id, receipt)| Some((id, receipt.result.as_ref()?.to_string()))).unzip();
        let results = self.receipts.own.seal_all(results).await?;
        let rows = rows!(ids.into_iter().zip(results), |(id, result)| {
            record: id.number, source: self.source(&id.scope), result: result,
        });
        tx.execute(rows.insert_new_into(RESULTS.name)).await.map(|_| is_first)
    }

    /// A node that was frozen may wake after another has done its records and their receipts are swept. Asked after
    /// the receipts are written and before they commit, this leaves no gap.
    pub async fn confirm_claim(&self, ticket: &Ticket) -> Result<()> {
        ensure!(records::is_still_claimed(&mut self.receipts.own.read().await?, ticket).await?, Stale);
        Ok(())
    }

    /// The same for a flow's rows, which have no claim: their records or their run must still be at work.
    pub async fn confirm_running(&self, ids: &[ReceiptId]) -> Result<()> {
        let Some(first) = ids.first() else { return Ok(()) };
        let mut tx = self.receipts.own.read().await?;
        let is_running = match ReceiptOwner::of(&first.scope) {
            Some(ReceiptOwner::Case(id)) => {
                AnyCase::peek(&mut tx, id).await?.is_some_and(|case| case.status == CaseStatus::Active)
            }
            _ => {
                let ids = Vec::from_iter(ids.iter().map(|id| RecordId(id.number)));
                let states = records::states(&mut tx, &ids).await?;
                states.len() == ids.len() && states.iter().all(|(_, state)| *state == State::Running)
            }
        };
        ensure!(is_running, Stale);
        Ok(())
    }

    /// After a commit, so that what it wrote is swept in time.
    pub fn note_use(&self) {
        self.receipts.to_sweep.store(true, SeqCst);
    }
}
