//! Storing and finding disputes and their history.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    engine::records::failures,
    model::{
        Dispute, DisputeFilter, DisputeKey, DisputeOrder, Move, Paging, QueueName, RecordKind, Sid, Time,
        VisaCaseNumber,
    },
    store::{self, Dialect, Json, Lock, Rows, Sql, Tx, from_row, rows, sql},
};

pub(super) const COLUMNS: &str = "d.visa_case_number, d.role, d.condition, d.assignment, d.member_case_number, d.amount, d.currency,
    d.merchant, d.reason, d.arn, d.retrieval_reference_number, d.case_status, d.respond_by, d.flagged, d.assigned_at, d.updated_at, d.flag_reason, d.last_four, d.fields";

from_row!(DisputeKey { visa_case_number, role });
from_row!(Dispute {
    key,
    condition,
    assignment,
    member_case_number,
    amount,
    currency,
    merchant,
    reason,
    arn,
    retrieval_reference_number,
    case_status,
    respond_by,
    flagged,
    assigned_at,
    updated_at,
    flag_reason,
    last_four,
    fields
});
from_row!(Move { sid, record, action, from, to, at, by, reason });

/// Its service level no longer counts at this assignment.
pub(super) const EXCUSED: i64 = 3;

/// What a person's move changes, and an undo puts back.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stood {
    pub assigned_at: Time,
    pub respond_by: Option<Time>,
    pub flagged: bool,
    pub flag_reason: Option<String>,
    pub escalated: i64,
}

pub(super) struct StoredDispute {
    pub dispute: Dispute,
    /// The number of lines in its history.
    pub moves: i64,
    /// How many of its assignment's goal and deadline have passed, or [`EXCUSED`].
    pub escalated: i64,
    pub newest_sid: Option<Sid>,
    pub opened_at: Time,
    /// Its words are all in their index.
    pub listed: bool,
}

impl StoredDispute {
    pub fn new(dispute: Dispute) -> Self {
        Self { opened_at: dispute.assigned_at, dispute, moves: 0, escalated: 0, newest_sid: None, listed: false }
    }
}

from_row!(StoredDispute { dispute, moves, escalated, newest_sid, opened_at, listed });

/// Workers share this lock, since each dispute's records run one at a time. Any other writer takes it for itself.
pub(super) async fn lock(tx: &mut Tx, mode: Lock) -> store::Result<()> {
    tx.lock("disputes", mode).await
}

pub(super) async fn load(
    tx: &mut Tx,
    keys: impl IntoIterator<Item = DisputeKey>,
) -> store::Result<HashMap<DisputeKey, StoredDispute>> {
    let select = format!(
        "SELECT {COLUMNS}, d.moves, d.escalated, d.newest_sid, d.opened_at, d.listed FROM @rows CROSS JOIN bq_disputes d WHERE d.visa_case_number = v.number AND d.role = v.role"
    );
    // Rows are found fastest in the order of their index.
    let keys = BTreeSet::from_iter(keys);
    let found: Vec<StoredDispute> =
        tx.all(sql!(select).with(rows!(keys, |key| { number: key.visa_case_number, role: key.role }))).await?;
    Ok(found.into_iter().map(|stored| (stored.dispute.key, stored)).collect())
}

/// Writes disputes, of which those that `load` did not find are `new`.
pub(super) async fn save(tx: &mut Tx, new: &[StoredDispute], changed: &[StoredDispute]) -> store::Result<()> {
    tx.execute(as_rows(new).insert_into("bq_disputes")).await?;
    tx.execute(as_rows(changed).update("bq_disputes", 2)).await.map(drop)
}

/// Gives the failed records of these disputes their dates to respond by, so that a cause's nearest deadline is read
/// from an index.
pub(super) async fn pass_on_deadlines<'a>(
    tx: &mut Tx,
    config: &Config,
    disputes: impl Iterator<Item = &'a StoredDispute> + Clone,
) -> store::Result<()> {
    for (name, connection) in &config.visa {
        let own = disputes.clone().map(|stored| &stored.dispute).filter(|dispute| dispute.key.role == connection.role);
        let deadlines: Vec<_> =
            own.map(|dispute| (dispute.key.visa_case_number.to_string(), dispute.respond_by)).collect();
        tx.execute(failures::key_deadlines(&QueueName::visa(name), RecordKind::Visa, &deadlines)).await?;
    }
    Ok(())
}

fn as_rows(disputes: &[StoredDispute]) -> Rows {
    rows!(disputes, |StoredDispute { dispute: d, moves, escalated, newest_sid, opened_at, listed }| {
        visa_case_number: d.key.visa_case_number, role: d.key.role, condition: d.condition, assignment: d.assignment,
        member_case_number: d.member_case_number, amount: d.amount, currency: d.currency, merchant: d.merchant, reason: d.reason,
        arn: d.arn, retrieval_reference_number: d.retrieval_reference_number, case_status: d.case_status, respond_by: d.respond_by,
        flagged: d.flagged, assigned_at: d.assigned_at, updated_at: d.updated_at, fields: d.fields, moves: moves, escalated: escalated,
        newest_sid: newest_sid,
        flag_reason: d.flag_reason, last_four: d.last_four, opened_at: opened_at, listed: listed,
    })
}

/// Each line comes with its dispute, and its number in that dispute's history.
pub(super) async fn add_history(tx: &mut Tx, lines: &[(DisputeKey, i64, Move)]) -> store::Result<()> {
    let lines = rows!(lines, |(key, number, line)| {
        visa_case_number: key.visa_case_number, role: key.role, line: number, sid: line.sid, record_id: line.record,
        action: line.action, moved_from: line.from, moved_to: line.to, at: line.at, moved_by: line.by, reason: line.reason,
    });
    tx.execute(lines.insert_into("bq_history")).await.map(drop)
}

pub(super) async fn keep_stood(tx: &mut Tx, key: DisputeKey, line: i64, stood: &Stood) -> store::Result<()> {
    let update = "UPDATE bq_history SET stood = $4 WHERE visa_case_number = $1 AND role = $2 AND line = $3";
    tx.execute(sql!(update, key.visa_case_number, key.role, line, Json(stood))).await.map(drop)
}

/// `None` for a move that an earlier release recorded.
pub(super) async fn stood(tx: &mut Tx, key: DisputeKey, line: usize) -> store::Result<Option<Stood>> {
    let select = "SELECT stood FROM bq_history WHERE visa_case_number = $1 AND role = $2 AND line = $3";
    Ok(tx.one::<Option<_>>(sql!(select, key.visa_case_number, key.role, line)).await?.map(|Json(stood)| stood))
}

/// The roles in which a number is held.
pub async fn with_number(tx: &mut Tx, number: VisaCaseNumber) -> store::Result<Vec<DisputeKey>> {
    let select = "SELECT visa_case_number, role FROM bq_disputes WHERE visa_case_number = $1 ORDER BY role DESC";
    tx.all(sql!(select, number)).await
}

pub(super) async fn one(tx: &mut Tx, key: DisputeKey) -> Result<StoredDispute> {
    let missing =
        || format!("there is no {} dispute {}; `batchq dispute import` adds disputes", key.role, key.visa_case_number);
    load(tx, [key]).await?.remove(&key).with_context(missing)
}

pub(super) async fn history(tx: &mut Tx, key: DisputeKey) -> store::Result<Vec<Move>> {
    let select = "SELECT sid, record_id, action, moved_from, moved_to, at, moved_by, reason FROM bq_history
                  WHERE visa_case_number = $1 AND role = $2 ORDER BY line";
    tx.all(sql!(select, key.visa_case_number, key.role)).await
}

fn matching(columns: &str, filter: &DisputeFilter) -> Sql {
    let mut select = sql!(format!("SELECT {columns} FROM bq_disputes d WHERE true"));
    if let Some(role) = filter.role {
        select.push_with(" AND d.role = ?", role);
    }
    if let Some(assignment) = &filter.assignment {
        select.push_with(" AND lower(d.assignment) = lower(?)", assignment);
    }
    if filter.flagged {
        select.push(" AND d.flagged = 1");
    }
    if let Some(text) = &filter.search {
        let columns = [
            "CAST(d.visa_case_number AS TEXT)",
            "d.member_case_number",
            "d.role",
            "d.assignment",
            "d.condition",
            "d.merchant",
        ];
        select.and_contains(&columns, text);
    }
    if filter.due {
        select.push(" AND d.respond_by IS NOT NULL");
    }
    select
}

pub fn count(filter: &DisputeFilter) -> Sql {
    matching("count(*)", filter)
}

pub fn page(filter: &DisputeFilter, paging: Paging<DisputeKey>, dialect: Dialect) -> Sql {
    let first = match (filter.sort, dialect) {
        (None | Some(DisputeOrder::Deadline), _) if filter.due => Some("respond_by"),
        (None, _) => None,
        (Some(DisputeOrder::Deadline), _) => Some("coalesce(respond_by, 9223372036854775807)"),
        (Some(DisputeOrder::Age), _) => Some("assigned_at"),
        (Some(DisputeOrder::Amount), Dialect::Sqlite) => Some("coalesce(CAST(amount AS REAL), 0)"),
        (Some(DisputeOrder::Amount), Dialect::Postgres) => Some(
            "CASE WHEN amount ~ '^-{0,1}[0-9]{1,30}([.][0-9]{1,30}){0,1}$' THEN CAST(amount AS NUMERIC) ELSE 0 END",
        ),
    };
    let order = Vec::from_iter(first.into_iter().chain(["visa_case_number", "role"]));
    let mut select = matching(COLUMNS, filter);
    let (beyond, direction) = paging.order.in_sql();
    if let Some(after) = paging.after {
        let number = select.parameter(after.visa_case_number);
        let role = select.parameter(after.role);
        let its = |first| {
            format!(
                "coalesce((SELECT {first} FROM bq_disputes WHERE visa_case_number = {number} AND role = {role}), 0), "
            )
        };
        select.push(&format!(
            " AND ({}) {beyond} ({}{number}, {role})",
            order.join(", "),
            first.map(its).unwrap_or_default()
        ));
    }
    let order: Vec<_> = order.iter().map(|column| format!("{column} {direction}")).collect();
    select.push_with(&format!(" ORDER BY {} LIMIT ?", order.join(", ")), paging.limit);
    select
}

/// For a payload: each of the connections' `fields` that it has no value for is null.
pub(super) fn with_all_fields(mut dispute: Dispute, config: &Config) -> Dispute {
    for name in config.visa.values().flat_map(|visa| visa.fields.keys()) {
        dispute.fields.entry(name).or_insert(serde_json::Value::Null);
    }
    dispute
}
