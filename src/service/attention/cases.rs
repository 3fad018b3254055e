//! What each type of case has to say of its own.

use anyhow::Result;

use super::scene::Scene;
use crate::{engine::cases::places, model::*};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for case_type in &scene.service.case_types.0 {
        items.extend(case_type.attention(&mut scene.tx, &scene.nodes).await?);
    }
    for item in &mut items {
        if let Some(Intent::Case(case, CaseAction::Retry)) = item.offer
            && case.kind == CaseKind::Flow
            && let Some(parent) = places::given_up_by(&mut scene.tx, case).await?
        {
            item.remedy =
                format!("{parent} has gone on without it, so see what is left to do: batchq case show {parent}");
            (item.keys, item.offer) = (None, None);
        }
    }
    Ok(items)
}
