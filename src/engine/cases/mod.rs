//! Cases of every type. This file stores them. Each workload keeps its own progress in them, as JSON.

pub(super) mod case_type;
pub mod early;
pub(super) mod locking;
pub mod places;
pub mod signals;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    model::*,
    store::{self, DbRow, FromRow, Json, Signal, Sql, ToCell, Tx, rows, sql},
};

/// For a workload to join its own tables to.
pub const VIEW: &str = "(SELECT id, kind, name, status, created_at, resolved_at, definition FROM bq_cases)";
/// For a connection of a workload's own: if the case `$1` is active, this locks it, clears its error and gives its progress.
pub const LOCK_PROGRESS: &str =
    "UPDATE bq_cases SET error = NULL WHERE id = $1 AND status = 'Open-Active' RETURNING progress";
pub const SET_PROGRESS: &str = "UPDATE bq_cases SET progress = $2 WHERE id = $1";

pub(super) const COLUMNS: &str = "id, name, status, error, created_by, created_at, updated_at, resolved_at, progress";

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

impl<P: DeserializeOwned + Send> FromRow for CaseRow<P> {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (id, name, status, error, created_by) = FromRow::from_row(row)?;
        let (created_at, updated_at, resolved_at, Json(progress)) = FromRow::from_row(row)?;
        Ok(Self { id, name, status, error, created_by, created_at, updated_at, resolved_at, progress })
    }
}

impl<P: Serialize + DeserializeOwned + Send> CaseRow<P> {
    pub async fn open(
        tx: &mut Tx,
        kind: CaseKind,
        name: &str,
        status: CaseStatus,
        by: &str,
        progress: P,
    ) -> Result<Self> {
        let id = CaseId::new(kind, tx.count_on(&format!("{kind} case"), 1).await?);
        let insert = format!(
            "INSERT INTO bq_cases (id, kind, name, status, progress, created_by, created_at, updated_at, came_from)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $7, $8) RETURNING {COLUMNS}"
        );
        let insert = sql!(
            insert,
            id,
            kind,
            name,
            status,
            Json(progress),
            by,
            tx.now(),
            Subject::opener(by).map(|opener| opener.to_string())
        );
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

    /// As [`CaseRow::read`], for one that may have been pruned.
    pub async fn peek(tx: &mut Tx, id: CaseId) -> store::Result<Option<Self>> {
        Self::optional(tx, id, "").await
    }

    /// As [`CaseRow::lock`], for one that may have been pruned.
    pub async fn find(tx: &mut Tx, id: CaseId) -> store::Result<Option<Self>> {
        Self::optional(tx, id, "@for_update").await
    }

    /// `None` if someone else has it.
    pub async fn try_lock(tx: &mut Tx, id: CaseId) -> store::Result<Option<Self>> {
        Self::optional(tx, id, "@skip_locked").await
    }

    async fn optional(tx: &mut Tx, id: CaseId, locking: &str) -> store::Result<Option<Self>> {
        tx.optional(sql!(format!("SELECT {COLUMNS} FROM bq_cases WHERE id = $1 {locking}"), id)).await
    }

    async fn select(tx: &mut Tx, id: CaseId, locking: &str) -> Result<Self> {
        let case = Self::optional(tx, id, locking).await?;
        case.with_context(|| format!("there is no case {id}; `batchq case list` shows the cases"))
    }

    /// Oldest first.
    pub async fn with_status(tx: &mut Tx, kind: CaseKind, status: CaseStatus) -> store::Result<Vec<Self>> {
        let select = format!("SELECT {COLUMNS} FROM bq_cases WHERE status = $1 AND kind = $2 ORDER BY position");
        tx.all(sql!(select, status, kind)).await
    }

    /// The cases of its kind and name that were opened after it. Newest first.
    pub async fn later(&self, tx: &mut Tx, max: usize) -> store::Result<Vec<Self>> {
        let select = format!(
            "SELECT {COLUMNS} FROM bq_cases WHERE kind = $1 AND name = $2
             AND position > (SELECT position FROM bq_cases WHERE id = $3) ORDER BY position DESC LIMIT $4"
        );
        tx.all(sql!(select, self.id.kind, self.name, self.id, max)).await
    }

    /// Whether a case that `by` opened is active or stopped.
    pub async fn is_working(tx: &mut Tx, kind: CaseKind, by: &str) -> store::Result<bool> {
        let select = "SELECT 1 FROM bq_cases WHERE status IN ($1, $2) AND kind = $3 AND created_by = $4 LIMIT 1";
        tx.exists(sql!(select, CaseStatus::Active, CaseStatus::Stopped, kind, by)).await
    }

    /// For each name, the newest resolved case if that has failed. Newest first.
    pub async fn last_failed(
        tx: &mut Tx,
        kind: CaseKind,
        names: impl Iterator<Item = impl ToCell>,
    ) -> store::Result<Vec<Self>> {
        let select = format!(
            "SELECT {COLUMNS} FROM bq_cases WHERE status || '' = $1 AND position IN (SELECT (SELECT position FROM bq_cases c
             WHERE c.kind = $2 AND c.name BETWEEN v.name AND v.name AND c.resolved_at + 0 IS NOT NULL
             ORDER BY c.name DESC, c.position DESC LIMIT 1) FROM @rows) ORDER BY position DESC"
        );
        tx.all(sql!(select, CaseStatus::Failed, kind).with(rows!(names, |name| { name: name }))).await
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
        if self.status >= CaseStatus::PendingCompletion {
            signals::of_case(tx, self.id).await?;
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
    pub fn allowing(self, action: CaseAction) -> Result<Self> {
        action.refusal(self.id, self.status).map_or(Ok(self), |refusal| Err(anyhow::anyhow!(refusal)))
    }

    /// The item for a case that has failed, along with `alike` others.
    pub fn failure(&self, subject: impl ToString, alike: usize) -> Attention {
        let id = self.id;
        let error = self.error.as_deref().unwrap_or_default();
        let message = format!("{id} ({}) failed{}: {error}", self.name, and_others(alike));
        let remedy = format!("mend the cause, then: batchq case retry {id}");
        let item = Rule::CaseFailed.warning(subject, message, remedy, Target::Case(id));
        item.of_size(alike as i64)
            .in_console("mend the cause, then R retries")
            .offering(Intent::Case(id, CaseAction::Retry))
    }

    /// The item for an active case that has an error.
    pub fn trouble(&self) -> Option<Attention> {
        let message = format!("{} ({}) cannot go on: {}", self.id, self.name, self.error.as_ref()?);
        let remedy = "mend the cause; it tries again by itself";
        Some(Rule::CaseFailed.warning(self.id, message, remedy, Target::Case(self.id)))
    }

    pub fn view(self, detail: CaseDetail) -> Case {
        let Self { id, name, status, error, created_by, created_at, updated_at, resolved_at, .. } = self;
        let kind = id.kind;
        let notes = Vec::new();
        Case { id, kind, name, status, error, created_by, created_at, updated_at, resolved_at, detail, notes }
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

/// The first cases that a record or a case has opened, apart from subcases.
pub async fn opened_by(tx: &mut Tx, opener: Subject, max: usize) -> store::Result<Vec<CaseId>> {
    let select = "SELECT id FROM bq_cases WHERE came_from BETWEEN $1 AND $1 ORDER BY came_from, position LIMIT $2";
    tx.all(sql!(select, opener.to_string(), max)).await
}

fn matching(columns: &str, filter: &CaseFilter) -> Sql {
    let mut select = sql!(format!("SELECT {columns} FROM bq_cases WHERE true"));
    if let Some(kind) = filter.kind_to_search() {
        select.push_with(" AND kind = ?", kind);
    }
    if let Some(status) = filter.status {
        select.push_with(" AND status = ?", status);
    }
    for (column, wanted) in [("name", &filter.name), ("step", &filter.step), ("key", &filter.key)] {
        wanted.iter().for_each(|wanted| select.push_with(&format!(" AND {column} = ?"), wanted));
    }
    if filter.open {
        select.push(" AND resolved_at IS NULL");
    }
    if let Some(text) = &filter.search {
        select.and_contains(&["id", "name", "status", "error", "key", "step"], text);
    }
    select
}

pub fn count(filter: &CaseFilter) -> Sql {
    matching("count(*)", filter)
}

pub fn page(filter: &CaseFilter, paging: Paging<CaseId>) -> Sql {
    let mut select = matching(COLUMNS, filter);
    let (beyond, direction) = paging.order.in_sql();
    if let Some(after) = paging.after {
        let position = "coalesce((SELECT position FROM bq_cases WHERE id = ?), 0)";
        select.push_with(&format!(" AND position {beyond} {position}"), after);
    }
    select.push_with(&format!(" ORDER BY position {direction} LIMIT ?"), paging.limit);
    select
}
