//! Storing cases. Each workload keeps its own progress in them, as JSON.

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    model::{Case, CaseDetail, CaseId, CaseKind, CaseStatus, Time, printable, storable},
    store::{self, FromRow, Json, Row, Signal, Tx, sql},
};

pub const COLUMNS: &str = "id, name, status, error, created_by, created_at, updated_at, resolved_at, progress";

#[derive(Clone, Debug)]
pub struct CaseRow<P> {
    pub id: CaseId,
    pub name: String,
    pub status: CaseStatus,
    pub error: Option<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub resolved_at: Option<Time>,
    pub progress: P,
}

impl<P: DeserializeOwned> FromRow for CaseRow<P> {
    fn from_row(row: &mut Row) -> store::Result<Self> {
        let (id, name, status, error, created_by) = FromRow::from_row(row)?;
        let (created_at, updated_at, resolved_at, Json(progress)) = FromRow::from_row(row)?;
        Ok(Self { id, name, status, error, created_by, created_at, updated_at, resolved_at, progress })
    }
}

impl<P: Serialize + DeserializeOwned> CaseRow<P> {
    pub async fn open(
        tx: &mut Tx,
        kind: CaseKind,
        name: &str,
        status: CaseStatus,
        by: &str,
        progress: P,
    ) -> Result<Self> {
        let id = CaseId { kind, number: tx.count_on(&format!("{kind} case"), 1).await? };
        let insert = format!(
            "INSERT INTO bq_cases (id, kind, name, status, progress, created_by, created_at, updated_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $7) RETURNING {COLUMNS}"
        );
        let insert = sql!(insert, id, kind, name, status, Json(progress), by, tx.now());
        tx.signal(Signal::Changed);
        Ok(tx.one(insert).await?)
    }

    pub async fn read(tx: &mut Tx, id: CaseId) -> Result<Self> {
        Self::select(tx, id, "").await
    }

    /// Reads it in order to save it: nobody else can change it until the transaction ends.
    pub async fn lock(tx: &mut Tx, id: CaseId) -> Result<Self> {
        Self::select(tx, id, "@for_update").await
    }

    async fn select(tx: &mut Tx, id: CaseId, locking: &str) -> Result<Self> {
        let case = tx.optional(sql!(format!("SELECT {COLUMNS} FROM bq_cases WHERE id = $1 {locking}"), id)).await?;
        case.with_context(|| format!("there is no case {id}; `batchq case list` shows the cases"))
    }

    /// Oldest first.
    pub async fn with_status(tx: &mut Tx, kind: CaseKind, status: CaseStatus) -> store::Result<Vec<Self>> {
        let select = format!("SELECT {COLUMNS} FROM bq_cases WHERE status = $1 AND kind = $2 ORDER BY position");
        tx.all(sql!(select, status, kind)).await
    }

    /// Active, and with an error.
    pub async fn in_trouble(tx: &mut Tx, kind: CaseKind) -> store::Result<Vec<Self>> {
        let select = format!("SELECT {COLUMNS} FROM bq_cases WHERE status = $1 AND kind = $2 AND error IS NOT NULL");
        tx.all(sql!(select, CaseStatus::Active, kind)).await
    }

    pub async fn stopped(tx: &mut Tx) -> store::Result<Vec<Self>> {
        tx.all(sql!(format!("SELECT {COLUMNS} FROM bq_cases WHERE status = $1"), CaseStatus::Stopped)).await
    }

    /// Newest first.
    pub async fn failed_since(tx: &mut Tx, kind: CaseKind, since: Time) -> store::Result<Vec<Self>> {
        let select = format!(
            "SELECT {COLUMNS} FROM bq_cases WHERE status = $1 AND kind = $2 AND resolved_at + 0 > $3 ORDER BY position DESC"
        );
        tx.all(sql!(select, CaseStatus::Failed, kind, since)).await
    }

    pub async fn save(&mut self, tx: &mut Tx) -> store::Result<()> {
        self.updated_at = tx.now();
        if self.status.is_resolved() {
            tx.signal(Signal::Changed);
        }
        self.error = self.error.as_deref().map(storable);
        if self.status.is_resolved() && self.resolved_at.is_none() {
            let ended = format!("{} ({}) is {}", self.id, storable(&self.name), self.status);
            match &self.error {
                Some(error) => tracing::warn!("{}", printable(&format!("{ended}: {error}"))),
                None => tracing::info!("{}", printable(&ended)),
            }
        }
        self.resolved_at = self.status.is_resolved().then(|| self.resolved_at.unwrap_or(self.updated_at));
        let update =
            "UPDATE bq_cases SET name = $2, status = $3, error = $4, progress = $5, updated_at = $6, resolved_at = $7
                      WHERE id = $1";
        let progress = Json(&self.progress);
        let update =
            sql!(update, self.id, self.name, self.status, self.error, progress, self.updated_at, self.resolved_at);
        tx.execute(update).await.map(drop)
    }

    /// Fails, naming the status that is needed, unless its status allows the action.
    pub fn allowing(self, action: crate::model::CaseAction) -> Result<Self> {
        action.refusal(self.id, self.status).map_or(Ok(self), |refusal| Err(anyhow::anyhow!(refusal)))
    }

    pub fn view(self, detail: CaseDetail) -> Case {
        let Self { id, name, status, error, created_by, created_at, updated_at, resolved_at, .. } = self;
        Case { id, kind: id.kind, name, status, error, created_by, created_at, updated_at, resolved_at, detail }
    }
}

/// A case whose workload is not known yet.
pub type AnyCase = CaseRow<serde_json::Value>;

impl AnyCase {
    pub fn typed<P: DeserializeOwned>(self) -> Result<CaseRow<P>> {
        let Self { id, name, status, error, created_by, created_at, updated_at, resolved_at, progress } = self;
        let progress =
            serde_json::from_value(progress).with_context(|| format!("the progress of {id} cannot be read"))?;
        Ok(CaseRow { id, name, status, error, created_by, created_at, updated_at, resolved_at, progress })
    }
}
