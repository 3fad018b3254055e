//! Checking handlers and access groups without running or changing anything.

use std::sync::Arc;

use anyhow::Result;

use super::UsersHandler;
use crate::{outside::AccessGroups, store::Dialect};

/// A line for each thing that was checked: its name, and what was found.
pub async fn check(groups: &Arc<AccessGroups>) -> Vec<(String, Result<String>)> {
    let (config, mut lines) = (groups.config(), Vec::new());
    for name in config.access_groups.keys() {
        lines.push((format!("access group {name}"), check_group(groups, name).await));
    }
    let mut handlers = Vec::new();
    for (name, queue) in &config.queues {
        let Some(handler) = &queue.handler else { continue };
        handlers.push((format!("queue {name}"), handler, queue.access_group.as_deref()));
        for group in &queue.allowed_access_groups {
            handlers.push((format!("queue {name} in access group {group}"), handler, Some(group)));
        }
    }
    for (name, schedule) in &config.schedules {
        let handler = schedule.handler.as_ref();
        handlers.extend(handler.map(|handler| (format!("schedule {name}"), handler, schedule.access_group.as_deref())));
    }
    for (name, handler, group) in handlers {
        lines.push((name, UsersHandler::new(groups, handler).in_group(group).check().await));
    }
    lines
}

async fn check_group(groups: &AccessGroups, name: &str) -> Result<String> {
    let db = groups.database(Some(name)).await?.db;
    let receipts = if groups.group(name)?.receipts { "with" } else { "without" };
    let other = groups.other_url(Some(name))?;
    let place = other.map_or_else(|| "batchq's own database".into(), |url| format!("{url}, {receipts} receipts"));
    Ok(match (db.dialect(), db.other_encoding().await?) {
        (Dialect::Sqlite, _) => format!("{place}; foreign keys are enforced"),
        (_, None) => format!("{place}; statements run in {}", groups.config().zone_of(Some(name))),
        (_, Some(encoding)) => format!("warning: {place}, is in {encoding} and not UTF-8, so it refuses some text"),
    })
}
