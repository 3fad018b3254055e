//! A node's file that has been edited and not reloaded, or that a reload would refuse.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut found: Vec<_> =
        scene.live_nodes().filter_map(|node| Some((node.config.unloaded.as_ref()?, node))).collect();
    found.sort_by_key(|(unloaded, _)| matches!(unloaded, Unloaded::Edited(_)));
    let item = |alike: &[(&Unloaded, &Node)]| {
        let (name, others) = (&alike[0].1.name, and_others(alike.len()));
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
    Ok(found.chunk_by(|a, b| a.0 == b.0).map(item).collect())
}
