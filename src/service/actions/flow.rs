//! Starting a flow's batch run, and taking one row through a flow.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{context::ActionContext, version};
use crate::{
    engine::{CaseType, cases::AnyCase},
    model::{CaseKind, CaseStatus, Done, DryRun, Plan},
    service::Service,
    store::acting,
};

pub async fn plan(service: &Service, mut plan: Plan, name: String, set: Vec<String>) -> Result<Plan> {
    version::pin_flows(service, &mut plan, vec![name.clone()]).await?;
    let flow = service.flows.library.flow(&name)?;
    let parameters = service.flows.library.parameters(&name, &set)?;
    ensure!(
        flow.select.is_some(),
        "flow {name} has no select, so its rows must come from a manifest, a queue or --one"
    );
    let targets: Vec<_> = flow.targets().iter().map(ToString::to_string).collect();
    plan.details.extend((!targets.is_empty()).then(|| format!("Its rows go to {}.", targets.join(", "))));
    // The console asks for the parameters beside the plan, so one that is missing is refused only later.
    let missing = flow.parameters.iter().filter(|name| !parameters.contains_key(*name));
    plan.warnings.extend(missing.map(|name| format!("It needs its parameter {name}.")));
    let active = AnyCase::with_status(&mut service.db.read().await?, CaseKind::Flow, CaseStatus::Active).await?;
    let ahead = active.iter().rfind(|case| case.name == name);
    plan.warnings.extend(ahead.map(|case| format!("{} is a run of this flow too, and is still active.", case.id)));
    Ok(Plan { title: format!("Run flow {name}"), ..plan })
}

pub async fn dry_run(service: &Service, name: String, set: Vec<String>) -> Result<DryRun> {
    let trial = service.try_flow(&name, &set, None).await?;
    Ok(DryRun { count: trial.read, summary: trial.lines(), records: Vec::new() })
}

pub async fn perform(context: ActionContext<'_>, name: String, set: Vec<String>) -> Result<Done> {
    let library = &context.service.flows.library;
    let parameters = library.parameters(&name, &set)?;
    library.require_parameters(&name, &parameters)?;
    // A select that is refused is reported here, and opens no case.
    library.select(&name, &parameters).await?;
    let mut tx = context.begin().await?;
    let case = context.service.flows.open(&mut tx, &name, json!({ "parameters": parameters }), context.by).await?;
    let message = format!("Started {case}, a run of flow {name}");
    context.commit_case(tx, "flow run", case, &message).await
}

impl Service {
    /// `row` is JSON, as it was typed. Gives the row after the steps, or null.
    pub async fn run_one(&self, name: &str, set: &[String], row: &str, reason: Option<&str>) -> Result<Value> {
        let actor = self.actor(reason)?;
        acting(async {
            let mut work = self.own_work();
            let row = self.flows.run_one(&mut work, name, set, row).await?;
            let result = if row.is_null() { "One row was left out" } else { "One row went through" };
            actor.commit(work.take_tx().await?, "flow run --one", name, result).await.map(|()| row)
        })
        .await
    }
}
