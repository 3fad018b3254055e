//! Running a BatchQ case: count, read and save, mark, queue. Each stage stores its progress, so a crash resumes.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{
    VisaEndpoint, VisaTables,
    case::{self, BatchQ, ReadProgress},
    client::{CallError, Client},
    hold,
    pages::{self, Judged},
};
use crate::{
    engine::{Claimed, EngineTx, Failure, Handler, Outcome, Work, records},
    model::{CaseId, CaseKind, CaseStatus, DAY, Mark, ReadStage, State},
    store::{Db, Json, is_shortage, sql},
};

const LAST_PAGE: i64 = 999;
/// Fetching runs ahead of saving by this many items, or by one page.
const ITEMS_AHEAD: usize = 1000;
/// Visa purges an unread item after ten days, so it cannot come again after this long.
const SID_MEMORY: Duration = DAY.saturating_mul(90);
/// After this many pages in a row whose mark did not reach Visa, the rest are not tried.
const MAX_UNANSWERED_MARKS: u32 = 3;
/// Marks are recorded this often. One that a crash loses is made again.
const MARKS_RECORDED_EVERY: Duration = Duration::from_millis(100);

pub(super) struct QueueReader {
    pub connection: VisaEndpoint,
    pub tables: Arc<VisaTables>,
}

#[async_trait]
impl Handler for QueueReader {
    fn keeps_own_time(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, steps: &[Claimed]) -> Result<Vec<Outcome>> {
        let id = steps.first().and_then(|step| step.case).context("the step has no case")?;
        let client = || {
            Client::new(&self.connection).map_err(|error| Failure::on_the_way("handler-error", format!("{error:#}")))
        };
        loop {
            let case = BatchQ::read(&mut work.db().read().await?, id).await?;
            match case.progress.stage {
                ReadStage::Count | ReadStage::Read => self.read(work, client()?, case).await?,
                ReadStage::Mark => self.mark(work, &client()?, case).await?,
                ReadStage::Queue | ReadStage::Done => break,
            }
        }
        self.queue(work, id).await?;
        Ok(vec![Outcome::COMPLETED])
    }

    /// A step that failed outright fails its case. What the case saved waits for the next run.
    async fn settled(&self, tx: &mut EngineTx, steps: &[Claimed]) -> Result<()> {
        for step in steps.iter().filter(|step| step.ticket.state == State::Failed) {
            let mut case = BatchQ::lock(tx, step.case.context("the step has no case")?).await?;
            if case.progress.is_reading() {
                hold::note_failure(tx, &case.name).await?;
            }
            (case.error, case.progress.stage) = (step.ticket.error.clone(), ReadStage::Done);
            if case.status == CaseStatus::Active {
                case.status = CaseStatus::Failed;
            }
            case.save(tx).await?;
        }
        Ok(())
    }
}

/// A page as it comes from Visa, and how many pages there are if it says.
type FetchedPage = Result<(Vec<Judged>, Option<i64>)>;

fn is_last(page: i64, total: Option<i64>) -> bool {
    total.is_none_or(|total| page >= total.min(LAST_PAGE))
}

impl QueueReader {
    async fn read(&self, work: &mut Work, client: Client, case: BatchQ) -> Result<()> {
        // Pages are fetched while earlier ones are saved, several to a transaction. Nothing is marked meanwhile, so no
        // page shifts.
        let (sender, mut fetched) = mpsc::unbounded_channel();
        let fetch = fetch(work.db().clone(), client, self.tables.clone(), case.progress, sender);
        let _fetching = (case.status == CaseStatus::Active).then(|| AbortOnDropHandle::new(tokio::spawn(fetch)));
        let id = case.id;
        loop {
            let mut pages = Vec::new();
            fetched.recv_many(&mut pages, usize::MAX).await;
            // Giving their room back lets the next ones be fetched.
            let mut pages: Vec<FetchedPage> = pages.into_iter().map(|(page, _room)| page).collect();
            let tx = work.tx().await?;
            let mut case = BatchQ::lock(tx, id).await?;
            if case.progress.stage == ReadStage::Count {
                case.progress.began_after_page = tx.one(sql!("SELECT coalesce(max(id), 0) FROM bq_pages")).await?;
            }
            case.progress.stage = ReadStage::Mark;
            pages.retain(|_| case.status == CaseStatus::Active);
            let mut filled = Vec::new();
            for page in pages {
                match page {
                    Err(error) if is_shortage(&format!("{error:#}")) => {
                        bail!(Failure::on_the_way("", format!("{error:#}")))
                    }
                    Err(error) => {
                        give_up_reading(tx, &mut case, &format!("{error:#}")).await?;
                        if error.downcast_ref::<CallError>().is_some_and(|error| error.refused) {
                            case.progress.was_refused = true;
                            end_round(tx, &case, &error.to_string()).await?;
                        }
                    }
                    Ok((items, total)) => {
                        let progress = &mut case.progress;
                        progress.pages_read += 1;
                        progress.read_whole = is_last(progress.pages_read, total);
                        progress.may_have_more = total.is_none();
                        progress.stage = if progress.read_whole { ReadStage::Mark } else { ReadStage::Read };
                        if !items.is_empty() {
                            filled.push((progress.pages_read, items));
                        }
                    }
                }
            }
            pages::save(tx, &case, filled).await?;
            if case.progress.read_whole {
                hold::note_whole_read(tx, &case.name).await?;
            }
            case.save(tx).await?;
            work.note_progress();
            work.checkpoint().await?;
            if case.progress.stage != ReadStage::Read {
                return Ok(());
            }
        }
    }

    async fn mark(&self, work: &mut Work, client: &Client, case: BatchQ) -> Result<()> {
        let unmarked = pages::unmarked(&mut work.db().read().await?, &case).await?;
        let mut marked = HashSet::new();
        let mut refused = HashSet::new();
        let mut marks = Vec::new();
        let mut recorded_at = Instant::now();
        let mut unanswered = 0;
        let mut error = None;
        let mut bad_credentials = None;
        for (page, number, Json(mut sids)) in unmarked {
            // Shifting pages can list an item twice, and nobody knows what marking it twice does.
            sids.retain(|sid| !marked.contains(sid));
            let is_worth_trying = unanswered < MAX_UNANSWERED_MARKS && bad_credentials.is_none();
            let answer = if is_worth_trying { Some(client.mark(&sids).await) } else { None };
            if let Some(Err(failure)) = &answer {
                unanswered = if failure.answered { 0 } else { unanswered + 1 };
                bad_credentials = failure.refused.then(|| failure.to_string());
                error.get_or_insert_with(|| format!("page {number} was not marked as read: {failure}"));
            }
            if let Some(Ok(())) = answer {
                unanswered = 0;
                marked.extend(sids);
                marks.push((page, Mark::Yes));
            } else {
                refused.extend(sids);
                marks.push((page, Mark::Failed));
            }
            if recorded_at.elapsed() >= MARKS_RECORDED_EVERY {
                pages::record_marks(work.tx().await?, &std::mem::take(&mut marks)).await?;
                work.note_progress();
                work.checkpoint().await?;
                recorded_at = Instant::now();
            }
        }
        let tx = work.tx().await?;
        pages::record_marks(tx, &marks).await?;
        if let Some(error) = &bad_credentials {
            end_round(tx, &case, error).await?;
        }
        let mut now = BatchQ::lock(tx, case.id).await?;
        // A case that was reactivated meanwhile has begun another pass.
        if now.progress.pass == case.progress.pass {
            (now.progress.stage, now.error) = (ReadStage::Queue, error);
            now.progress.was_refused = bad_credentials.is_some();
            now.save(tx).await?;
        }
        let full = case.progress.pages_read == LAST_PAGE || case.progress.may_have_more;
        if case.progress.read_whole && !full {
            pages::vouch_for_earlier(tx, &case, &refused).await?;
        } else if full && !marked.is_empty() && now.status == CaseStatus::Active {
            case::open(tx, &self.connection, &case.progress.queue_type, "schedule").await?;
        }
        work.checkpoint().await
    }

    /// The connection's last due read queues what all of them saved, unless that is held, and ends their cases.
    async fn queue(&self, work: &mut Work, id: CaseId) -> Result<()> {
        let connection = &self.connection.name;
        let mut look = work.db().read().await?;
        let is_last = case::pending_reads(&mut look, connection).await? <= 1;
        let is_held = is_last && hold::current(&mut look, &self.connection).await?.is_some();
        drop(look);
        while is_last && !is_held && queue_some(work.tx().await?, connection).await? {
            work.note_progress();
            work.checkpoint().await?;
        }
        let tx = work.tx().await?;
        let mut ended = vec![id];
        if is_last {
            let open = BatchQ::with_status(tx, CaseKind::Visa, CaseStatus::Active).await?;
            ended.extend(open.iter().filter(|case| case.progress.connection == *connection).map(|case| case.id));
            forget_old_sids(tx, self.connection.config.retention).await?;
        }
        for id in ended {
            let mut case = BatchQ::lock(tx, id).await?;
            let waits = !is_last || (is_held && case.error.is_none() && !pages::all_queued(tx, id).await?);
            if case.progress.stage == ReadStage::Queue && !(waits && case.status == CaseStatus::Active) {
                case.progress.stage = ReadStage::Done;
                if case.status == CaseStatus::Active {
                    case.status = if case.error.is_some() { CaseStatus::Failed } else { CaseStatus::Completed };
                }
                case.save(tx).await?;
            }
        }
        Ok(())
    }
}

async fn fetch(
    db: Db,
    client: Client,
    tables: Arc<VisaTables>,
    progress: ReadProgress,
    pages: mpsc::UnboundedSender<(FetchedPage, OwnedSemaphorePermit)>,
) {
    let room = Arc::new(Semaphore::new(ITEMS_AHEAD));
    for number in progress.pages_read + 1..=LAST_PAGE {
        let page = async {
            let listing = client.read(&progress.queue_type, number).await?;
            let rules = tables.rules()?;
            let items = listing.items.into_iter().map(|item| Judged::new(item, &progress, &rules, db.now()));
            Ok((items.collect::<Result<_>>()?, listing.total_pages))
        };
        let page: FetchedPage = page.await;
        let more = matches!(page, Ok((_, total)) if !is_last(number, total));
        let size = page.as_ref().map_or(0, |(items, _)| items.len().min(ITEMS_AHEAD));
        let Ok(room) = room.clone().acquire_many_owned(size as u32).await else { return };
        if pages.send((page, room)).is_err() || !more {
            return;
        }
    }
}

/// The caller saves the case, which fails when the connection's last read ends.
async fn give_up_reading(tx: &mut EngineTx, case: &mut BatchQ, error: &str) -> Result<()> {
    case.error = Some(format!("page {} could not be read: {error}", case.progress.pages_read + 1));
    case.progress.stage = ReadStage::Queue;
    Ok(hold::note_failure(tx, &case.name).await?)
}

/// Fails the connection's other due reads without a call, so that a wrong password is tried once a round.
async fn end_round(tx: &mut EngineTx, refused: &BatchQ, error: &str) -> Result<()> {
    for other in BatchQ::with_status(tx, CaseKind::Visa, CaseStatus::Active).await? {
        if other.id != refused.id && other.progress.connection == refused.progress.connection {
            let mut case = BatchQ::lock(tx, other.id).await?;
            if case.progress.is_reading() {
                give_up_reading(tx, &mut case, error).await?;
                case.save(tx).await?;
            }
        }
    }
    Ok(())
}

/// False when nothing is left to queue. A failed case whose last page is queued here is thereby completed.
async fn queue_some(tx: &mut EngineTx, connection: &str) -> Result<bool> {
    let cases = pages::queue_some(tx, connection).await?;
    for id in &cases {
        let mut case = BatchQ::lock(tx, *id).await?;
        if case.status == CaseStatus::Failed && pages::all_queued(tx, *id).await? {
            (case.status, case.error) = (CaseStatus::Completed, None);
            case.save(tx).await?;
        }
    }
    Ok(!cases.is_empty())
}

/// SIDs rise with time, so the old ones are at the front. One whose record is still kept is never forgotten.
async fn forget_old_sids(tx: &mut EngineTx, retention: Duration) -> Result<()> {
    let before = tx.now() - SID_MEMORY.max(retention);
    let forget = format!("DELETE FROM bq_seen WHERE identity >= 0 AND at < $1
                  AND identity < (SELECT identity FROM bq_seen WHERE identity >= 0 AND at >= $1 ORDER BY identity LIMIT 1)
                  AND NOT EXISTS (SELECT 1 FROM {} r WHERE r.id = bq_seen.record_id)", records::VIEW);
    Ok(tx.execute(sql!(forget, before)).await.map(drop)?)
}
