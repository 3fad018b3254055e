//! Checking handlers and access groups without running or changing anything.

use anyhow::{Result, anyhow};

use super::{AccessGroups, Select, command::Program, http::Endpoint, statement::compile};
use crate::{config::HandlerConfig, store::Dialect};

/// A line for each thing that was checked: its name, and what was found.
pub async fn check(groups: &AccessGroups) -> Vec<(String, Result<String>)> {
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
    for (name, job) in &config.jobs {
        handlers.push((format!("job {name}"), &job.handler, job.access_group.as_deref()));
    }
    for (name, handler, group) in handlers {
        lines.push((name, check_handler(groups, handler, group).await));
    }
    for (name, job) in &config.jobs {
        let Some(select) = &job.select else { continue };
        let checked = async { Select::new(&groups.database(job.access_group.as_deref()).await?.db, select).await };
        lines.push((format!("select of job {name}"), checked.await.map(|_| "it yields keys".into())));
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

/// Says what the handler runs, and whether a crash can repeat it.
pub async fn check_handler(groups: &AccessGroups, handler: &HandlerConfig, group: Option<&str>) -> Result<String> {
    let settings = group.map(|name| groups.group(name)).transpose()?;
    match handler {
        HandlerConfig::Sql(text) => {
            let database = groups.database(group).await?;
            compile(&database.db, text).await.map_err(|error| anyhow!("the statement is refused: {error}"))?;
            let remark = match database.is_own {
                true => "SQL that commits with its record",
                false if database.receipts.is_some() => "SQL that commits with a receipt",
                false => "SQL without receipts: the statement must be safe to repeat, or set receipts = true",
            };
            Ok(remark.into())
        }
        HandlerConfig::Command(words) => {
            let program = Program::find(words, groups.config(), settings)?;
            Ok(format!("runs {}, at least once for each record", program.file.display()))
        }
        HandlerConfig::Http(address) => {
            Endpoint::new(address).map(|_| format!("posts to {address}, at least once for each record"))
        }
    }
}
