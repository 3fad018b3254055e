//! Receipts: rows in another database that commit with a record's statement, so that it never takes effect twice.
//!
//! A receipt is needed only until its record is finished in our own database, and is then swept away.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use anyhow::{Result, bail, ensure};
use futures_util::TryFutureExt;
use tokio::sync::OnceCell;

use crate::{
    engine::{BATCH, Claimed, Stale, records},
    model::{RecordId, State},
    store::{self, Db, Json, Lock, Returned, Tx, rows, sql},
};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS batchq_receipts (
    source TEXT NOT NULL, record BIGINT NOT NULL, changed BIGINT NOT NULL, PRIMARY KEY (source, record))";

/// For the handlers whose results are judged or passed on.
const RESULTS: &str = "CREATE TABLE IF NOT EXISTS batchq_results (
    source TEXT NOT NULL, record BIGINT NOT NULL, result TEXT NOT NULL, PRIMARY KEY (source, record))";

/// Those in one database.
pub struct Receipts {
    own: Db,
    source: OnceCell<String>,
    /// The other database, once it has the table.
    other: OnceCell<Db>,
    has_results: OnceCell<()>,
    to_sweep: AtomicBool,
}

/// The receipts that our own database has written.
pub struct Book<'a> {
    receipts: &'a Receipts,
    source: &'a str,
    with_results: bool,
}

impl Receipts {
    pub fn new(own: &Db) -> Self {
        Self {
            own: own.clone(),
            source: OnceCell::new(),
            other: OnceCell::new(),
            has_results: OnceCell::new(),
            to_sweep: false.into(),
        }
    }

    /// Only where this node has lately written, so an idle node leaves users' databases alone.
    pub(super) async fn sweep(&self) -> Result<()> {
        let Some(other) = self.other.get().filter(|_| self.to_sweep.swap(false, SeqCst)) else { return Ok(()) };
        let book = self.book().await?;
        match book.sweep(other).await.inspect_err(|_| book.note_use()) {
            Err(error) if !error.is_conflict() => bail!("{error}"),
            _ => Ok(()),
        }
    }

    pub async fn book(&self) -> Result<Book<'_>> {
        Ok(Book {
            receipts: self,
            source: self.source.get_or_try_init(|| self.own.installation()).await?,
            with_results: false,
        })
    }
}

impl Book<'_> {
    /// It looks before it creates, so that an account which may not create tables can use one made for it.
    pub async fn opened_in(self, db: &Db, with_results: bool) -> store::Result<Self> {
        let create = async |name: &str, table: &str| {
            if db.read().await?.execute(sql!(format!("SELECT 1 FROM {name} LIMIT 0"))).await.is_err() {
                let mut tx = db.write().await?;
                tx.lock("batchq_receipts", Lock::Exclusive).await?;
                tx.script(table).await?;
                tx.commit().await?;
            }
            store::Result::Ok(())
        };
        self.receipts.other.get_or_try_init(|| create("batchq_receipts", TABLE).map_ok(|()| db.clone())).await?;
        if with_results {
            self.receipts.has_results.get_or_try_init(|| create("batchq_results", RESULTS)).await?;
        }
        Ok(Self { with_results, ..self })
    }

    /// The records that have been run, and what each did.
    pub async fn find(&self, tx: &mut Tx, records: &[Claimed]) -> store::Result<Vec<(RecordId, Returned)>> {
        let ids = || records.iter().map(|record| record.ticket.id);
        let result = match self.with_results {
            true => "(SELECT result FROM batchq_results WHERE source = $1 AND record = r.record)",
            false => "CAST(NULL AS TEXT)",
        };
        let select = format!(
            "SELECT record, changed, {result} FROM batchq_receipts r WHERE source = $1 AND record BETWEEN $2 AND $3"
        );
        let found: Vec<(_, _, Option<Json<_>>)> = tx.all(sql!(select, self.source, ids().min(), ids().max())).await?;
        Ok(found
            .into_iter()
            .map(|(id, touched, first)| (id, Returned { touched, first: first.map(|first| first.0) }))
            .collect())
    }

    /// False if someone else has written one of them meanwhile.
    pub async fn write(&self, tx: &mut Tx, ran: &[(RecordId, Returned)]) -> store::Result<bool> {
        let insert = "INSERT INTO batchq_receipts (source, record, changed)
                      SELECT $1, record, changed FROM @rows WHERE true ON CONFLICT DO NOTHING";
        let rows = rows!(ran, |(record, returned)| { record: record, changed: returned.touched });
        let is_first = tx.execute(sql!(insert, self.source).with(rows)).await? == ran.len();
        let insert = "INSERT INTO batchq_results (source, record, result) SELECT $1, record, result FROM @rows
                      WHERE true ON CONFLICT (source, record) DO UPDATE SET result = excluded.result";
        let rows = rows!(ran.iter().filter(|_| self.with_results), |(record, returned)| { record: record, result: Json(&returned.first) });
        tx.execute(sql!(insert, self.source).with(rows)).await.map(|_| is_first)
    }

    /// A node that was frozen may wake after another has done its records and their receipts are swept. Asked after
    /// the receipts are written and before they commit, this leaves no gap.
    pub async fn confirm_claim(&self, records: &[Claimed]) -> Result<()> {
        let Some(Claimed { ticket, .. }) = records.first() else { return Ok(()) };
        ensure!(records::is_still_claimed(&mut self.receipts.own.read().await?, ticket).await?, Stale);
        Ok(())
    }

    pub fn note_use(&self) {
        self.receipts.to_sweep.store(true, SeqCst);
    }

    async fn sweep(&self, other: &Db) -> store::Result<()> {
        const PAGE: usize = BATCH * 10;
        let mut after = RecordId(0);
        loop {
            let page = "SELECT record FROM batchq_receipts WHERE source = $1 AND record > $2 ORDER BY record LIMIT $3";
            let page: Vec<RecordId> = other.read().await?.all(sql!(page, self.source, after, PAGE)).await?;
            let Some(&last) = page.last() else { return Ok(()) };
            let mut open = records::states(&mut self.receipts.own.read().await?, &page).await?;
            open.retain(|(_, state)| {
                !matches!(state, State::Completed | State::Skipped | State::Investigate | State::Cancelled)
            });
            if open.iter().any(|(_, state)| *state == State::Running) {
                self.note_use();
            }
            let open: HashSet<_> = open.into_iter().map(|(id, _)| id).collect();
            let mut tx = other.write().await?;
            for table in
                ["batchq_receipts"].into_iter().chain(self.receipts.has_results.get().map(|()| "batchq_results"))
            {
                let delete = format!("DELETE FROM {table} WHERE source = $1 AND record IN (SELECT id FROM @rows)");
                let spent = rows!(page.iter().filter(|id| !open.contains(id)), |id| { id: id });
                tx.execute(sql!(delete, self.source).with(spent)).await?;
            }
            tx.commit().await?;
            if page.len() < PAGE {
                return Ok(());
            }
            after = last;
        }
    }
}
