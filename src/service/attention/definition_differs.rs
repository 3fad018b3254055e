//! Active Batch Job cases that a node does not run, because its definition of the job is another.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    jobs::{self, JobCase},
    model::*,
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let cases = JobCase::with_status(&mut scene.tx, CaseKind::Job, CaseStatus::Active).await?;
    let item = |case: JobCase| {
        let (id, section) = (case.id, format!("jobs.{}", case.name));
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
