//! `check`: tries everything that the configuration names, and changes nothing.

use anyhow::Result;
use serde::Serialize;

use crate::{
    handlers,
    model::{counted, storable},
    outside::tls,
    service::{Service, queries::schedules::NEXT_RUNS},
};

#[derive(Serialize)]
pub struct Check {
    pub ok: bool,
    pub what: String,
    pub result: String,
}

impl From<(String, Result<String>)> for Check {
    fn from((what, result): (String, Result<String>)) -> Self {
        Self { ok: result.is_ok(), what, result: result.unwrap_or_else(|error| storable(&format!("{error:#}"))) }
    }
}

impl Service {
    /// A bad decision table counts as bad configuration.
    pub fn require_sound_tables(&self) -> Result<(), crate::config::ConfigError> {
        let is_sound = self.tables.problem().is_none() && self.flows.library.problems().is_empty();
        if is_sound { Ok(()) } else { Err(crate::config::ConfigError("mend the decision table".into())) }
    }

    async fn check_database(&self) -> Result<String> {
        let url = &self.config.database;
        Ok(match self.db.other_encoding().await? {
            Some(encoding) => format!("warning: {url} is in {encoding}, so it refuses some text; move it to UTF-8"),
            None => url.to_string(),
        })
    }

    async fn check_environment(&self, name: &str) -> Result<String> {
        Ok(match self.db.read().await?.environment().await? {
            Some(_) => format!("{name}, as in the database"),
            None => format!("{name}; the database has none, and takes this when a node starts or reloads"),
        })
    }

    pub async fn check(&self) -> Vec<Check> {
        let mut checks = self.check_files();
        checks.extend([
            ("database".into(), self.check_database().await),
            ("key".into(), self.check_key().await),
            ("open files".into(), self.check_file_limit()),
        ]);
        if let Some(name) = &self.config.environment {
            checks.push(("environment".into(), self.check_environment(name).await));
        }
        let now = self.db.now();
        for (section, file) in tls::client_certificates(&self.config) {
            checks.push((format!("{section} certificate"), tls::check(&file, now, self.config.timezone)));
        }
        for ending in self.keys.ending(now) {
            checks.push((format!("{} key", ending.section), Ok(format!("warning: {}", ending.describe(now)))));
        }
        checks.extend(self.check_times_and_approvals());
        checks.extend(handlers::check(&self.groups).await);
        for intake in &self.intakes {
            checks.push((format!("listener {}", intake.name), intake.source.check().await));
        }
        for case_type in &self.case_types.0 {
            checks.extend(case_type.check().await);
        }
        checks.into_iter().map(Check::from).collect()
    }

    pub(super) fn check_files(&self) -> Vec<(String, Result<String>)> {
        let file = self.config.file.as_ref().map(|file| file.display().to_string());
        let file = file.unwrap_or("warning: none found, so the defaults apply".into());
        let included = self.config.included.iter().map(|file| ("included".into(), Ok(file.display().to_string())));
        [("configuration".into(), Ok(file))].into_iter().chain(included).collect()
    }

    pub(super) fn check_times_and_approvals(&self) -> Vec<(String, Result<String>)> {
        let now = self.db.now();
        let mut checks = Vec::new();
        for (name, timing) in self.timings() {
            let times = timing.upcoming(timing.first(now), now).take(NEXT_RUNS);
            let times: Vec<_> =
                times.map(|time| time.local(self.config.timezone).format("%a %-d %b %H:%M:%S").to_string()).collect();
            let warning = timing.warning().map(|warning| format!("warning: {warning}. ")).unwrap_or_default();
            let next = if times.is_empty() { String::new() } else { format!("; next {}", times.join(", ")) };
            checks.push((format!("schedule {name}"), Ok(format!("{warning}{}{next}", timing.in_words()))));
        }
        for (name, calendar) in self.config.calendars.iter() {
            let is_current =
                calendar.holidays.last().is_none_or(|last| *last >= now.local(self.config.timezone).date_naive());
            let warning = if is_current { "" } else { "warning: all of its holidays have passed. " };
            let hours = calendar.hours.map_or("all day".into(), |hours| hours.to_string());
            let holidays = counted(calendar.holidays.len() as i64, "holiday");
            checks.push((format!("calendar {name}"), Ok(format!("{warning}{hours}; {holidays}"))));
        }
        if let Some(approve) = &self.config.access.approve {
            let is_one_user = |name: &String| {
                !name.starts_with(['@', '%']) && nix::unistd::User::from_name(name).is_ok_and(|user| user.is_some())
            };
            let is_alone = matches!(self.config.access.operators.as_deref(), Some([only]) if is_one_user(only));
            let alone = "warning: [access] operators names one user, and nobody approves their own. ";
            let warning = if is_alone { alone } else { "" };
            let actions = Vec::from_iter(approve.actions.iter().map(ToString::to_string)).join(", ");
            let result = format!("{warning}for {actions}; of records, more than {}", approve.over);
            checks.push(("approvals".into(), Ok(result)));
        }
        checks
    }
}
