//! Loading many rows into the user's tables, all or nothing.

mod column;
mod staging;
mod statements;
mod table;

use std::time::Duration;

use anyhow::{Context, Result};

use self::staging::Staging;
pub use self::{
    column::LoadColumn,
    staging::Refusals,
    statements::{KEY_IS_THERE, RowChanges},
    table::TableDestination,
};
pub use crate::store::{Batch, Datum};
use crate::{
    config::TableOperation,
    engine::Work,
    outside::lock_order,
    store::{DbCommand, Tx},
};

/// It is long, since a load that gives up has to stage its rows again.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);

/// Nothing shows in the user's tables until `commit`.
pub struct Load {
    /// What else is written in it commits with the rows.
    pub tx: Tx,
    stagings: Vec<Staging>,
    pub refusals: Refusals,
    /// Its tables are locked, so each batch goes straight on into its table.
    is_locked: bool,
    changes: RowChanges,
}

impl Load {
    /// Makes ready for the rows of these tables.
    pub async fn new(mut tx: Tx, targets: Vec<TableDestination>) -> Result<Self> {
        let mut stagings = Vec::new();
        for target in targets {
            let failure = refused(&target);
            stagings.push(Staging::create(&mut tx, stagings.len(), target).await.context(failure)?);
        }
        Ok(Self { tx, stagings, refusals: Refusals::default(), is_locked: false, changes: RowChanges::default() })
    }

    pub async fn add(&mut self, table: usize, batch: Batch) -> Result<()> {
        let Self { tx, refusals, .. } = self;
        let staging = &mut self.stagings[table];
        staging.add(tx, batch, refusals).await.with_context(|| refused(&staging.target))?;
        if self.is_locked {
            self.changes += staging.apply(tx, refusals).await.with_context(|| refused(&staging.target))?;
            staging.clear(tx).await?;
        }
        Ok(())
    }

    /// A server ends a load that it does not hear from.
    pub async fn keep_alive(&mut self) -> Result<()> {
        Ok(self.tx.script("SELECT 1").await?)
    }

    /// Keeps other loads out of the tables until the end, a stale copy of this one included.
    pub async fn lock(&mut self, work: &Work) -> Result<()> {
        lock_order::require_ours_free(work)?;
        self.is_locked = true;
        self.tx.perform(DbCommand::StartLoading(MAX_LOCK_WAIT)).await?;
        let mut tables: Vec<&str> = self.stagings.iter().map(|staging| staging.target.schema.table.as_str()).collect();
        tables.sort_unstable();
        for table in tables {
            self.tx.perform(DbCommand::LockTable(table)).await?;
        }
        // A constraint that waits for the commit names no row. Only a load of several steps may need it to wait.
        if matches!(&self.stagings[..], [only] if only.target.operation != TableOperation::Replace) {
            self.tx.perform(DbCommand::StopDeferring).await?;
        }
        Ok(())
    }

    /// Puts what is still staged into the tables, and gives all that the load has changed.
    pub async fn apply(&mut self) -> Result<RowChanges> {
        for staging in &mut self.stagings {
            let applied = staging.apply(&mut self.tx, &mut self.refusals).await;
            self.changes += applied.with_context(|| refused(&staging.target))?;
        }
        Ok(self.changes)
    }

    /// How many rows each table has refused.
    pub fn refused(&self) -> impl Iterator<Item = i64> {
        self.stagings.iter().map(|staging| staging.refused)
    }

    pub async fn commit(self) -> Result<()> {
        self.tx.commit().await.context("the database did not commit the load")
    }
}

fn refused(target: &TableDestination) -> String {
    format!("cannot load {}", target.schema.table)
}
