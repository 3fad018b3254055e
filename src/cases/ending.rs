//! What a case's end means for its subcases and its records.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    case::LoadedCase,
    data::FAILURE,
    session::{CaseSession, MAX_LOADED_BYTES},
    stored::{Obstacle, StoredCase, Waiting},
};
use crate::{
    config::Assign,
    engine::{
        CaseRequest, Ticket,
        cases::{AnyCase, places},
        records::cancel,
        workers::memory,
    },
    model::{CaseAction, CaseId, CaseKind, CaseStatus, RecordKind, State, Time, storable},
};

impl CaseSession<'_> {
    pub fn resolve(&mut self, case: &mut LoadedCase, outcome: &str, by: Option<&str>) {
        let status = match outcome.to_ascii_lowercase().as_str() {
            "failed" => CaseStatus::Failed,
            "cancelled" => CaseStatus::Cancelled,
            _ => CaseStatus::Completed,
        };
        self.give_up_task(case, &format!("is {status}"));
        self.ended_parents.extend(case.row.progress.has_subcases.then_some(case.row.id));
        let tells_a_queue = |assign: &Assign| assign.level.escalations().any(|one| one.queue().is_some());
        self.to_clear.extend(case.definition.steps.assignments().any(tells_a_queue).then_some(case.row.id));
        case.note(self.now, format!("resolved as {outcome}"), by);
        // Its end is somebody's own decision, and not what followed from an action.
        case.body.last_action.take_if(|_| by.is_some());
        // It goes on watching a record that it has not heard the last of.
        if case.task().is_none() || case.row.progress.obstacle == Some(Obstacle::Result) {
            case.row.progress.waiting = Waiting::Turn;
        }
        case.row.error =
            case.body.data[FAILURE]["error"].as_str().filter(|_| status == CaseStatus::Failed).map(storable);
        case.has_moved = true;
        case.row.status = status;
        case.row.resolved_at = Some(self.now);
        case.row.progress.outcome = Some(outcome.into());
        case.row.progress.obstacle = None;
        case.row.progress.version += 1;
    }

    /// For a case that has to wait. If its parent has ended, this is as far as it goes.
    pub fn rest(&mut self, case: &mut LoadedCase) {
        if case.is_at_a_wait() {
            case.row.progress.is_rested = true;
            if case.row.progress.is_ending {
                self.cancel_for_parent(case);
            }
        }
    }

    pub fn cancel_for_parent(&mut self, case: &mut LoadedCase) {
        let by = case.row.progress.parent.map(|parent| parent.to_string());
        self.resolve(case, "cancelled", by.as_deref());
    }

    /// A batch at a time. `loaded` counts the bytes that have been read for this since the last flush.
    pub async fn end_subcases(&mut self, parent: CaseId, loaded: &mut usize) -> Result<()> {
        let status = match self.cases.get(&parent) {
            Some(case) => case.row.status,
            None => StoredCase::read(self.tx, parent).await?.status,
        };
        let mut subcases = BTreeMap::from_iter(places::working_subcases(self.tx, parent).await?);
        let in_hand = self.linked_to(parent).filter(|case| case.row.progress.parent == Some(parent));
        subcases.extend(in_hand.map(|case| (case.row.id, case.row.progress.outlives_parent)));
        let ids = Vec::from_iter(subcases.keys().copied());
        let sizes = places::sizes(self.tx, &ids).await?;
        let sizes = Vec::from_iter(ids.iter().map(|id| sizes.get(id).map_or(0, |(bytes, _)| *bytes)));
        let mut done = 0;
        let mut going = Vec::<CaseId>::new();
        while done < ids.len() {
            if *loaded > MAX_LOADED_BYTES {
                self.flush().await?;
                *loaded = 0;
            }
            let (count, bytes) = memory::fitting(sizes[done..].iter().copied(), MAX_LOADED_BYTES);
            let batch = &ids[done..done + count];
            self.load(batch.iter().copied()).await?;
            for id in batch {
                let goes_on = match id.kind {
                    _ if self.cases.get(id).is_some_and(|case| case.row.status.is_resolved()) => false,
                    _ if subcases[id] => true,
                    CaseKind::User => self.wind_up(*id, status == CaseStatus::Cancelled).await?,
                    _ => status != CaseStatus::Cancelled || !self.cancel_run(*id, parent).await?,
                };
                going.extend(goes_on.then_some(*id));
            }
            *loaded += bytes;
            done += count;
        }
        if !going.is_empty() {
            let mut parent = self.take(parent).await?;
            going.iter().for_each(|id| parent.note(self.now, format!("{id} goes on"), None));
            self.put(parent);
        }
        Ok(())
    }

    /// False if it must finish. A job can stop between any two rows; a flow's rows go to several places.
    async fn cancel_run(&mut self, id: CaseId, parent: CaseId) -> Result<bool> {
        let case_type = self.context.others.of(id.kind)?;
        let case = AnyCase::lock(self.tx, id).await?;
        if case.status >= CaseStatus::PendingCompletion {
            return Ok(true);
        } else if id.kind != CaseKind::Job && case_type.has_begun(self.tx, case).await? {
            return Ok(false);
        }
        case_type.act(self.tx, &CaseRequest::new(id, CaseAction::Cancel, &parent.to_string())).await.map(|_| true)
    }

    /// Has a subcase end at its next wait, or at once if it `is_cancel` and nothing has begun. True if it goes on.
    async fn wind_up(&mut self, id: CaseId, is_cancel: bool) -> Result<bool> {
        let line = self.line_of_subcases(id).await?;
        let is_untouched = is_cancel && !self.is_between_effects(&line).await?;
        for member in line.iter().rev() {
            let mut case = self.take(*member).await?;
            case.row.progress.is_ending = true;
            if is_untouched || case.is_at_a_wait() {
                self.cancel_for_parent(&mut case);
            } else {
                case.note(self.now, "goes on to its next wait, since a case above it has ended", None);
                self.advance(&mut case).await?;
            }
            self.put(case);
        }
        Ok(self.cases.get(&id).is_some_and(|case| !case.row.status.is_resolved()))
    }

    /// The case, the subcase that it waits for and that ends with it, that one's, and so on.
    async fn line_of_subcases(&mut self, first: CaseId) -> Result<Vec<CaseId>> {
        let mut line = vec![first];
        let mut last = first;
        while let Some(next) = self.cases.get(&last).and_then(LoadedCase::subcase) {
            self.load([next]).await?;
            let is_bound = self.cases.get(&next).is_some_and(|LoadedCase { row, .. }| {
                row.progress.parent == Some(last) && !row.progress.outlives_parent && !row.status.is_resolved()
            });
            if !is_bound {
                break;
            }
            line.push(next);
            last = next;
        }
        Ok(line)
    }

    /// Whether any of them has begun an effect since it last waited.
    async fn is_between_effects(&mut self, line: &[CaseId]) -> Result<bool> {
        let cases = Vec::from_iter(line.iter().filter_map(|id| self.cases.get(id)));
        if cases.iter().any(|case| !case.row.progress.is_rested) {
            return Ok(true);
        }
        match cases.last().map(|case| (case.task(), case.subcase())) {
            Some((Some(record), _)) => {
                let ticket = self.tx.lock_tickets(Ticket::by_ids([record])).await?.pop();
                Ok(ticket.is_some_and(|ticket| match ticket.state {
                    State::Failed | State::Shelved | State::Dismissed | State::Cancelled => ticket.may_have_worked(),
                    state => state >= State::Running || ticket.attempts > 0 || ticket.crashes > 0,
                }))
            }
            Some((_, Some(subcase))) if subcase.kind != CaseKind::User => {
                let case = AnyCase::lock(self.tx, subcase).await?;
                self.context.others.of(subcase.kind)?.has_begun(self.tx, case).await
            }
            last => Ok(last.is_some_and(|(_, subcase)| subcase.is_some())),
        }
    }

    /// A retry of its record would do work that nobody waits for.
    pub fn give_up_task(&mut self, case: &LoadedCase, why: &str) {
        self.given_up.extend(case.task().map(|record| (record, (case.row.id, format!("{} {why}", case.row.id)))));
    }

    /// An ended case is woken when one of its records has ended after it.
    pub fn clear_if_ended(&mut self, id: CaseId) {
        if let Some(case) = self.cases.remove(&id) {
            if case.row.status.is_resolved() {
                self.give_up_task(&case, &format!("is {}", case.row.status));
                self.to_clear.insert(id);
            }
            self.put(case);
        }
    }

    /// Withdraws the records that are given up, and dismisses those that have failed, which would hold their key.
    pub async fn clear_records(&mut self) -> Result<()> {
        let mut records = std::mem::take(&mut self.given_up);
        for (record, id) in places::open_records(self.tx, &Vec::from_iter(self.to_clear.iter().copied())).await? {
            if let Some(case) = self.cases.get(&id).filter(|case| case.row.status.is_resolved()) {
                records.entry(record).or_insert((id, format!("{id} is {}", case.row.status)));
            }
        }
        let mut dismissed = Vec::new();
        let mut withdrawn = BTreeMap::<_, BTreeSet<_>>::new();
        for mut ticket in self.tx.lock_tickets(Ticket::by_ids(Vec::from_iter(records.keys().copied()))).await? {
            let Some((id, why)) = records.remove(&ticket.id) else { continue };
            let Some(case) = self.cases.get_mut(&id) else { continue };
            if case.row.status.is_resolved() && case.task() == Some(ticket.id) {
                hear_of(case, &ticket, self.now);
            }
            let is_task = ticket.kind == RecordKind::Task;
            if matches!(ticket.state, State::Failed | State::Investigate | State::Shelved) {
                if !is_task {
                    case.note(self.now, format!("record {} was {}, and is dismissed", ticket.id, ticket.state), None);
                }
                (ticket.state, ticket.note) = (State::Dismissed, Some(why));
                dismissed.push(ticket);
            } else if ticket.state.is_unfinished() && (is_task || case.row.status == CaseStatus::Cancelled) {
                withdrawn.entry(why).or_default().insert(ticket.id);
            }
        }
        // These go first, so that none of them becomes ready behind a dismissed one.
        for (why, ids) in withdrawn {
            cancel::withdraw(self.tx, &Vec::from_iter(ids), &why).await?;
        }
        self.tx.save(dismissed).await
    }
}

/// Tells an ended case how the record stands that it was waiting for. One that `has_moved` has ended just now.
fn hear_of(case: &mut LoadedCase, ticket: &Ticket, now: Time) {
    let Ticket { id, state, .. } = ticket;
    if *state == State::Running {
        if case.has_moved {
            case.note(now, format!("record {id} is running; it may finish, and is not tried again"), None);
        }
        return;
    }
    case.row.progress.waiting = Waiting::Turn;
    let effect = match state {
        State::Completed if case.has_moved => "had taken effect when the case ended, and no step has followed it",
        State::Completed => "took effect after the case had ended",
        _ if case.has_moved => return,
        _ if *state == State::Investigate || ticket.may_have_worked() => {
            "may have taken effect, and the case has ended"
        }
        _ => return case.note(now, format!("record {id} was {state}"), None),
    };
    let words = format!("record {id} {effect}");
    case.note(now, &words, None);
    case.row.error = Some(words);
    case.row.progress.late_at = Some(now);
}
