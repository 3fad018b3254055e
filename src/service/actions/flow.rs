//! Starting a flow's batch run, and taking one row through a flow.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{CaseType, cases::AnyCase},
    model::{CaseKind, CaseStatus, Done, DryRun, Subject},
    service::Service,
};

pub struct RunFlow {
    pub name: String,
    pub set: Vec<String>,
}

impl Action for RunFlow {
    type Output = Done;

    fn subjects(&self, _: &Service) -> Vec<Subject> {
        vec![Subject::Definition(format!("flows.{}", self.name))]
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (Self { name, set }, library) = (self, &service.flows.library);
        let (flow, parameters) = (library.flow(name)?, library.parameters(name, set)?);
        ensure!(
            flow.select.is_some(),
            "flow {name} has no select, so its rows must come from a manifest, a queue or --one"
        );
        let targets: Vec<_> = flow.targets().iter().map(ToString::to_string).collect();
        let details = (!targets.is_empty()).then(|| format!("Its rows go to {}.", targets.join(", ")));
        // The console asks for the parameters beside the plan, so one that is missing is refused only later.
        let missing = flow.parameters.iter().filter(|name| !parameters.contains_key(*name));
        let mut warnings: Vec<_> = missing.map(|name| format!("It needs its parameter {name}.")).collect();
        let active = AnyCase::with_status(&mut service.db.read().await?, CaseKind::Flow, CaseStatus::Active).await?;
        let ahead = active.iter().rfind(|case| case.name == *name);
        warnings.extend(ahead.map(|case| format!("{} is a run of this flow too, and is still active.", case.id)));
        Ok(Proposal { warnings, ..Proposal::new(format!("Run flow {name}"), details) })
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        let trial = service.try_flow(&self.name, &self.set, None).await?;
        Ok(DryRun { count: trial.read, summary: trial.lines(), records: Vec::new() })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (Self { name, set }, library) = (self, &service.flows.library);
        let parameters = library.parameters(name, set)?;
        library.require_parameters(name, &parameters)?;
        // A select that is refused is reported here, and opens no case.
        library.select(name, &parameters).await?;
        let mut tx = deed.begin(service).await?;
        let case = service.flows.open(&mut tx, name, json!({ "parameters": parameters }), deed.by).await?;
        let message = format!("Started {case}, a run of flow {name}");
        deed.commit(tx, "flow run", &case.to_string(), &message).await?;
        Ok(Done { case: Some(case), ..Done::saying(message) })
    }
}

/// It gives the row after the steps, or null.
pub struct RunOne {
    pub name: String,
    pub set: Vec<String>,
    /// JSON, as it was typed.
    pub row: String,
}

impl Action for RunOne {
    type Output = Value;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        Ok(Proposal::new(format!("Take one row through flow {}", self.name), []))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Value> {
        let mut work = service.own_work();
        let row = service.flows.run_one(&mut work, &self.name, &self.set, &self.row).await?;
        let result = if row.is_null() { "One row was left out" } else { "One row went through" };
        deed.commit(work.take_tx().await?, "flow run --one", &self.name, result).await.map(|()| row)
    }
}
