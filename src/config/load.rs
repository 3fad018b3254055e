//! Finding the configuration file, and naming the line of any mistake in it.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, de::IntoDeserializer};
use toml::Spanned;

use super::{
    CaseConfig, Config, ConfigError, DatabaseUrl, Problem, Secret, flows, include::ConfigFiles, listeners,
    merge::MergedFiles, paths, sections,
};
use crate::{
    files,
    model::{FileFormat, Fingerprint},
};

const FILE_NAME: &str = "batchq.toml";
/// How the parser refuses each spelling that release 0.1 also took, and what to write instead.
const REMOVED: [(&str, &str); 3] = [
    ("unknown variant `archive`, expected one of `move`", "`archive` is now written `move`"),
    ("unknown field `selector`, expected `queue`", "write `selector` beside `source`, and not in it"),
    ("unknown field `json`, expected one of `broker`", "write `json` beside `jms`, and not in it"),
];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfigSource {
    /// The configuration file [default: ./batchq.toml, else the one in your configuration folder, else in /etc/batchq]
    #[arg(long, global = true, env = "BATCHQ_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// sqlite://FILE or postgres://…, in place of the configuration's
    #[arg(long, global = true, env = "BATCHQ_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database: Option<String>,
}

impl ConfigSource {
    pub fn load(&self) -> Result<Config, ConfigError> {
        let usual = [Some(FILE_NAME.into()), dirs::config_dir().map(|folder| folder.join("batchq").join(FILE_NAME))];
        let file =
            self.config.clone().or_else(|| usual.into_iter().flatten().find(|file| file.exists())).or_else(system_file);
        let mut config = file.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        if let Some(url) = &self.database {
            config.database = url.parse::<DatabaseUrl>().map_err(ConfigError)?;
        }
        Ok(config)
    }

    /// For a command that is about the file, and must not pass by looking in the wrong folder.
    pub fn load_file(&self) -> Result<Config, ConfigError> {
        let config = Some(self.load()?).filter(|config| config.file.is_some());
        config.ok_or_else(|| ConfigError(format!("no {FILE_NAME} was found; name the file with --config")))
    }

    /// Whether nothing names the database, so that it is whatever this user's data folder holds.
    pub fn is_guessing(&self, config: &Config) -> bool {
        self.database.is_none() && !config.sections.contains_key("database")
    }

    /// Where `init` writes.
    pub fn new_file(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| FILE_NAME.into())
    }
}

/// One that this user may not see counts as found, so that no other database stands in for the system's.
fn system_file() -> Option<PathBuf> {
    // The variable is systemd's.
    let folder = std::env::var_os("CONFIGURATION_DIRECTORY").unwrap_or_else(|| "/etc/batchq".into());
    Some(Path::new(&folder).join(FILE_NAME)).filter(|file| file.try_exists().unwrap_or(true))
}

impl Config {
    pub fn read(file: &Path) -> Result<Self, ConfigError> {
        let unreadable = |error: io::Error| {
            let advice = if error.kind() == io::ErrorKind::NotFound { "; `batchq init` writes one" } else { "" };
            ConfigError(format!("cannot read {}: {error}{advice}", file.display()))
        };
        let text = std::fs::read_to_string(file).map_err(unreadable)?;
        Self::parse(&text, &std::path::absolute(file).map_err(unreadable)?)
    }

    pub fn parse(text: &str, file: &Path) -> Result<Self, ConfigError> {
        let files = ConfigFiles::read(text, file)?;
        let merged = MergedFiles::of(&files)?;
        let whole = || Spanned::new(0..0, merged.document.clone());
        let read = || {
            let mut document = whole();
            super::format::nest(document.get_mut());
            let listeners = listeners::take(document.get_mut())?;
            let formats = flows::take_formats(document.get_mut())?;
            let mut config = Config { listeners, ..Config::deserialize(document.into_deserializer())? };
            for (name, format) in formats {
                if let Some(flow) = config.flows.get_mut(&name) {
                    flow.format = FileFormat { ignored: flow.ignore.clone(), ..format };
                }
            }
            Ok(config)
        };
        let mut config = read().map_err(|error: toml::de::Error| {
            let removed = REMOVED.iter().find(|(refusal, _)| error.message().starts_with(refusal));
            let message = match removed {
                Some((_, advice)) => advice.to_string(),
                None if error.message().starts_with("unknown field `include`") => {
                    "`include` must stand at the top of its file, before any [section]".into()
                }
                None => without_value(error.message()),
            };
            merged.error(error.span().map_or(0, |span| span.start), &message)
        })?;
        paths::refuse_ambiguous(&files, &merged.document)?;
        config.file = Some(file.into());
        config.included = files.all.iter().skip(1).map(|file| file.path.clone()).collect();
        config.sections = sections::split(toml::Table::deserialize(whole().into_deserializer()).unwrap_or_default());
        config.folder = file.parent().unwrap_or(file).into();
        let groups = config.access_groups.values_mut().filter_map(|group| group.database.as_mut());
        groups.chain([&mut config.database]).for_each(|url| url.anchor(&config.folder));
        config.complete().and_then(|()| config.validate()).map_err(|problem| merged.problem(problem))?;
        Ok(config)
    }

    /// Fills in what follows from several keys, or stands in another file.
    fn complete(&mut self) -> Result<(), Problem> {
        self.environment.take_if(|name| name.trim().is_empty());
        for (name, group) in &mut self.access_groups {
            let at = ["access_groups", name, "password_env"];
            let file = group.password_file.as_ref().map(|file| self.folder.join(file));
            let password = Secret::either("password", group.password_env.clone(), file);
            let Some(password) = password.map_err(|why| Problem::at(&at, why))? else { continue };
            let Some(DatabaseUrl::Postgres(url)) = &mut group.database else {
                return Err(Problem::at(
                    &at,
                    "a password is for the group's own PostgreSQL database; for HTTP, set auth",
                ));
            };
            url.password = Some(password);
        }
        for (name, calendar) in Arc::make_mut(&mut self.calendars) {
            let Some(file) = &calendar.holidays_file else { continue };
            let dates = files::dates(&self.folder.join(file), &calendar.format);
            let dates = dates.map_err(|error| Problem::at(&["calendars", name, "holidays_file"], error.to_string()))?;
            calendar.holidays.extend(dates);
            // An edit of that file is an edit of the calendar.
            if let Some(toml::Value::Table(section)) = self.sections.get_mut(&format!("calendars.{name}")) {
                let holidays = Vec::from_iter(calendar.holidays.iter().map(ToString::to_string));
                section.insert("holidays".into(), holidays.into());
            }
        }
        for (name, case) in &mut self.cases {
            let mut section = self.sections.get(&format!("cases.{name}")).cloned();
            if let Some(toml::Value::Table(section)) = &mut section {
                section.retain(|key, _| !CaseConfig::CURRENT_KEYS.contains(&key));
            }
            Arc::make_mut(case).written = (serde_json::json!(section).to_string(), Fingerprint::of(&section));
        }
        for (name, job) in &mut self.jobs {
            job.fingerprint = sections::fingerprint_of_job(self.sections.get(&format!("jobs.{name}")));
        }
        Ok(())
    }
}

/// serde quotes a string that it cannot use, which may hold a password.
fn without_value(message: &str) -> String {
    let parts = message.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?.1)));
    parts.map_or_else(|| message.into(), |(before, after)| format!("{before}this text{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VISA: &str = "[visa.a]\nrole = 'issuer'\nuser = 'u'\npassword_env = 'P'\n";

    #[test]
    fn a_mistake_is_named_with_its_line_and_no_password() {
        for (text, expected) in [
            ("\n[queues.a]\nthreds = 1", "line 3: unknown field `threds`"),
            ("database = 'postgres://u:hunter2@host:port/db'", "line 1: the database URL has an invalid port"),
            ("[access_groups]\ncrm = 'postgres://u:hunter2@host/crm'", "line 2: invalid type"),
            ("[jobs.a]\nhandler = { sql = 'DELETE FROM t; commit;' }", "line 2: jobs.a.handler: batchq begins"),
            ("\ntimezone = 'Mars/Olympus'", "line 2"),
            ("\n\n[queues.notify]\nthreads = 1", "line 3: queues.notify.handler"),
            ("[queues.a]\nhandler = { sql = 'x' }\nthreads = 0", "line 3: queues.a.threads"),
            ("[schedules.a]\nhandler = { sql = 'x' }\ncron = '0 0 30 2 *'", "line 3: '0 0 30 2 *' never fires"),
            ("[schedules.a]\nhandler = { sql = 'x' }\nevery = '1h'\ntimezone = 'UTC'", "line 4: schedules.a.timezone"),
            ("[queues.jobs]\naccess_group = 'crm'\n[access_groups.crm]", "line 2: queues.jobs.access_group"),
            ("[jobs.a]\nhandler = { sql = 'x' }\naccess_group = 'crm'", "line 3: jobs.a.access_group"),
            (&format!("{VISA}url = 'http://visa.example'"), "line 5: visa.a.url: plain http is for loopback only"),
            (&format!("{VISA}url = 'https://u:hunter2@visa.example'"), "line 5: visa.a.url"),
            (&format!("{VISA}password = 'hunter2'"), "line 5: unknown field `password`"),
        ] {
            let error = Config::parse(text, Path::new("batchq.toml")).err().unwrap().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn paths_are_relative_to_the_file() {
        let config = Config::parse("database = 'sqlite://data/q.db'", Path::new("/etc/batchq/batchq.toml")).unwrap();
        assert_eq!(config.database, DatabaseUrl::Sqlite("/etc/batchq/data/q.db".into()));
    }
}
