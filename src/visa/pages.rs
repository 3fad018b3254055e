//! A BatchQ case's pages: saving their items, recording their marks, and queueing what is both saved and marked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::{
    case::{BatchQ, ReadProgress},
    item::{Payload, VisaItem, text},
    resume::malformed,
    rules::{Offer, VisaRules},
};
use crate::{
    engine::{Destination, EngineTx, NewRecord, Start},
    model::{BatchId, CaseId, Mark, Page, PageCounts, QueueName, RecordId, RecordKind, Sid, Time, VisaCaseNumber},
    store::{self, Json, Tx, from_row, rows, sql},
};

/// An item with everything worked out that needs no database.
pub(super) struct Judged {
    identity: i64,
    sid: Option<Sid>,
    /// Or why it is ignored.
    record: Result<NewRecord, String>,
}

impl Judged {
    pub fn new(item: VisaItem, case: &ReadProgress, rules: &VisaRules, read_at: Time) -> Result<Self> {
        let identity = item.identity();
        let sid = item.sid;
        let facts = item.facts();
        let offer = Offer { role: case.role, queue_type: &case.queue_type, status: text(&item.body["CaseStatus"]) };
        if let Some(reason) = rules.ignores(&offer) {
            return Ok(Self { identity, sid, record: Err(reason) });
        }
        let key = text(&item.body["VisaCaseNumber"]).and_then(|number| number.parse::<VisaCaseNumber>().ok());
        let payload = Payload {
            role: case.role,
            queue_type: case.queue_type.clone(),
            format: item.format,
            read_at,
            item: item.body,
        };
        let payload = serde_json::to_string(&payload)?;
        let record = NewRecord {
            // A batch keeps only a few facts of each item.
            weight: Some(payload.len()),
            rank: sid.map(|sid| sid.0),
            deadline: facts.as_ref().ok().and_then(|facts| facts.deadline(read_at)),
            start: facts.map_or_else(|how| Start::Failed(malformed(how)), |_| Start::Parked),
            ..NewRecord::new(key.map(|key| key.to_string()), payload)
        };
        Ok(Self { identity, sid, record: Ok(record) })
    }
}

/// A page whose items have been told apart: new, duplicate or ignored.
#[derive(Default)]
struct Sorted {
    number: i64,
    duplicates: usize,
    /// Each new item's identity and record.
    new: Vec<(i64, NewRecord)>,
    ignored_reasons: BTreeMap<String, usize>,
    markable: i64,
    sids: BTreeSet<Sid>,
}

impl Sorted {
    fn new(number: i64, items: Vec<Judged>, seen: &mut HashSet<i64>) -> Self {
        let mut page = Self { number, ..Self::default() };
        for Judged { identity, sid, record } in items {
            match record {
                // A duplicate is marked again, whatever the tables say of it now.
                _ if seen.contains(&identity) => page.duplicates += 1,
                Ok(record) => {
                    seen.insert(identity);
                    page.new.push((identity, record));
                }
                Err(reason) => {
                    *page.ignored_reasons.entry(reason).or_default() += 1;
                    continue;
                }
            }
            page.markable += i64::from(sid.is_some());
            page.sids.extend(sid);
        }
        page
    }

    fn ignored(&self) -> usize {
        self.ignored_reasons.values().sum()
    }
}

/// Saves pages, given by their rising numbers, with one statement for each table.
pub(super) async fn save(tx: &mut EngineTx, case: &BatchQ, pages: Vec<(i64, Vec<Judged>)>) -> Result<()> {
    let progress = &case.progress;
    let select =
        "SELECT s.identity FROM @rows CROSS JOIN bq_seen s WHERE s.identity = v.identity AND s.connection = $1";
    let identities = rows!(pages.iter().flat_map(|page| &page.1), |item| { identity: item.identity });
    let mut seen = HashSet::from_iter(tx.all(sql!(select, progress.connection).with(identities)).await?);
    let mut pages: Vec<_> = pages.into_iter().map(|(number, items)| Sorted::new(number, items, &mut seen)).collect();

    let mut insert = rows!(&pages, |page| {
        page: page.number, case_id: case.id, connection: progress.connection, queue_type: progress.queue_type,
        pass: progress.pass, items: page.new.len() + page.duplicates + page.ignored(), saved: page.new.len(),
        duplicates: page.duplicates, ignored: page.ignored(), markable: page.markable, mark: Mark::No,
    })
    .insert_into("bq_pages");
    insert.push(" ORDER BY page RETURNING id");
    let mut page_ids: Vec<BatchId> = tx.all(insert).await?;
    page_ids.sort();

    let mut identities = Vec::new();
    let mut records = Vec::new();
    let mut spans = Vec::new();
    for (page, id) in pages.iter_mut().zip(&page_ids) {
        spans.push(records.len()..records.len() + page.new.len());
        for (identity, record) in page.new.drain(..) {
            identities.push(identity);
            records.push(NewRecord { batch: Some(*id), ..record });
        }
    }
    let to = Destination::new(QueueName::visa(&progress.connection), RecordKind::Visa);
    let ids = tx.enqueue(&Destination { case: Some(case.id), ..to }, records).await?;
    let now = tx.now();
    let seen = rows!(identities.iter().zip(&ids), |(identity, id)| {
        identity: identity, connection: progress.connection, record_id: id, at: now,
    });
    tx.execute(seen.insert_into("bq_seen")).await?;
    let contents = rows!(pages.iter().zip(page_ids).zip(spans), |((page, id), span)| {
        page_id: id, sids: Json(&page.sids), records: Json(&ids[span]), ignored_reasons: Json(&page.ignored_reasons),
    });
    Ok(tx.execute(contents.insert_into("bq_page_contents")).await.map(drop)?)
}

/// The id, number and SIDs of each page of this pass that is not marked yet.
pub(super) async fn unmarked(tx: &mut Tx, case: &BatchQ) -> store::Result<Vec<(BatchId, i64, Json<Vec<Sid>>)>> {
    let select = "SELECT p.id, p.page, c.sids FROM bq_pages p CROSS JOIN bq_page_contents c
                  WHERE p.case_id = $1 AND p.pass = $2 AND p.mark <> 'Yes' AND c.page_id = p.id ORDER BY p.id";
    tx.all(sql!(select, case.id, case.progress.pass)).await
}

async fn sids(tx: &mut Tx, page: BatchId) -> store::Result<Vec<Sid>> {
    Ok(tx.one::<Json<_>>(sql!("SELECT sids FROM bq_page_contents WHERE page_id = $1", page)).await?.0)
}

pub(super) async fn record_marks(tx: &mut Tx, marks: &[(BatchId, Mark)]) -> store::Result<()> {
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
pub(super) async fn queue_some(tx: &mut EngineTx, connection: &str) -> Result<BTreeSet<CaseId>> {
    const RECORDS: i64 = 3000;
    let select = "SELECT id, case_id, saved FROM bq_pages WHERE connection = $1 AND queued IS NULL AND mark = 'Yes' ORDER BY id LIMIT 100";
    let mut pages: Vec<(BatchId, CaseId, i64)> = tx.all(sql!(select, connection)).await?;
    let mut before = 0;
    pages.retain(|(_, _, saved)| {
        before += saved;
        before - saved < RECORDS
    });
    let select = sql!("SELECT c.records FROM @rows CROSS JOIN bq_page_contents c WHERE c.page_id = v.id");
    let records: Vec<Json<Vec<RecordId>>> = tx.all(select.with(rows!(&pages, |page| { id: page.0 }))).await?;

    tx.unpark(&QueueName::visa(connection), records.into_iter().flat_map(|ids| ids.0).collect()).await?;
    tx.execute(rows!(&pages, |(id, _, saved)| { id: id, queued: saved }).update("bq_pages", 1)).await?;
    Ok(pages.into_iter().map(|page| page.1).collect())
}

/// If marked pages wait to be queued: a case that has one, and how many records they hold.
pub(super) async fn waiting(tx: &mut Tx, connection: &str) -> store::Result<Option<(CaseId, i64)>> {
    let select = "SELECT min(case_id), CAST(sum(saved) AS BIGINT) FROM bq_pages
                  WHERE connection = $1 AND queued IS NULL AND mark = 'Yes' GROUP BY connection";
    tx.optional(sql!(select, connection)).await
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

/// The number and the mark of each of these pages.
pub async fn marks(tx: &mut Tx, pages: BTreeSet<BatchId>) -> store::Result<BTreeMap<BatchId, (i64, Mark)>> {
    let select = sql!("SELECT p.id, p.page, p.mark FROM @rows CROSS JOIN bq_pages p WHERE p.id = v.id");
    Ok(tx.all(select.with(rows!(pages, |id| { id: id }))).await?.into_iter().collect())
}

/// The records that items with this SID became, on any connection.
pub async fn records_of(tx: &mut Tx, sid: Sid) -> store::Result<Vec<RecordId>> {
    tx.all(sql!("SELECT record_id FROM bq_seen WHERE identity = $1", sid)).await
}
