//! Disputes near or past their date to respond by.

use anyhow::Result;

use super::scene::{MAX_COUNTED, Scene, disputes_counted};
use crate::{
    model::*,
    visa::work::{self, DueDisputes},
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let until = scene.now + scene.config.attention.deadline_within;
    let DueDisputes { count, nearest: Some(nearest), pressing } =
        work::due(&mut scene.tx, scene.tables, until, MAX_COUNTED).await?
    else {
        return Ok(Vec::new());
    };
    let numbers = Vec::from_iter(pressing.iter().map(ToString::to_string));
    let ours = match numbers.as_slice() {
        [] if nearest <= scene.now + DAY => ", and is the other side's".into(),
        [] => String::new(),
        [latest, ..] => format!("; ours by tomorrow: {latest}{}", and_others(numbers.len())),
    };
    let due = scene.until_deadline(nearest);
    let message =
        format!("{} near or past the date to respond by; the nearest deadline {due}{ours}", disputes_counted(count));
    let target = Target::Disputes(DisputeFilter { due: true, ..DisputeFilter::default() });
    let item = Rule::DisputeDeadline
        .warning("", message, "batchq dispute list --due", target)
        .critical_if(!numbers.is_empty());
    let item = item.about(numbers[..numbers.len().min(10)].join(","), numbers).of_size(count);
    Ok(vec![item.in_console("act in VROL, then A on the dispute records it")])
}
