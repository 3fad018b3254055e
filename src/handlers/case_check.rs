//! The names in a type of case that will never exist. Its own data may have any, but its steps' results may not.

use std::{collections::BTreeMap, sync::Arc};

use super::UsersHandler;
use crate::{
    config::{CaseConfig, CaseStep, Does},
    model::{CaseKind, StubName, nearest},
    outside::AccessGroups,
    rules::{Expression, Shape},
};

pub async fn warnings(groups: &Arc<AccessGroups>, case: &CaseConfig) -> Vec<String> {
    let mut known = BTreeMap::from([("case", Shape::of(["id", "key", "parent"]))]);
    if case.steps.0.iter().any(|step| step.on_failed.is_some()) {
        known.insert("failure", Shape::of(["step", "cause", "error"]));
    }
    for step in &case.steps.0 {
        known.extend(result(groups, step).await.map(|shape| (step.name.as_str(), shape)));
    }
    for step in case.steps.0.iter().filter(|step| matches!(step.does, Does::Set(_))) {
        step.gives().into_iter().for_each(|name| drop(known.remove(name.as_str())));
    }
    let data = known.iter().fold(Shape::UNKNOWN, |data, (name, shape)| data.with(name, shape.clone()));
    let data = data.clone().with("payload", data);
    let of_step = |step: &CaseStep| {
        let found = step.expressions().flat_map(|one| data.lacks(one).into_iter().chain(misspelt_results(&known, one)));
        Vec::from_iter(found.map(|warning| format!("step {}: {warning}", step.name)))
    };
    case.steps.0.iter().flat_map(of_step).collect()
}

async fn result(groups: &Arc<AccessGroups>, step: &CaseStep) -> Option<Shape> {
    match &step.does {
        Does::Run { queue, .. } => {
            let name = StubName::of("queues", queue);
            let queue = groups.config().queues.get(queue)?;
            let handler =
                UsersHandler::new(groups, queue.handler.as_ref()?, name).in_group(queue.access_group.as_deref());
            // The queue's own line reports a handler that cannot be checked.
            handler.result_shape().await.ok()
        }
        Does::Open { kind: CaseKind::User, .. } => Some(Shape::of(["case", "status", "outcome", "data"])),
        Does::Await(_) => Some(Shape::of(["event", "payload"])),
        _ => None,
    }
}

/// A name that is nearly a result's, and is followed by a field of that result.
fn misspelt_results(known: &BTreeMap<&str, Shape>, expression: &Expression) -> Vec<String> {
    let warning = |path: &[String]| {
        let [name, field] = path else { return None };
        let candidates = known.iter().filter(|(_, shape)| shape.has(field)).map(|(name, _)| *name);
        let near = nearest(name, candidates).filter(|_| !known.contains_key(name.as_str()))?;
        Some(format!("no step gives `{name}` in `{expression}` (did you mean `{near}`?)"))
    };
    expression.paths().filter_map(warning).collect()
}
