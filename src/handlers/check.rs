//! Checking handlers and access groups without running or changing anything.

use std::sync::Arc;

use anyhow::Result;

use super::{HandlerInput, UsersHandler, case_check};
use crate::{
    config::Config,
    model::{QueueName, StubName},
    outside::AccessGroups,
    rules::Shape,
};

/// A line for each thing that was checked: its name, and what was found.
pub async fn check(groups: &Arc<AccessGroups>) -> Vec<(String, Result<String>)> {
    let config = groups.config();
    let mut lines = Vec::new();
    for name in config.access_groups.keys().filter(|_| !groups.own().is_offline()) {
        lines.push((format!("access group {name}"), check_group(groups, name).await));
    }
    for (name, queue) in &config.queues {
        let Some(handler) = &queue.handler else { continue };
        let others =
            queue.allowed_access_groups.iter().map(|group| (format!(" in access group {group}"), Some(group.as_str())));
        for (place, group) in [(String::new(), queue.access_group.as_deref())].into_iter().chain(others) {
            let checked = UsersHandler::new(groups, handler, StubName::of("queues", name))
                .in_group(group)
                .check(payload_of(config, name))
                .await;
            let known = HandlerInput::shape(payload_of(config, name)).with("record", Shape::of(["key"]));
            let warnings = queue.priority.iter().flat_map(|priority| known.lacks(priority));
            let warnings = String::from_iter(warnings.map(|warning| format!("warning: {warning}. ")));
            let checked = checked.map(|remark| warnings + &remark);
            lines.push((format!("queue {name}{place}"), checked));
        }
    }
    for (name, schedule) in &config.schedules {
        let Some(handler) = &schedule.handler else { continue };
        let handler = UsersHandler::new(groups, handler, StubName::of("schedules", name))
            .in_group(schedule.access_group.as_deref());
        lines.push((format!("schedule {name}"), handler.check(Shape::of(["schedule", "slot", "date"])).await));
    }
    for (name, case) in &config.cases {
        let warnings = case_check::warnings(groups, case).await;
        if !warnings.is_empty() {
            let remark = format!("warning: {}", warnings.join(". warning: "));
            lines.push((format!("steps of case type {name}"), Ok(remark)));
        }
    }
    lines
}

/// A queue that follows another is taken to have no other records.
fn payload_of(config: &Config, queue: &QueueName) -> Shape {
    let queues = config.queues.values().map(|queue| [&queue.on_completed, &queue.on_failed]);
    let jobs = config.jobs.values().map(|job| [&job.on_completed, &job.on_failed]);
    let schedules = config.schedules.values().map(|schedule| [&schedule.on_completed, &schedule.on_failed]);
    let before: Vec<_> = queues.chain(jobs).chain(schedules).collect();
    match [0, 1].map(|way| before.iter().any(|next| next[way].as_ref() == Some(queue))) {
        [_, true] => Shape::of(["payload", "result", "cause", "error"]),
        [true, _] => Shape::of(["payload", "result"]),
        _ => Shape::UNKNOWN,
    }
}

async fn check_group(groups: &AccessGroups, name: &str) -> Result<String> {
    let database = groups.database(Some(name)).await?;
    let db = &database.db;
    let receipts = if groups.group(name)?.has_receipts() { "with" } else { "without" };
    let other = groups.other_url(Some(name))?;
    let place = other.map_or_else(|| "batchq's own database".into(), |url| format!("{url}, {receipts} receipts"));
    if let Some(advice) = database.receipts_advice().await? {
        return Ok(format!("warning: {advice}. Selects need no receipts"));
    }
    Ok(match db.other_encoding().await? {
        None => format!("{place}; {}", db.driver().remark(groups.config().zone_of(Some(name)))),
        Some(encoding) => format!("warning: {place}, is in {encoding} and not UTF-8, so it refuses some text"),
    })
}
