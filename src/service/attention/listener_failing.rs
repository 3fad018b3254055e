//! A listener that cannot read its source.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |Listener { name, error, .. }: &Listener| {
        let message = format!("listener {name}: {}", error.as_ref()?);
        let remedy = "mend the source or its settings; it tries again by itself";
        Some(Rule::ListenerFailing.warning(name, message, remedy, Target::Listener(name.clone())))
    };
    Ok(scene.listeners.iter().filter_map(item).collect())
}
