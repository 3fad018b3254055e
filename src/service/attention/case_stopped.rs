//! Cases that an operator, or their own failures, have stopped.

use std::collections::HashSet;

use anyhow::Result;

use super::scene::Scene;
use crate::{engine::cases::AnyCase, model::*};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut cases = AnyCase::stopped(&mut scene.tx).await?;
    // An ingestion's flow run is stopped and reactivated with it.
    let ingestions = cases.iter().filter(|case| case.id.kind == CaseKind::Ingest);
    let ingestions = HashSet::<_>::from_iter(ingestions.map(|case| case.id.to_string()));
    cases.retain(|case| case.id.kind != CaseKind::Flow || !ingestions.contains(&case.created_by));
    let item = |AnyCase { id, name, updated_at, error, .. }| {
        let stop = scene.stops.of(id);
        let by = stop.map(Stop::signature).or(error).map(|why| format!(" ({why})")).unwrap_or_default();
        let message =
            format!("{id} {name} has been stopped for {}{by}", scene.ago(stop.map_or(updated_at, |stop| stop.at)));
        let item = Rule::CaseStopped.warning(id, message, format!("batchq case reactivate {id}"), Target::Case(id));
        item.in_console("A reactivates it").offering(Intent::Case(id, CaseAction::Reactivate))
    };
    Ok(cases.into_iter().map(item).collect())
}
