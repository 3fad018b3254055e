//! Reads a case's files on a thread of their own, checks their rows and compares their counts.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tokio::sync::mpsc::Sender;

use super::batch::Batch;
use super::mapping::Mapping;
use super::meter::Meter;
use crate::config::Tolerance;
use crate::files::FileError;
use crate::model::{counted, thousands};
use crate::outside::folder::FileName;

/// Reading stops this many rejected rows after the load is lost: enough to show what is wrong.
const SPARE_REJECTS: i64 = 1000;
/// Rows that are filtered out fill no batch, but the database must still hear from the load.
const ROWS_PER_REPORT: i64 = 8192;

/// What a manifest asks for.
pub struct Delivery {
    /// In the order of their flows, and within a flow in the manifest's.
    pub sources: Vec<Source>,
    pub expected: i64,
    pub tolerance: Tolerance,
}

pub struct Source {
    pub name: FileName,
    pub path: PathBuf,
    /// Which of the load's flows it goes through.
    pub flow: usize,
    pub expected: i64,
}

impl Delivery {
    /// Has each file that is not rightly empty read, and compares the counts with the manifest's.
    pub fn count(&self, mut read: impl FnMut(&Source) -> Result<Count>) -> Result<()> {
        let mut total = Count::default();
        for source in &self.sources {
            if source.expected == 0 && source.path.metadata()?.len() == 0 {
                continue;
            }
            let count = read(source)?;
            count.check(&format!("{} holds", source.name), source.expected, self.tolerance)?;
            total.read += count.read;
            total.rejected += count.rejected;
            total.first_reject = total.first_reject.or(count.first_reject);
        }
        total.check("in total the files hold", self.expected, self.tolerance)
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
    fn check(&self, what: &str, expected: i64, tolerance: Tolerance) -> Result<()> {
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
pub fn read(delivery: &Delivery, mappings: &[Mapping], meter: &Meter, batches: &Sender<(usize, Batch)>) -> Result<()> {
    delivery.count(|source| read_file(source, &mappings[source.flow], delivery.tolerance, meter, batches))
}

fn read_file(
    source: &Source,
    mapping: &Mapping,
    tolerance: Tolerance,
    meter: &Meter,
    batches: &Sender<(usize, Batch)>,
) -> Result<Count> {
    let named = |error| FileError { file: source.name.to_string(), ..error };
    let (mut count, mut batch) = (Count::default(), Batch::new(Vec::new()));
    let send = |batch: &mut Batch, columns| {
        batches.blocking_send((source.flow, std::mem::replace(batch, Batch::new(columns))))
    };
    for row in mapping.open(&source.path).map_err(named)? {
        let checked = match row {
            Ok(row) if !mapping.wants(&row) => Ok(()),
            Ok(row) => {
                if !mapping.columns(&row).all(|column| batch.columns.binary_search(&column).is_ok()) {
                    let mut columns: Vec<_> = mapping.columns(&row).chain(batch.columns.clone()).collect();
                    columns.sort_unstable();
                    columns.dedup();
                    send(&mut batch, columns)?;
                }
                batch.push(|column| mapping.value(&row, column))
            }
            Err(error) if error.row.is_none() => bail!(named(error)),
            Err(error) => Err(error),
        };
        count.read += 1;
        meter.count_row();
        if let Err(error) = checked.map_err(named) {
            meter.reject(&error);
            count.reject(error, tolerance.of(source.expected))?;
        }
        if batch.is_full() || count.read % ROWS_PER_REPORT == 0 {
            let columns = batch.columns.clone();
            send(&mut batch, columns)?;
        }
    }
    send(&mut batch, Vec::new())?;
    Ok(count)
}
