//! One scenario's throw-away folder and databases.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{read::Scenario, report::ScenarioFailure};
use crate::{
    config::{Config, DatabaseUrl, PostgresUrl},
    model::{Time, nearest},
    sandbox::{self, Sandbox, Stubs},
    store::scratch,
};

/// In `scratch`, it stands for the SQL that has no access group.
const OWN: &str = "batchq";

pub struct World {
    file: PathBuf,
    folder: TempDir,
    server: Option<PostgresUrl>,
    /// By the address of the real one.
    databases: BTreeMap<String, DatabaseUrl>,
    /// The groups whose SQL is for PostgreSQL, and is run on SQLite.
    pub on_sqlite: Vec<String>,
}

/// The access group that a scenario means by a name.
pub fn group<'a>(config: &Config, name: &'a str) -> Option<&'a str> {
    Some(name).filter(|name| *name != OWN || config.access_groups.contains_key(OWN))
}

pub fn require_groups(config: &Config, scenario: &Scenario) -> Result<(), ScenarioFailure> {
    let (start, line) = &scenario.start;
    start_time(config, start).map_err(|error| ScenarioFailure::at(*line, format!("start: {error}")))?;
    for (name, _, line) in &scenario.scratch {
        if group(config, name).is_some_and(|name| !config.access_groups.contains_key(name)) {
            let known = config.access_groups.keys().map(String::as_str);
            let hint = nearest(name, known).map(|near| format!(" (did you mean {near}?)")).unwrap_or_default();
            let why = format!("there is no [access_groups.{name}]{hint}; for SQL that has no group, write {OWN}");
            return Err(ScenarioFailure::at(*line, why));
        }
    }
    Ok(())
}

/// It must not depend on when the test is run.
fn start_time(config: &Config, text: &str) -> Result<Time> {
    let typed = |now| Time::typed(text, Time(now), config.zone_in_tests());
    let time = typed(0).ok().filter(|time| typed(1 << 40).is_ok_and(|other| other == *time) && time.0 > 0);
    time.with_context(|| format!("'{text}' is not a time such as 2027-01-04T10:00:00Z or 2027-01-04 10:00"))
}

impl World {
    pub fn new(file: &Path, server: Option<PostgresUrl>) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("batchq-test-").tempdir().context("cannot make a temporary folder")?;
        Ok(Self { file: file.into(), folder, server, databases: BTreeMap::new(), on_sqlite: Vec::new() })
    }

    pub fn real_config(&self) -> Result<Config> {
        Ok(Config::read(&self.file)?)
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = self.real_config()?;
        // One that the file has gained meanwhile cannot be opened.
        let unknown = DatabaseUrl::Sqlite(self.folder.path().join("unknown.db"));
        config.isolate(self.folder.path(), |url| self.databases.get(&url.address()).unwrap_or(&unknown).clone());
        Ok(config)
    }

    /// A database that has no scratch gets an empty stand-in, in which nothing is run.
    pub async fn enter(&mut self, config: &Config, scenario: &Scenario, stubs: Stubs) -> Result<Arc<Sandbox>> {
        let address = |group: Option<&str>| config.database_in(group).address();
        let wanted = Vec::from_iter(scenario.scratch.iter().map(|(name, ..)| address(group(config, name))));
        for (number, real) in config.databases().into_iter().enumerate() {
            let is_used = number == 0 || wanted.contains(&real.address());
            let stand_in = match (&real, &self.server) {
                (DatabaseUrl::Postgres(_), Some(server)) if is_used => {
                    let created = scratch::create(server).await;
                    DatabaseUrl::Postgres(created.with_context(|| format!("cannot create a database at {server}"))?)
                }
                _ => {
                    let file = self.folder.path().join(format!("{number}.db"));
                    fs::write(&file, "")?;
                    DatabaseUrl::Sqlite(file)
                }
            };
            self.databases.insert(real.address(), stand_in);
        }
        let is_postgres = |name: &&String| matches!(config.database_in(group(config, name)), DatabaseUrl::Postgres(_));
        let names = scenario.scratch.iter().map(|(name, ..)| name);
        self.on_sqlite = names.filter(is_postgres).filter(|_| self.server.is_none()).cloned().collect();
        let groups = config.access_groups.keys().cloned().map(Some).chain([None]);
        let sandbox = Sandbox {
            folder: self.folder.path().into(),
            databases: self.databases.values().map(ToString::to_string).collect(),
            scratch_groups: groups.filter(|group| wanted.contains(&address(group.as_deref()))).collect(),
            stubs: stubs.into(),
            ..Sandbox::default()
        };
        Ok(sandbox::enter(sandbox, start_time(config, &scenario.start.0)?))
    }

    pub async fn remove(self) -> Result<()> {
        for url in self.databases.values() {
            if let (DatabaseUrl::Postgres(created), Some(server)) = (url, &self.server) {
                scratch::remove(server, created).await.with_context(|| format!("cannot drop {created}"))?;
            }
        }
        Ok(())
    }
}
