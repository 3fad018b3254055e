//! Live nodes that have different versions of one definition.

use std::collections::BTreeMap;

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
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
    Ok(differing.iter().take(1).map(item).collect())
}
