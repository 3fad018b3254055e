//! Moving a case from step to step, until it has to wait.

use anyhow::{Context, Result};
use serde_json::{Map, json};

use super::{
    case::{Body, End, Live, Row, Waiting, bad_data, ending},
    session::Session,
};
use crate::{
    config::{Awaited, Does, Step},
    engine::{Ending, Failure, cases::AnyCase, places},
    model::{CaseId, CaseKind, CaseStatus, RecordId, RecordKind, State, Time, storable, thousands},
    rules::ExpressionError,
    store::{Json, StoreError},
};

const MOST_STEPS: i64 = 1000;

/// Only a person can say how its record is to end, so `on_failed` is not followed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Undecided(String);

impl Session<'_> {
    pub async fn advance_by_id(&mut self, id: CaseId) -> Result<()> {
        if let Some(mut case) = self.cases.remove(&id) {
            self.advance(&mut case).await?;
            self.put(case);
        }
        Ok(())
    }

    /// It fails only if the database does. Any other trouble is the case's.
    pub async fn advance(&mut self, case: &mut Live) -> Result<()> {
        let definition = case.definition.clone();
        for _ in 0..MOST_STEPS {
            if case.row.status.is_resolved() || case.row.status == CaseStatus::Stopped {
                return Ok(());
            }
            let at = definition
                .steps
                .position(&case.row.progress.step)
                .context("a case stands at a step that it does not have")?;
            let (step, following) =
                (&definition.steps.0[at], definition.steps.0.get(at + 1).map(|step| step.name.clone()));
            let before = case.row.error.take();
            let next = match self.look(case, step).await {
                Ok(End::Waits) => return Ok(()),
                Ok(End::LeftOut) => following,
                Ok(End::Chosen(next)) => Some(next),
                Ok(End::Done(event)) => {
                    case.note(self.now, event, None);
                    step.next.clone().or(following)
                }
                Err(error) if error.is::<StoreError>() => return Err(error),
                Err(error) => match self.failed(case, step, &error, before) {
                    None => return Ok(()),
                    next => next,
                },
            };
            match next {
                Some(next) => case.go_to(&next, self.now),
                None => self.resolve(case, "completed", None),
            }
        }
        if !case.row.status.is_resolved() {
            let why =
                format!("it took {} steps without waiting, so its steps have an endless loop", thousands(MOST_STEPS));
            case.note(self.now, format!("stopped: {why}"), None);
            (case.row.status, case.row.error) = (CaseStatus::Stopped, Some(why));
        }
        Ok(())
    }

    /// The step to go to. Without one it stays, with the error.
    fn failed(
        &mut self,
        case: &mut Live,
        step: &Step,
        error: &anyhow::Error,
        before: Option<String>,
    ) -> Option<String> {
        let words = storable(&format!("{error:#}"));
        if before.as_ref() != Some(&words) {
            case.note(self.now, format!("failed: {words}"), None);
        }
        let Some(next) = step.on_failed.clone().filter(|_| !error.is::<Undecided>()) else {
            (case.row.status, case.row.error) = (CaseStatus::Active, Some(words));
            return None;
        };
        let other = if error.is::<ExpressionError>() { "expression-error" } else { "step-failed" };
        let cause = error.downcast_ref::<Failure>().map_or(other, |failure| failure.cause.as_str());
        // Data that is at its limit goes on without it.
        case.add(Map::from_iter([("failure".into(), json!({ "step": step.name, "cause": cause, "error": words }))]))
            .ok();
        self.give_up_task(case, &format!("went on to {next}"));
        Some(next)
    }

    async fn look(&mut self, case: &mut Live, step: &Step) -> Result<End> {
        if case.row.progress.waiting == Waiting::Turn {
            if !step.when.as_ref().map_or(Ok(true), |when| when.holds(&case.scope(self.office.config.timezone)))? {
                return Ok(End::LeftOut);
            }
            case.has_moved |= case.row.progress.reached.insert(step.name.clone());
            if let Some(end) = self.begin_step(case, step).await? {
                return Ok(end);
            }
        }
        case.row.status =
            if let Waiting::Task(_) = case.row.progress.waiting { CaseStatus::Active } else { CaseStatus::PendingWait };
        match (case.row.progress.waiting.clone(), &step.does) {
            (Waiting::Task(Some(record)), _) => self.look_at_task(case, record),
            (Waiting::Time(time), _) if time <= self.now => Ok(End::Done("waited".into())),
            (Waiting::Case(other), does) => self.look_at_case(case, other, does).await,
            (Waiting::Person(clocks), Does::Assign(assign)) => self.escalate(case, assign, clocks).await,
            _ => Ok(End::Waits),
        }
    }

    /// `None` if the case now waits for something, which may have come already.
    async fn begin_step(&mut self, case: &mut Live, step: &Step) -> Result<Option<End>> {
        let (zone, now) = (self.office.config.timezone, self.now);
        case.row.progress.waiting = match &step.does {
            Does::Run(queue) => {
                self.queue(case, queue, RecordKind::Task, &case.body.data).map(|()| Waiting::Task(None))?
            }
            Does::Wait(span) => Waiting::Time(span.after(now, None, zone)),
            Does::WaitUntil(time) => {
                let value = time.value(&case.scope(zone))?;
                Waiting::Time(
                    value
                        .as_str()
                        .and_then(|text| Time::typed(text, now, zone).ok())
                        .ok_or_else(|| time.error("its value is not a time"))?,
                )
            }
            Does::WaitFor(Awaited { case: other, .. }) => {
                let value = other.value(&case.scope(zone))?;
                Waiting::Case(
                    value
                        .as_str()
                        .and_then(|text| text.parse().ok())
                        .ok_or_else(|| other.error("its value is not a case's id"))?,
                )
            }
            Does::Assign(assign) => Waiting::Person(self.clocks(&assign.level, None)),
            Does::Open { kind, name, data, parallel } => {
                let data = data.as_ref().map_or(Ok(case.body.data.clone()), |data| data.value(&case.scope(zone)))?;
                let subcase = self.open_subcase(case, *kind, name, data).await?;
                if *parallel {
                    case.keep_result(json!({ "case": subcase }))?;
                    return Ok(Some(End::Done(format!("opened {subcase}"))));
                }
                Waiting::Case(subcase)
            }
            Does::Set(values) => {
                let scope = case.scope(zone);
                let fields = values.iter().map(|(name, value)| Ok((name.clone(), value.value(&scope)?)));
                case.add(fields.collect::<Result<_, ExpressionError>>()?)?;
                return Ok(Some(End::Done("set".into())));
            }
            Does::Resolve(outcome) => {
                self.resolve(case, outcome, None);
                return Ok(Some(End::Waits));
            }
            Does::Jump => return Ok(Some(End::Done("went on".into()))),
        };
        Ok(None)
    }

    fn look_at_task(&mut self, case: &mut Live, record: RecordId) -> Result<End> {
        let (ticket, result) = self.tasks.get(&record).with_context(|| format!("record {record} is gone"))?;
        let why = ticket.error.iter().chain(&ticket.note).next().map_or("no reason is given", String::as_str);
        match ticket.state {
            State::Completed | State::Skipped => {
                case.keep_result(serde_json::from_str(result.as_deref().unwrap_or("null")).map_err(bad_data)?)?;
                Ok(End::Done(format!("record {record} was {}", ticket.state)))
            }
            State::Investigate => Err(Undecided(format!(
                "record {record} is to be investigated: {}",
                ticket.note.as_deref().unwrap_or(why)
            ))
            .into()),
            State::Failed | State::Dismissed | State::Cancelled => {
                let cause = ticket.cause.as_ref().map_or("step-failed", |cause| cause.as_str());
                Err(Failure::new(cause, format!("record {record} is {}: {why}", ticket.state)).into())
            }
            _ => Ok(End::Waits),
        }
    }

    async fn look_at_case(&mut self, case: &mut Live, other: CaseId, does: &Does) -> Result<End> {
        anyhow::ensure!(other != case.row.id, "it would wait for itself");
        let wanted = if let Does::WaitFor(Awaited { step, .. }) = does { step.as_ref() } else { None };
        let (has_reached, ended) = self.standing(other, wanted).await?;
        match (wanted, ended) {
            (Some(step), _) if has_reached => Ok(End::Done(format!("{other} reached {step}"))),
            (Some(step), Some(_)) => anyhow::bail!("{other} ended without reaching {step}"),
            (_, None) => Ok(End::Waits),
            (None, Some(Ending { result, failure })) => {
                case.keep_result(result)?;
                match failure.filter(|_| matches!(does, Does::Open { .. })) {
                    Some(why) => Err(Failure::new("subcase-failed", why).into()),
                    None => Ok(End::Done(format!("{other} ended"))),
                }
            }
        }
    }

    /// Whether it has reached the step, and how it has ended.
    async fn standing(&mut self, id: CaseId, step: Option<&String>) -> Result<(bool, Option<Ending>)> {
        let of =
            |row: &Row, body: &Body| (step.is_some_and(|step| row.progress.reached.contains(step)), ending(row, body));
        if let Some(other) = self.cases.get(&id) {
            return Ok(of(&other.row, &other.body));
        } else if id.kind != CaseKind::User {
            let other = AnyCase::read(self.tx, id).await?;
            return Ok((false, self.office.others.of(id.kind)?.ending(self.tx, other).await?));
        }
        let (row, Json(body)) =
            places::load(self.tx, [id]).await?.pop().with_context(|| format!("there is no case {id}"))?;
        Ok(of(&row, &body))
    }
}
