//! The deliveries that have become records, so that one which comes again makes none.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    time::Duration,
};

use crate::{
    engine::{
        BATCH, TaskState,
        maintenance::{erase::ERASED_RECORDS, prune, verify::Invariant},
        records,
    },
    model::{CLOCK_SLACK, DAY, RecordId, SourceId, State},
    store::{Db, Json, Result, Tx, rows, sql},
};

/// How long a sender may repeat itself, however short `retention` is.
const MIN_MEMORY: Duration = DAY.saturating_mul(30);

pub(super) struct Remembered {
    /// A digest, where two different deliveries could have this identity.
    pub content: Option<String>,
    pub records: Records,
    pub is_permanent: bool,
}

#[derive(Clone)]
pub(super) enum Records {
    Earlier(Vec<RecordId>),
    /// Their positions among the new ones.
    New(Range<usize>),
}

impl Records {
    pub fn ids<'a>(&'a self, new: &'a [RecordId]) -> &'a [RecordId] {
        match self {
            Self::Earlier(ids) => ids,
            Self::New(positions) => &new[positions.clone()],
        }
    }
}

/// By identity.
pub(super) type Deliveries = HashMap<String, Remembered>;

pub(super) async fn find(tx: &mut Tx, source: &SourceId, identities: Vec<&String>) -> Result<Deliveries> {
    let select = "SELECT d.identity, d.content, d.records, CAST(d.needed_at IS NULL AS INTEGER)
        FROM @rows CROSS JOIN bq_deliveries d WHERE d.source = $1 AND d.identity = v.identity";
    let found: Vec<(_, _, Json<Vec<i64>>, bool)> =
        tx.all(sql!(select, source).with(rows!(identities, |identity| { identity: identity }))).await?;
    let entry = |(identity, content, Json(ids), is_permanent): (_, _, Json<Vec<_>>, _)| {
        let records = Records::Earlier(ids.into_iter().map(RecordId).collect());
        (identity, Remembered { content, records, is_permanent })
    };
    Ok(found.into_iter().map(entry).collect())
}

/// Stores the new ones, now that their records have these ids. False if one of them had come before.
pub(super) async fn remember(tx: &mut Tx, source: &SourceId, all: Deliveries, ids: &[RecordId]) -> Result<bool> {
    let now = tx.now();
    let mut new = Vec::from_iter(all.into_iter().filter(|(_, delivery)| matches!(delivery.records, Records::New(_))));
    new.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    let rows = rows!(&new, |(identity, Remembered { content, records, is_permanent })| {
        identity: identity, source: source, content: content, first_record: records.ids(ids).first(),
        records: Json(Vec::from_iter(records.ids(ids).iter().map(|id| id.0))),
        at: now, needed_at: (!is_permanent).then_some(now),
    });
    Ok(tx.execute(rows.insert_new_into("bq_deliveries")).await? == new.len())
}

pub(super) async fn forget(tx: &mut Tx, source: &SourceId, identities: &[String]) -> Result<()> {
    let delete =
        sql!("DELETE FROM bq_deliveries WHERE source = $1 AND identity IN (SELECT identity FROM @rows)", source);
    tx.execute(delete.with(rows!(identities, |identity| { identity: identity }))).await.map(drop)
}

pub fn books() -> Invariant {
    let lost = format!(
        "SELECT 'listener ' || coalesce((SELECT listener FROM bq_sources WHERE id = source), source)
            || ' took a delivery as record ' || first_record || ', which is gone' FROM bq_deliveries
        WHERE at >= $2 AND at <= $1 AND NOT EXISTS (SELECT 1 FROM {} r WHERE r.id = first_record)
            AND NOT EXISTS (SELECT 1 FROM {ERASED_RECORDS} e WHERE e.id = first_record)",
        records::IDS
    );
    Invariant::Report("deliveries", lost)
}

/// Forgets a delivery once its records are done with, and its source has long gone on to later ones.
pub async fn forget_old(db: Db) -> anyhow::Result<TaskState> {
    let mut tx = db.read().await?;
    let cutoff = prune::horizon(&mut tx).await?.min(tx.now() - MIN_MEMORY);
    // A source's last deliveries may never have been acknowledged, and would come again when it is back.
    let select = "SELECT d.source, d.identity, d.records, CAST(EXISTS (SELECT 1 FROM bq_sources s, bq_listeners l
                WHERE s.id = d.source AND l.listener = s.listener AND l.last_at > d.at + $3) AS INTEGER)
            FROM bq_deliveries d WHERE d.needed_at < $1 LIMIT $2";
    let old: Vec<(SourceId, String, Json<Vec<i64>>, bool)> =
        tx.all(sql!(select, cutoff, BATCH * 4, CLOCK_SLACK.as_millis() as i64)).await?;
    if old.is_empty() {
        return Ok(TaskState::Asleep);
    }
    let ids = Vec::from_iter(old.iter().flat_map(|(_, _, Json(ids), _)| ids).copied().map(RecordId));
    let mut states = records::states(&mut tx, &ids).await?;
    drop(tx);
    states
        .retain(|(_, state)| !matches!(state, State::Completed | State::Skipped | State::Dismissed | State::Cancelled));
    let open = HashSet::<i64>::from_iter(states.into_iter().map(|(id, _)| id.0));
    let (done, needed): (Vec<_>, Vec<_>) =
        old.iter().partition(|(_, _, Json(ids), has_gone_on)| *has_gone_on && !ids.iter().any(|id| open.contains(id)));

    let mut tx = db.write().await?;
    let now = tx.now();
    let delete = sql!("DELETE FROM bq_deliveries WHERE (source, identity) IN (SELECT source, identity FROM @rows)");
    tx.execute(delete.with(rows!(done, |(source, identity, ..)| { identity: identity, source: source }))).await?;
    let postponed = rows!(needed, |(source, identity, ..)| { identity: identity, source: source, needed_at: now });
    tx.execute(postponed.update("bq_deliveries", 2)).await?;
    tx.commit_and_give_way().await?;
    Ok(TaskState::busy_if(old.len() == BATCH * 4))
}
