//! `diff`: what another configuration would change, if it were put in the place of this one.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::{
    environment, rules,
    touched::{Changeover, TouchedWork},
};
use crate::{
    config::{Config, ConfigSource, DatabaseUrl, Difference},
    engine::cluster::nodes,
    model::{Node, storable},
    service::Service,
    store::Upgrade,
};

#[derive(Serialize)]
pub struct ConfigDiff {
    pub changes: Vec<Difference>,
    pub apply: HowApplied,
    /// Why a reload would not do.
    pub reasons: Vec<String>,
    /// The one that open work is looked for in.
    pub database: String,
    /// `None` unless it was read.
    pub work: Option<Vec<TouchedWork>>,
    pub warnings: Vec<String>,
    /// Why the database could not be read.
    pub database_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HowApplied {
    Nothing,
    Reload,
    Restart,
    Refused,
}

/// What the database adds.
struct OpenWork {
    environment: Option<String>,
    touched: Vec<TouchedWork>,
    warnings: Vec<String>,
}

pub async fn diff(source: &ConfigSource, other: &Path, is_offline: bool) -> Result<ConfigDiff> {
    let old = Service::offline(source.load_file()?)?;
    let new = Service::offline(Config::read(other)?)?;
    let mut changes = old.config.compare(&new.config);
    let (rules, mut warnings) = rules::compare(&old, &new);
    changes.extend(rules);
    let failed = new.check_offline().await.into_iter().filter(|check| !check.ok);
    warnings.extend(failed.map(|check| format!("It fails `check` at {}: {}", check.what, check.result)));
    warnings.extend(moving_database(&old.config, &new.config).filter(|_| source.database.is_none()));

    let changed = changes.iter().map(|change| change.section.as_str()).collect();
    let changeover = Changeover { old: &old.config, new: &new.config, changed };
    let open = if is_offline { None } else { Some(open_work(source, &changeover).await) };
    let (open, database_error) = match open.transpose() {
        Ok(open) => (open, None),
        Err(error) => (None, Some(storable(&format!("{error:#}")))),
    };
    let environment = open.as_ref().map_or(&old.config.environment, |open| &open.environment);
    let (apply, reasons) = match obstacles(source, &old, &new, environment.as_deref()) {
        Some(obstacles) => obstacles,
        None if changes.is_empty() => (HowApplied::Nothing, Vec::new()),
        None => (HowApplied::Reload, Vec::new()),
    };
    let work = open.map(|open| {
        warnings.extend(open.warnings);
        open.touched
    });
    let database = old.config.database.to_string();
    Ok(ConfigDiff { changes, apply, reasons, database, work, warnings, database_error })
}

/// Where releases are switched by a link, a database inside the configuration's folder would be left behind.
fn moving_database(old: &Config, new: &Config) -> Option<String> {
    let [DatabaseUrl::Sqlite(one), DatabaseUrl::Sqlite(other)] = [&old.database, &new.database] else { return None };
    let is_inside = one.starts_with(&old.folder) && other.starts_with(&new.folder);
    let is_linked = old.folder.ancestors().any(Path::is_symlink);
    (is_inside && is_linked && !old.database.is(&new.database)).then(|| {
        let link = old.folder.display();
        format!("The database lies in {link}, which a link leads to. If you switch the link, commands make a new, empty database. Give `database` a whole path outside it.")
    })
}

async fn open_work(source: &ConfigSource, changeover: &Changeover<'_>) -> Result<OpenWork> {
    let service = Service::open(source.load()?, true, Upgrade::Untouched).await?;
    let read = async {
        let environment = service.db.read().await?.environment().await?;
        let nodes = nodes::list(&mut service.db.read().await?).await?;
        let others =
            nodes.iter().filter(|node| node.alive && node.config.fingerprint != service.work.config.fingerprint);
        let warning =
            |node: &Node| format!("Node {} runs another configuration than the one compared here.", node.name);
        let mut warnings = Vec::from_iter(others.map(warning));
        for case_type in &service.case_types.0 {
            warnings.extend(case_type.describe_reload(&mut service.db.read().await?, changeover.new).await?);
        }
        Ok(OpenWork { environment, warnings, touched: changeover.touched(&service).await? })
    };
    let open = read.await;
    service.db.close().await;
    open
}

/// What keeps a reload from applying it. `environment` is the database's, as far as that is known.
fn obstacles(
    source: &ConfigSource,
    old: &Service,
    new: &Service,
    environment: Option<&str>,
) -> Option<(HowApplied, Vec<String>)> {
    let mut keys = old.config.needing_a_restart(&new.config);
    keys.retain(|key| *key != "database" || source.database.is_none());
    let mut refusals = Vec::from_iter(new.tables.problem());
    let named = new.config.environment.as_deref();
    let mut restarts = Vec::from_iter(keys.iter().map(|key| format!("{key} differs")));
    if let Some(stored) = environment.filter(|stored| !environment::is_same(stored, named)) {
        // Another database may well be of that environment.
        let reasons = if keys.contains(&"database") { &mut restarts } else { &mut refusals };
        reasons.push(format!("this database belongs to {stored}, and it names {}", environment::in_words(named)));
    }
    match (refusals.is_empty(), restarts.is_empty()) {
        (true, true) => None,
        (true, false) => Some((HowApplied::Restart, restarts)),
        (false, _) => Some((HowApplied::Refused, [refusals, restarts].concat())),
    }
}
