//! Everything that an operator changes.
//!
//! An action is an [`Intent`]. Its file here has its command, its plan, and its performing with the audit line. A plan
//! says what would be touched, and changes nothing. Permission and approval are asked here, once.

mod add;
mod alert;
mod approval;
mod bulk;
mod cancel;
mod case;
mod case_change;
mod case_choice;
mod choice;
mod command;
mod context;
mod dispute;
mod each;
mod edit;
pub mod erase;
mod flow;
mod job;
mod lines;
mod rejects;
mod reload;
mod replay;
mod requeue;
mod rotate_key;
mod run_schedule;
mod switch;
mod switch_all;
mod tune;
mod user_case;
mod version;
mod work;

use anyhow::{Result, bail, ensure};
use futures_util::{FutureExt, future::BoxFuture};

use self::context::{ActionContext, Actor};
use super::Service;
use crate::{
    engine::records::{bulk::BulkAction, requeues::RequeueChange},
    model::{CaseAction, Done, DryRun, Guarded, Intent, Plan, storable},
    store::acting,
};

pub use self::{
    add::Addition,
    command::{ActionCall, ActionCommand},
    context::OnProgress,
};

/// In the order of `--help`.
pub fn commands() -> Vec<ActionCommand> {
    let lists = [
        alert::commands(),
        approval::commands(),
        user_case::commands(),
        case::commands(),
        case_change::commands(),
        job::commands(),
        rejects::commands(),
        bulk::commands(),
        replay::commands(),
        edit::commands(),
        cancel::commands(),
        requeue::commands(),
        rotate_key::commands(),
        run_schedule::commands(),
        switch::commands(),
        tune::commands(),
    ];
    lists.into_iter().flatten().collect()
}

fn plan(service: &Service, intent: Intent) -> BoxFuture<'_, Result<Plan>> {
    let plan = Plan::new(intent.clone(), service.db.now());
    match intent {
        Intent::Stop(switch) => switch::plan_stop(service, plan, switch).boxed(),
        Intent::Reactivate(switch) => switch::plan_reactivate(service, plan, switch).boxed(),
        Intent::StopAll(all) => switch_all::plan_stop(service, plan, all).boxed(),
        Intent::ReactivateAll(all) => switch_all::plan_reactivate(service, plan, all).boxed(),
        Intent::RunSchedule(name, day) => run_schedule::plan(service, plan, name, day).boxed(),
        Intent::Case(job, CaseAction::Retry) if job.tracker().is_some() => bulk::plan_job(service, plan, job).boxed(),
        Intent::Case(case, action) => case::plan(service, plan, case, action).boxed(),
        Intent::RetryAnyway(case) => case::plan(service, plan, case, CaseAction::Retry).boxed(),
        Intent::FinaliseJob { case, .. } => case::plan(service, plan, case, CaseAction::Finalise).boxed(),
        Intent::OpenCase(opening) => user_case::plan_open(service, plan, opening).boxed(),
        Intent::TakeAction(act) => user_case::plan_act(service, plan, act).boxed(),
        Intent::ChangeCases(choice, change) => case_change::plan(service, plan, choice, change).boxed(),
        Intent::Replay(choice, form, _) => replay::plan(service, plan, choice, form).boxed(),
        Intent::RunFlow { name, set } => flow::plan(service, plan, name, set).boxed(),
        Intent::CreateJob { job, form, start } => job::plan_create(service, plan, job, form, start).boxed(),
        Intent::ChangeJob { case, job, form } => job::plan_change(service, plan, case, job, form).boxed(),
        Intent::Retry(choice, _) => bulk::plan(service, plan, BulkAction::Retry, choice).boxed(),
        Intent::Hold(choice) => bulk::plan(service, plan, BulkAction::Hold, choice).boxed(),
        Intent::Dismiss(choice) => bulk::plan(service, plan, BulkAction::Dismiss, choice).boxed(),
        Intent::RunNow(choice) => bulk::plan(service, plan, BulkAction::RunNow, choice).boxed(),
        Intent::Act { dispute, action } => dispute::plan_act(service, plan, dispute, action).boxed(),
        Intent::Undo(dispute) => dispute::plan_undo(service, plan, dispute).boxed(),
        Intent::Edit(record, payload, opened) => edit::plan(service, plan, record, payload, opened).boxed(),
        Intent::CancelRecords(ids) => cancel::plan(service, plan, ids).boxed(),
        Intent::CancelRequeue(id) => requeue::plan(service, plan, id, RequeueChange::Cancel).boxed(),
        Intent::HurryRequeue(id) => requeue::plan(service, plan, id, RequeueChange::Hurry).boxed(),
        Intent::Acknowledge(ids) => alert::plan(service, plan, ids, None).boxed(),
        Intent::Snooze(ids, time) => alert::plan(service, plan, ids, Some(time)).boxed(),
        Intent::Take(subjects) | Intent::GiveBack(subjects) => work::plan_owner(service, plan, subjects).boxed(),
        Intent::Note(subjects) => work::plan_note(plan, subjects).boxed(),
        Intent::ShiftNote => work::plan_shift_note(plan).boxed(),
        Intent::Tune(of, form) => tune::plan(service, plan, of, form).boxed(),
        Intent::ImportDisputes(file) => dispute::plan_import(service, plan, file).boxed(),
        Intent::MendRow(case, line, row) => rejects::plan_mend(service, plan, case, line, row).boxed(),
        Intent::Approve(id) => approval::plan_approve(service, plan, id).boxed(),
        Intent::Reject(id) => approval::plan_reject(service, plan, id).boxed(),
        Intent::Each(intents) => each::plan(service, plan, intents).boxed(),
        Intent::Erase(value) => erase::plan(service, plan, value).boxed(),
        Intent::RotateKey => rotate_key::plan(service, plan).boxed(),
        Intent::Reload => reload::plan(service, plan).boxed(),
        Intent::ExportRejects(case, folder) => rejects::plan(plan, case, folder).boxed(),
    }
}

/// Carries out a plan that has its permission, and its approval if it needs one.
fn perform(context: ActionContext<'_>) -> BoxFuture<'_, Result<Done>> {
    match context.plan.intent.clone() {
        Intent::Stop(switch) => switch::stop(context, switch).boxed(),
        Intent::Reactivate(switch) => switch::reactivate(context, switch).boxed(),
        Intent::StopAll(all) => switch_all::stop(context, all).boxed(),
        Intent::ReactivateAll(all) => switch_all::reactivate(context, all).boxed(),
        Intent::RunSchedule(name, day) => run_schedule::perform(context, name, day).boxed(),
        Intent::Case(job, CaseAction::Retry) if job.tracker().is_some() => {
            bulk::perform(context, BulkAction::Retry).boxed()
        }
        Intent::Case(case, action) => case::perform(context, case, action).boxed(),
        Intent::RetryAnyway(case) => case::perform(context, case, CaseAction::Retry).boxed(),
        Intent::FinaliseJob { case, .. } => case::perform(context, case, CaseAction::Finalise).boxed(),
        Intent::OpenCase(opening) => user_case::open(context, opening).boxed(),
        Intent::TakeAction(act) => user_case::act(context, act).boxed(),
        Intent::ChangeCases(choice, change) => case_change::perform(context, choice, change).boxed(),
        Intent::Replay(..) => bulk::perform(context, BulkAction::Replay).boxed(),
        Intent::RunFlow { name, set } => flow::perform(context, name, set).boxed(),
        Intent::CreateJob { job, form, start } => job::create(context, job, form, start).boxed(),
        Intent::ChangeJob { case, job, form } => job::change(context, case, job, form).boxed(),
        Intent::Retry(..) => bulk::perform(context, BulkAction::Retry).boxed(),
        Intent::Hold(_) => bulk::perform(context, BulkAction::Hold).boxed(),
        Intent::Dismiss(_) => bulk::perform(context, BulkAction::Dismiss).boxed(),
        Intent::RunNow(_) => bulk::perform(context, BulkAction::RunNow).boxed(),
        Intent::Act { dispute, action } => dispute::act(context, dispute, action).boxed(),
        Intent::Undo(dispute) => dispute::undo(context, dispute).boxed(),
        Intent::Edit(record, payload, _) => edit::perform(context, record, payload).boxed(),
        Intent::CancelRecords(_) => cancel::perform(context).boxed(),
        Intent::CancelRequeue(id) => requeue::perform(context, id, RequeueChange::Cancel).boxed(),
        Intent::HurryRequeue(id) => requeue::perform(context, id, RequeueChange::Hurry).boxed(),
        Intent::Acknowledge(ids) => alert::perform(context, ids, None).boxed(),
        Intent::Snooze(ids, time) => alert::perform(context, ids, Some(time)).boxed(),
        Intent::Take(subjects) | Intent::GiveBack(subjects) => work::set_owner(context, subjects).boxed(),
        Intent::Note(subjects) => work::note(context, subjects).boxed(),
        Intent::ShiftNote => work::shift_note(context).boxed(),
        Intent::Tune(of, form) => tune::perform(context, of, form).boxed(),
        Intent::ImportDisputes(file) => dispute::import(context, file).boxed(),
        Intent::MendRow(case, line, row) => rejects::mend(context, case, line, row).boxed(),
        Intent::Approve(id) => approval::approve(context, id).boxed(),
        Intent::Reject(id) => approval::reject(context, id).boxed(),
        Intent::Each(_) => each::perform(context).boxed(),
        Intent::Erase(value) => erase::perform(context, value).boxed(),
        Intent::RotateKey => rotate_key::perform(context).boxed(),
        Intent::Reload => reload::perform(context).boxed(),
        Intent::ExportRejects(case, folder) => rejects::perform(context, case, folder).boxed(),
    }
}

fn dry_run(service: &Service, intent: Intent) -> Result<BoxFuture<'_, Result<DryRun>>> {
    Ok(match intent {
        Intent::Retry(..) => bulk::dry_run(service, intent).boxed(),
        Intent::RunFlow { name, set } => flow::dry_run(service, name, set).boxed(),
        Intent::CreateJob { job, form, .. } => job::try_create(service, job, form).boxed(),
        Intent::ChangeJob { case, job, form } => job::try_change(service, case, job, form).boxed(),
        _ => bail!("only a retry, a new job or a flow has a dry run"),
    })
}

const WAITS: &str = "It will wait for a second operator's approval.";

impl Service {
    pub async fn prepare(&self, intent: Intent) -> Result<Plan> {
        self.permit()?;
        let mut plan = plan(self, intent).await?;
        self.warn_of_approval(&mut plan);
        Ok(plan)
    }

    fn warn_of_approval(&self, plan: &mut Plan) {
        plan.warnings.extend(self.needs_approval(plan).then(|| WAITS.into()));
    }

    pub async fn dry_run(&self, intent: Intent) -> Result<DryRun> {
        acting(dry_run(self, intent)?).await
    }

    /// How many records a job would take if it began now. It runs the job's select, so it is no part of a plan.
    pub async fn count_selected(&self, intent: Intent) -> Result<i64> {
        self.permit()?;
        acting(job::count(self, intent)).await
    }

    pub async fn perform(&self, mut plan: Plan, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Done> {
        let actor = self.actor(reason)?;
        if actor.reason.is_none() {
            ensure!(!plan.does(Guarded::Dismiss), "dismissing needs a reason; give one, as with --reason");
            ensure!(!plan.does(Guarded::Resolve), "a final move needs a reason; give one, as with --reason");
        }
        plan.warnings.retain(|warning| warning != WAITS);
        if self.needs_approval(&plan) {
            return acting(approval::propose(self, &actor, &plan)).await;
        }
        let reason = actor.reason.as_deref();
        let context = ActionContext { service: self, plan: &plan, by: &actor.by, reason, progress, token: None };
        acting(perform(context)).await
    }

    /// Fails unless this session may act.
    pub(super) fn actor(&self, reason: Option<&str>) -> Result<Actor> {
        self.permit()?;
        let reason = reason.map(storable).filter(|reason| !reason.is_empty());
        Ok(Actor { by: self.session.user.clone(), reason })
    }
}
