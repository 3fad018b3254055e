//! A queue that has paused: after a run of failures, or because the other side has asked for a long wait.

use std::time::Duration;

use anyhow::Result;

use super::scene::Scene;
use crate::{engine::workers::throttle, model::*};

/// Shorter pauses are how a rate limit is kept. One record that meets them again and again is a node's trouble.
const LONG_PAUSE: Duration = Duration::from_secs(30);

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for Queue { name, waiting, .. } in scene.queues.iter().filter(|queue| queue.status == Activity::Paused) {
        let waiting = counted(*waiting, "waiting record");
        let target = Target::Queue(name.clone());
        let pause = throttle::pauses(&mut scene.tx).await?.into_iter().find(|pause| pause.queue == *name);
        if throttle::open_breakers(&mut scene.tx).await?.iter().any(|(queue, _)| queue == name) {
            let message = format!("{name} is paused by its breaker after a run of failures, with {waiting}");
            items.push(Rule::BreakerOpen.warning(
                name,
                message,
                "mend what its handler calls; it resumes by itself",
                target,
            ));
        } else if let Some(pause) = pause.filter(|pause| pause.until.since(pause.since) >= LONG_PAUSE) {
            let until = pause.until.brief(scene.now, scene.config.timezone);
            let message =
                format!("{name} is paused until {until}, as the service that it calls has asked, with {waiting}");
            let remedy = format!("it resumes by itself; to try sooner: batchq queue reactivate {name}");
            items.push(Rule::QueuePaused.warning(name, message, remedy, target));
        }
    }
    Ok(items)
}
