//! Acknowledging and snoozing attention items. The reason is the note.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    model::{AlertId, Attention, DAY, Done, Intent, Plan, Time, counted},
    service::{Service, alerts},
};

const LONGEST_SNOOZE: Duration = DAY.saturating_mul(31);

#[derive(clap::Args)]
struct AckArgs {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<AlertId>,
}

#[derive(clap::Args)]
struct SnoozeArgs {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<AlertId>,
    /// A length of time such as 4h, or a time such as 09:00
    #[arg(long = "for", alias = "until", value_name = "TIME")]
    time: String,
}

pub fn commands() -> Vec<ActionCommand> {
    let note = "Shown with the item; without it, the reason is";
    vec![
        ActionCommand::new("alert", "ack", |AckArgs { ids }| Intent::Acknowledge(ids))
            .help("Take items on; each comes back if it gets worse", &["3fa91c --note INC-2291"])
            .note(note),
        ActionCommand::new("alert", "snooze", |SnoozeArgs { ids, time }| Intent::Snooze(ids, time))
            .help("Set items aside; each comes back when the time is up, or if it gets worse", &["3fa91c --for 4h"])
            .note(note),
    ]
}

pub async fn plan(service: &Service, mut plan: Plan, ids: Vec<AlertId>, snooze: Option<String>) -> Result<Plan> {
    let now = plan.basis.made_at;
    let zone = service.config.timezone;
    let items = items(service, &ids).await?;
    let alerts = counted(items.len() as i64, "alert");
    let (title, returns) = match until(service, snooze, now)? {
        Some(until) => {
            (format!("Snooze {alerts} until {}", until.brief(now, zone)), "It comes back then, or if it gets worse.")
        }
        None => (format!("Acknowledge {alerts}"), "It stays listed as yours, and comes back if it gets worse."),
    };
    for item in items {
        plan.warnings.extend(item.standing.in_words(now, zone).map(|standing| format!("It is {standing}.")));
        plan.details.push(item.message);
    }
    plan.details.push(returns.into());
    Ok(Plan { title, ..plan })
}

pub async fn perform(context: ActionContext<'_>, ids: Vec<AlertId>, snooze: Option<String>) -> Result<Done> {
    let service = context.service;
    let items = items(service, &ids).await?;
    let until = until(service, snooze, context.plan.basis.made_at)?;
    let mut tx = context.begin().await?;
    alerts::lock(&mut tx).await?;
    let now = tx.now();
    let (command, done) = match until {
        Some(until) => ("alert snooze", format!("Snoozed until {}", until.brief(now, service.config.timezone))),
        None => ("alert ack", "Acknowledged".into()),
    };
    let mut states = alerts::states(&mut tx).await?;
    let mut results = Vec::new();
    for item in &items {
        let state = states.entry(item.id.clone()).or_insert_with(|| service.new_state(now));
        state.accept(item, context.by, context.reason, until);
        let result = format!("{done}: {}", item.message);
        context.log(&mut tx, command, &format!("{} {}", item.rule, item.id), &result).await?;
        results.push(result);
    }
    alerts::save(&mut tx, &states).await?;
    tx.commit().await?;
    Ok(Done::saying(results.join("\n")))
}

async fn items(service: &Service, ids: &[AlertId]) -> Result<Vec<Attention>> {
    let all = service.health().await?.attention;
    let item = |id: &AlertId| {
        let item = all.iter().find(|item| item.id.as_str().eq_ignore_ascii_case(id.as_str().trim())).cloned();
        item.with_context(|| format!("there is no alert {id}, or it has cleared; `batchq alert list` shows them"))
    };
    ids.iter().map(item).collect()
}

fn until(service: &Service, snooze: Option<String>, now: Time) -> Result<Option<Time>> {
    let Some(text) = snooze else { return Ok(None) };
    let until = Time::typed(&text, now, service.config.timezone)?;
    ensure!(until > now && until <= now + LONGEST_SNOOZE, "a snooze must end within the next 31 days");
    Ok(Some(until))
}
