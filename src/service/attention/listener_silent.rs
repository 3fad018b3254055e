//! A listener to which nothing has come by its `expect_by`.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |Listener { name, expected_by, last_at, stopped, .. }: &Listener| {
        let due =
            expected_by.filter(|due| *due <= scene.now && stopped.is_none())?.brief(scene.now, scene.config.timezone);
        let last = last_at.map_or("nothing has ever come".into(), |at| format!("the last came {} ago", scene.ago(at)));
        let message = format!("listener {name} expected a delivery by {due}, and {last}");
        Some(Rule::ListenerSilent.warning(
            name,
            message,
            "ask the sender; the next delivery clears this",
            Target::Listener(name.clone()),
        ))
    };
    Ok(scene.listeners.iter().filter_map(item).collect())
}
