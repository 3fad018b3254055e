//! Carrying a confirmed plan out. What may have changed since the plan was made is checked again, under lock.

use anyhow::Result;

use super::{OnProgress, Service};
use crate::{
    engine::{Txn, cases::AnyCase, schedules, stops, throttle},
    ingest, jobs,
    model::{CaseAction, CaseId, CaseKind, Done, Intent, Plan, Status, Switch, storable},
    visa,
};

impl Service {
    pub async fn perform(&self, plan: Plan, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Done> {
        self.permit()?;
        let reason = reason.map(storable).filter(|reason| !reason.is_empty());
        let (reason, user) = (reason.as_deref(), self.session.user.as_str());
        let begin = || Txn::begin(&self.db);
        let mut tx;
        let (action, target, message, case) = match &plan.intent {
            Intent::Retry(..)
            | Intent::Hold(_)
            | Intent::Dismiss(_)
            | Intent::Case(CaseId { kind: CaseKind::Job, .. }, CaseAction::Retry) => {
                return self.order(&plan, reason, progress).await;
            }
            Intent::Stop(switch) => {
                tx = begin().await?;
                let stopped = stops::stop(&mut tx, switch, user, reason).await?;
                let message =
                    if stopped { format!("Stopped {switch}") } else { format!("The {switch} was already stopped") };
                (format!("{} stop", switch.noun()), switch.name().into(), message, None)
            }
            Intent::Reactivate(switch) => {
                tx = begin().await?;
                let mut changed = stops::reactivate(&mut tx, switch).await?;
                if let Switch::Queue(queue) = switch {
                    changed |= throttle::close_breaker(&mut tx, queue).await?;
                }
                let message =
                    if changed { format!("Reactivated {switch}") } else { format!("The {switch} was not stopped") };
                (format!("{} reactivate", switch.noun()), switch.name().into(), message, None)
            }
            Intent::RunSchedule(name) => {
                tx = begin().await?;
                schedules::request_run(&mut tx, name, &self.timing(name)?, user).await?;
                ("schedule run".into(), name.to_string(), format!("Asked for a run of {name}"), None)
            }
            Intent::Case(case, action) => {
                tx = begin().await?;
                (
                    format!("case {action}"),
                    case.to_string(),
                    self.act_on_case(&mut tx, *case, *action, &[], reason).await?,
                    Some(*case),
                )
            }
            Intent::FinaliseJob { case, delete } => {
                tx = begin().await?;
                (
                    "case finalise".into(),
                    case.to_string(),
                    self.act_on_case(&mut tx, *case, CaseAction::Finalise, delete, reason).await?,
                    Some(*case),
                )
            }
            Intent::CreateJob { job, form, start } => {
                let prepared = jobs::prepare(&self.groups, job, form).await?;
                tx = begin().await?;
                let case = jobs::create(&mut tx, prepared, *start, user).await?;
                let status = AnyCase::read(&mut tx, case).await?.status;
                ("job create".into(), case.to_string(), format!("Created {case} of {job}; it is {status}"), Some(case))
            }
            Intent::ChangeJob { case, job, form } => {
                let prepared = jobs::prepare_change(&self.db, &self.groups, *case, job.as_deref(), form).await?;
                let message = format!("Changed {case}: {}", prepared.describe().join("; "));
                tx = begin().await?;
                AnyCase::lock(&mut tx, *case).await?.allowing(CaseAction::Change)?;
                jobs::change(&mut tx, *case, prepared).await?;
                ("case change".into(), case.to_string(), message, Some(*case))
            }
            Intent::Act { dispute, action } => {
                tx = begin().await?;
                let line = visa::act(&mut tx, &self.config, &self.tables, *dispute, action, user).await?;
                let target = format!("{} dispute {}", dispute.role, dispute.visa_case_number);
                let message = format!("{}: {target} is now at {}", line.action, line.to);
                ("dispute act".into(), target, message, None)
            }
        };
        self.commit_audited(tx, &action, &target, reason, &message).await?;
        Ok(Done { message, case, ..Done::default() })
    }

    async fn act_on_case(
        &self,
        tx: &mut Txn,
        id: CaseId,
        action: CaseAction,
        delete: &[Status],
        reason: Option<&str>,
    ) -> Result<String> {
        // Ingestion takes its locks in an order of its own.
        if id.kind != CaseKind::Ingest {
            AnyCase::lock(tx, id).await?.allowing(action)?;
        }
        let mut others = String::new();
        match id.kind {
            CaseKind::Job => return jobs::act(tx, &self.config, id, action, delete, &self.session.user, reason).await,
            CaseKind::Visa if action == CaseAction::Retry => {
                let alike = visa::case::failed_alike(tx, &self.config, id).await?;
                for id in [id].into_iter().chain(alike.iter().copied()) {
                    visa::case::act(tx, &self.config, id, action).await?;
                }
                others = alike.iter().map(|id| format!(", {id}")).collect();
            }
            CaseKind::Visa => visa::case::act(tx, &self.config, id, action).await?,
            CaseKind::Ingest => ingest::act(tx, id, action).await?,
        }
        let is = if others.is_empty() { "is" } else { "are" };
        Ok(format!("{id}{others} {is} now {}", AnyCase::read(tx, id).await?.status))
    }
}
