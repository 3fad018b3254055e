//! `check --offline`: all that the files alone can tell.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::check::Check;
use crate::{
    config::Config,
    handlers::{self, UsersHandler},
    model::{StubName, counted},
    rules::Shape,
    service::Service,
    store::Db,
};

impl Service {
    /// It can reach no database, neither batchq's nor an access group's.
    pub fn offline(config: Config) -> Result<Arc<Self>> {
        Self::compile(Db::offline(), config, Some("this session has no database"), None)
    }

    /// For a service that is [`Service::offline`].
    pub async fn check_offline(&self) -> Vec<Check> {
        let mut checks = self.check_files();
        checks.extend(self.check_times_and_approvals());
        checks.extend(handlers::check(&self.groups).await);
        for (name, job) in &self.config.jobs {
            let handler = UsersHandler::new(&self.groups, &job.handler, StubName::of("jobs", name));
            let handler = handler.in_group(job.access_group.as_deref());
            checks.push((format!("job {name}"), handler.check(Shape::UNKNOWN).await));
        }
        for intake in &self.intakes {
            checks.push((format!("listener {}", intake.name), Ok(intake.source.place())));
        }
        let tables = self.tables.problem().map_or_else(|| Ok("sound".into()), |problem| Err(anyhow!(problem)));
        checks.push(("decision tables".into(), tables));
        checks.extend(self.flows.library.check_offline().await);
        for (name, case) in &self.config.cases {
            let steps = counted(case.steps.0.len() as i64, "step");
            checks.push((format!("case type {name}"), Ok(format!("{steps}; its ids start with {}", case.prefix))));
        }
        checks.into_iter().map(Check::from).collect()
    }

    /// What is left for `check` on the host.
    pub fn unchecked_offline(&self) -> Vec<String> {
        let config = &self.config;
        let kinds = || config.handlers().map(|handler| handler.kind.noun());
        let has = |kind| kinds().any(|own| own == kind);
        let has_sql = has("sql") || !config.jobs.is_empty() || !config.flows.is_empty();
        let general = [
            (true, "the database, with its environment and its key file"),
            (true, "the host: its secrets, certificates, PGP keys, users and limit of open files"),
            (has_sql, "SQL, and the tables and columns that it and flows use"),
            (has("command"), "that the commands' programs can be run"),
            (config.smtp.is_some(), "the mail server"),
        ];
        let named = [
            ("access groups", Vec::from_iter(config.access_groups.keys().cloned())),
            ("listeners", config.listeners.keys().cloned().collect()),
            ("repositories", config.repositories.keys().cloned().collect()),
            ("brokers", config.brokers.keys().cloned().collect()),
            ("Visa connections", config.visa.keys().cloned().collect()),
        ];
        let named = named.into_iter().filter(|(_, names)| !names.is_empty());
        let general = general.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.to_owned());
        general.chain(named.map(|(kind, names)| format!("what these {kind} reach: {}", names.join(", ")))).collect()
    }
}
