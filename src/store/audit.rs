//! Who did what, when and why. An entry commits with the action that it describes, and is never pruned.
//!
//! Notes, and who has taken what, are entries too.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::{Json, Result, Sql, Tx, from_row, rows, sql};
use crate::model::{
    ApprovalId, AuditEntry, AuditFilter, AuditId, Author, ERASED, Note, OperatorFigures, Paging, RecordId, SearchValue,
    Seen, Subject, Time, storable,
};

const PART: usize = 2000;
/// The condition of the index on them.
const REMARKS: &str = "action IN ('note', 'work take', 'work release')";
/// It gives no number, as more may follow. The entry's `records` has how many were changed.
pub const SKIPPED: &str = "; skipped those that had changed meanwhile";
pub const NOTE: &str = "note";
/// The target of the notes that are for the next shift.
pub const SHIFT: &str = "shift";
pub const TAKE: &str = "work take";
pub const RELEASE: &str = "work release";

from_row!(AuditEntry { id, at, user, action, target, reason, result, records });
from_row!(Note { at, by, text });
from_row!(OperatorFigures { user, action, times, records });

impl Tx {
    pub async fn audit(
        &mut self,
        by: &str,
        action: &str,
        target: &str,
        reason: Option<&str>,
        result: &str,
    ) -> Result<AuditId> {
        let insert = "INSERT INTO bq_audit (at, actor, action, target, reason, result) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
        // Ours is an id, which may pass for a card number.
        let target = if [NOTE, TAKE, RELEASE].contains(&action) { target.into() } else { storable(target) };
        self.one(sql!(insert, self.now(), by, action, target, reason.map(storable), storable(result))).await
    }
}

pub async fn add_records(tx: &mut Tx, entry: AuditId, records: &[Seen]) -> Result<()> {
    for (part, records) in records.chunks(PART).enumerate() {
        tx.execute(sql!("INSERT INTO bq_audit_records VALUES ($1, $2, $3)", entry, part, Json(records))).await?;
    }
    tx.execute(sql!("UPDATE bq_audit SET records = $2 WHERE id = $1", entry, records.len())).await.map(drop)
}

/// Takes out of an entry the records that its action turned out not to change. They are within these `places` of its list.
pub async fn remove_records(tx: &mut Tx, entry: AuditId, places: Range<usize>, ids: &HashSet<RecordId>) -> Result<()> {
    for part in places.start / PART..places.end.div_ceil(PART) {
        let Some(mut kept) = records(tx, entry, part).await? else { break };
        let removed = kept.extract_if(.., |seen| ids.contains(&seen.0)).count();
        let list = "UPDATE bq_audit_records SET records = $3 WHERE entry = $1 AND part = $2";
        tx.execute(sql!(list, entry, part, Json(kept))).await?;
        tx.execute(sql!("UPDATE bq_audit SET records = records - $2 WHERE id = $1", entry, removed)).await?;
    }
    let remark = "UPDATE bq_audit SET result = result || $2 WHERE id = $1 AND result NOT LIKE $3";
    tx.execute(sql!(remark, entry, SKIPPED, format!("%{SKIPPED}%"))).await.map(drop)
}

/// For an action that takes several transactions: each brings its entry up to date.
pub async fn set_result(tx: &mut Tx, entry: AuditId, result: &str) -> Result<()> {
    tx.execute(sql!("UPDATE bq_audit SET result = $2 WHERE id = $1", entry, storable(result))).await.map(drop)
}

pub fn count_records(entry: AuditId) -> Sql {
    sql!("SELECT coalesce(records, 0) FROM bq_audit WHERE id = $1", entry)
}

/// `None` after the last part.
pub async fn records(tx: &mut Tx, entry: AuditId, part: usize) -> Result<Option<Vec<Seen>>> {
    let select = sql!("SELECT records FROM bq_audit_records WHERE entry = $1 AND part = $2", entry, part);
    Ok(tx.optional(select).await?.map(|Json(records)| records))
}

fn matching(columns: &str, filter: &AuditFilter, [since, until]: [Option<Time>; 2]) -> Sql {
    let mut select = sql!(format!("SELECT {columns} FROM bq_audit WHERE true"));
    filter.search.iter().for_each(|text| select.and_contains(&["actor", "action", "target", "reason", "result"], text));
    filter.user.iter().for_each(|user| select.push_with(" AND actor = ?", user));
    since.iter().for_each(|since| select.push_with(" AND at >= ?", since));
    until.iter().for_each(|until| select.push_with(" AND at < ?", until));
    select
}

pub fn page(filter: &AuditFilter, bounds: [Option<Time>; 2], paging: Paging<AuditId>) -> Sql {
    let mut select = matching("id, at, actor, action, target, reason, result, records", filter, bounds);
    let (beyond, direction) = paging.order.in_sql();
    if let Some(after) = paging.after {
        select.push_with(&format!(" AND id {beyond} ?"), after);
    }
    select.push_with(&format!(" ORDER BY id {direction} LIMIT ?"), paging.limit);
    select
}

pub fn count(filter: &AuditFilter, bounds: [Option<Time>; 2]) -> Sql {
    matching("count(*)", filter, bounds)
}

pub async fn by_operator(tx: &mut Tx, since: Time, until: Time) -> Result<Vec<OperatorFigures>> {
    let columns = "actor, action, count(*), CAST(coalesce(sum(records), 0) AS BIGINT)";
    let mut select = matching(columns, &AuditFilter::default(), [Some(since), Some(until)]);
    select.push(" GROUP BY actor, action ORDER BY actor, action");
    tx.all(select).await
}

/// Oldest first.
pub async fn notes(tx: &mut Tx, subject: Subject) -> Result<Vec<Note>> {
    let select = format!(
        "SELECT at, actor, result FROM bq_audit WHERE {REMARKS} AND target = $1 AND action || '' = $2 ORDER BY id"
    );
    tx.all(sql!(select, subject.to_string(), NOTE)).await
}

/// Newest first.
pub async fn shift_notes(tx: &mut Tx, since: Time) -> Result<Vec<Note>> {
    let select = format!(
        "SELECT at, actor, result FROM bq_audit WHERE {REMARKS} AND target = $1 AND at + 0 >= $2 ORDER BY id + 0 DESC"
    );
    tx.all(sql!(select, SHIFT, since)).await
}

/// For those that were last taken and not released: by whom, and when.
pub async fn takers(tx: &mut Tx, subjects: impl Iterator<Item = Subject>) -> Result<HashMap<String, (String, Time)>> {
    let select = format!(
        "SELECT a.target, a.actor, a.at FROM @rows CROSS JOIN bq_audit a WHERE a.action || '' = $1 AND a.id =
         (SELECT max(id + 0) FROM bq_audit WHERE {REMARKS} AND target = v.subject AND action || '' <> $2)"
    );
    let found =
        tx.all(sql!(select, TAKE, NOTE).with(rows!(subjects, |subject| { subject: subject.to_string() }))).await?;
    Ok(found.into_iter().collect())
}

/// Erases the notes on these and the reasons for what was done to them, and the value wherever else it stands. Who did
/// what, and when, stays. Gives how many lines changed.
pub async fn erase(tx: &mut Tx, value: &SearchValue, subjects: &[Subject]) -> Result<usize> {
    let targets = || rows!(subjects, |subject| { subject: subject.to_string() });
    let notes =
        "UPDATE bq_audit SET result = $1, reason = NULL WHERE action = $2 AND target IN (SELECT subject FROM @rows)";
    let reasons =
        "UPDATE bq_audit SET reason = $1 WHERE reason <> '' AND action <> $2 AND target IN (SELECT subject FROM @rows)";
    let mut lines = tx.execute(sql!(notes, ERASED, NOTE).with(targets())).await?;
    lines += tx.execute(sql!(reasons, ERASED, NOTE).with(targets())).await?;
    let others = [("target", Author::Batchq), ("reason", Author::Person), ("result", Author::Batchq)];
    lines += tx.redact("bq_audit", "action <> 'note'", &others, value).await?;
    Ok(lines + tx.redact("bq_audit", "action = 'note'", &[("result", Author::Person)], value).await?)
}

/// Takes a value out of the reason of one entry, and of the entries of the approval that let it through.
pub async fn redact_reasons(
    tx: &mut Tx,
    value: &SearchValue,
    entry: AuditId,
    approval: Option<ApprovalId>,
) -> Result<()> {
    let mut condition = format!("id = {entry}");
    if let Some(target) = approval.map(|id| Subject::Approval(id).id()) {
        condition = format!("({condition} OR action LIKE 'approval %' AND target = '{target}')");
    }
    tx.redact("bq_audit", &condition, &[("reason", Author::Person)], value).await.map(drop)
}
