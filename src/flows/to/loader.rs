//! Staging a batch run's rows for the tables of one database, while its steps go on.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::table::{Cells, Table};
use crate::flows::load::{Batch, Load};

const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub struct Loader<'a> {
    /// Each with its place among the flow's destinations, and the columns that its rows have had so far.
    tables: Vec<(usize, &'a Table, Vec<usize>)>,
    /// Any of them tells their database.
    pub first: &'a Table,
    batches: mpsc::Sender<(usize, Batch)>,
    task: AbortOnDropHandle<Result<Load>>,
}

impl<'a> Loader<'a> {
    /// For the first of these tables, and those that can share its transaction. They may refuse `allowed` rows.
    pub async fn open(mut tables: Vec<(usize, &'a Table)>, patience: Duration, allowed: i64) -> Result<Option<Self>> {
        let Some(&(_, first)) = tables.first() else { return Ok(None) };
        tables.retain(|(_, table)| table.url == first.url && table.zone == first.zone);
        let mut load = Load::open(&first.url, first.zone, patience, first.database.is_own).await?;
        load.refusals.allowed = allowed;
        for (_, table) in &tables {
            load.stage(table.target.clone()).await?;
        }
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
        let tables = tables.into_iter().map(|(outlet, table)| (outlet, table, Vec::new())).collect();
        Ok(Some(Self { tables, first, batches, task: AbortOnDropHandle::new(task) }))
    }

    pub fn outlets(&self) -> Vec<usize> {
        self.tables.iter().map(|(outlet, ..)| *outlet).collect()
    }

    /// As in a plain load, a column that an earlier row had is empty in a row that lacks it.
    pub async fn add(&mut self, outlet: usize, rows: Vec<Cells>) -> Result<()> {
        let found = self.tables.iter_mut().enumerate().find(|(_, (own, ..))| *own == outlet);
        let (number, (_, table, columns)) = found.context("that table is not in this load")?;
        let mut batches = Vec::<Batch>::new();
        for Cells { values, deletes, place } in &rows {
            let (file, line) = place.as_ref().map_or(("", 1), |(file, line)| (file, *line));
            if !values.iter().all(|(column, _)| columns.binary_search(column).is_ok()) {
                columns.extend(values.iter().map(|(column, _)| *column));
                columns.sort_unstable();
                columns.dedup();
            }
            if batches.last().is_none_or(|batch| batch.columns.len() < columns.len() || batch.file != file) {
                batches.push(Batch::new(file, columns.clone()));
            }
            let value = |column: usize| match values.binary_search_by_key(&column, |(own, _)| *own) {
                Ok(at) => Ok::<_, Infallible>(values[at].1.as_deref()),
                Err(_) => Ok(table.schema.columns[column].instead(false).unwrap_or_default()),
            };
            batches.last_mut().map(|batch| batch.push(line, *deletes, value));
        }
        for batch in batches {
            if self.batches.send((number, batch)).await.is_err() {
                (&mut self.task).await??;
            }
        }
        Ok(())
    }

    /// Every row is then staged, and none is in its table yet.
    pub async fn finish(self) -> Result<Load> {
        drop(self.batches);
        self.task.await?
    }
}
