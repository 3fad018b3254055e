//! `check` for a flow: its select, steps and destinations are made ready, and nothing is run.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::{
    library::{Library, TIMEOUT},
    plan::FlowPlan,
    row::Row,
    steps::{CompiledStep, FieldName, StepOperation},
    to::{Loader, Outlet},
};
use crate::{
    config::{Config, FileTarget, FlowConfig},
    files::Spool,
    model::counted,
    rules::Shape,
};

pub async fn all(library: &Library) -> Vec<(String, Result<String>)> {
    let mut lines = Vec::new();
    for (name, flow) in &library.config().flows {
        for group in groups(library.config(), name, flow) {
            let place = group.map(|group| format!(" in access group {group}")).unwrap_or_default();
            lines.push((format!("flow {name}{place}"), check(library, name, group).await));
        }
    }
    lines
}

/// The access group of each queue and each step that runs the flow.
fn callers<'a>(config: &'a Config, name: &str) -> Vec<Option<&'a str>> {
    let mut groups = Vec::from_iter(config.queues_running(name).map(|(_, queue)| queue.access_group.as_deref()));
    for (caller, other) in &config.flows {
        for call in other.calls().filter(|call| call.handler.kind.flow() == Some(name)) {
            match call.access_group.as_deref().or(other.access_group.as_deref()) {
                None => groups.extend(self::groups(config, caller, other)),
                own => groups.push(own),
            }
        }
    }
    groups
}

/// Those of its callers, for a flow that has none of its own. One that only other flows feed is checked with them.
fn groups<'a>(config: &'a Config, name: &str, flow: &FlowConfig) -> Vec<Option<&'a str>> {
    if flow.access_group.is_some() {
        return vec![None];
    }
    let mut groups = callers(config, name);
    let is_fed = config.flows.values().any(|other| other.feeds(name));
    if flow.select.is_some() || (groups.is_empty() && !is_fed) {
        groups.push(None);
    }
    groups.sort_unstable();
    groups.dedup();
    groups
}

/// It gets its rows from queues and calls alone, and so needs no temporary tables.
fn is_only_live(config: &Config, name: &str) -> bool {
    config.flows.get(name).is_some_and(|flow| flow.select.is_none()) && !callers(config, name).is_empty()
}

async fn check(library: &Library, name: &str, group: Option<&str>) -> Result<String> {
    let plan = FlowPlan::new(library, name, group).await?;
    plan.check_renames()?;
    if let Some((_, problem)) = library.problems().into_iter().find(|(flow, _)| *flow == name) {
        return Err(problem.into());
    }
    let mut needs = BTreeSet::new();
    if plan.root().config.select.is_some() && group.is_none() {
        plan.select(library, &Row::new()).await?;
    } else {
        needs.extend(plan.needs().into_iter().map(|(name, _)| name.text));
    }
    for (title, outlet) in &plan.outlets {
        let Outlet::File(FileTarget { encrypt: Some(encrypt), .. }, _) = outlet else { continue };
        let seal = || library.config().encryption(encrypt)?.seal(Spool::new()?, false, library.groups.own().now());
        seal().with_context(|| title.clone())?;
    }
    for (_, table) in Vec::from_iter(plan.tables()) {
        if let Some(advice) = table.database.receipts_advice().await? {
            bail!(advice);
        }
    }
    let tables = Loader::together(plan.tables());
    if let Some((_, first)) = tables.first().filter(|_| !is_only_live(library.config(), name)) {
        Loader::prepare(first, &tables, TIMEOUT).await?;
    }
    let mut warnings = unused(&plan);
    warnings.extend(of_steps(&plan.steps).await?);
    let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}. ")).collect();
    let steps = counted(plan.steps.len() as i64, "step");
    let destinations = counted(plan.outlets.len() as i64, "destination");
    let needs =
        if needs.is_empty() { String::new() } else { format!("; its rows need {}", Vec::from_iter(needs).join(", ")) };
    Ok(format!("{warnings}{steps} and {destinations}{needs}"))
}

/// Their warnings.
pub async fn of_steps(steps: &[CompiledStep]) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for step in steps {
        match &step.kind {
            StepOperation::Call(call) => {
                let remark = call.handler.check(Shape::UNKNOWN).await.with_context(|| step.title.clone())?;
                warnings.extend(remark.strip_prefix("warning: ").map(|remark| format!("{}: {remark}", step.title)));
            }
            StepOperation::Decide { table, .. } if let Some(line) = table.shadow() => {
                warnings.push(format!("{}: line {line} matches everything, so no row below it can", step.title));
            }
            _ => {}
        }
    }
    Ok(warnings)
}

/// A table passes over a field that it has no column for, so a misspelt name would otherwise go unnoticed.
fn unused(plan: &FlowPlan) -> Vec<String> {
    if plan.outlets.is_empty() || plan.has_calls() || plan.outlets.iter().any(|(_, outlet)| outlet.takes_row()) {
        return Vec::new();
    }
    let columns =
        plan.tables().flat_map(|(_, table)| &table.schema.columns).map(|column| FieldName::loose(&column.name));
    let read: Vec<_> = plan.reads().chain(columns).collect();
    let given = plan.steps.iter().flat_map(|step| step.gives.iter().map(move |name| (step, name)));
    let unused = given.filter(|(_, given)| !read.iter().any(|name| name.is(given)));
    unused
        .map(|(step, name)| format!("`{}` gives {name}, which no step reads and no table has a column for", step.title))
        .collect()
}
