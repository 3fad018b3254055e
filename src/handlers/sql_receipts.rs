//! The receipts of an `sql` handler's records, or of a flow's calls.

use anyhow::Result;

use super::input::HandlerInput;
use crate::{
    engine::{Claimed, Failure, records},
    model::RecordId,
    outside::{Database, NO_RECEIPTS, ReceiptBook, ReceiptId},
    store::{Db, Returned},
};

/// The receipts that one input may have.
pub struct ExpectedReceipts {
    pub input: RecordId,
    /// Those of its earlier payloads, and last that of its present one.
    pub ids: Vec<ReceiptId>,
}

#[derive(Default)]
pub struct Keeping {
    /// `None` where no receipts are wanted, or none can be kept.
    pub book: Option<ReceiptBook>,
    /// Why receipts, or with a book only results, cannot be kept.
    lack: Option<Failure>,
    pub expected: Vec<ExpectedReceipts>,
}

impl Keeping {
    pub async fn open(database: &Database, expected: Vec<ExpectedReceipts>, with_results: bool) -> Result<Self> {
        let Some(receipts) = database.receipts.as_ref().filter(|_| !expected.is_empty()) else {
            return Ok(Self::default());
        };
        let mut keeping = Self { expected, ..Self::default() };
        let opened = async {
            let book = keeping.book.insert(receipts.book().await?);
            if with_results {
                book.add_results().await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = opened.await {
            let failure: Failure = error.downcast()?;
            anyhow::ensure!(failure.cause.as_str() == NO_RECEIPTS, failure);
            keeping.lack = Some(failure);
        }
        Ok(keeping)
    }

    pub fn is_lacking(&self) -> bool {
        self.lack.is_some()
    }

    /// What keeps these from committing, if they have written anything.
    pub fn obstacle(&self, ran: &[(RecordId, Returned)]) -> Option<&Failure> {
        let is_unkept = |(_, returned): &(_, Returned)| self.book.is_none() || returned.first.is_some();
        self.lack.as_ref().filter(|_| ran.iter().any(is_unkept))
    }
}

pub fn of_calls(inputs: &[HandlerInput]) -> Vec<ExpectedReceipts> {
    let expected = |input: &HandlerInput| {
        Some(ExpectedReceipts { input: input.id, ids: vec![ReceiptId::of_row(input.call?, "call")?] })
    };
    inputs.iter().filter_map(expected).collect()
}

/// A record that was Investigate runs anew when it is retried, whether or not its receipt has been swept by then.
pub async fn of_records(own: &Db, claimed: &[Claimed], can_investigate: bool) -> Result<Vec<ExpectedReceipts>> {
    let mut expected = Vec::new();
    for Claimed { ticket, .. } in claimed {
        let mut investigations = 0;
        if ticket.attempts > 0 && (can_investigate || ticket.edits > 0) {
            let failures = records::attempts(&mut own.read().await?, ticket.id).await?;
            investigations = ticket.attempts - failures.iter().filter(|it| it.attempt.is_some()).count() as i64;
        }
        let ids = (0..=ticket.edits).map(|edits| ReceiptId::of_record(ticket.id, edits, investigations));
        expected.push(ExpectedReceipts { input: ticket.id, ids: ids.collect() });
    }
    Ok(expected)
}
