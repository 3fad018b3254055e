//! Disputes near or past their date to respond by.

use anyhow::Result;

use super::scene::{MOST_COUNTED, Scene, disputes_counted};
use crate::{model::*, visa::disputes};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let until = scene.now + scene.config.attention.deadline_within;
    let (count, Some(nearest)) = disputes::due(&mut scene.tx, until, MOST_COUNTED).await? else {
        return Ok(Vec::new());
    };
    let (count, due) = (disputes_counted(count), scene.until_deadline(nearest));
    let message = format!("{count} near or past the date to respond by; the nearest deadline {due}");
    let target = Target::Disputes(DisputeFilter { due: true, ..DisputeFilter::default() });
    let item = Rule::DisputeDeadline.warning("", message, "batchq dispute list --due", target);
    Ok(vec![item.critical_if(nearest <= scene.now + DAY).in_console("act in VROL, then A on the dispute records it")])
}
