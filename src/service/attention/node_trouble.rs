//! Something of a node's own that keeps failing: its statements, its resources or one of its periodic tasks.

use std::time::Duration;

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

/// A trouble that ends sooner is not worth a look.
const PASSING: Duration = Duration::from_secs(10);

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut troubles: Vec<_> =
        scene.live_nodes().flat_map(|node| node.troubles.iter().map(move |trouble| (trouble, node))).collect();
    troubles.retain(|(trouble, _)| trouble.last_seen.distance(trouble.since) >= PASSING.min(scene.config.node_timeout));
    troubles.retain(|(trouble, _)| !trouble.is_refused_table());
    // One cause often troubles many things alike, and is one item.
    troubles.sort_by_key(|(trouble, _)| (&trouble.error, &trouble.what));
    let item = |alike: &[(&Trouble, &Node)]| {
        let (Trouble { what, error, since, .. }, node) = alike[0];
        let message = format!(
            "{what} has been failing on {} for {}{}: {error}",
            node.name,
            scene.ago(*since),
            and_others(alike.len())
        );
        let remedy = "mend the cause; it tries again by itself, and no record is charged";
        Rule::NodeTrouble.warning(what.replace(',', ""), message, remedy, Target::Nodes)
    };
    Ok(troubles.chunk_by(|a, b| a.0.error == b.0.error).map(item).collect())
}
