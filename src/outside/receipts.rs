//! Receipts: rows in another database that commit with a record's statement, so that it never takes effect twice.
//!
//! A receipt is needed only until its record is finished in our own database, and is then swept away.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use anyhow::{Result, bail, ensure};
use tokio::sync::OnceCell;

use crate::{
    engine::{BATCH, Claimed, Stale, records},
    model::{RecordId, State},
    store::{self, Db, Lock, Tx, rows, sql},
};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS batchq_receipts (
    source TEXT NOT NULL, record BIGINT NOT NULL, changed BIGINT NOT NULL, PRIMARY KEY (source, record))";

/// Those in one database.
pub struct Receipts {
    own: Db,
    source: OnceCell<String>,
    /// The other database, once it has the table.
    other: OnceCell<Db>,
    to_sweep: AtomicBool,
}

/// The receipts that our own database has written.
pub struct Book<'a> {
    receipts: &'a Receipts,
    source: &'a str,
}

impl Receipts {
    pub fn new(own: &Db) -> Self {
        Self { own: own.clone(), source: OnceCell::new(), other: OnceCell::new(), to_sweep: false.into() }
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
        Ok(Book { receipts: self, source: self.source.get_or_try_init(|| self.own.installation()).await? })
    }
}

impl Book<'_> {
    /// It looks before it creates, so that an account which may not create tables can use one made for it.
    pub async fn opened_in(self, db: &Db) -> store::Result<Self> {
        let create = || async {
            if db.read().await?.execute(sql!("SELECT 1 FROM batchq_receipts LIMIT 0")).await.is_err() {
                let mut tx = db.write().await?;
                tx.lock("batchq_receipts", Lock::Exclusive).await?;
                tx.script(TABLE).await?;
                tx.commit().await?;
            }
            store::Result::Ok(db.clone())
        };
        self.receipts.other.get_or_try_init(create).await?;
        Ok(self)
    }

    /// The records that have been run, and whether each changed a row.
    pub async fn find(&self, tx: &mut Tx, records: &[Claimed]) -> store::Result<Vec<(RecordId, bool)>> {
        let ids = || records.iter().map(|record| record.ticket.id);
        let select = "SELECT record, changed FROM batchq_receipts WHERE source = $1 AND record BETWEEN $2 AND $3";
        tx.all(sql!(select, self.source, ids().min(), ids().max())).await
    }

    /// False if someone else has written one of them meanwhile.
    pub async fn write(&self, tx: &mut Tx, ran: &[(RecordId, bool)]) -> store::Result<bool> {
        let insert = "INSERT INTO batchq_receipts (source, record, changed)
                      SELECT $1, record, changed FROM @rows WHERE true ON CONFLICT DO NOTHING";
        let rows = rows!(ran, |(record, changed)| { record: record, changed: changed });
        Ok(tx.execute(sql!(insert, self.source).with(rows)).await? == ran.len())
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
            open.retain(|(_, state)| !matches!(state, State::Completed | State::Skipped | State::Cancelled));
            if open.iter().any(|(_, state)| *state == State::Running) {
                self.note_use();
            }
            let open: HashSet<_> = open.into_iter().map(|(id, _)| id).collect();
            let delete = "DELETE FROM batchq_receipts WHERE source = $1 AND record IN (SELECT id FROM @rows)";
            let spent = rows!(page.iter().filter(|id| !open.contains(id)), |id| { id: id });
            let mut tx = other.write().await?;
            tx.execute(sql!(delete, self.source).with(spent)).await?;
            tx.commit().await?;
            if page.len() < PAGE {
                return Ok(());
            }
            after = last;
        }
    }
}
