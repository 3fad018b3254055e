//! Running a schedule now, for the present or for another day.

use anyhow::Result;
use chrono::NaiveDate;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::schedules,
    model::{Done, Misspelt, ScheduleName, Subject},
    service::Service,
};

pub struct RunSchedule {
    pub name: ScheduleName,
    pub day: Option<String>,
}

impl RunSchedule {
    fn day(&self) -> Result<Option<NaiveDate>> {
        let Some(text) = &self.day else { return Ok(None) };
        anyhow::ensure!(!self.name.is_batchqs_own(), "a read of Visa takes what is there now, so it has no day");
        let day = text.trim().parse().ok().filter(|_| text.trim().find('-') == Some(4));
        Ok(Some(day.ok_or_else(|| Misspelt::new(text, "a date such as 2026-12-24"))?))
    }
}

impl Action for RunSchedule {
    type Output = Done;

    fn subjects(&self, _: &Service) -> Vec<Subject> {
        vec![Subject::Definition(format!("schedules.{}", self.name))]
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (spec, day) = (service.schedule_spec(&self.name)?, self.day()?);
        let detail = format!("It runs as soon as its last run has ended. Its timing stays: {}.", spec.timing);
        let ahead = day.filter(|day| *day > service.db.now().local(spec.zone).date_naive());
        let title = format!("Run {} {}", self.name, day.map_or("now".into(), |day| format!("for {day}")));
        Ok(Proposal {
            warnings: Vec::from_iter(ahead.map(|day| format!("{day} has not come yet."))),
            ..Proposal::new(title, [detail])
        })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (name, spec, day) = (&self.name, service.schedule_spec(&self.name)?, self.day()?);
        let mut tx = deed.begin(service).await?;
        match day {
            Some(day) => schedules::request_rerun(&mut tx, spec, spec.timing.slot_on(day, spec.zone), deed.by).await?,
            None => schedules::request_run(&mut tx, name, &spec.timing, deed.by).await?,
        }
        let message = format!("Asked for a run of {name}{}", day.map(|day| format!(" for {day}")).unwrap_or_default());
        deed.commit(tx, "schedule run", name.as_str(), &message).await?;
        Ok(Done::saying(message))
    }
}
