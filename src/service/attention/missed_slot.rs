//! Schedules that are overdue, or have lately had to catch up.

use std::time::Duration;

use super::scene::Scene;
use crate::model::*;

pub fn look(scene: &Scene) -> Vec<Attention> {
    let now = scene.now;
    let timings = scene.service.timings();
    let mut overdue = Vec::new();
    let mut caught_up = Vec::new();
    for Schedule { name, next_run, last_run, .. } in &scene.schedules {
        let grace = timings.get(name).and_then(|timing| timing.period()).unwrap_or(Duration::MAX);
        let grace = grace.clamp(Duration::from_secs(2), Duration::from_secs(300));
        match (next_run.filter(|next| *next + grace < now), last_run) {
            (Some(slot), _) => {
                overdue.push((name, format!("missed its slot {} ago and has not run since", scene.ago(slot))))
            }
            (_, Some(run)) if run.missed > 0 && now.distance(run.fired_at) < DAY => {
                let missed = counted(run.missed, "slot");
                let age = scene.ago(run.fired_at);
                let end = if run.case.is_none() && run.record.is_none() { "went on without them" } else { "caught up" };
                caught_up.push((name, format!("missed {missed}, and {end} {age} ago")));
            }
            _ => {}
        }
    }
    let item = |(subject, list, remedy): (&str, Vec<(&ScheduleName, String)>, &str)| {
        let (name, what) = list.first().cloned()?;
        let message = format!("schedule {name} {what}{}", and_others(list.len()));
        let item = Rule::MissedSlot.warning(subject, message, remedy, Target::Schedule(name.clone()));
        Some(item.offering(Intent::RunSchedule(name.clone(), None)))
    };
    let lists = [
        ("overdue", overdue, "start a node, or see why its last run has not ended"),
        ("caught up", caught_up, "see why it did not run on time"),
    ];
    lists.into_iter().filter_map(item).collect()
}
