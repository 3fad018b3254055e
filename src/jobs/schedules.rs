//! Schedules whose runs are Batch Job cases.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{
    case::{Job, JobCase, Origin},
    prepare::defaults,
};
use crate::{
    config::Config,
    engine::{
        Txn,
        schedules::{Fired, Firing, ScheduleSpec},
    },
    handlers::serves,
    model::{AutoComplete, CaseKind, CaseStatus, Fingerprint, JobParameters, NodeId},
    store::{Tx, sql},
};

pub fn specs(config: &Config, node_types: &[String]) -> Vec<ScheduleSpec> {
    let here = config.schedules.iter().filter(|(_, schedule)| serves(node_types, &schedule.node_types));
    let specs = here.filter_map(|(name, schedule)| {
        let (job, definition) = config.jobs.get_key_value(schedule.job.as_ref()?)?;
        let group = schedule.access_group.clone().or_else(|| definition.access_group.clone());
        let parameters = JobParameters { auto_complete: Some(AutoComplete::WhenDone), ..defaults(config, group) };
        let firing = Arc::new(NewCase {
            job: job.clone(),
            fingerprint: definition.fingerprint(),
            parameters,
            by: format!("schedule {name}"),
        });
        Some(ScheduleSpec {
            name: name.clone(),
            timing: schedule.timing(config.timezone),
            at_start: schedule.at_start,
            firing,
        })
    });
    specs.collect()
}

struct NewCase {
    job: String,
    fingerprint: Fingerprint,
    parameters: JobParameters,
    by: String,
}

#[async_trait]
impl Firing for NewCase {
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool> {
        let unfinished = "SELECT 1 FROM bq_cases WHERE status IN ($1, $2) AND kind = $3 AND created_by = $4 LIMIT 1";
        Ok(tx.exists(sql!(unfinished, CaseStatus::Active, CaseStatus::Stopped, CaseKind::Job, self.by)).await?)
    }

    async fn fire(&self, tx: &mut Txn, _: Option<NodeId>) -> Result<Fired> {
        let job = Job::new(self.parameters.clone(), Origin::Select, self.fingerprint.clone());
        Ok(Fired::Case(JobCase::open(tx, CaseKind::Job, &self.job, CaseStatus::Active, &self.by, job).await?.id))
    }
}
