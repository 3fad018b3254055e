//! A queue that has paused itself after a run of failures.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |Queue { name, waiting, .. }: &Queue| {
        let message = format!(
            "{name} is paused by its breaker after a run of failures, with {}",
            counted(*waiting, "waiting record")
        );
        let remedy = "mend what its handler calls; it resumes by itself";
        Rule::BreakerOpen.warning(name, message, remedy, Target::Queue(name.clone()))
    };
    Ok(scene.queues.iter().filter(|queue| queue.status == Activity::Paused).map(item).collect())
}
