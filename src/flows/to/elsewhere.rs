//! Writing a few rows to tables in other databases, each row once.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::table::TableRow;
use crate::{
    engine::{Origin, Stale, Ticket, Work},
    flows::{load::TableDestination, row::rejected},
    model::{RowName, RowSource},
    outside::{Receipt, ReceiptBook, ReceiptId, lock_order},
    store::{StoreError, Tx},
};

/// One destination's rows.
pub struct DestinationRows<'a> {
    pub title: &'a str,
    pub table: &'a TableDestination,
    /// How many destinations before it have this table too.
    pub repeat: usize,
    pub rows: Vec<(&'a Origin, TableRow)>,
}

/// One database's rows, written and not committed.
pub struct Uncommitted<'a> {
    title: &'a str,
    tx: Tx,
    book: Option<ReceiptBook>,
    receipts: Vec<ReceiptId>,
}

/// The work must have nothing open in our own database.
pub async fn write<'a>(work: &Work, shares: Vec<DestinationRows<'a>>) -> Result<Vec<Uncommitted<'a>>> {
    let mut all = Vec::new();
    for shares in lock_order::in_order(shares.into_iter().map(|share| (&share.table.url, share))) {
        let Some(&DestinationRows { title, table, .. }) = shares.first() else { continue };
        let has_receipts = |share: &&DestinationRows| share.table.database.receipts.is_some() && !ids(share).is_empty();
        let book = match shares.iter().find(has_receipts) {
            Some(share) => share.table.database.book().await?,
            None => None,
        };
        // It stays open while the later destinations are written.
        let tx = lock_order::begin(work, &table.database.db.with_idle_limit(work.timeout()), title).await?;
        let mut open = Uncommitted { title, tx, book, receipts: Vec::new() };
        for share in shares {
            open.add(work, share).await?;
        }
        all.push(open);
    }
    Ok(all)
}

/// One for each row, or none for a single row.
fn ids(DestinationRows { table, repeat, rows, .. }: &DestinationRows) -> Vec<ReceiptId> {
    let effect = format!("{} {repeat}", table.schema.table);
    rows.iter().filter_map(|(origin, _)| ReceiptId::of_row(&origin.name, &effect)).collect()
}

/// What its receipt keeps of a row.
fn digest(cells: &TableRow) -> i64 {
    let values = Vec::from_iter(cells.values.iter().map(|(_, text)| text));
    let digest = Sha256::digest(serde_json::json!([values, cells.deletes]).to_string());
    digest.iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte))
}

async fn was_edited(work: &Work, origin: &Origin) -> Result<bool> {
    let RowSource::Record(id) = RowName::of(&origin.name).source else { return Ok(false) };
    let ticket: Option<Ticket> = work.db().read().await?.optional(Ticket::by_ids([id])).await?;
    Ok(ticket.is_some_and(|ticket| ticket.edits > 0))
}

impl Uncommitted<'_> {
    async fn add(&mut self, work: &Work, share: DestinationRows<'_>) -> Result<()> {
        let ids = ids(&share);
        let DestinationRows { title, table, rows, .. } = share;
        let failed = |error: StoreError| anyhow::Error::from(lock_order::failure(title, &error));
        let Some(book) = &self.book else {
            let rows = Vec::from_iter(rows.into_iter().map(|(_, cells)| cells));
            return table.write(&mut self.tx, &rows, work.timeout()).await.map_err(failed);
        };
        let found = book.find(&mut self.tx, &ids).await.map_err(failed)?;
        let mut owed = Vec::new();
        let mut receipts = Vec::new();
        for (id, (origin, cells)) in ids.into_iter().zip(rows) {
            let changed = digest(&cells);
            match found.get(&id) {
                None => receipts.push((id, Receipt { changed, result: None })),
                // A row with a key can be written over, also back to what its receipt says.
                Some(_) if !table.only_inserts() && was_edited(work, origin).await? => {}
                Some(receipt) if receipt.changed != changed && was_edited(work, origin).await? => {
                    let advice = "undo the edit and retry, and then correct the row there";
                    return Err(rejected(format!("{title} got this row before it was edited; {advice}")).into());
                }
                Some(_) => continue,
            }
            owed.push(cells);
        }
        table.write(&mut self.tx, &owed, work.timeout()).await.map_err(failed)?;
        anyhow::ensure!(book.write(&mut self.tx, &receipts).await.map_err(failed)?, Stale);
        self.receipts.extend(receipts.into_iter().map(|(id, _)| id));
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        if let Some(book) = &self.book {
            book.confirm_running(&self.receipts).await?;
        }
        self.tx.commit().await.map_err(|error| lock_order::failure(self.title, &error))?;
        self.book.iter().for_each(ReceiptBook::note_use);
        Ok(())
    }
}
