//! Turning an intent into a plan that an operator can confirm. Nothing changes here.

use anyhow::{Result, bail, ensure};

use super::Service;
use crate::{
    engine::cases::AnyCase,
    ingest, jobs,
    model::{CaseAction, CaseId, CaseKind, DryRun, Intent, JobStart, Plan, Status, Switch, counted},
    store::Tx,
    visa,
};

impl Service {
    pub async fn prepare(&self, intent: Intent) -> Result<Plan> {
        self.permit()?;
        let (title, details, warnings) = match &intent {
            Intent::Retry(..) | Intent::Hold(_) | Intent::Dismiss(_) => return self.plan_order(intent).await,
            Intent::Case(case @ CaseId { kind: CaseKind::Job, .. }, CaseAction::Retry) => {
                allow(&mut self.db.read().await?, *case, CaseAction::Retry).await?;
                return self.plan_order(intent).await;
            }
            Intent::Stop(switch) => {
                (format!("Stop {switch}"), vec![self.describe_switch(switch, true).await?], Vec::new())
            }
            Intent::Reactivate(switch) => {
                (format!("Reactivate {switch}"), vec![self.describe_switch(switch, false).await?], Vec::new())
            }
            Intent::RunSchedule(name) => {
                let detail =
                    format!("It runs as soon as its last run has ended. Its timing stays: {}.", self.timing(name)?);
                (format!("Run {name} now"), vec![detail], Vec::new())
            }
            Intent::Case(case, action) => self.describe_case(*case, *action, &[]).await?,
            Intent::FinaliseJob { case, delete } => self.describe_case(*case, CaseAction::Finalise, delete).await?,
            Intent::CreateJob { job, form, start } => {
                let verb = match start {
                    JobStart::Draft => "Draft",
                    JobStart::Pending => "Create",
                    JobStart::Active => "Create and activate",
                };
                (
                    format!("{verb} a case of {job}"),
                    jobs::prepare(&self.groups, job, form).await?.describe(),
                    Vec::new(),
                )
            }
            Intent::ChangeJob { case, job, form } => {
                allow(&mut self.db.read().await?, *case, CaseAction::Change).await?;
                let prepared = jobs::prepare_change(&self.db, &self.groups, *case, job.as_deref(), form).await?;
                (format!("Change {case}"), prepared.describe(), Vec::new())
            }
            Intent::Act { dispute, action } => {
                let detail = format!(
                    "It is at {}. This records what was done at Visa, and sends nothing.",
                    self.dispute(*dispute).await?.dispute.assignment
                );
                (format!("{action} on {} dispute {}", dispute.role, dispute.visa_case_number), vec![detail], Vec::new())
            }
        };
        Ok(Plan { intent, title, details, warnings, records: Vec::new() })
    }

    pub async fn dry_run(&self, intent: Intent) -> Result<DryRun> {
        let prepared = match &intent {
            Intent::CreateJob { job, form, .. } => jobs::prepare(&self.groups, job, form).await?,
            Intent::ChangeJob { case, job, form } => {
                jobs::prepare_change(&self.db, &self.groups, *case, job.as_deref(), form).await?
            }
            _ => return self.forecast(intent).await,
        };
        // It runs the job's statement, if only to roll it back.
        self.permit()?;
        jobs::dry_run(&self.groups, prepared).await
    }

    async fn describe_switch(&self, switch: &Switch, stopping: bool) -> Result<String> {
        let (when_stopped, when_active) = match switch {
            Switch::Queue(name) => {
                let queues = self.queues(&mut self.db.read().await?).await?;
                let Some(queue) = queues.iter().find(|queue| queue.name == *name) else {
                    bail!("there is no queue {name}; `batchq queue list` shows the queues")
                };
                let waiting = counted(queue.waiting, "waiting record");
                (
                    format!("No node takes its {waiting} or any new one. Those that are running finish."),
                    format!("Work on its {waiting} goes on."),
                )
            }
            Switch::Schedule(name) => {
                self.timing(name)?;
                (
                    "It fires on no node. A run that has begun finishes.".into(),
                    "Slots that have passed fold into one catch-up run.".into(),
                )
            }
            Switch::Listener(name) => {
                ensure!(
                    self.config.listeners.contains_key(name),
                    "there is no listener {name}; `batchq listener list` shows the listeners"
                );
                ("Files that arrive stay in its folder.".into(), "It takes up the files in its folder.".into())
            }
        };
        Ok(if stopping { when_stopped } else { when_active })
    }

    async fn describe_case(
        &self,
        id: CaseId,
        action: CaseAction,
        delete: &[Status],
    ) -> Result<(String, Vec<String>, Vec<String>)> {
        let mut tx = self.db.read().await?;
        let case = allow(&mut tx, id, action).await?;
        let (details, warnings) = match (id.kind, action) {
            (CaseKind::Job, _) => jobs::describe(&mut tx, &self.config, id, action, delete).await?,
            (CaseKind::Ingest, _) => (Vec::new(), ingest::warnings(&mut tx, &self.config, id, action).await?),
            (CaseKind::Visa, CaseAction::Stop | CaseAction::Cancel) => {
                (vec!["Its reading ends. What it has saved is still marked and queued.".into()], Vec::new())
            }
            (CaseKind::Visa, _) => {
                let mut details =
                    vec!["It reads what it has not read, then marks and queues what it has saved.".into()];
                if let (CaseAction::Retry, alike @ 1..) =
                    (action, visa::case::failed_alike(&mut tx, &self.config, id).await?.len())
                {
                    details
                        .push(format!("Retried with it: {} that failed alike.", counted(alike as i64, "other read")));
                }
                (details, Vec::new())
            }
        };
        let verb = action.to_string();
        Ok((format!("{}{} {id} ({})", verb[..1].to_uppercase(), &verb[1..], case.name), details, warnings))
    }
}

async fn allow(tx: &mut Tx, id: CaseId, action: CaseAction) -> Result<AnyCase> {
    AnyCase::read(tx, id).await?.allowing(action)
}
