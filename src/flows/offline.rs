//! `check --offline` for a flow: all of it that needs no database.

use anyhow::{Context, Result};

use super::{check, filter::Filter, identity::outline, library::Library, plan::FlowPlan, steps::CompiledStep, stubs};
use crate::{
    config::{FlowConfig, StepKind},
    engine::Failure,
    model::counted,
};

impl Library {
    pub async fn check_offline(&self) -> Vec<(String, Result<String>)> {
        let mut lines = Vec::new();
        for (name, flow) in &self.config().flows {
            lines.push((format!("flow {name}"), self.check_flow_offline(name, flow).await));
        }
        lines
    }

    async fn check_flow_offline(&self, name: &str, flow: &FlowConfig) -> Result<String> {
        let config = self.config();
        Filter::of(flow)?;
        // A plan ends at its first lookup or table, so each step is also made ready by itself.
        let mut steps = Vec::new();
        for (listed, stub) in outline(config, name).iter().take(flow.steps.len()).zip(stubs::of_steps(name, flow)) {
            if !matches!(listed.step.kind, StepKind::Lookup(_)) {
                let step = CompiledStep::new(self, name, config.group_of(flow), listed, stub).await;
                steps.push(step.with_context(|| listed.title.clone())?);
            }
        }
        let warnings = String::from_iter(check::of_steps(&steps).await?.iter().map(|it| format!("warning: {it}. ")));
        let needs_database = |error: &anyhow::Error| {
            error.downcast_ref::<Failure>().is_some_and(|it| it.cause == Failure::UNAVAILABLE.into())
        };
        match FlowPlan::new(self, name, None).await {
            Err(error) if needs_database(&error) => {}
            plan => plan?.check_renames()?,
        }
        let destinations = counted((flow.targets().len() + flow.flows.len()) as i64, "destination");
        Ok(format!("{warnings}{} and {destinations}", counted(flow.steps.len() as i64, "step")))
    }
}
