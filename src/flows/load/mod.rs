//! Loading many rows into the user's tables, all or nothing.

mod batch;
mod column;
mod link;
mod schema;
mod staging;
mod statements;

use std::time::Duration;

use anyhow::{Context, Result};

pub use self::{
    batch::{Batch, Datum},
    column::Column,
    schema::Schema,
    staging::Refusals,
    statements::{Changes, KEY_IS_THERE, Target},
};
use self::{link::Link, staging::Staging};
use super::rejects;
use crate::config::{DatabaseUrl, Operation};
use crate::engine::Work;
use crate::model::{CaseId, Reject, Zone};
use crate::outside::{Book, ReceiptId, lock_order};
use crate::store::{IS_STRICTER, Sealer};

/// On PostgreSQL: keeps batchq's other writers out of the table `$1` until the transaction ends.
pub const LOCK_TABLE: &str = "SELECT pg_advisory_xact_lock(hashtext('batchq load'), $1::regclass::oid::int)::text";

/// It is long, since a load that gives up has to stage its rows again.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);

/// Nothing shows in the user's tables until `commit`.
pub struct Load {
    link: Link,
    stagings: Vec<Staging>,
    pub refusals: Refusals,
    /// Its tables are locked, so each batch goes straight on into its table.
    is_locked: bool,
    changes: Changes,
}

impl Load {
    pub async fn open(url: &DatabaseUrl, zone: Zone, patience: Duration, at_our_level: bool) -> Result<Self> {
        let link = Link::open(url, zone, patience, at_our_level).await.with_context(|| format!("cannot open {url}"))?;
        let refusals = Refusals::default();
        Ok(Self { link, stagings: Vec::new(), refusals, is_locked: false, changes: Changes::default() })
    }

    /// Makes ready for one more table's rows.
    pub async fn stage(&mut self, target: Target) -> Result<()> {
        let failure = refused(&target);
        self.stagings.push(Staging::create(&mut self.link, self.stagings.len(), target).await.context(failure)?);
        Ok(())
    }

    pub async fn add(&mut self, table: usize, batch: Batch) -> Result<()> {
        let Self { link, refusals, .. } = self;
        let staging = &mut self.stagings[table];
        staging.add(link, batch, refusals).await.with_context(|| refused(&staging.target))?;
        if self.is_locked {
            self.changes += staging.apply(link, refusals).await.with_context(|| refused(&staging.target))?;
            staging.clear(link).await?;
        }
        Ok(())
    }

    /// PostgreSQL ends a load that it does not hear from.
    pub async fn keep_alive(&mut self) -> Result<()> {
        Ok(self.link.execute("SELECT 1".into()).await.map(drop)?)
    }

    /// Keeps other loads out of the tables until the end, a stale copy of this one included.
    pub async fn lock(&mut self, work: &Work) -> Result<()> {
        lock_order::require_ours_free(work)?;
        self.is_locked = true;
        if self.link.is_sqlite() {
            return Ok(self.link.execute("BEGIN IMMEDIATE".into()).await.map(drop)?);
        }
        let mut tables: Vec<&str> = self.stagings.iter().map(|staging| staging.target.schema.table.as_str()).collect();
        tables.sort_unstable();
        self.link.execute(format!("SET LOCAL lock_timeout = {}", MAX_LOCK_WAIT.as_millis())).await?;
        for table in tables {
            self.link.query(LOCK_TABLE.into(), &[table]).await?;
        }
        // A constraint that waits for the commit names no row. Only a load of several steps may need it to wait.
        if matches!(&self.stagings[..], [only] if only.target.operation != Operation::Replace) {
            self.link.execute("SET CONSTRAINTS ALL IMMEDIATE".into()).await?;
        }
        Ok(())
    }

    /// Puts what is still staged into the tables, and gives all that the load has changed.
    pub async fn apply(&mut self) -> Result<Changes> {
        for staging in &mut self.stagings {
            let applied = staging.apply(&mut self.link, &mut self.refusals).await;
            self.changes += applied.with_context(|| refused(&staging.target))?;
        }
        Ok(self.changes)
    }

    /// How many rows each table has refused.
    pub fn refused(&self) -> impl Iterator<Item = i64> {
        self.stagings.iter().map(|staging| staging.refused)
    }

    /// Whether its transaction can change a row of ours that was written since it began.
    pub async fn can_include(&mut self) -> Result<bool> {
        Ok(self.link.is_sqlite()
            || self.link.query(format!("SELECT 'yes' FROM ({IS_STRICTER}) AS t"), &[]).await?.is_empty())
    }

    /// Adds a statement of batchq's own, for when the tables are in batchq's database. Gives its first value.
    pub async fn include(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<String>> {
        Ok(self.link.query(sql.to_owned(), parameters).await?.into_iter().flatten().next())
    }

    /// The same for rejects, each with its position among its case's.
    pub async fn include_rejects(&mut self, case: CaseId, rejects: &[(i64, Reject)], sealer: &Sealer) -> Result<()> {
        for (position, Reject { file, line, reason }) in rejects {
            let (file, reason) = (sealer.seal(file)?, sealer.seal(reason)?);
            self.include(
                rejects::INSERT,
                &[&case.to_string(), &position.to_string(), &file, &line.to_string(), &reason],
            )
            .await?;
        }
        Ok(())
    }

    /// For when the tables are in another database: shows after a crash whether the load has committed.
    pub async fn include_receipt(&mut self, book: &Book, id: &ReceiptId, changed: i64) -> Result<()> {
        let values = book.values(id, changed);
        self.include(Book::INSERT, &values.each_ref().map(String::as_str)).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.link.execute("COMMIT".into()).await.context("the database did not commit the load").map(drop)
    }
}

fn refused(target: &Target) -> String {
    format!("cannot load {}", target.schema.table)
}
