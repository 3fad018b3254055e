//! Loading a case's files into the user's tables, all or nothing.

mod batch;
mod link;
mod mapping;
mod reader;
mod schema;
mod staging;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
pub use staging::Changes;

use self::{link::Link, mapping::Mapping, schema::Schema, staging::Staging};
use super::meter::Meter;
use crate::config::{DatabaseUrl, FlowConfig, Tolerance};
use crate::model::{FileFormat, Zone};
use crate::outside::folder::FileName;
use crate::store::IS_STRICTER;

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

/// Nothing shows in the user's tables until `commit`.
pub struct Load {
    link: Link,
    stagings: Vec<Staging>,
    mappings: Vec<Mapping>,
}

impl Load {
    pub async fn open(
        url: &DatabaseUrl,
        zone: Zone,
        patience: Duration,
        flows: Vec<(&FlowConfig, FileFormat)>,
    ) -> Result<Self> {
        let mut link = Link::open(url, zone, patience).await.with_context(|| format!("cannot open {url}"))?;
        let (mut stagings, mut mappings) = (Vec::new(), Vec::new());
        for (number, (flow, format)) in flows.into_iter().enumerate() {
            let schema = Schema::read(&mut link, &flow.table).await?;
            let key = flow.key.iter().map(|name| schema.find(name)).collect::<Result<Vec<_>>>()?;
            mappings.push(Mapping::new(flow, format, &schema, &key)?);
            stagings.push(Staging::create(&mut link, number, schema, key, flow.operation).await?);
        }
        Ok(Self { link, stagings, mappings })
    }

    /// Reads the files into staging or, if `direct`, a batch at a time into the tables, which must then be locked.
    pub async fn read(&mut self, delivery: Delivery, meter: Arc<Meter>, direct: bool) -> Result<Changes> {
        let (sender, mut batches) = tokio::sync::mpsc::channel(2);
        let mappings = std::mem::take(&mut self.mappings);
        let reader = tokio::task::spawn_blocking(move || reader::read(&delivery, &mappings, &meter, &sender));
        let mut changes = Changes::default();
        while let Some((flow, batch)) = batches.recv().await {
            let staging = &mut self.stagings[flow];
            if batch.rows() == 0 {
                self.link.execute("SELECT 1".into()).await?;
                continue;
            }
            staging.add(&mut self.link, batch).await.with_context(|| refused(staging))?;
            if direct {
                changes += staging.apply(&mut self.link).await.with_context(|| refused(staging))?;
                staging.clear(&mut self.link).await?;
            }
        }
        reader.await??;
        Ok(changes)
    }

    /// Keeps other loads out of the tables until the end, a stale copy of this one included.
    pub async fn lock(&mut self) -> Result<()> {
        if self.link.is_sqlite() {
            return Ok(self.link.execute("BEGIN IMMEDIATE".into()).await.map(drop)?);
        }
        let mut tables: Vec<&str> = self.stagings.iter().map(|staging| staging.schema.table.as_str()).collect();
        tables.sort_unstable();
        for table in tables {
            let lock = "SELECT pg_advisory_xact_lock(hashtext('batchq load'), $1::regclass::oid::int)::text";
            self.link.query(lock.into(), &[table]).await?;
        }
        Ok(())
    }

    pub async fn apply(&mut self) -> Result<Changes> {
        let mut changes = Changes::default();
        for staging in &self.stagings {
            changes += staging.apply(&mut self.link).await.with_context(|| refused(staging))?;
        }
        Ok(changes)
    }

    /// Whether its transaction can change a row of ours that was written since it began.
    pub async fn can_include(&mut self) -> Result<bool> {
        Ok(self.link.is_sqlite()
            || self.link.query(format!("SELECT 'yes' FROM ({IS_STRICTER}) AS t"), &[]).await?.is_empty())
    }

    /// Adds a statement of batchq's own, for when the tables are in batchq's database.
    pub async fn include(&mut self, sql: &str, parameters: &[&str]) -> Result<()> {
        Ok(self.link.query(sql.to_owned(), parameters).await.map(drop)?)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.link.execute("COMMIT".into()).await.context("the database did not commit the load").map(drop)
    }
}

fn refused(staging: &Staging) -> String {
    format!("cannot load {}", staging.schema.table)
}
