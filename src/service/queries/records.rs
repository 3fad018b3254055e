//! Records as operators see them: masked, and with the reason why each waits.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{queues::QueueSnapshot, running::shown_key};
use crate::{
    engine::{
        records::{self, StoredRecord, outputs, overtaking, search},
        workers::breaker,
    },
    model::*,
    service::Service,
    store::{Tx, audit},
    visa::{VisaEndpoint, hold, pages},
};

/// Of its output, in its details.
const LAST_LINES: usize = 5;

/// What can hold a record back, apart from its own state.
#[derive(Default)]
struct Obstacles {
    queues: Vec<Queue>,
    terms: BTreeMap<CaseId, (CaseStatus, JobParameters)>,
    holds: BTreeMap<QueueName, hold::Hold>,
    pauses: Vec<breaker::Pause>,
    /// Of the records that others wait behind.
    leaders: BTreeMap<RecordId, State>,
}

impl Service {
    pub async fn records(&self, filter: &RecordFilter, paging: Paging<RecordId>) -> Result<Vec<Record>> {
        let mut tx = self.db.read().await?;
        let ids = search::ids(&mut tx, filter, paging).await?;
        let mut records = self.records_by_id(&mut tx, &ids).await?;
        if paging.order == Direction::Descending {
            records.reverse();
        }
        Ok(records)
    }

    pub async fn record(&self, id: RecordId) -> Result<RecordDetail> {
        let mut tx = self.db.read().await?;
        let record = self.records_by_id(&mut tx, &[id]).await?.pop();
        let mut record =
            record.with_context(|| format!("there is no record {id}; a finished one may have been pruned"))?;
        let behind = overtaking::waiting_behind(&mut tx, id).await?;
        if behind > 0 {
            let holds = format!("it holds its key, with {} behind it", waiting_counted(behind));
            record.waiting = Some(record.waiting.map_or(holds.clone(), |held| format!("{held}; {holds}")));
        }
        let (_, payload) = records::with_payloads(&mut tx, [id]).await?.pop().context("the record is gone")?;
        let mut payload = parsed_or_text(&payload);
        // A Visa item was masked as it came, by rules that spare its ids.
        if record.kind != RecordKind::Visa {
            mask_json(&mut payload);
        }
        let (result, followed_by) = records::chain(&mut tx, id).await?;
        let stored = records::by_ids(&mut tx, &[id]).await?.pop().context("the record is gone")?;
        let claim = stored.ticket.claim;
        let running = self.in_flight(&mut tx, vec![(stored.ticket, stored.case)]).await?.pop();
        let output = if running.is_some() { outputs::of(&mut tx, id).await?.pop() } else { None };
        let output = output.filter(|output| Some(output.claim) == claim).map(|output| output.text).unwrap_or_default();
        let mut last_output = Vec::from_iter(output.lines().rev().take(LAST_LINES).map(String::from));
        last_output.reverse();
        let mut result = serde_json::from_str(result.as_deref().unwrap_or("null"))?;
        mask_json(&mut result);
        let mut original_payload = records::original_payload(&mut tx, id).await?.as_deref().map(parsed_or_text);
        original_payload.iter_mut().for_each(mask_json);
        Ok(RecordDetail {
            record,
            payload,
            result,
            came_from: stored.came_from,
            origin: stored.provenance.map(|provenance| provenance.0),
            running,
            last_output,
            followed_by,
            original_payload,
            failed_attempts: records::attempts(&mut tx, id).await?,
            notes: audit::notes(&mut tx, Subject::Record(id)).await?,
        })
    }

    /// In the order of their ids.
    async fn records_by_id(&self, tx: &mut Tx, ids: &[RecordId]) -> Result<Vec<Record>> {
        let rows = records::by_ids(tx, ids).await?;
        let marks = pages::marks(tx, rows.iter().filter_map(|row| row.batch).collect()).await?;
        let waiting = Vec::from_iter(rows.iter().filter(|row| row.ticket.state.is_waiting()));
        let mut obstacles = Obstacles::default();
        if !waiting.is_empty() {
            let books = QueueSnapshot::read(tx).await?;
            obstacles.queues = self.queues_from(tx, &books).await?;
            obstacles.terms = self.terms(tx, waiting.iter().filter_map(|row| row.case).collect()).await?;
            obstacles.pauses = breaker::pauses(tx).await?;
            let leaders = records::states(tx, &Vec::from_iter(waiting.iter().filter_map(|row| row.leader))).await?;
            obstacles.leaders = leaders.into_iter().collect();
            for connection in VisaEndpoint::all(&self.config) {
                obstacles.holds.extend(hold::current(tx, &connection).await?.map(|hold| (connection.queue(), hold)));
            }
        }
        let view = |row: StoredRecord| {
            let (page, mark) = row.batch.and_then(|page| marks.get(&page).copied()).unzip();
            view(self.why_waiting(&row, mark, &obstacles, tx.now()), row, page, mark)
        };
        Ok(rows.into_iter().map(view).collect())
    }

    fn why_waiting(&self, row: &StoredRecord, mark: Option<Mark>, obstacles: &Obstacles, now: Time) -> Option<String> {
        let ticket = &row.ticket;
        let at = |time: Time| time.brief(now, self.config.timezone);
        Some(match (ticket.state, ticket.after_case, mark) {
            (State::Held | State::Shelved, ..) => {
                ticket.note.as_ref().map_or("held".into(), |note| format!("held: {note}"))
            }
            (State::Parked, Some(case), _) if row.queued_by.as_ref().is_some_and(|by| by.parse::<CaseId>().is_ok()) => {
                format!("until every record of {case} has completed, or is skipped, dismissed or cancelled")
            }
            (State::Parked, Some(case), _) => format!("until {case} is resolved"),
            (State::Parked, ..) if ticket.kind == RecordKind::Tracker => {
                "for its turn: it was retried, and is Queued as its pace and its case's records allow".into()
            }
            (State::Parked, ..) if ticket.requeue.is_some() => match ticket.run_at.filter(|time| *time > now) {
                Some(time) => format!("in a paced requeue that starts at {}", at(time)),
                None => "for its turn in a paced requeue".into(),
            },
            (State::Parked, _, Some(Mark::Failed)) => {
                "mark failed; the next run or a retry of its case marks it".into()
            }
            (State::Parked, _, Some(Mark::Yes)) => match obstacles.holds.get(&ticket.queue) {
                Some(hold) => format!("until {} can be read, or {} at the latest", hold.unread, at(hold.until)),
                None => "for its connection's other reads to end".into(),
            },
            (State::Parked, ..) => "not yet marked as read at Visa".into(),
            (State::Blocked, ..) => match row.leader.map(|id| (id, obstacles.leaders.get(&id))) {
                Some((id, Some(State::Failed))) => {
                    format!("behind record {id}, which has failed; retry or dismiss that")
                }
                Some((id, Some(State::Shelved))) => format!("behind record {id}, which is Held; retry or dismiss that"),
                Some((id, _)) => format!("behind record {id}"),
                None => "behind another record".into(),
            },
            (State::Delayed, ..) if let Some(why) = &ticket.note => why.clone(),
            (State::Delayed, ..) if ticket.cause.is_some() => format!("retry at {}", at(ticket.run_at?)),
            (State::Delayed, ..) => format!("not before {}", at(ticket.run_at?)),
            (State::Ready, ..) => self.obstacle(row, obstacles, now).unwrap_or("for a free worker".into()),
            _ => return None,
        })
    }

    fn obstacle(&self, row: &StoredRecord, obstacles: &Obstacles, now: Time) -> Option<String> {
        let zone = self.config.timezone;
        let mut immediate = false;
        if let Some((case, (status, terms))) = row.case.and_then(|id| obstacles.terms.get_key_value(&id)) {
            if *status != CaseStatus::Active {
                return Some(format!("{case} is {status}"));
            }
            if let Some(end) = terms.off_hours.and_then(|hours| hours.end(now, zone)) {
                return Some(format!("off hours until {}", end.brief(now, zone)));
            }
            immediate = terms.immediate;
        }
        let queue = obstacles.queues.iter().find(|queue| queue.name == row.ticket.queue)?;
        let resumes = queue.resumes_at.unwrap_or(now).brief(now, zone);
        match queue.status {
            Activity::Stopped if !immediate => {
                Some(format!("queue {} is stopped ({})", queue.name, queue.stopped.as_ref()?.signature()))
            }
            Activity::OffHours => Some(format!("off hours until {resumes}")),
            Activity::Paused if obstacles.pauses.iter().any(|pause| pause.queue == queue.name) => {
                Some(format!("queue {} is paused until {resumes}, as the service that it calls has asked", queue.name))
            }
            Activity::Paused => Some(format!("the breaker of {} is open; next probe at {resumes}", queue.name)),
            Activity::Unserved => Some(format!("no running node serves {}", queue.name)),
            Activity::Active | Activity::Stopped => queue.waits.clone(),
        }
    }
}

pub(in crate::service) fn waiting_counted(count: i64) -> String {
    format!("{}{}", if count >= overtaking::MAX_WAITING { "at least " } else { "" }, counted(count, "record"))
}

fn view(waiting: Option<String>, row: StoredRecord, page: Option<i64>, mark: Option<Mark>) -> Record {
    let StoredRecord { ticket, case, queued_by, access_group, created_at, .. } = row;
    let sid = ticket.rank.filter(|_| ticket.kind == RecordKind::Visa).map(Sid);
    Record {
        key: shown_key(&ticket),
        status: ticket.status(),
        // An item without a SID cannot be marked with the rest of its page.
        marked_as_read: mark.map(|mark| if sid.is_some() { mark } else { Mark::No }),
        id: ticket.id,
        kind: ticket.kind,
        queue: ticket.queue,
        state: ticket.state,
        priority: ticket.priority.or_usual(),
        attempts: ticket.attempts,
        edits: ticket.edits,
        cause: ticket.cause,
        error: ticket.error,
        note: ticket.cancel.or(ticket.note),
        deadline: ticket.deadline,
        updated_at: ticket.updated_at,
        case,
        waiting,
        sid,
        page,
        queued_by,
        access_group,
        created_at,
    }
}
