//! Everything that an operator changes, a file for each. Permission is asked here, once.

mod action;
mod add;
mod alert;
mod approval;
mod cancel;
mod case;
mod choice;
mod dispute;
mod each;
mod edit;
mod erase;
mod flow;
mod import;
mod job;
mod lines;
mod order;
mod rejects;
mod reload;
mod repair;
mod requeue;
mod rotate_key;
mod run_schedule;
mod switch;
mod switch_all;
mod user_case;
mod version;
mod work;

use anyhow::Result;

use self::action::{Action, Deed, Proposal};
use super::Service;
use crate::{
    engine::{orders::Action as Ordered, requeues::Change},
    model::{Basis, CaseAction, Done, DryRun, Intent, Plan, storable},
    store::acting,
};

pub use self::{
    action::OnProgress,
    add::{Add, Addition, Payloads},
    erase::Erase,
    flow::RunOne,
    import::Import,
    repair::Repair,
};

fn action_for(intent: &Intent) -> Box<dyn action::AnyAction> {
    match intent.clone() {
        Intent::Stop(switch) => Box::new(switch::Turn { switch, off: true }),
        Intent::Reactivate(switch) => Box::new(switch::Turn { switch, off: false }),
        Intent::StopAll(all) => Box::new(switch_all::TurnAll { all, off: true }),
        Intent::ReactivateAll(all) => Box::new(switch_all::TurnAll { all, off: false }),
        Intent::RunSchedule(name, day) => Box::new(run_schedule::RunSchedule { name, day }),
        Intent::Case(case, CaseAction::Retry) if case.tracker().is_some() => Box::new(order::Order::of_case(case)),
        Intent::Case(case, action) => Box::new(case::OnCase::new(case, action)),
        Intent::RetryAnyway(case) => {
            Box::new(case::OnCase { anyway: true, ..case::OnCase::new(case, CaseAction::Retry) })
        }
        Intent::FinaliseJob { case, delete } => {
            Box::new(case::OnCase { delete, ..case::OnCase::new(case, CaseAction::Finalise) })
        }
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
        Intent::Undo(dispute) => Box::new(dispute::Undo(dispute)),
        Intent::Edit(record, payload) => Box::new(edit::Edit { record, payload }),
        Intent::CancelRecords(ids) => Box::new(cancel::Cancel(ids)),
        Intent::RunNow(choice) => Box::new(order::Order::new(Ordered::RunNow, choice)),
        Intent::CancelRequeue(id) => Box::new(requeue::ChangeRequeue(id, Change::Cancel)),
        Intent::HurryRequeue(id) => Box::new(requeue::ChangeRequeue(id, Change::Hurry)),
        Intent::Acknowledge(ids) => Box::new(alert::Accept { ids, snooze: None }),
        Intent::Snooze(ids, time) => Box::new(alert::Accept { ids, snooze: Some(time) }),
        Intent::Take(topics) => Box::new(work::Take { topics, gives_back: false }),
        Intent::GiveBack(topics) => Box::new(work::Take { topics, gives_back: true }),
        Intent::Note(topics) => Box::new(work::AddNote(topics)),
        Intent::Approve(id) => Box::new(approval::Approve(id)),
        Intent::Reject(id) => Box::new(approval::Refuse(id)),
        Intent::Each(intents) => Box::new(each::Each(intents)),
        Intent::Erase(value) => Box::new(Erase(value)),
        Intent::RotateKey => Box::new(rotate_key::RotateKey),
        Intent::Reload => Box::new(reload::Reload),
        Intent::ExportRejects(case, folder) => Box::new(rejects::ExportRejects { case, folder }),
    }
}

const WAITS: &str = "It will wait for a second operator's approval.";

fn stated(reason: Option<&str>) -> Option<String> {
    reason.map(storable).filter(|reason| !reason.is_empty())
}

impl Service {
    pub async fn prepare(&self, intent: Intent) -> Result<Plan> {
        self.permit()?;
        let mut plan = self.plan(intent).await?;
        plan.warnings.extend(self.needs_approval(&plan).then(|| WAITS.into()));
        Ok(plan)
    }

    async fn plan(&self, intent: Intent) -> Result<Plan> {
        let action = action_for(&intent);
        let mut basis = Basis { made_at: self.db.now(), versions: version::of(self, action.subjects(self)).await? };
        let Proposal { title, details, warnings, records, asks, is_final, parts, .. } = action.plan(self).await?;
        basis.versions.extend(version::of(self, version::run_by(self, &intent, &records).await?).await?);
        Ok(Plan { intent, title, details, warnings, records, asks, is_final, parts, basis })
    }

    pub async fn dry_run(&self, intent: Intent) -> Result<DryRun> {
        acting(action_for(&intent).dry_run(self)).await
    }

    pub async fn perform(&self, mut plan: Plan, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Done> {
        plan.warnings.retain(|warning| warning != WAITS);
        if self.needs_approval(&plan) {
            return self.run(&approval::Propose(plan), reason, progress).await;
        }
        self.permit()?;
        let (reason, proposal) = (stated(reason), &Proposal::default());
        self.carry_out(plan, Deed { by: &self.session.user, reason: reason.as_deref(), progress, proposal, seal: None })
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
        let (proposal, reason) = (&action.plan(self).await?, stated(reason));
        let deed = Deed { by: &self.session.user, reason: reason.as_deref(), progress, proposal, seal: None };
        acting(action.perform(self, &deed)).await
    }

    /// As part of a deed that has its permission.
    async fn carry_out(&self, plan: Plan, deed: Deed<'_>) -> Result<Done> {
        let Plan { intent, title, details, warnings, records, asks, is_final, parts, basis } = plan;
        let proposal = &Proposal { title, details, warnings, records, asks, is_final, parts, basis };
        acting(action_for(&intent).perform(self, &Deed { proposal, ..deed })).await
    }
}
