//! Which actions wait for a second operator, and keeping them meanwhile.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Service;
use crate::{
    engine::maintenance::verify::Invariant,
    model::{Approval, ApprovalId, ApprovalStatus, Author, Intent, Plan, SearchValue, storable},
    store::{self, DbRow, FromRow, Json, Lock, Sql, Tx, sql},
};

const COLUMNS: &str = "id, CASE WHEN status = 'pending' AND expires_at <= $1 THEN 'expired' ELSE status END,
    proposed_by, proposed_at, expires_at, reason, title, decided_by, decided_at";

impl FromRow for Approval {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (id, status, proposed_by, proposed_at, expires_at) = FromRow::from_row(row)?;
        let (reason, what, decided_by, decided_at) = FromRow::from_row(row)?;
        Ok(Self { id, status, proposed_by, proposed_at, expires_at, reason, what, decided_by, decided_at, plan: None })
    }
}

impl Service {
    pub(super) fn needs_approval(&self, plan: &Plan) -> bool {
        let Some(approve) = &self.config.access.approve else { return plan.needs_second_person };
        let mut named = plan.guarded().into_iter().filter(|(action, _)| approve.actions.contains(action));
        plan.needs_second_person
            || named.try_fold(0, |sum, (_, records)| Some(sum + records?)).is_none_or(|records| records > approve.over)
    }
}

pub(super) async fn propose(
    tx: &mut Tx,
    plan: &Plan,
    by: &str,
    reason: Option<&str>,
    lasts: Duration,
) -> Result<ApprovalId> {
    let now = tx.now();
    expire(tx).await?;
    let insert = "INSERT INTO bq_approvals (status, proposed_by, proposed_at, expires_at, reason, title, plan)
         VALUES ('pending', $1, $2, $3, $4, $5, $6) RETURNING id";
    Ok(tx.one(sql!(insert, by, now, now + lasts, reason, storable(&plan.title), serde_json::to_string(plan)?)).await?)
}

pub(super) async fn expire(tx: &mut Tx) -> store::Result<()> {
    let update = "UPDATE bq_approvals SET status = 'expired', plan = '' WHERE status = 'pending' AND expires_at <= $1";
    tx.execute(sql!(update, tx.now())).await.map(drop)
}

/// Those that wait and would store the value. A proposal to erase it does not count.
pub(super) async fn waiting_with(tx: &mut Tx, value: &SearchValue) -> Result<Vec<ApprovalId>> {
    let mut found = Vec::new();
    for Approval { id, .. } in waiting(tx).await? {
        let plan = plan(tx, id).await?;
        if !matches!(plan.intent, Intent::Erase(_))
            && value.is_in(&serde_json::to_string(&(plan.intent, plan.details))?)
        {
            found.push(id);
        }
    }
    Ok(found)
}

pub(super) async fn one(tx: &mut Tx, id: ApprovalId) -> Result<Approval> {
    let found = tx.optional(sql!(format!("SELECT {COLUMNS} FROM bq_approvals WHERE id = $2"), tx.now(), id)).await?;
    found.with_context(|| format!("there is no approval {id}; `batchq approval list` shows them"))
}

/// Fails unless it still waits.
pub(super) async fn pending(tx: &mut Tx, id: ApprovalId) -> Result<Approval> {
    let approval = one(tx, id).await?;
    let by = approval.decided_by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    ensure!(approval.status != ApprovalStatus::Expired, "approval {id} has expired; it must be proposed again");
    ensure!(approval.status == ApprovalStatus::Pending, "approval {id} has been {}{by}", approval.status);
    Ok(approval)
}

/// Only one that waits has its plan kept.
pub(super) async fn plan(tx: &mut Tx, id: ApprovalId) -> store::Result<Plan> {
    tx.one(sql!("SELECT plan FROM bq_approvals WHERE id = $1", id)).await.map(|Json(plan)| plan)
}

/// Fails unless it still waits.
pub(super) async fn decide(tx: &mut Tx, id: ApprovalId, status: ApprovalStatus, by: &str) -> Result<Approval> {
    tx.lock("approvals", Lock::Exclusive).await?;
    let approval = pending(tx, id).await?;
    let update = "UPDATE bq_approvals SET status = $2, decided_by = $3, decided_at = $4, plan = '' WHERE id = $1";
    tx.execute(sql!(update, id, status, by, tx.now())).await?;
    Ok(approval)
}

/// Those that wait, the first to expire first.
pub(super) async fn waiting(tx: &mut Tx) -> store::Result<Vec<Approval>> {
    let select =
        format!("SELECT {COLUMNS} FROM bq_approvals WHERE status = 'pending' AND expires_at > $1 ORDER BY expires_at");
    tx.all(sql!(select, tx.now())).await
}

/// Newest first.
pub async fn latest(tx: &mut Tx, max: usize) -> store::Result<Vec<Approval>> {
    tx.all(sql!(format!("SELECT {COLUMNS} FROM bq_approvals ORDER BY id DESC LIMIT $2"), tx.now(), max)).await
}

/// Takes the value out of one approval, or out of all. Gives how many had it.
pub(super) async fn redact(tx: &mut Tx, value: &SearchValue, only: Option<ApprovalId>) -> store::Result<usize> {
    let condition = only.map_or("true".into(), |id| format!("id = {id}"));
    tx.redact("bq_approvals", &condition, &[("title", Author::Batchq), ("reason", Author::Person)], value).await
}

pub fn count() -> Sql {
    sql!("SELECT count(*) FROM bq_approvals")
}

pub(super) fn books() -> Invariant {
    let select = "SELECT 'approval ' || id || ' was approved by its proposer, or by nobody' FROM bq_approvals
        WHERE status = 'approved' AND coalesce(decided_by, proposed_by) = proposed_by";
    Invariant::Report("approvals", select.into())
}
