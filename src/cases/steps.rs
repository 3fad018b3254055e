//! Moving a case from step to step, until it has to wait.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{
    case::{End, LoadedCase, Undecided, bad_data},
    coverage::{self, followed},
    needs::{MissingDependency, Need},
    session::{CaseSession, Opened},
    stored::{Obstacle, Waiting},
};
use crate::{
    config::{Awaited, CaseStep, Does},
    engine::{Failure, NewCase, records},
    model::{
        CONDITION_ERROR, CUT_RESULT, CaseId, CaseStatus, EXPRESSION_ERROR, RESULT_TOO_LONG, RecordId, RecordKind,
        State, storable, thousands,
    },
    rules::ExpressionError,
    sandbox::Branch,
    store::StoreError,
};

const MAX_STEPS: i64 = 1000;

impl CaseSession<'_> {
    /// A case that its key has already is left as it is.
    pub async fn open_and_advance(&mut self, name: &str, new: NewCase, anyway: bool) -> Result<(CaseId, Opened)> {
        let (id, opened) = self.open(name, new, None, anyway).await?;
        if opened == Opened::New {
            self.advance_by_id(id).await?;
        }
        Ok((id, opened))
    }

    pub async fn advance_by_id(&mut self, id: CaseId) -> Result<()> {
        if let Some(mut case) = self.cases.remove(&id) {
            self.advance(&mut case).await?;
            self.put(case);
        }
        Ok(())
    }

    /// It fails only if the database does. Any other trouble is the case's.
    pub async fn advance(&mut self, case: &mut LoadedCase) -> Result<()> {
        let definition = case.definition.clone();
        for _ in 0..MAX_STEPS {
            self.growth += std::mem::take(&mut case.growth);
            if case.row.status.is_resolved() || case.row.status == CaseStatus::Stopped {
                return Ok(());
            }
            let can_wait = case.row.progress.waiting == Waiting::Turn && case.row.error.is_none();
            if can_wait && self.is_full() {
                return Ok(());
            }
            let step = definition.steps.named(&case.row.progress.step);
            let step = step.context("a case stands at a step that it does not have")?;
            let before = case.row.error.take();
            case.row.progress.obstacle = None;
            match self.look(case, step).await {
                Ok(End::Waits) => {
                    self.rest(case);
                    return Ok(());
                }
                Ok(End::LeftOut) => self.go_on(case, None),
                Ok(End::Chosen(next)) => case.go_to(&next, self.now),
                Ok(End::Done(event, next)) => self.complete_step(case, step, &event, next.as_deref()),
                Err(error) if error.is::<StoreError>() => return Err(error),
                Err(error) => match self.failed(case, step, &error, before) {
                    Some(next) => case.go_to(&next, self.now),
                    None => return Ok(()),
                },
            }
        }
        if !case.row.status.is_resolved() {
            let why =
                format!("it took {} steps without waiting, so its steps have an endless loop", thousands(MAX_STEPS));
            case.note(self.now, format!("stopped: {why}"), None);
            (case.row.status, case.row.error) = (CaseStatus::Stopped, Some(why));
        }
        Ok(())
    }

    pub fn complete_step(&mut self, case: &mut LoadedCase, step: &CaseStep, event: &str, next: Option<&str>) {
        case.note(self.now, event, None);
        case.row.progress.waiting = Waiting::Turn;
        case.row.progress.is_rested &= !step.has_effect();
        case.body.last_action.take_if(|_| step.has_effect());
        self.go_on(case, next.or(step.next.as_deref()));
    }

    /// To `next`, or else the following step, or else the end.
    fn go_on(&mut self, case: &mut LoadedCase, next: Option<&str>) {
        let definition = case.definition.clone();
        let following =
            definition.steps.position(&case.row.progress.step).and_then(|at| definition.steps.0.get(at + 1));
        match next.or(following.map(|step| step.name.as_str())) {
            Some(next) => case.go_to(next, self.now),
            None => self.resolve(case, "completed", None),
        }
    }

    /// The step to go to. Without one it stays, with the error.
    fn failed(
        &mut self,
        case: &mut LoadedCase,
        step: &CaseStep,
        error: &anyhow::Error,
        before: Option<String>,
    ) -> Option<String> {
        let words = storable(&format!("{error:#}"));
        if before.as_ref() != Some(&words) {
            case.note(self.now, format!("failed: {words}"), None);
            case.row.progress.version += 1;
        }
        let is_missing = error.is::<MissingDependency>()
            || error.downcast_ref().is_some_and(|error: &ExpressionError| error.lacks_calendar);
        if is_missing {
            let time = Obstacle::next_look(case.row.progress.since, self.now);
            case.row.progress.obstacle = Some(Obstacle::Passing(time));
        } else if error.is::<ExpressionError>() {
            case.row.progress.obstacle = Some(Obstacle::Expression);
        }
        let other = if error.is::<ExpressionError>() { EXPRESSION_ERROR } else { "step-failed" };
        let cause = error.downcast_ref::<Failure>().map_or(other, |failure| failure.cause.as_str());
        let is_unforeseen = cause == EXPRESSION_ERROR && !case.row.progress.is_strict;
        let needs_person = error.is::<Undecided>() || is_missing || is_unforeseen;
        let Some(next) = step.on_failed.clone().filter(|_| !needs_person) else {
            (case.row.status, case.row.error) = (CaseStatus::Active, Some(words));
            return None;
        };
        coverage::reach(&case.row.name, &step.name, || followed("on_failed"));
        case.keep_failure(json!({ "step": step.name, "cause": cause, "error": words }), self.now);
        self.give_up_task(case, &format!("went on to {next}"));
        case.body.last_action.take_if(|_| step.has_effect());
        let progress = &mut case.row.progress;
        progress.failed_step = Some((step.name.clone(), progress.waiting.clone()));
        progress.is_rested &= !step.has_effect();
        Some(next)
    }

    async fn look(&mut self, case: &mut LoadedCase, step: &CaseStep) -> Result<End> {
        if case.row.progress.waiting == Waiting::Turn {
            let config = &self.context.config;
            if case.row.progress.done_ahead.remove(&step.name) {
                return Ok(End::done("passed, as it was done before the migration"));
            }
            Need::calendars_of(step).try_for_each(|calendar| calendar.require(config))?;
            if !step.when.as_ref().map_or(Ok(true), |when| when.holds(&case.scope(config).at(self.now)))? {
                coverage::reach(&case.row.name, &step.name, || Some(Branch::LeftOut));
                return Ok(End::LeftOut);
            }
            coverage::reach(&case.row.name, &step.name, || None);
            case.has_moved |= case.row.progress.reached.insert(step.name.clone());
            if let Some(end) = self.begin_step(case, step).await? {
                return Ok(end);
            }
            case.has_moved = true;
            case.row.progress.failed_step.take_if(|_| step.has_effect());
            case.row.progress.counted_from = (!step.has_effect()).then_some(self.now);
        } else if step.waits_on_calendar() {
            case.follow_calendar(&self.context.config, step, self.now);
        }
        case.row.status =
            if let Waiting::Task(_) = case.row.progress.waiting { CaseStatus::Active } else { CaseStatus::PendingWait };
        match (case.row.progress.waiting.clone(), &step.does) {
            (Waiting::Task(Some(record)), does) => self.look_at_task(case, record, does).await,
            (Waiting::Time(time), _) if time <= self.now => Ok(End::done("waited")),
            (Waiting::Case(other), does) => self.look_at_case(case, other, does).await,
            (Waiting::Person(clocks), Does::Assign(assign)) if !case.row.progress.is_ending => {
                self.escalate(case, assign, clocks).await
            }
            (Waiting::Event(until), Does::Await(wait)) if !case.row.progress.is_ending => {
                self.look_at_await(case, wait, until).await
            }
            _ => Ok(End::Waits),
        }
    }

    /// `None` if the case now waits for something, which may have come already.
    async fn begin_step(&mut self, case: &mut LoadedCase, step: &CaseStep) -> Result<Option<End>> {
        let config = &self.context.config;
        let now = self.now;
        case.row.progress.waiting = match &step.does {
            Does::Run { queue, .. } => {
                self.queue(case, queue, RecordKind::Task, &case.body.data).map(|()| Waiting::Task(None))?
            }
            Does::Wait(_) | Does::WaitUntil(_) | Does::Await(_) | Does::Assign(_) => {
                case.timed_wait(config, step, now)?.unwrap_or_default()
            }
            Does::WaitFor(Awaited { case: other, .. }) => {
                let value = other.value(&case.scope(config).at(now))?;
                let id = value.as_str().and_then(|text| text.parse().ok());
                Waiting::Case(id.ok_or_else(|| other.error("its value is not a case's id"))?)
            }
            Does::Open { kind, name, data, on_parent_end, .. } => {
                let data = data.as_ref().map(|data| data.value(&case.scope(config).at(now))).transpose()?;
                Waiting::Case(self.open_subcase(case, *kind, name, data, *on_parent_end).await?)
            }
            Does::Set(values) => {
                let scope = case.scope(config).at(now);
                let fields = values.iter().map(|(name, value)| Ok((name.clone(), value.value(&scope)?)));
                let fields = fields.collect::<Result<Map<_, _>, ExpressionError>>()?;
                if !case.replaced_by(&fields).is_empty() {
                    case.row.progress.failed_step = None;
                }
                case.add(fields)?;
                return Ok(Some(End::done("set")));
            }
            Does::Resolve(outcome) => {
                self.resolve(case, outcome, None);
                return Ok(Some(End::Waits));
            }
            Does::Jump => return Ok(Some(End::done("went on"))),
        };
        Ok(None)
    }

    async fn look_at_task(&mut self, case: &mut LoadedCase, record: RecordId, does: &Does) -> Result<End> {
        let gone = || Undecided(format!("record {record} is gone"));
        let (ticket, result) = self.tasks.get(&record).ok_or_else(gone)?;
        let why = ticket.error.iter().chain(&ticket.note).next().map_or("no reason is given", String::as_str);
        let on_skipped = if let Does::Run { on_skipped, .. } = does { on_skipped.clone() } else { None };
        match ticket.state {
            State::Skipped if on_skipped.is_none() => {
                case.row.progress.obstacle = Some(Obstacle::Skipped);
                let note = ticket.note.as_deref().unwrap_or("no reason is given");
                Err(Undecided(format!("record {record} was skipped, and the step has no on_skipped: {note}")).into())
            }
            State::Completed | State::Skipped => {
                // An edit from before format 6 is not in the data yet.
                let may_be_old = ticket.edits > 0 && !case.row.progress.is_strict;
                let edited = records::with_payloads(self.tx, may_be_old.then_some(record)).await?;
                for (_, payload) in edited {
                    let carried = case.take_edit(record, serde_json::from_str(&payload)?, self.now, None);
                    carried.map_err(|failure| case.refuse_result(failure))?;
                }
                let result: Result<Value, _> = serde_json::from_str(result.as_deref().unwrap_or("null"));
                let kept = result.map_err(bad_data).and_then(|result| match result.as_str() {
                    Some(text) if text.ends_with(CUT_RESULT) => Err(bad_data("its result is over the limit of 64 KiB")),
                    _ => case.keep_result(result, self.now),
                });
                kept.map_err(|failure| case.refuse_result(failure))?;
                let next = on_skipped.filter(|_| ticket.state == State::Skipped);
                if next.is_some() {
                    coverage::reach(&case.row.name, &case.row.progress.step, || followed("on_skipped"));
                }
                Ok(End::Done(format!("record {record} was {}", ticket.state), next))
            }
            State::Failed | State::Shelved | State::Dismissed if ticket.has_cause(RESULT_TOO_LONG) => {
                Err(case.refuse_result(bad_data("its result is too long")).into())
            }
            State::Failed if ticket.has_cause(CONDITION_ERROR) => {
                Err(Undecided(format!("record {record} is {}: {why}", ticket.state)).into())
            }
            State::Investigate => {
                let note = ticket.note.as_deref().unwrap_or(why);
                Err(Undecided(format!("record {record} is to be investigated: {note}")).into())
            }
            State::Failed | State::Dismissed | State::Cancelled => {
                let cause = ticket.cause.as_ref().map_or("step-failed", |cause| cause.as_str());
                Err(Failure::new(cause, format!("record {record} is {}: {why}", ticket.state)).into())
            }
            _ => Ok(End::Waits),
        }
    }
}
