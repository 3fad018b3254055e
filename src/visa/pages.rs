//! A BatchQ case's pages: saving their items, recording their marks, and queueing what is both saved and marked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::{
    case::BatchQ,
    item::{Item, Payload, text},
    resume::malformed,
    rules::{Offer, Rules},
};
use crate::{
    engine::{Destination, NewRecord, Start, Ticket, Txn},
    model::{CaseId, Mark, Page, PageCounts, PageId, QueueName, RecordId, RecordKind, Sid, State, Time},
    store::{self, Json, Lock, Tx, from_row, rows, sql},
};

/// An item with everything worked out that needs no database.
pub(super) struct Judged {
    identity: i64,
    sid: Option<Sid>,
    /// Or why it is ignored.
    record: Result<NewRecord, String>,
}

impl Judged {
    pub fn new(item: Item, case: &super::case::Progress, rules: &Rules, read_at: Time) -> Result<Self> {
        let (identity, sid, facts) = (item.identity(), item.sid, item.facts());
        if let Some(reason) = rules.ignores(&Offer::new(case.role, &case.queue_type, text(&item.body["CaseStatus"]))) {
            return Ok(Self { identity, sid, record: Err(reason) });
        }
        let key =
            text(&item.body["VisaCaseNumber"]).and_then(|number| number.parse::<crate::model::VisaCaseNumber>().ok());
        let payload = Payload {
            role: case.role,
            queue_type: case.queue_type.clone(),
            format: item.format,
            read_at,
            item: item.body,
        };
        let record = NewRecord {
            rank: sid.map(|sid| sid.0),
            deadline: facts.as_ref().ok().and_then(|facts| facts.deadline(read_at)),
            start: facts.map_or_else(|how| Start::Failed(malformed(how)), |_| Start::Parked),
            ..NewRecord::new(key.map(|key| key.to_string()), serde_json::to_string(&payload)?)
        };
        Ok(Self { identity, sid, record: Ok(record) })
    }
}

pub(super) async fn save(tx: &mut Txn, case: &BatchQ, page: i64, items: Vec<Judged>) -> Result<()> {
    let progress = &case.progress;
    let select =
        "SELECT s.identity FROM @rows CROSS JOIN bq_seen s WHERE s.identity = v.identity AND s.connection = $1";
    let seen = sql!(select, progress.connection).with(rows!(&items, |item| { identity: item.identity }));
    let mut seen: HashSet<i64> = tx.all(seen).await?.into_iter().collect();

    let (count, mut sids, mut reasons) = (items.len(), BTreeSet::new(), BTreeMap::<String, usize>::new());
    let (mut identities, mut records, mut markable) = (Vec::new(), Vec::new(), 0);
    for Judged { identity, sid, record } in items {
        match record {
            // A duplicate is marked again, whatever the tables say of it now.
            _ if seen.contains(&identity) => {}
            Ok(record) => {
                seen.insert(identity);
                identities.push(identity);
                records.push(record);
            }
            Err(reason) => {
                *reasons.entry(reason).or_default() += 1;
                continue;
            }
        }
        markable += i64::from(sid.is_some());
        sids.extend(sid);
    }
    let (saved, ignored) = (records.len(), reasons.values().sum::<usize>());
    let mut insert = rows!([progress], |progress| {
        case_id: case.id, connection: progress.connection, queue_type: progress.queue_type, pass: progress.pass, page: page,
        items: count, saved: saved, duplicates: count - saved - ignored, ignored: ignored, markable: markable, mark: Mark::No,
    })
    .insert_into("bq_pages");
    insert.push(" RETURNING id");
    let id: PageId = tx.one(insert).await?;

    let queue = QueueName::visa(&progress.connection);
    let ids = tx
        .enqueue(
            &Destination { case: Some(case.id), page: Some(id), ..Destination::new(queue, RecordKind::Visa) },
            records,
        )
        .await?;
    let remember =
        "INSERT INTO bq_seen (identity, connection, record_id, at) SELECT identity, $1, record_id, $2 FROM @rows";
    let remembered = rows!(identities.iter().zip(&ids), |(identity, id)| { identity: identity, record_id: id });
    let now = tx.now();
    tx.execute(sql!(remember, progress.connection, now).with(remembered)).await?;
    let contents = "INSERT INTO bq_page_contents (page_id, sids, records, ignored_reasons) VALUES ($1, $2, $3, $4)";
    tx.execute(sql!(contents, id, Json(sids), Json(ids), Json(reasons))).await?;
    Ok(())
}

/// The id and number of each page of this pass that is not marked yet.
pub(super) async fn unmarked(tx: &mut Tx, case: &BatchQ) -> store::Result<Vec<(PageId, i64)>> {
    let select = "SELECT id, page FROM bq_pages WHERE case_id = $1 AND pass = $2 AND mark <> 'Yes' ORDER BY id";
    tx.all(sql!(select, case.id, case.progress.pass)).await
}

pub(super) async fn sids(tx: &mut Tx, page: PageId) -> store::Result<Vec<Sid>> {
    Ok(tx.one::<Json<_>>(sql!("SELECT sids FROM bq_page_contents WHERE page_id = $1", page)).await?.0)
}

pub(super) async fn record_marks(tx: &mut Tx, marks: &[(PageId, Mark)]) -> store::Result<()> {
    tx.execute(rows!(marks, |(id, mark)| { id: id, mark: mark }).update("bq_pages", 1)).await.map(drop)
}

/// After a whole read of a queue type, an item that an earlier run left unmarked has either been marked just now or
/// is no longer listed. So its page counts as marked, unless one of its items was `refused` again.
pub(super) async fn vouch_for_earlier(tx: &mut Tx, case: &BatchQ, refused: &HashSet<Sid>) -> store::Result<()> {
    let progress = &case.progress;
    let select = "SELECT id FROM bq_pages WHERE connection = $1 AND queued IS NULL AND id <= $2 AND queue_type = $3 AND mark <> 'Yes'";
    let mut marks = Vec::new();
    for page in tx.all(sql!(select, progress.connection, progress.began_after_page, progress.queue_type)).await? {
        if refused.is_empty() || !sids(tx, page).await?.iter().any(|sid| refused.contains(sid)) {
            marks.push((page, Mark::Yes));
        }
    }
    record_marks(tx, &marks).await
}

/// Queues the records of the next few marked pages, and gives those pages' cases: none when there are no more.
///
/// A parked record already has its place in its dispute's line, so the order of the pages does not matter.
pub(super) async fn queue_some(tx: &mut Txn, connection: &str) -> Result<BTreeSet<CaseId>> {
    const RECORDS: i64 = 3000;
    let select = "SELECT id, case_id, saved FROM bq_pages WHERE connection = $1 AND queued IS NULL AND mark = 'Yes' ORDER BY id LIMIT 100";
    let mut pages: Vec<(PageId, CaseId, i64)> = tx.all(sql!(select, connection)).await?;
    let mut before = 0;
    pages.retain(|(_, _, saved)| {
        before += saved;
        before - saved < RECORDS
    });
    let select = sql!("SELECT c.records FROM @rows CROSS JOIN bq_page_contents c WHERE c.page_id = v.id");
    let records: Vec<Json<Vec<RecordId>>> = tx.all(select.with(rows!(&pages, |page| { id: page.0 }))).await?;

    tx.lock_lane(&QueueName::visa(connection), 0, Lock::Exclusive).await?;
    let mut tickets: Vec<Ticket> = tx.all(Ticket::by_ids(records.into_iter().flat_map(|ids| ids.0))).await?;
    tickets.retain(|ticket| ticket.state == State::Parked && ticket.requeue.is_none());
    tickets.iter_mut().for_each(|ticket| ticket.state = State::Blocked);
    tx.save(tickets).await?;
    tx.execute(rows!(&pages, |(id, _, saved)| { id: id, queued: saved }).update("bq_pages", 1)).await?;
    Ok(pages.into_iter().map(|page| page.1).collect())
}

pub(super) async fn all_queued(tx: &mut Tx, case: CaseId) -> store::Result<bool> {
    Ok(!tx.exists(sql!("SELECT 1 FROM bq_pages WHERE case_id = $1 AND queued IS NULL LIMIT 1", case)).await?)
}

const COUNTS: [&str; 7] = [
    "items",
    "saved",
    "duplicates",
    "ignored",
    "CASE mark WHEN 'Yes' THEN markable ELSE 0 END",
    "CASE mark WHEN 'Failed' THEN markable ELSE 0 END",
    "coalesce(queued, 0)",
];

from_row!(PageCounts { items, saved, duplicates, ignored, marked, mark_failed, queued });

/// A case without pages is left out.
pub(super) async fn totals(
    tx: &mut Tx,
    cases: impl Iterator<Item = CaseId>,
) -> store::Result<BTreeMap<CaseId, PageCounts>> {
    let sums = COUNTS.map(|count| format!("CAST(sum({count}) AS BIGINT)")).join(", ");
    let select = format!("SELECT v.id, {sums} FROM @rows CROSS JOIN bq_pages p WHERE p.case_id = v.id GROUP BY v.id");
    Ok(tx.all(sql!(select).with(rows!(cases, |id| { id: id }))).await?.into_iter().collect())
}

pub(super) async fn of_case(tx: &mut Tx, case: CaseId) -> store::Result<Vec<Page>> {
    let select = format!(
        "SELECT page, pass, {}, mark, ignored_reasons, sids FROM bq_pages p CROSS JOIN bq_page_contents c
         WHERE p.case_id = $1 AND c.page_id = p.id ORDER BY p.id",
        COUNTS.join(", ")
    );
    let page = |(page, pass, counts, marked_as_read, Json(ignored_reasons), Json(sids))| Page {
        page,
        pass,
        counts,
        marked_as_read,
        ignored_reasons,
        sids,
    };
    Ok(tx.all(sql!(select, case)).await?.into_iter().map(page).collect())
}
