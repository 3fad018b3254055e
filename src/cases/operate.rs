//! Stop, reactivate, retry, run now and cancel.

use anyhow::{Result, bail, ensure};

use super::{
    case::{Clocks, Live, Row, Waiting},
    session::Session,
};
use crate::{
    config::Does,
    engine::{CaseRequest, Ticket, stops},
    model::{CaseAction, CaseStatus, RecordId, State},
};

/// The details of the confirmation, unless the action makes no sense now.
pub fn describe(case: &Row, action: CaseAction) -> Result<String> {
    Ok(match (action, &case.progress.waiting) {
        (CaseAction::Stop, _) => {
            "It stays at its step, and takes no action. A record or subcase that it has started goes on.".into()
        }
        (CaseAction::Cancel, _) => {
            "Its open subcases are cancelled, and so is a record that has not begun. What is done stays done.".into()
        }
        (CaseAction::Retry, waiting) => {
            ensure!(case.error.is_some(), "{} has not failed, so there is nothing to retry", case.id);
            match waiting {
                Waiting::Task(Some(record)) => {
                    format!("Record {record} is requeued, and the case goes on when it is done.")
                }
                _ => format!("It does its step {} again.", case.progress.step),
            }
        }
        (CaseAction::RunNow, Waiting::Time(_) | Waiting::Person(Clocks { passed: None, .. })) => {
            format!("Its wait at {} ends now.", case.progress.step)
        }
        (CaseAction::RunNow, _) => bail!("{} is not in a timed wait", case.id),
        _ => "It goes on from its step, with whatever has happened meanwhile.".into(),
    })
}

impl Session<'_> {
    pub async fn operate(
        &mut self,
        case: &mut Live,
        &CaseRequest { action, by, reason, .. }: &CaseRequest<'_>,
    ) -> Result<()> {
        describe(&case.row.clone().allowing(action)?, action)?;
        match action {
            CaseAction::Stop => drop(stops::stop(self.tx, case.row.id, by, reason).await?),
            _ => drop(stops::reactivate(self.tx, case.row.id).await?),
        }
        let event = match (action, case.row.progress.waiting.clone(), case.step().map(|step| &step.does)) {
            (CaseAction::Cancel, ..) => {
                self.resolve(case, "cancelled", Some(by));
                return Ok(());
            }
            (CaseAction::Stop, ..) => "stopped",
            (CaseAction::RunNow, _, does) => {
                case.row.progress.waiting = match does {
                    Some(Does::Assign(assign)) => Waiting::Person(self.clocks(&assign.level, Some(self.now))),
                    _ => Waiting::Time(self.now),
                };
                "hurried"
            }
            (CaseAction::Retry, Waiting::Task(Some(record)), _) if self.requeue(record).await? => "retried",
            (CaseAction::Retry, Waiting::Task(_) | Waiting::Case(_), _) => {
                case.row.progress.waiting = Waiting::Turn;
                "retried"
            }
            (CaseAction::Retry, ..) => "retried",
            _ => "reactivated",
        };
        case.note(self.now, event, Some(by));
        case.row.status = if action == CaseAction::Stop { CaseStatus::Stopped } else { CaseStatus::Active };
        self.advance(case).await
    }

    /// It keeps its id, which other systems know it by. False if it is gone, or did its work.
    async fn requeue(&mut self, record: RecordId) -> Result<bool> {
        let found = self.tx.lock_tickets(Ticket::by_ids([record])).await?.pop();
        let Some(mut ticket) = found.filter(|ticket| !matches!(ticket.state, State::Completed | State::Skipped)) else {
            return Ok(false);
        };
        if !ticket.state.is_unfinished() {
            (ticket.state, ticket.run_at, ticket.tries, ticket.crashes) = (State::Blocked, Some(self.now), 0, 0);
            (ticket.cause, ticket.error, ticket.note) = (None, None, None);
            self.tx.save(vec![ticket.clone()]).await?;
        }
        self.tasks.insert(record, (ticket, None));
        Ok(true)
    }
}
