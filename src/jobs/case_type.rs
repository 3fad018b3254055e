//! Batch Jobs, as a type of case.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::{
    actions,
    case::{Job, JobCase, TrackerCounts, definition, handler, missing_group, select, shape},
    lanes::ActiveCases,
    pace::policy,
    prepare::defaults,
    resume,
    selection::{self, Selector},
    sweep, upkeep,
    view::view,
};
use crate::{
    config::Config,
    engine::{CaseRequest, CaseType, Ending, EngineTx, QueueSpec, USUAL_PAUSE, Workloads, cases::AnyCase, task_fn},
    model::*,
    outside::AccessGroups,
    rules::Shape,
    sandbox,
    store::{Lock, Tx},
};

/// So that one slow select does not hold up every other case.
const SELECTING_THREADS: usize = 2;

pub struct BatchJobs(pub Arc<AccessGroups>);

#[async_trait]
impl CaseType for BatchJobs {
    fn kind(&self) -> CaseKind {
        CaseKind::Job
    }

    fn workloads(&self) -> Workloads {
        let db = self.0.own();
        let config = self.0.config();
        let settings = config.queue(&QueueName::jobs());
        let selects = QueueSpec::of_steps(selection::queue(), SELECTING_THREADS, Arc::new(Selector(self.0.clone())));
        let trackers = [false, true].map(|immediate| QueueSpec {
            name: QueueName::jobs(),
            policy: (!immediate && !config.jobs.is_empty()).then(|| policy(config)),
            threads: settings.threads.unwrap_or(1),
            node_types: settings.node_types.clone(),
            lanes: Arc::new(ActiveCases::new(&self.0, immediate)),
            permits: None,
            apis: None,
        });
        let node_start = db.now();
        let own_config = config.clone();
        let move_all = move |db| upkeep::move_all(db, own_config.clone(), node_start);
        Workloads {
            queues: [selects.on(&settings.node_types)].into_iter().chain(trackers).collect(),
            tasks: vec![
                task_fn("Batch Job cases", Duration::from_millis(500), db, move_all),
                task_fn("clearing up after Batch Job cases", USUAL_PAUSE, db, sweep::sweep_all),
            ],
            ..Workloads::default()
        }
    }

    async fn timers(&self, tx: &mut Tx) -> Result<Vec<Time>> {
        let changed_at = sandbox::current().map(|sandbox| *locked(&sandbox.changed_at)).unwrap_or_default();
        let mut timers = Vec::new();
        for status in [CaseStatus::Active, CaseStatus::PendingCompletion] {
            for case in JobCase::with_status(tx, CaseKind::Job, status).await? {
                timers.extend(case.progress.timers(tx.now(), self.0.config().timezone, changed_at));
            }
        }
        Ok(timers)
    }

    /// The case selects its keys, and completes when it is done. The data may have an `access_group` and `parameters`.
    async fn open(&self, tx: &mut EngineTx, name: &str, data: Value, by: &str) -> Result<CaseId> {
        let job = definition(self.0.config(), name)?;
        if let Some(missing) = job.parameters.iter().find(|name| data["parameters"].get(name).is_none()) {
            bail!("job {name} needs its parameter {missing}");
        }
        let group = data["access_group"].as_str().map(Into::into).or_else(|| job.access_group.clone());
        let parameters = JobParameters {
            auto_complete: Some(AutoComplete::WhenDone),
            set: job.parameters.iter().map(|name| (name.clone(), data["parameters"][name].clone())).collect(),
            ..defaults(self.0.config(), group)
        };
        let progress = Job { parameters, fingerprint: Some(job.fingerprint.clone()), ..Job::default() };
        Ok(JobCase::open(tx, CaseKind::Job, name, CaseStatus::Active, by, progress).await?.id)
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, _: bool) -> Result<Vec<Case>> {
        let mut views = Vec::new();
        for case in cases {
            views.push(view(tx, self.0.config(), case).await?);
        }
        Ok(views)
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        actions::describe(tx, self.0.config(), request).await
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        actions::act(tx, self.0.config(), request).await
    }

    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
        let active = AnyCase::with_status(tx, CaseKind::Job, CaseStatus::Active).await?;
        let unserved = active.first().filter(|_| !nodes.iter().any(|node| node.serves(&QueueName::jobs())));
        let unserved = unserved.map(|case| {
            let message =
                format!("no running node serves jobs, so nothing runs {}{}", case.id, and_others(active.len()));
            Rule::NoNode.warning("jobs", message, "start a node: batchq serve", Target::Case(case.id))
        });
        Ok(active.iter().filter_map(AnyCase::trouble).chain(unserved).collect())
    }

    /// Its work is done when it is Pending-Completion, unless rows have been retried since.
    async fn ending(&self, tx: &mut Tx, case: AnyCase) -> Result<Option<Ending>> {
        let counts = TrackerCounts::read(tx, case.id).await?;
        let is_done = case.status == CaseStatus::PendingCompletion && counts.load().waiting == 0;
        let Some(mut ending) = Ending::of(&case, is_done) else { return Ok(None) };
        for status in [Status::Completed, Status::Skipped, Status::Failed, Status::Investigate] {
            ending.result[status.to_string().to_lowercase()] = counts.total(status).into();
        }
        let failed = counts.total(Status::Failed) + counts.total(Status::Held);
        if failed > 0 && ending.failure.is_none() {
            ending.failure = Some(format!("{} had {}", case.id, counted(failed, "failed or held row")));
        }
        Ok(Some(ending))
    }

    async fn describe_resume(&self, tx: &mut Tx, case: AnyCase) -> Result<String> {
        resume::describe(tx, self.0.config(), &case.typed()?).await
    }

    async fn resume(&self, tx: &mut EngineTx, case: CaseId, _: &str) -> Result<()> {
        resume::resume(tx, self.0.config(), case).await
    }

    async fn has_begun(&self, tx: &mut EngineTx, case: AnyCase) -> Result<bool> {
        tx.lock_lane(&QueueName::jobs(), case.id.number, Lock::Exclusive).await?;
        let counts = TrackerCounts::read(tx, case.id).await?;
        let tried = [Status::Queued, Status::Completed, Status::Skipped, Status::Failed, Status::Investigate];
        Ok(tried.into_iter().map(|status| counts.total(status)).sum::<i64>() > counts.load().waiting)
    }

    async fn describe_reload(&self, tx: &mut Tx, new: &Config) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for status in [CaseStatus::PendingActivation, CaseStatus::Active, CaseStatus::Stopped] {
            for case in JobCase::with_status(tx, CaseKind::Job, status).await? {
                let job = (!new.jobs.contains_key(&case.name)).then(|| format!("jobs.{}", case.name));
                let missing = job.or(missing_group(new, &case).map(|group| format!("access_groups.{group}")));
                let id = case.id;
                warnings.extend(
                    missing.map(|section| {
                        format!("{id} is {status} and needs [{section}], which the file does not have.")
                    }),
                );
            }
        }
        Ok(warnings)
    }

    async fn check(&self) -> Vec<(String, Result<String>)> {
        let mut lines = Vec::new();
        for (name, job) in &self.0.config().jobs {
            let select = select(&self.0, name, job, &defaults(self.0.config(), job.access_group.clone())).await;
            let shape = select.as_ref().map_or(Shape::UNKNOWN, |select| shape(job, select.as_ref()));
            let checked = handler(&self.0, name, job).in_group(job.access_group.as_deref()).check(shape).await;
            lines.push((format!("job {name}"), checked));
            if let Some(select) = select.transpose() {
                lines.push((format!("select of job {name}"), select.map(|_| "it yields keys".into())));
            }
        }
        lines
    }
}
