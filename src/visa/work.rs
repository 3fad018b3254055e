//! The disputes that wait for a person, and those whose dates are near.

use anyhow::Result;

use super::{
    VisaTables, acts,
    disputes::{self, StoredDispute},
    levels,
};
use crate::{
    config::Config,
    model::{Assignment, DAY, DisputeKey, Subject, Time, VisaCaseNumber, WorkItem},
    store::{self, Sql, Tx, sql},
};

/// The assignments in use at which the next move is ours.
async fn ours(tx: &mut Tx, tables: &VisaTables) -> store::Result<Vec<Assignment>> {
    // Steps from name to name in the index.
    let select = "WITH RECURSIVE used (name) AS (
        SELECT min(assignment) FROM bq_disputes
        UNION ALL SELECT (SELECT min(assignment) FROM bq_disputes WHERE assignment > used.name) FROM used WHERE name IS NOT NULL
        ) SELECT name FROM used WHERE name IS NOT NULL";
    let used: Vec<Assignment> = tx.all(sql!(select)).await?;
    let rules = tables.rules();
    Ok(used.into_iter().filter(|at| rules.as_ref().map_or(at.is_a_persons(), |rules| rules.is_a_persons(at))).collect())
}

fn listed(select: &mut Sql, assignments: &[Assignment]) -> String {
    let names = Vec::from_iter(assignments.iter().map(|name| select.parameter(name)));
    if names.is_empty() { "('')".into() } else { format!("({})", names.join(", ")) }
}

/// It selects `columns` of those at our assignments, and then of the other flagged ones.
async fn waiting(tx: &mut Tx, tables: &VisaTables, columns: &str) -> store::Result<Sql> {
    let mut select = sql!("");
    let ours = listed(&mut select, &ours(tx, tables).await?);
    select.push(&format!(
        "SELECT {columns} FROM bq_disputes WHERE assignment IN {ours}
         UNION ALL SELECT {columns} FROM bq_disputes WHERE flagged = 1 AND assignment || '' NOT IN {ours}"
    ));
    Ok(select)
}

pub async fn count(tx: &mut Tx, tables: &VisaTables) -> store::Result<i64> {
    let select = waiting(tx, tables, "count(*)").await?;
    Ok(tx.all::<i64>(select).await?.iter().sum())
}

pub async fn all(tx: &mut Tx, tables: &VisaTables) -> store::Result<Vec<DisputeKey>> {
    let select = waiting(tx, tables, "visa_case_number, role").await?;
    tx.all(select).await
}

/// The most urgent.
pub async fn items(tx: &mut Tx, config: &Config, tables: &VisaTables, max: usize) -> Result<Vec<WorkItem>> {
    let mut select = waiting(tx, tables, "visa_case_number, role, respond_by, assigned_at").await?;
    select.push_with(" ORDER BY respond_by NULLS LAST, assigned_at LIMIT ?", max);
    let mut keys: Vec<DisputeKey> = tx.all(select).await?;
    // Without a date of its own, a dispute is due by its assignment's service level, so there the oldest come first.
    for assignment in config.service_levels.iter().filter(|(_, level)| level.deadline.is_some()).map(|(name, _)| name) {
        let oldest = "SELECT visa_case_number, role FROM bq_disputes
                      WHERE assignment = $1 AND respond_by IS NULL AND (flagged = 1 OR $2 = 1) ORDER BY assigned_at LIMIT $3";
        let is_ours = tables.rules()?.is_a_persons(assignment);
        keys.extend(tx.all::<DisputeKey>(sql!(oldest, assignment, is_ours, max)).await?);
    }
    of(tx, config, tables, keys).await
}

/// Those of these that wait for a person.
pub async fn of(tx: &mut Tx, config: &Config, tables: &VisaTables, keys: Vec<DisputeKey>) -> Result<Vec<WorkItem>> {
    let rules = tables.rules()?;
    let now = tx.now();
    let item = |stored: StoredDispute| {
        let actions = acts::names(config, &rules, &stored, now);
        let dispute = stored.dispute;
        let because = dispute.flag_reason.or(dispute.case_status).map(|why| format!(": {why}")).unwrap_or_default();
        let why = match (rules.is_a_persons(&dispute.assignment), dispute.flagged) {
            (true, true) => format!("{}; flagged{because}", dispute.assignment),
            (true, false) => dispute.assignment.to_string(),
            (false, true) => format!("flagged{because}"),
            (false, false) => return None,
        };
        let due = dispute.respond_by.or(levels::limits(config, &dispute.assignment, dispute.assigned_at)[1]);
        let item = WorkItem::new(Subject::Dispute(dispute.key), why, dispute.assigned_at, due, actions);
        Some(WorkItem { amount: dispute.amount, currency: dispute.currency, ..item })
    };
    Ok(disputes::load(tx, keys).await?.into_values().filter_map(item).collect())
}

/// The disputes that must be answered by some time.
pub struct DueDisputes {
    pub count: i64,
    pub nearest: Option<Time>,
    /// Those of ours that are due within a day, the last to have come there first.
    pub pressing: Vec<VisaCaseNumber>,
}

/// It counts to `max`.
pub async fn due(tx: &mut Tx, tables: &VisaTables, until: Time, max: i64) -> store::Result<DueDisputes> {
    let select = "SELECT count(*), min(respond_by) FROM (
        SELECT respond_by FROM bq_disputes WHERE respond_by <= $1 ORDER BY respond_by LIMIT $2) AS due";
    let (count, nearest): (_, Option<Time>) = tx.one(sql!(select, until, max)).await?;
    let soon = until.min(tx.now() + DAY);
    let mut pressing = Vec::new();
    if nearest.is_some_and(|nearest| nearest <= soon) {
        let mut select = sql!("SELECT visa_case_number FROM bq_disputes WHERE respond_by <= $1", soon, max);
        let ours = listed(&mut select, &ours(tx, tables).await?);
        select
            .push(&format!(" AND assignment || '' IN {ours} ORDER BY respond_by DESC, visa_case_number DESC LIMIT $2"));
        pressing = tx.all(select).await?;
    }
    Ok(DueDisputes { count, nearest, pressing })
}
