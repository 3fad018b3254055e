//! Retrying a case: it goes on with what failed, and repeats nothing that was done.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::BoxFuture;

use super::{
    case::LoadedCase,
    context::UserCases,
    data::FAILURE,
    session::CaseSession,
    stored::{Obstacle, Waiting},
};
use crate::{
    config::CaseStep,
    engine::{
        Ticket,
        cases::{AnyCase, places},
    },
    model::{CONDITION_ERROR, CaseId, CaseKind, CaseStatus, RESULT_TOO_LONG, RecordId, State},
    store::{StoreError, Tx},
};

pub enum Retry {
    /// Nothing has come of the step, so it is begun again.
    Begin,
    /// What it waits for is under way again, or may have come right.
    Look,
    Requeue(RecordId),
    /// The same, though its call was answered.
    Resend(RecordId),
    /// The step's work is done, and the case goes on without its result.
    GoOn,
    /// The step is begun again, as this record of it was skipped.
    Redo(RecordId),
    /// The case goes on although that is so.
    PassOver(RecordId),
    /// The result takes the place of the field that has the step's name.
    Replace,
    /// A subcase of one of batchq's own kinds goes on, as these words say.
    Resume(CaseId, String),
    /// A subcase that has resolved as failed goes back to the step that failed, and is retried there.
    Reopen(CaseId, String, Box<Retry>),
    /// The step is done again from nothing, although for this reason that may repeat work.
    Repeat(String),
}

impl Retry {
    /// The details and the warnings of its confirmation.
    pub fn describe(&self, step: &str) -> (Vec<String>, Vec<String>) {
        let detail = |words: String| (vec![words], Vec::new());
        let warning = |words: String| (Vec::new(), vec![words]);
        match self {
            Self::Begin => detail(format!("It does its step {step} again.")),
            Self::Look => detail(format!("It looks again at how its step {step} stands. Nothing is done twice.")),
            Self::Requeue(record) => {
                detail(format!("Record {record} is requeued, and the case goes on when it is done."))
            }
            Self::Resend(record) => {
                warning(format!("The call of record {record} was made, and is made again with the same id."))
            }
            Self::GoOn => {
                warning(format!("The work of {step} is not done again. The case goes on without its result."))
            }
            Self::Redo(record) => {
                detail(format!("Record {record} was skipped, so {step} is done again by a new record."))
            }
            Self::PassOver(record) => {
                warning(format!("Record {record} was skipped, and the case goes on without {step}."))
            }
            Self::Replace => warning(format!("The result of {step} replaces the case's own field of that name.")),
            Self::Resume(_, words) => detail(words.clone()),
            Self::Reopen(subcase, step, retry) => {
                let (mut details, warnings) = retry.describe(step);
                details.insert(0, format!("{subcase} is reopened at {step}. Its earlier steps are not done again."));
                (details, warnings)
            }
            Self::Repeat(why) => {
                warning(format!("It does {step} again from nothing, which repeats whatever was done: {why}."))
            }
        }
    }
}

/// An error says why it is refused.
pub async fn plan(tx: &mut Tx, context: &UserCases, case: &LoadedCase, anyway: bool) -> Result<Retry> {
    let id = case.row.id;
    ensure!(case.row.error.is_some(), "{id} has not failed, so there is nothing to retry");
    match without_repeats(tx, context, case).await {
        Ok(Retry::GoOn) if anyway && case.is_result_field_taken() => Ok(Retry::Replace),
        Ok(Retry::Redo(record)) if anyway => Ok(Retry::PassOver(record)),
        Err(error) if error.is::<StoreError>() => Err(error),
        Err(why) if anyway => Ok(Retry::Repeat(why.to_string())),
        Err(why) => bail!(
            "{why}; to end {id}: batchq case cancel {id}. A retry with --anyway does its step from nothing, and repeats what was done"
        ),
        retry => retry,
    }
}

fn without_repeats<'a>(tx: &'a mut Tx, context: &'a UserCases, case: &'a LoadedCase) -> BoxFuture<'a, Result<Retry>> {
    Box::pin(async move {
        if case.row.progress.obstacle == Some(Obstacle::Result) {
            return Ok(Retry::GoOn);
        } else if let Some(record) = case.task() {
            let was_skipped = case.row.progress.obstacle == Some(Obstacle::Skipped);
            return if was_skipped { Ok(Retry::Redo(record)) } else { of_record(tx, record).await };
        }
        match (case.subcase(), &case.row.progress.waiting) {
            (Some(subcase), _) if subcase.kind == CaseKind::User => of_subcase(tx, context, case.row.id, subcase).await,
            (Some(subcase), _) => of_run(tx, context, subcase).await,
            (None, Waiting::Person(_) | Waiting::Event(_)) => Ok(Retry::Look),
            (None, _) => Ok(Retry::Begin),
        }
    })
}

async fn of_record(tx: &mut Tx, record: RecordId) -> Result<Retry> {
    let ticket: Option<Ticket> = tx.optional(Ticket::by_ids([record])).await?;
    let ticket = ticket.with_context(|| format!("record {record} is gone, and may have done its work"))?;
    Ok(match ticket.state {
        state if state.is_unfinished() => Retry::Look,
        State::Completed | State::Skipped => Retry::Look,
        _ if ticket.has_cause(CONDITION_ERROR) => Retry::Resend(record),
        _ if ticket.has_cause(RESULT_TOO_LONG) => Retry::GoOn,
        _ => Retry::Requeue(record),
    })
}

async fn of_run(tx: &mut Tx, context: &UserCases, id: CaseId) -> Result<Retry> {
    let case_type = context.others.of(id.kind)?;
    let run = AnyCase::peek(tx, id).await?.with_context(|| format!("{id} is gone, and may have done its work"))?;
    match case_type.ending(tx, run.clone()).await?.and_then(|ending| ending.failure) {
        Some(_) => Ok(Retry::Resume(id, case_type.describe_resume(tx, run).await?)),
        None => Ok(Retry::Look),
    }
}

async fn of_subcase(tx: &mut Tx, context: &UserCases, parent: CaseId, id: CaseId) -> Result<Retry> {
    let subcase = context.load(tx, vec![id]).await?.pop();
    let mut subcase = subcase.with_context(|| format!("{id} is gone, and may have done its work"))?;
    let status = subcase.row.status;
    let progress = subcase.row.progress.clone();
    let had_effect = |step: &CaseStep| step.has_effect() && progress.reached.contains(&step.name);
    if !matches!(status, CaseStatus::Failed | CaseStatus::Cancelled) {
        return Ok(Retry::Look);
    } else if !progress.has_subcases && !subcase.definition.steps.0.iter().any(had_effect) {
        return Ok(Retry::Begin);
    }
    ensure!(status == CaseStatus::Failed && progress.parent == Some(parent), "{id} is {status}, and cannot go on");
    ensure!(rewind(&mut subcase), "{id} has done its steps up to its failure, and none of them is left to go on with");
    let latest = places::by_keys(tx, &subcase.row.name, progress.key.as_deref()).await?;
    ensure!(latest.iter().all(|(_, (latest, _))| *latest == id), "the key of {id} has had another case since");
    let lower = places::subcases(tx, id, i32::MAX as usize).await?;
    if let Some(cancelled) = lower.iter().find(|lower| lower.status == CaseStatus::Cancelled) {
        bail!("{id} cannot go on without {}, which is cancelled", cancelled.id);
    }
    let retry = without_repeats(tx, context, &subcase).await?;
    Ok(Retry::Reopen(id, subcase.row.progress.step, retry.into()))
}

/// Puts an ended case back at the step that failed. False if none did, or something has followed from it.
fn rewind(case: &mut LoadedCase) -> bool {
    let progress = &mut case.row.progress;
    let Some((step, waiting)) = progress.failed_step.take() else { return false };
    (progress.step, progress.waiting) = (step, waiting);
    progress.outcome = None;
    case.row.status = CaseStatus::Active;
    case.row.resolved_at = None;
    case.row.error = None;
    case.drop_result(FAILURE);
    true
}

impl CaseSession<'_> {
    /// The caller moves the case on.
    pub fn retry<'s>(&'s mut self, case: &'s mut LoadedCase, retry: Retry, by: &'s str) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            let step = case.row.progress.step.clone();
            let event = if let Retry::Repeat(_) = retry { "retried from nothing" } else { "retried" };
            case.note(self.now, event, Some(by));
            case.row.progress.version += 1;
            match retry {
                Retry::Begin | Retry::Redo(_) | Retry::Repeat(_) => case.row.progress.waiting = Waiting::Turn,
                Retry::Look => {}
                Retry::Requeue(record) | Retry::Resend(record) => self.requeue(record).await?,
                Retry::GoOn | Retry::PassOver(_) => {
                    let definition = case.definition.clone();
                    let done =
                        definition.steps.named(&step).context("a case stands at a step that it does not have")?;
                    case.drop_result(&step);
                    self.give_up_task(case, "went on without its result");
                    self.complete_step(case, done, "went on without the result", None);
                }
                Retry::Replace => {
                    case.note(self.now, format!("let the result replace its own {step}"), Some(by));
                    case.results().insert(step);
                }
                Retry::Resume(subcase, _) => self.context.others.of(subcase.kind)?.resume(self.tx, subcase, by).await?,
                Retry::Reopen(id, _, retry) => {
                    let mut subcase = self.take(id).await?;
                    rewind(&mut subcase);
                    subcase.row.progress.since = self.now;
                    subcase.note(self.now, format!("reopened for {}", case.row.id), Some(by));
                    self.load_tasks(Vec::from_iter(subcase.task())).await?;
                    self.retry(&mut subcase, *retry, by).await?;
                    self.advance(&mut subcase).await?;
                    self.put(subcase);
                }
            }
            Ok(())
        })
    }

    /// It keeps its id, which other systems know it by. One that someone else has retried meanwhile is left alone.
    async fn requeue(&mut self, record: RecordId) -> Result<()> {
        let Some(mut ticket) = self.tx.lock_tickets(Ticket::by_ids([record])).await?.pop() else { return Ok(()) };
        if !ticket.state.is_unfinished() && !matches!(ticket.state, State::Completed | State::Skipped) {
            ticket.start_again(self.now);
            self.tx.save(vec![ticket]).await?;
        }
        self.load_tasks(vec![record]).await
    }
}
