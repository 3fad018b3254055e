//! Files that differ from what the nodes run, and nodes that differ from each other.

use std::collections::BTreeMap;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    jobs::{self, JobCase},
    model::*,
};

/// A node's file that has been edited and not reloaded, or that a reload would refuse.
pub fn edited(scene: &Scene) -> Vec<Attention> {
    let mut found: Vec<_> =
        scene.live_nodes().filter_map(|node| Some((node.config.unloaded.as_ref()?, node))).collect();
    found.sort_by_key(|(unloaded, _)| matches!(unloaded, Unloaded::Edited(_)));
    let item = |alike: &[(&Unloaded, &Node)]| {
        let name = &alike[0].1.name;
        let others = and_others(alike.len());
        match alike[0].0 {
            Unloaded::Edited(changes) => {
                let message =
                    format!("the configuration of node {name}{others} has been edited and not reloaded: {changes}");
                Rule::ConfigEdited.warning(name, message, "batchq reload", Target::Nodes).in_console("L reloads it")
            }
            Unloaded::Refused(why) => {
                let message = format!("node {name}{others} keeps its old configuration: {why}");
                let item =
                    Rule::ConfigRefused.warning(name, message, "mend the file, then: batchq reload", Target::Nodes);
                item.in_console("mend the file, then L reloads it")
            }
        }
    };
    found.chunk_by(|a, b| a.0 == b.0).map(item).collect()
}

/// Live nodes that have different versions of one definition.
pub fn nodes_disagree(scene: &Scene) -> Vec<Attention> {
    let mut first = BTreeMap::new();
    let mut differing = BTreeMap::new();
    for node in scene.live_nodes() {
        for (name, fingerprint) in &node.config.definitions {
            let (other, theirs) = *first.entry(name).or_insert((node, fingerprint));
            if theirs != fingerprint {
                differing.entry(name).or_insert((other, node));
            }
        }
    }
    let item = |(name, (one, other)): (&&String, &(&Node, &Node))| {
        let message =
            format!("nodes {} and {} disagree about {name}{}", one.name, other.name, and_others(differing.len()));
        Rule::NodesDisagree.warning("", message, "give them the same file, then: batchq reload", Target::Nodes)
    };
    differing.iter().take(1).map(item).collect()
}

/// Active Batch Job cases that a node does not run, because its definition of the job is another.
pub async fn definition_differs(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let cases = JobCase::with_status(&mut scene.tx, CaseKind::Job, CaseStatus::Active).await?;
    let item = |case: JobCase| {
        let id = case.id;
        if let Some(group) = jobs::missing_group(scene.config, &case) {
            let message =
                format!("{id} will not run: it works in [access_groups.{group}], which the file does not have");
            let remedy = format!(
                "put it back, or: batchq case stop {id}, case change {id} --access-group NAME, case reactivate {id}"
            );
            return Some(Rule::DefinitionDiffers.warning(id, message, remedy, Target::Case(id)));
        }
        let section = format!("jobs.{}", case.name);
        let serving: Vec<_> = scene.live_nodes().filter(|node| node.queues.contains(&QueueName::jobs())).collect();
        let unfit: Vec<_> =
            serving.iter().filter(|node| !case.progress.fits(node.config.definitions.get(&section))).collect();
        let file_differs = jobs::differs(scene.config, &case);
        let message = match unfit.first() {
            Some(node) => {
                let has = if node.config.definitions.contains_key(&section) { "another definition of" } else { "no" };
                format!("node {}{} does not run {id}: it has {has} [{section}]", node.name, and_others(unfit.len()))
            }
            None if serving.is_empty() && file_differs => {
                format!("{id} will not run: the definition of [{section}] has changed since it was made")
            }
            None => return None,
        };
        let remedy = match file_differs {
            true => format!("to run the new definition: batchq case stop {id}, case change {id}, case reactivate {id}"),
            false => "give the node the configuration that the case was made with, then: batchq reload".into(),
        };
        Some(Rule::DefinitionDiffers.warning(id, message, remedy, Target::Case(id)))
    };
    Ok(cases.into_iter().filter_map(item).collect())
}

/// A decision table that was edited and is refused.
pub fn decision_table(scene: &Scene) -> Vec<Attention> {
    let item = |problem| {
        let message = format!("a decision table is refused, so running nodes keep the last sound one: {problem}");
        Rule::DecisionTable.warning("", message, "mend the file", Target::Elsewhere).critical_if(true)
    };
    scene.service.tables.problem().into_iter().map(item).collect()
}
