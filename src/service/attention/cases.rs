//! What each type of case has to say of its own.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for case_type in &scene.case_types.0 {
        items.extend(case_type.attention(&mut scene.tx, &scene.nodes).await?);
    }
    Ok(items)
}
