//! Everything that an operator changes, a file for each. Permission is asked here, once.

mod action;
mod add;
mod case;
mod choice;
mod dispute;
mod flow;
mod import;
mod job;
mod order;
mod rejects;
mod reload;
mod repair;
mod run_schedule;
mod switch;
mod switch_all;
mod user_case;

use anyhow::Result;

use self::action::{Action, Deed, Proposal};
pub use self::{
    action::OnProgress,
    add::{Add, Addition, Payloads},
    flow::RunOne,
    import::Import,
    repair::Repair,
};
use super::Service;
use crate::{
    engine::orders::Action as Ordered,
    model::{CaseAction, Done, DryRun, Intent, Plan, storable},
};

fn action_for(intent: &Intent) -> Box<dyn Action<Output = Done>> {
    match intent.clone() {
        Intent::Stop(switch) => Box::new(switch::Turn { switch, off: true }),
        Intent::Reactivate(switch) => Box::new(switch::Turn { switch, off: false }),
        Intent::StopAll(all) => Box::new(switch_all::TurnAll { all, off: true }),
        Intent::ReactivateAll(all) => Box::new(switch_all::TurnAll { all, off: false }),
        Intent::RunSchedule(name, day) => Box::new(run_schedule::RunSchedule { name, day }),
        Intent::Case(case, CaseAction::Retry) if case.tracker().is_some() => Box::new(order::Order::of_case(case)),
        Intent::Case(case, action) => Box::new(case::OnCase { case, action, delete: Vec::new() }),
        Intent::FinaliseJob { case, delete } => Box::new(case::OnCase { case, action: CaseAction::Finalise, delete }),
        Intent::OpenCase { name, data } => Box::new(user_case::Open { name, data }),
        Intent::TakeAction { case, action, data } => Box::new(user_case::Take { case, action, data }),
        Intent::RunFlow { name, set } => Box::new(flow::RunFlow { name, set }),
        Intent::CreateJob { job, form, start } => Box::new(job::Create { job, form, start }),
        Intent::ChangeJob { case, job, form } => Box::new(job::Change { case, job, form }),
        Intent::Retry(choice, release) => {
            Box::new(order::Order { release, ..order::Order::new(Ordered::Retry, choice) })
        }
        Intent::Hold(choice) => Box::new(order::Order::new(Ordered::Hold, choice)),
        Intent::Dismiss(choice) => Box::new(order::Order::new(Ordered::Dismiss, choice)),
        Intent::Act { dispute, action } => Box::new(dispute::Act { dispute, action }),
        Intent::Reload => Box::new(reload::Reload),
        Intent::ExportRejects(case, folder) => Box::new(rejects::ExportRejects { case, folder }),
    }
}

impl Service {
    pub async fn prepare(&self, intent: Intent) -> Result<Plan> {
        self.permit()?;
        let Proposal { title, details, warnings, records, asks } = action_for(&intent).plan(self).await?;
        Ok(Plan { intent, title, details, warnings, records, asks })
    }

    pub async fn dry_run(&self, intent: Intent) -> Result<DryRun> {
        action_for(&intent).dry_run(self).await
    }

    pub async fn perform(&self, plan: Plan, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Done> {
        let Plan { intent, title, details, warnings, records, asks } = plan;
        self.carry_out(&*action_for(&intent), &Proposal { title, details, warnings, records, asks }, reason, progress)
            .await
    }

    /// For an action that brings its own input, and is confirmed by being asked for.
    pub async fn run<A: Action>(
        &self,
        action: &A,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<A::Output> {
        self.permit()?;
        self.carry_out(action, &action.plan(self).await?, reason, progress).await
    }

    async fn carry_out<A: Action + ?Sized>(
        &self,
        action: &A,
        proposal: &Proposal,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<A::Output> {
        self.permit()?;
        let reason = reason.map(storable).filter(|reason| !reason.is_empty());
        action.perform(self, &Deed { by: &self.session.user, reason: reason.as_deref(), progress, proposal }).await
    }
}
