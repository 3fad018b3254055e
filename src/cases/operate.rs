//! Stop, reactivate, retry, run now and cancel.

use anyhow::{Result, bail};

use super::{
    case::LoadedCase,
    context::UserCases,
    retry,
    session::CaseSession,
    stored::{Clocks, Waiting},
};
use crate::{
    config::Does,
    engine::{CaseRequest, cluster::stops},
    model::{CaseAction, CaseStatus},
    store::Tx,
};

/// The details and the warnings of the confirmation, unless the action makes no sense now.
pub async fn describe(
    tx: &mut Tx,
    context: &UserCases,
    case: &LoadedCase,
    request: &CaseRequest<'_>,
) -> Result<(Vec<String>, Vec<String>)> {
    let progress = &case.row.progress;
    let details = match (request.action, &progress.waiting) {
        (CaseAction::Retry, _) => {
            return Ok(retry::plan(tx, context, case, request.anyway).await?.describe(&progress.step));
        }
        (CaseAction::Stop, _) => {
            vec!["It stays at its step, and takes no action. A record or subcase that it has started goes on.".into()]
        }
        (CaseAction::Cancel, _) => {
            let records = "What is done stays done. A running record may finish; no other attempt starts.";
            let subcases =
                "Its subcases are cancelled. One that is between two effects first goes on to its next wait.";
            [records].into_iter().chain(progress.has_subcases.then_some(subcases)).map(Into::into).collect()
        }
        (
            CaseAction::RunNow,
            Waiting::Time(_) | Waiting::Event(Some(_)) | Waiting::Person(Clocks { passed: None, .. }),
        ) => {
            vec![format!("Its wait at {} ends now.", progress.step)]
        }
        (CaseAction::RunNow, _) => bail!("{} is not in a timed wait", case.row.id),
        _ => vec!["It goes on from its step, with whatever has happened meanwhile.".into()],
    };
    Ok((details, Vec::new()))
}

impl CaseSession<'_> {
    pub async fn operate(&mut self, case: &mut LoadedCase, request: &CaseRequest<'_>) -> Result<()> {
        let &CaseRequest { action, anyway, by, reason, .. } = request;
        case.row.clone().allowing(action)?;
        describe(self.tx, self.context, case, request).await?;
        if action == CaseAction::Stop {
            stops::stop(self.tx, case.row.id, by, reason).await?;
            case.note(self.now, "stopped", Some(by));
            case.row.status = CaseStatus::Stopped;
            return Ok(());
        }
        stops::reactivate(self.tx, case.row.id).await?;
        case.row.status = CaseStatus::Active;
        match action {
            CaseAction::Cancel => self.resolve(case, "cancelled", Some(by)),
            CaseAction::Retry => {
                let retry = retry::plan(self.tx, self.context, case, anyway).await?;
                self.retry(case, retry, by).await?;
            }
            CaseAction::RunNow => {
                let now = Some(self.now);
                case.row.progress.waiting = match case.step().map(|step| &step.does) {
                    Some(Does::Assign(assign)) => {
                        Waiting::Person(case.clocks(&self.context.config, assign, case.wait_began(), now)?)
                    }
                    Some(Does::Await(_)) => Waiting::Event(now),
                    _ => Waiting::Time(self.now),
                };
                case.row.progress.counted_from = None;
                case.note(self.now, "hurried", Some(by));
            }
            _ => case.note(self.now, "reactivated", Some(by)),
        }
        self.advance(case).await
    }
}
