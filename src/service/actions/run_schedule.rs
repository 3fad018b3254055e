//! Running a schedule now, for the present or for another day.

use anyhow::{Result, ensure};
use chrono::NaiveDate;

use super::{command::ActionCommand, context::ActionContext, version};
use crate::{
    engine::schedules,
    model::{Dependency, Done, Intent, Misspelt, Plan, ScheduleName},
    service::Service,
};

#[derive(clap::Args)]
struct RunScheduleArgs {
    name: ScheduleName,
    /// Do this day's work, such as 2026-12-24
    #[arg(long = "for", value_name = "DATE")]
    day: Option<String>,
}

pub fn commands() -> Vec<ActionCommand> {
    let examples = ["issuer/AWAITING_ACTION_BQ_DISPUTE", "nightly-stats --for 2026-12-24"];
    let command = ActionCommand::new("schedule", "run", |RunScheduleArgs { name, day }| Intent::RunSchedule(name, day));
    vec![command.help("Run a schedule now, on any node", &examples)]
}

pub async fn plan(service: &Service, mut plan: Plan, name: ScheduleName, day: Option<String>) -> Result<Plan> {
    version::pin(service, &mut plan, vec![Dependency::Definition(format!("schedules.{name}"))]).await?;
    let spec = service.schedule_spec(&name)?;
    let day = parse_day(&name, day)?;
    let ahead = day.filter(|day| *day > service.db.now().local(spec.zone).date_naive());
    plan.warnings.extend(ahead.map(|day| format!("{day} has not come yet.")));
    plan.details.push(format!("It runs as soon as its last run has ended. Its timing stays: {}.", spec.timing));
    Ok(Plan { title: format!("Run {name} {}", day.map_or("now".into(), |day| format!("for {day}"))), ..plan })
}

pub async fn perform(context: ActionContext<'_>, name: ScheduleName, day: Option<String>) -> Result<Done> {
    let spec = context.service.schedule_spec(&name)?;
    let day = parse_day(&name, day)?;
    let mut tx = context.begin().await?;
    match day {
        Some(day) => schedules::request_rerun(&mut tx, spec, spec.timing.slot_on(day, spec.zone), context.by).await?,
        None => schedules::request_run(&mut tx, &name, &spec.timing, context.by).await?,
    }
    let message = format!("Asked for a run of {name}{}", day.map(|day| format!(" for {day}")).unwrap_or_default());
    context.commit(tx, "schedule run", name.as_str(), &message).await
}

fn parse_day(name: &ScheduleName, typed: Option<String>) -> Result<Option<NaiveDate>> {
    let Some(text) = typed else { return Ok(None) };
    ensure!(!name.is_batchqs_own(), "a read of Visa takes what is there now, so it has no day");
    let day = text.trim().parse().ok().filter(|_| text.trim().find('-') == Some(4));
    Ok(Some(day.ok_or_else(|| Misspelt::new(&text, "a date such as 2026-12-24"))?))
}
