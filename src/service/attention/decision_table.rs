//! A decision table that was edited and is refused.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |problem| {
        let message = format!("a decision table is refused, so running nodes keep the last sound one: {problem}");
        Rule::DecisionTable.warning("", message, "mend the file", Target::Elsewhere).critical_if(true)
    };
    Ok(scene.tables.problem().into_iter().map(item).collect())
}
