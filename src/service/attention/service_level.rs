//! Disputes that have stayed at an assignment past its goal or its deadline.

use anyhow::Result;

use super::scene::{MAX_COUNTED, Scene, disputes_counted};
use crate::{model::*, visa::levels};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for (assignment, level) in &scene.config.service_levels {
        for (critical, name, limit) in [(true, "deadline", level.deadline), (false, "goal", level.goal)] {
            let Some(limit) = limit else { continue };
            if let count @ 1.. =
                levels::past(&mut scene.tx, scene.config, assignment, level, limit, MAX_COUNTED).await?
            {
                let message = format!("{} at {assignment} past the service level's {name}", disputes_counted(count));
                let remedy = format!("batchq dispute list --assignment {assignment}");
                let filter = DisputeFilter { assignment: Some(assignment.clone()), ..DisputeFilter::default() };
                let item = Rule::ServiceLevel.warning(assignment, message, remedy, Target::Disputes(filter));
                items.push(
                    item.of_size(count)
                        .critical_if(critical)
                        .in_console("act in VROL, then A on the dispute records it"),
                );
                break;
            }
        }
    }
    Ok(items)
}
