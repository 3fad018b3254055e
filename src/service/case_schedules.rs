//! Schedules whose runs are cases.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    config::Config,
    engine::{
        CaseType, CaseTypes, EngineTx,
        cases::AnyCase,
        schedules::{Fired, Firing, ScheduleSpec, runs},
    },
    model::{CaseKind, NodeId, ScheduleName},
    rules::Scope,
    store::Tx,
};

pub fn all(config: &Arc<Config>, case_types: &CaseTypes) -> Result<Vec<ScheduleSpec>> {
    let mut specs = Vec::new();
    for (schedule, settings) in &config.schedules {
        let opened =
            [(CaseKind::Job, &settings.job), (CaseKind::Flow, &settings.flow), (CaseKind::User, &settings.case)];
        if let Some((kind, name)) = opened.into_iter().find_map(|(kind, name)| Some((kind, name.clone()?))) {
            let case_type = case_types.of(kind)?.clone();
            let firing = OpensCase { case_type, name, schedule: schedule.clone(), config: config.clone() };
            specs.push(ScheduleSpec::configured(schedule, settings, config, Arc::new(firing)));
        }
    }
    Ok(specs)
}

struct OpensCase {
    case_type: Arc<dyn CaseType>,
    name: String,
    schedule: ScheduleName,
    config: Arc<Config>,
}

#[async_trait]
impl Firing for OpensCase {
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool> {
        Ok(match self.case_type.kind() {
            CaseKind::User => runs::is_last_case_open(tx, &self.schedule).await?,
            kind => AnyCase::is_working(tx, kind, &format!("schedule {}", self.schedule)).await?,
        })
    }

    /// The run, with what `set` gives, is a user's case's data and any other's `parameters`.
    async fn fire(&self, tx: &mut EngineTx, run: &Value, _: Option<NodeId>) -> Result<Fired> {
        let settings = &self.config.schedules[&self.schedule];
        let zone = settings.timezone.unwrap_or(self.config.timezone);
        let mut data = run.clone();
        for (name, expression) in &settings.set {
            data[name] = expression.value(&Scope::of(run, zone, &self.config.calendars))?;
        }
        if self.case_type.kind() != CaseKind::User {
            data = json!({ "access_group": settings.access_group, "parameters": data });
        }
        self.case_type.open(tx, &self.name, data, &format!("schedule {}", self.schedule)).await.map(Fired::Case)
    }
}
