//! Reads a case's files on a thread of their own, checks their rows and compares their counts.

use anyhow::{Result, anyhow, bail, ensure};
use tokio::sync::mpsc::Sender;

use super::batch::Batch;
use super::mapping::Mapping;
use super::meter::Meter;
use crate::config::Tolerance;
use crate::files::{FileError, Input};
use crate::model::{counted, thousands};

/// Reading stops this many rejected rows after the load is lost: enough to show what is wrong.
const SPARE_REJECTS: i64 = 1000;
/// Rows that are filtered out fill no batch, but the database must still hear from the load.
const ROWS_PER_REPORT: i64 = 8192;

/// How many rejects a share allows until it is known how many rows there are.
const UNCOUNTED_REJECTS: i64 = 100_000;

/// The files of one load.
#[derive(Clone)]
pub struct Delivery {
    /// In the order of their flows, and within a flow in the manifest's.
    pub sources: Vec<Source>,
    /// `None` without a manifest.
    pub expected: Option<i64>,
    pub tolerance: Tolerance,
}

#[derive(Clone)]
pub struct Source {
    pub input: Input,
    /// Which of the load's flows it goes through.
    pub flow: usize,
    pub expected: Option<i64>,
}

impl Delivery {
    /// Has each file that is not rightly empty read, and compares the counts with the manifest's.
    pub fn count(&self, mut read: impl FnMut(&Source) -> Result<Count>) -> Result<Vec<Count>> {
        let count = |source: &Source| {
            let count =
                if source.expected == Some(0) && source.input.size()? == 0 { Count::default() } else { read(source)? };
            count.check(&format!("{} holds", source.input.name), source.expected, self.tolerance).map(|()| count)
        };
        let counts = self.sources.iter().map(count).collect::<Result<Vec<_>>>()?;
        self.judge(&counts).map(|()| counts)
    }

    pub fn judge(&self, counts: &[Count]) -> Result<()> {
        let mut total = Count::default();
        for (source, count) in self.sources.iter().zip(counts) {
            count.check(&format!("{} holds", source.input.name), source.expected, self.tolerance)?;
            total.read += count.read;
            total.rejected += count.rejected;
            total.first_reject = total.first_reject.or(count.first_reject.clone());
        }
        total.check("in total the files hold", self.expected, self.tolerance)
    }

    /// How many of so many rows may be rejected.
    pub fn allowed(&self, expected: Option<i64>) -> i64 {
        match (expected, self.tolerance) {
            (None, Tolerance::Percent(_)) => UNCOUNTED_REJECTS,
            _ => self.tolerance.of(expected.unwrap_or(0)),
        }
    }
}

#[derive(Default)]
pub struct Count {
    pub read: i64,
    rejected: i64,
    first_reject: Option<FileError>,
}

impl Count {
    pub fn reject(&mut self, error: FileError, allowed: i64) -> Result<()> {
        self.rejected += 1;
        let first = self.first_reject.get_or_insert(error);
        if self.rejected > allowed + SPARE_REJECTS {
            bail!("reading stopped after {} rejected rows, first {first}", thousands(self.rejected));
        }
        Ok(())
    }

    /// A rejected row is missing from the table, whether or not the manifest counted it.
    fn check(&self, what: &str, expected: Option<i64>, tolerance: Tolerance) -> Result<()> {
        let expected = expected.unwrap_or(self.read);
        let allowed = tolerance.of(expected);
        if (self.read - expected).abs() + self.rejected <= allowed {
            return Ok(());
        }
        let (held, tolerance) = (counted(self.read, "record"), thousands(allowed));
        let mismatch = format!("count mismatch: {what} {held}, the manifest says {}", thousands(expected));
        let Some(first) = &self.first_reject else {
            bail!("{mismatch}, and the tolerance is {tolerance}; mend the file or the manifest");
        };
        let rejected =
            format!("{} rejected, and the tolerance is {tolerance}; first {first}", counted(self.rejected, "row"));
        if self.read == expected { bail!(rejected) } else { bail!("{mismatch}; {rejected}") }
    }
}

/// Sends each batch with the number of its flow.
pub fn read(
    delivery: &Delivery,
    mappings: &[Mapping],
    meter: &Meter,
    batches: &Sender<(usize, Batch)>,
) -> Result<Vec<Count>> {
    delivery
        .count(|source| read_file(source, &mappings[source.flow], delivery.allowed(source.expected), meter, batches))
}

fn read_file(
    source: &Source,
    mapping: &Mapping,
    allowed: i64,
    meter: &Meter,
    batches: &Sender<(usize, Batch)>,
) -> Result<Count> {
    let name = &source.input.name;
    let (mut count, mut batch) = (Count::default(), Batch::new(name, Vec::new()));
    let send = |batch: &mut Batch, columns| {
        let full = std::mem::replace(batch, Batch::new(name, columns));
        batches.blocking_send((source.flow, full)).map_err(|_| anyhow!("the load has ended"))
    };
    for row in mapping.open(&source.input)? {
        let checked = match row {
            Ok(row) if !mapping.wants(&row) => Ok(()),
            Ok(row) => {
                if !mapping.columns(&row).all(|column| batch.columns.binary_search(&column).is_ok()) {
                    let mut columns: Vec<_> = mapping.columns(&row).chain(batch.columns.clone()).collect();
                    columns.sort_unstable();
                    columns.dedup();
                    send(&mut batch, columns)?;
                }
                ensure!(!batch.columns.is_empty(), "{name} has none of its table's columns");
                let push = |deletes| {
                    batch.push(row.line().cast_signed(), deletes, |column| mapping.value(&row, column, deletes))
                };
                mapping.deletes(&row).and_then(push)
            }
            Err(error) if error.row.is_none() => bail!(error),
            Err(error) => Err(error),
        };
        count.read += 1;
        meter.count_row();
        if let Err(error) = checked {
            meter.reject(&error);
            count.reject(error, allowed)?;
        }
        if batch.is_full() || count.read % ROWS_PER_REPORT == 0 {
            let columns = batch.columns.clone();
            send(&mut batch, columns)?;
        }
    }
    send(&mut batch, Vec::new())?;
    Ok(count)
}
