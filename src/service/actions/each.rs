//! One action on several things, each in a transaction of its own.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::context::ActionContext;
use crate::{
    model::{Done, Intent, Plan, counted},
    service::Service,
};

/// How many of the plans are spelt out. It is more than the console can mark.
const LISTED: usize = 1000;
/// How many of the refusals are.
const SPELT_OUT: usize = 20;

pub async fn plan(service: &Service, mut plan: Plan, intents: Vec<Intent>) -> Result<Plan> {
    let mut parts = Vec::new();
    for intent in intents {
        parts.push(super::plan(service, intent).await?);
    }
    plan.details.extend(parts.iter().take(LISTED).map(|part| part.title.clone()));
    plan.details.extend((parts.len() > LISTED).then(|| format!("… and {} more", parts.len() - LISTED)));
    plan.warnings.extend(BTreeSet::from_iter(parts.iter().flat_map(|part| part.warnings.clone())));
    plan.needs_second_person = parts.iter().any(|part| part.needs_second_person);
    plan.is_final = parts.iter().any(|part| part.is_final);
    Ok(Plan { title: format!("Take {}", counted(parts.len() as i64, "action")), parts, ..plan })
}

pub async fn perform(context: ActionContext<'_>) -> Result<Done> {
    let parts = &context.plan.parts;
    let mut refusals = Vec::new();
    for (plan, number) in parts.iter().zip(1..) {
        if let Err(error) = super::perform(ActionContext { plan, progress: &|_| (), ..context }).await {
            refusals.push(format!("{error:#}"));
        }
        (context.progress)(number);
    }
    let done = (parts.len() - refusals.len()) as i64;
    refusals.truncate(SPELT_OUT);
    ensure!(refusals.is_empty(), "only {done} of {} were done: {}", parts.len(), refusals.join("; "));
    Ok(Done { changed: Some(done), ..Done::saying(format!("Took {}", counted(done, "action"))) })
}
