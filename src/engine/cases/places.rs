//! Cases that come in great numbers: storing many at once, and finding them by where they stand and what they wait for.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, de::DeserializeOwned};

pub use super::locking::{begin, lock};
use super::{COLUMNS, CaseRow};
use crate::{
    engine::{
        counters::figures,
        maintenance::{prune::LATE_SHOWN, verify::Invariant},
    },
    model::{CaseId, CaseKind, CaseStatus, Fingerprint, Priority, RecordId, SearchValue, Subcase, Time},
    store::{Json, Result, Signal, Sql, Tx, from_row, rows, sql, stored_as_text},
};

/// What a case is found by.
#[derive(Default)]
pub struct CasePlace {
    pub key: Option<String>,
    pub parent: Option<CaseId>,
    pub outlives_parent: bool,
    /// With the time at which it came there.
    pub step: Option<(String, Time)>,
    pub wake_at: Option<Time>,
    pub awaits: Option<CaseId>,
    pub awaits_event: bool,
    pub task: Option<RecordId>,
    pub concern: Option<Concern>,
    /// At an assignment: its deadline, or else its goal. With [`Concern::Late`]: when the effect landed.
    pub due: Option<Time>,
    pub priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Concern {
    Stuck,
    Deadline,
    Goal,
    /// It was the last of some cases to start waiting for each other.
    Cycle,
    /// An effect has landed since it ended.
    Late,
}

stored_as_text!(Concern);
from_row!(Subcase { id, name, status });

pub struct Placed<'a, P> {
    pub case: &'a CaseRow<P>,
    pub definition: &'a Fingerprint,
    pub body: String,
    pub place: CasePlace,
    pub is_new: bool,
    /// The step at which the database has it, and the version of that step.
    pub stood: Option<(&'a str, &'a Fingerprint)>,
}

pub async fn load<P: DeserializeOwned + Send, B: DeserializeOwned + Send>(
    tx: &mut Tx,
    ids: impl IntoIterator<Item = CaseId>,
) -> Result<Vec<(CaseRow<P>, Json<B>)>> {
    let select = format!("SELECT {COLUMNS}, body FROM @rows CROSS JOIN bq_cases WHERE id = v.wanted");
    tx.all(sql!(select).with(rows!(ids, |id| { wanted: id }))).await
}

/// For those that exist: the length of the body, which is not read, and the status.
pub async fn sizes(tx: &mut Tx, ids: &[CaseId]) -> Result<HashMap<CaseId, (usize, CaseStatus)>> {
    let select = "SELECT id, CAST(coalesce(octet_length(body), 0) AS BIGINT), status
                  FROM @rows CROSS JOIN bq_cases WHERE id = v.wanted";
    Ok(tx.all(sql!(select).with(rows!(ids, |id| { wanted: id }))).await?.into_iter().collect())
}

/// For a case of one of batchq's own kinds: what is too long for its progress, which lists read.
pub async fn set_body(tx: &mut Tx, case: CaseId, body: &str) -> Result<()> {
    tx.execute(sql!("UPDATE bq_cases SET body = $2 WHERE id = $1", case, body)).await.map(drop)
}

pub async fn body(tx: &mut Tx, case: CaseId) -> Result<Option<String>> {
    tx.one(sql!("SELECT body FROM bq_cases WHERE id = $1", case)).await
}

/// For a case that is stopped without its body being read.
pub async fn clear_timer(tx: &mut Tx, case: CaseId) -> Result<()> {
    let update = sql!("UPDATE bq_cases SET wake_at = NULL, concern = NULL, due = NULL WHERE id = $1", case);
    tx.execute(update).await.map(drop)
}

pub async fn save<P: Serialize>(tx: &mut Tx, cases: &[Placed<'_, P>]) -> Result<()> {
    let now = tx.now();
    let mut counts = BTreeMap::<_, i64>::new();
    let step = |place: &CasePlace| place.step.clone().unzip();
    let new = rows!(cases.iter().filter(|placed| placed.is_new), |Placed { case, definition, body, place, .. }| {
        id: case.id, kind: case.id.kind, name: case.name, created_by: case.created_by, created_at: case.created_at,
        came_from: crate::model::Subject::opener(&case.created_by).map(|opener| opener.to_string()),
        key: place.key, parent: place.parent, outlives_parent: place.outlives_parent,
        status: case.status, error: case.error, progress: Json(&case.progress),
        updated_at: now, resolved_at: case.resolved_at, step: step(place).0, since: step(place).1, wake_at: place.wake_at,
        awaits: place.awaits, task: place.task, concern: place.concern, due: place.due, priority: place.priority.0, body: body,
        definition: definition.as_str(), awaits_event: place.awaits_event,
    });
    tx.execute(new.insert_into("bq_cases")).await?;
    let changed = rows!(cases.iter().filter(|placed| !placed.is_new), |Placed { case, definition, body, place, .. }| {
        id: case.id, status: case.status, error: case.error, progress: Json(&case.progress),
        updated_at: now, resolved_at: case.resolved_at, step: step(place).0, since: step(place).1, wake_at: place.wake_at,
        awaits: place.awaits, task: place.task, concern: place.concern, due: place.due, priority: place.priority.0, body: body,
        definition: definition.as_str(), awaits_event: place.awaits_event, outlives_parent: place.outlives_parent,
    });
    tx.execute(changed.update("bq_cases", 1)).await?;
    for Placed { case, definition, place, stood, .. } in cases {
        for (at, by) in [(*stood, -1), (place.step.as_ref().map(|(step, _)| (step.as_str(), *definition)), 1)] {
            at.inspect(|(step, definition)| *counts.entry((&case.name, *step, definition.as_str())).or_default() += by);
        }
    }
    let rows = rows!(counts.iter().filter(|(_, by)| **by != 0), |((name, step, definition), by)| {
        name: name, step: step, definition: definition, present: by,
    });
    tx.signal(Signal::Changed);
    tx.execute(figures::add_to("bq_step_tallies", "name, step, definition", &["present"], rows)).await.map(drop)
}

/// Makes a case of one of batchq's own kinds a subcase.
pub async fn adopt(tx: &mut Tx, child: CaseId, parent: CaseId, is_awaited: bool, outlives_parent: bool) -> Result<()> {
    let update = "UPDATE bq_cases SET parent = $2, is_awaited = $3, outlives_parent = $4 WHERE id = $1";
    tx.execute(sql!(update, child, parent, is_awaited, outlives_parent)).await.map(drop)
}

/// The parent of this subcase, if it was cancelled or has gone on without it. It may have made up for the
/// failure in another way.
pub async fn given_up_by(tx: &mut Tx, child: CaseId) -> Result<Option<CaseId>> {
    let select = "SELECT p.id FROM bq_cases c CROSS JOIN bq_cases p WHERE c.id = $1 AND p.id = c.parent
        AND (c.outlives_parent = 0 OR p.resolved_at IS NULL)
        AND (p.status = $2 OR (c.is_awaited = 1 AND coalesce(p.awaits, '') <> c.id))";
    tx.optional(sql!(select, child, CaseStatus::Cancelled)).await
}

pub async fn parent(tx: &mut Tx, child: CaseId) -> Result<Option<CaseId>> {
    let parent: Option<Option<CaseId>> = tx.optional(sql!("SELECT parent FROM bq_cases WHERE id = $1", child)).await?;
    Ok(parent.flatten())
}

pub async fn is_awaited(tx: &mut Tx, case: CaseId) -> Result<bool> {
    tx.exists(sql!("SELECT 1 FROM bq_cases WHERE awaits = $1 LIMIT 1", case)).await
}

/// Whether any case but this one waits for it.
pub async fn is_awaited_beside(tx: &mut Tx, case: CaseId, other: Option<CaseId>) -> Result<bool> {
    let other = other.map(|id| id.to_string()).unwrap_or_default();
    tx.exists(sql!("SELECT 1 FROM bq_cases WHERE awaits = $1 AND id || '' <> $2 LIMIT 1", case, other)).await
}

/// For an ended case of one of batchq's own kinds, whose error says what has landed.
pub async fn mark_late(tx: &mut Tx, case: CaseId) -> Result<()> {
    let update = sql!("UPDATE bq_cases SET concern = $2, due = $3 WHERE id = $1", case, Concern::Late, tx.now());
    tx.execute(update).await.map(drop)
}

/// The cases with [`Concern::Late`], the latest first: each with its name, its error and when the effect landed.
pub async fn late(tx: &mut Tx, max: usize) -> Result<Vec<(CaseId, String, Option<String>, Time)>> {
    let select = "SELECT id, name, error, due FROM bq_cases WHERE concern = $1 AND due > $2 ORDER BY due DESC LIMIT $3";
    tx.all(sql!(select, Concern::Late, tx.now() - LATE_SHOWN, max)).await
}

/// The records of these cases that are unfinished or need a person.
pub async fn open_records(tx: &mut Tx, cases: &[CaseId]) -> Result<Vec<(RecordId, CaseId)>> {
    let select =
        "SELECT r.id, r.case_id FROM @rows CROSS JOIN bq_records r CROSS JOIN bq_tickets t WHERE r.case_id = v.id
                  AND t.id = r.id AND t.state || '' NOT IN ('completed', 'skipped', 'dismissed', 'cancelled')";
    tx.all(sql!(select).with(rows!(cases, |id| { id: id }))).await
}

/// The first to be woken, with their times.
pub async fn timed(tx: &mut Tx, by: Time, max: usize) -> Result<Vec<(CaseId, Time)>> {
    tx.all(sql!("SELECT id, wake_at FROM bq_cases WHERE wake_at <= $1 ORDER BY wake_at LIMIT $2", by, max)).await
}

/// For each of these keys that has had a case of the type, the latest and whether it is open.
pub async fn by_keys(
    tx: &mut Tx,
    name: &str,
    keys: impl IntoIterator<Item = &str>,
) -> Result<Vec<(String, (CaseId, bool))>> {
    let select = "SELECT v.key, c.id, CAST(c.resolved_at IS NULL AS INTEGER) FROM @rows CROSS JOIN bq_cases c
        WHERE c.position = (SELECT position FROM bq_cases WHERE key = v.key AND name BETWEEN $1 AND $1 ORDER BY name DESC, position DESC LIMIT 1)";
    tx.all(sql!(select, name).with(rows!(keys, |key| { key: key }))).await
}

/// Gives each case that may have the value, of the type or else of any kind: its id, name, progress and body.
/// It reads them all.
pub async fn each_with(
    tx: &mut Tx,
    of_type: Option<(CaseKind, &str)>,
    value: &SearchValue,
    take: impl FnMut((CaseId, String, String, Option<String>)) + Send,
) -> Result<()> {
    let mut select = sql!("SELECT id, name, progress, body FROM bq_cases WHERE true");
    of_type.inspect(|(kind, name)| select.push_with(&format!(" AND kind = '{kind}' AND name = ?"), name));
    select.and_contains(&["progress", "body"], value.fragment());
    tx.for_each(select, take).await
}

/// Newest first.
pub async fn subcases(tx: &mut Tx, parent: CaseId, max: usize) -> Result<Vec<Subcase>> {
    let select = "SELECT id, name, status FROM bq_cases WHERE parent BETWEEN $1 AND $1 ORDER BY parent DESC, position DESC LIMIT $2";
    tx.all(sql!(select, parent, max)).await
}

/// Those whose work goes on, and whether each outlives its parent. A case that is Pending-Completion has done its work.
pub async fn working_subcases(tx: &mut Tx, parent: CaseId) -> Result<Vec<(CaseId, bool)>> {
    let select = "SELECT id, CAST(outlives_parent AS INTEGER) FROM bq_cases WHERE parent BETWEEN $1 AND $1
                  AND resolved_at + 0 IS NULL AND status || '' <> $2 ORDER BY parent, position";
    tx.all(sql!(select, parent, CaseStatus::PendingCompletion)).await
}

/// How many cases stand at each step of each version of a type: its name, the step, the version and the count.
pub async fn counts_by_definition(tx: &mut Tx) -> Result<Vec<(String, String, String, i64)>> {
    tx.all(sql!("SELECT name, step, definition, present FROM bq_step_tallies WHERE present > 0")).await
}

/// Whether any case, open or ended, has this version of its type's steps.
pub async fn has_definition(tx: &mut Tx, definition: &str) -> Result<bool> {
    tx.exists(sql!("SELECT 1 FROM bq_cases WHERE definition = $1 LIMIT 1", definition)).await
}

/// For a version that no case has.
pub async fn forget_definition(tx: &mut Tx, definition: &str) -> Result<()> {
    tx.execute(sql!("DELETE FROM bq_step_tallies WHERE definition = $1 AND present = 0", definition)).await.map(drop)
}

/// Each type's and step's count of cases, and when the first of them came.
pub async fn counts(tx: &mut Tx) -> Result<Vec<((String, String), (i64, Option<Time>))>> {
    tx.all(sql!(
        "SELECT name, step, CAST(sum(present) AS BIGINT), (SELECT min(since) FROM bq_cases c WHERE c.name = y.name AND c.step = y.step AND c.step IS NOT NULL)
         FROM bq_step_tallies y WHERE present <> 0 GROUP BY name, step"
    ))
    .await
}

/// By type, and oldest first.
pub async fn of_concern(
    tx: &mut Tx,
    concern: Concern,
    max: usize,
) -> Result<Vec<(CaseId, String, String, Option<String>)>> {
    let select = "SELECT id, name, step, error FROM bq_cases WHERE concern BETWEEN $1 AND $1 ORDER BY concern, name, position LIMIT $2";
    tx.all(sql!(select, concern, max)).await
}

/// Those that wait for a person, the most urgent first.
pub fn assigned(max: usize) -> Sql {
    let select = format!(
        "SELECT {COLUMNS} FROM bq_cases WHERE status = $1 ORDER BY priority DESC, due NULLS LAST, since LIMIT $2"
    );
    sql!(select, CaseStatus::PendingAssignment, max)
}

/// The ids of all those that wait for a person.
pub async fn all_assigned(tx: &mut Tx) -> Result<Vec<CaseId>> {
    tx.all(sql!("SELECT id FROM bq_cases WHERE status = $1", CaseStatus::PendingAssignment)).await
}

/// Those that wait for a person at these steps, the most urgent first. Each step has its type and version.
pub async fn assigned_at(tx: &mut Tx, steps: &[(String, String, String)]) -> Result<Vec<CaseId>> {
    let select = "SELECT c.id FROM @rows CROSS JOIN bq_cases c WHERE c.name = v.name AND c.step = v.step AND c.step IS NOT NULL
                  AND c.definition || '' = v.version AND c.status || '' = $1 ORDER BY c.priority DESC, c.due NULLS LAST, c.since + 0, c.position";
    let steps = rows!(steps, |(name, step, version)| { name: name, step: step, version: version });
    tx.all(sql!(select, CaseStatus::PendingAssignment).with(steps)).await
}

/// Those of these that wait for a person.
pub fn assigned_among(ids: &[CaseId]) -> Sql {
    let select = format!("SELECT {COLUMNS} FROM @rows CROSS JOIN bq_cases WHERE id = v.wanted AND status || '' = $1");
    sql!(select, CaseStatus::PendingAssignment).with(rows!(ids, |id| { wanted: id }))
}

pub fn checks() -> Vec<Invariant> {
    let unwoken = "c.wake_at IS NULL AND c.concern IS NULL AND c.step IS NOT NULL AND c.status <> 'Open-Stopped'
                   AND NOT EXISTS (SELECT 1 FROM bq_case_signals w WHERE w.case_id IN (c.id, c.awaits))";
    [
        "SELECT 'the tally of ' || name || ' cases at ' || step || ' is out by ' || sum(present) FROM (
             SELECT name, step, definition, present FROM bq_step_tallies
             UNION ALL SELECT name, step, definition, -1 FROM bq_cases WHERE step IS NOT NULL
         ) AS both_ways GROUP BY name, step, definition HAVING sum(present) <> 0".into(),
        format!(
            "SELECT id || ' waits for nothing that is still to come' FROM bq_cases c WHERE {unwoken} AND status <> 'Pending-Assignment'
             AND awaits_event = 0
             AND NOT EXISTS (SELECT 1 FROM bq_tickets t WHERE t.id = c.task AND t.state NOT IN ('completed', 'skipped', 'failed'))
             AND NOT EXISTS (SELECT 1 FROM bq_cases o WHERE o.id = c.awaits AND o.resolved_at IS NULL)"
        ),
        "SELECT c.id || ' waits, though its parent ' || p.id || ' has ended' FROM bq_cases c JOIN bq_cases p ON p.id = c.parent
         WHERE c.step IS NOT NULL AND p.resolved_at IS NOT NULL AND c.outlives_parent = 0
         AND c.status IN ('Pending-Assignment', 'Pending-Wait') AND c.awaits IS NULL".into(),
        "SELECT min(id) || ' and ' || max(id) || ' are open with one key' FROM bq_cases
         WHERE key IS NOT NULL AND resolved_at IS NULL GROUP BY name, key HAVING count(*) > 1".into(),
    ]
    .map(|select| Invariant::Report("cases", select))
    .into()
}

/// For each type, how many of its cases have this concern.
pub async fn count_of_concern(tx: &mut Tx, concern: Concern) -> Result<Vec<(String, i64)>> {
    tx.all(sql!("SELECT name, count(*) FROM bq_cases WHERE concern = $1 GROUP BY name", concern)).await
}
