//! Staging a batch run's rows for the tables of one database, while its steps go on.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::table::TableRow;
use crate::flows::load::{Batch, Datum, Load, TableDestination};

const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// Each with its place among the flow's destinations.
pub type DestinationTables<'a> = Vec<(usize, &'a TableDestination)>;

pub struct Loader<'a> {
    tables: DestinationTables<'a>,
    /// Any of them tells their database.
    pub first: &'a TableDestination,
    /// For each table: the file that it is getting rows from, and the columns that those have had so far.
    columns: Vec<(String, Vec<usize>)>,
    batches: mpsc::Sender<(usize, Batch)>,
    task: AbortOnDropHandle<Result<Load>>,
}

impl<'a> Loader<'a> {
    /// The first of these tables, and those that can share its transaction.
    pub fn together(tables: impl Iterator<Item = (usize, &'a TableDestination)>) -> DestinationTables<'a> {
        let mut tables = Vec::from_iter(tables);
        if let Some(&(_, first)) = tables.first() {
            tables.retain(|(_, table)| table.url == first.url && table.zone == first.zone);
        }
        tables
    }

    /// Opens a load for tables that are in the database of `first`.
    pub async fn prepare(first: &TableDestination, tables: &DestinationTables<'_>, timeout: Duration) -> Result<Load> {
        let tx = first.database.db.load(timeout).await.with_context(|| format!("cannot open {}", first.url))?;
        Load::new(tx, tables.iter().map(|&(_, table)| table.clone()).collect()).await
    }

    pub fn start(first: &'a TableDestination, tables: DestinationTables<'a>, mut load: Load) -> Self {
        let (batches, mut waiting) = mpsc::channel(2);
        let task = tokio::spawn(async move {
            loop {
                match timeout(KEEP_ALIVE, waiting.recv()).await {
                    Ok(Some((table, batch))) => load.add(table, batch).await?,
                    Ok(None) => return Ok(load),
                    Err(_) => load.keep_alive().await?,
                }
            }
        });
        let columns = vec![Default::default(); tables.len()];
        Self { tables, first, columns, batches, task: AbortOnDropHandle::new(task) }
    }

    pub fn outlets(&self) -> Vec<usize> {
        self.tables.iter().map(|(outlet, _)| *outlet).collect()
    }

    fn number(&self, outlet: usize) -> Result<usize> {
        self.tables.iter().position(|(own, _)| *own == outlet).context("that table is not in this load")
    }

    /// A column that an earlier row of its file had is empty in a row that lacks it, which keeps the batches large.
    pub async fn add(&mut self, outlet: usize, rows: Vec<TableRow>) -> Result<()> {
        let number = self.number(outlet)?;
        let (_, table) = self.tables[number];
        let (last_file, columns) = &mut self.columns[number];
        let mut batches = Vec::<Batch>::new();
        for row @ TableRow { values, deletes, place } in &rows {
            let (file, line) = place.as_ref().map_or(("", 1), |(file, line)| (file, *line));
            if last_file != file {
                *last_file = file.into();
                columns.clear();
            }
            if !row.columns().all(|column| columns.binary_search(&column).is_ok()) {
                columns.extend(row.columns());
                columns.sort_unstable();
                columns.dedup();
            }
            if batches.last().is_none_or(|batch| batch.columns.len() < columns.len() || batch.file != file) {
                batches.push(Batch::new(file, columns.clone()));
            }
            let value = |column| match values.binary_search_by_key(&column, |(own, _)| *own).map(|at| &values[at].1) {
                Ok(Value::Number(number)) => Datum::Number(number.as_str()),
                Ok(other) => other.as_str().into(),
                Err(_) => table.schema.columns[column].instead(false).unwrap_or_default().into(),
            };
            batches.last_mut().map(|batch| batch.push(line, *deletes, |column| Ok::<_, Infallible>(value(column))));
        }
        for batch in batches {
            self.add_batch(outlet, batch).await?;
        }
        Ok(())
    }

    pub async fn add_batch(&mut self, outlet: usize, batch: Batch) -> Result<()> {
        if self.batches.send((self.number(outlet)?, batch)).await.is_err() {
            (&mut self.task).await??;
        }
        Ok(())
    }

    /// The load then has every row, and has committed none.
    pub async fn finish(self) -> Result<Load> {
        drop(self.batches);
        self.task.await?
    }
}
