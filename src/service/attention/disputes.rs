//! Disputes that are running out of time.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    visa::{
        levels,
        work::{self, DueDisputes},
    },
};

const ACT_IN_VROL: &str = "act in VROL, then A on the dispute records it";
/// Disputes are counted only this far, so that looking stays free.
const MAX_COUNTED: i64 = 1000;

fn disputes_counted(count: i64) -> String {
    format!("{}{}", if count == MAX_COUNTED { "at least " } else { "" }, counted(count, "dispute"))
}

/// Disputes near or past their date to respond by.
pub async fn deadline(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let until = scene.now + scene.config.attention.deadline_within;
    let DueDisputes { count, nearest: Some(nearest), pressing } =
        work::due(&mut scene.tx, &scene.service.tables, until, MAX_COUNTED).await?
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
    let item = Rule::DisputeDeadline.warning("", message, "batchq dispute list --due", target);
    let item = item.critical_if(!numbers.is_empty());
    let item = item.about(numbers[..numbers.len().min(10)].join(","), numbers).of_size(count);
    Ok(vec![item.in_console(ACT_IN_VROL)])
}

/// Disputes that have stayed at an assignment past its goal or its deadline.
pub async fn service_level(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for (assignment, level) in &scene.config.service_levels {
        for (critical, name, limit) in [(true, "deadline", level.deadline), (false, "goal", level.goal)] {
            let Some(limit) = limit else { continue };
            let count = levels::past(&mut scene.tx, scene.config, assignment, level, limit, MAX_COUNTED).await?;
            if count > 0 {
                let message = format!("{} at {assignment} past the service level's {name}", disputes_counted(count));
                let remedy = format!("batchq dispute list --assignment {assignment}");
                let filter = DisputeFilter { assignment: Some(assignment.clone()), ..DisputeFilter::default() };
                let item = Rule::ServiceLevel.warning(assignment, message, remedy, Target::Disputes(filter));
                items.push(item.of_size(count).critical_if(critical).in_console(ACT_IN_VROL));
                break;
            }
        }
    }
    Ok(items)
}
