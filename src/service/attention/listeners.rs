//! Listeners that fail, or that hear nothing.

use super::scene::Scene;
use crate::model::*;

/// A listener that cannot read its source.
pub fn failing(scene: &Scene) -> Vec<Attention> {
    let item = |Listener { name, error, .. }: &Listener| {
        let message = format!("listener {name}: {}", error.as_ref()?);
        let remedy = "mend the source or its settings; it tries again by itself";
        Some(Rule::ListenerFailing.warning(name, message, remedy, Target::Listener(name.clone())))
    };
    scene.listeners.iter().filter_map(item).collect()
}

/// A listener to which nothing has come by its `expect_by`.
pub fn silent(scene: &Scene) -> Vec<Attention> {
    let item = |Listener { name, expected_by, last_at, stopped, .. }: &Listener| {
        let due = scene.brief(expected_by.filter(|due| *due <= scene.now && stopped.is_none())?);
        let last = last_at.map_or("nothing has ever come".into(), |at| format!("the last came {} ago", scene.ago(at)));
        let message = format!("listener {name} expected a delivery by {due}, and {last}");
        let remedy = "ask the sender; the next delivery clears this";
        Some(Rule::ListenerSilent.warning(name, message, remedy, Target::Listener(name.clone())))
    };
    scene.listeners.iter().filter_map(item).collect()
}
