//! The `manifest` and `file` listeners: each file that arrives in a folder opens an ingestion case.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::source::{Delivery, Fetched, Source};
use crate::{
    config::{Config, ListenerConfig, ListenerKind},
    model::{CaseKind, counted},
    outside::folder::{FileName, Version, absent_as_none},
};

/// Tokens, and what upload tools call a file until it is complete.
const NOT_ARRIVALS: [&str; 5] = [".tok", ".tmp", ".part", ".partial", ".filepart"];

#[derive(Clone)]
pub struct Folder {
    folder: PathBuf,
    settings: ListenerConfig,
}

/// What its case is opened with.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    /// As it is listed, which a manifest could not always write.
    pub name: String,
    pub version: Version,
}

#[async_trait]
impl Source for Folder {
    fn place(&self) -> String {
        self.folder.display().to_string()
    }

    fn pause(&self) -> Duration {
        self.settings.poll
    }

    async fn check(&self) -> Result<String> {
        Ok(format!("{} waiting", counted(self.arrivals()?.len() as i64, "file")))
    }

    async fn fetch(&self) -> Result<Fetched> {
        let (folder, mut fetched) = (self.clone(), Fetched::default());
        for (version, name) in tokio::task::spawn_blocking(move || folder.arrivals()).await?? {
            if name.as_str().contains(char::REPLACEMENT_CHARACTER) {
                fetched.fault.get_or_insert(format!("the name of {name} is not UTF-8; rename the file"));
                continue;
            }
            fetched.deliveries.push(Delivery {
                identity: name.to_string(),
                version: serde_json::to_string(&version)?,
                opens: CaseKind::Ingest,
                data: serde_json::to_value(Arrival { name: name.to_string(), version })?,
            });
        }
        Ok(fetched)
    }

    /// The case puts the file away as it ends.
    async fn acknowledge(&self, _: &[Delivery]) -> Result<()> {
        Ok(())
    }
}

impl Folder {
    pub fn new(config: &Config, settings: &ListenerConfig) -> Self {
        Self { folder: config.path(&settings.folder), settings: settings.clone() }
    }

    /// The files that open a case, oldest first.
    pub fn arrivals(&self) -> Result<Vec<(Version, FileName)>> {
        let unreadable = || format!("cannot read the folder {}", self.folder.display());
        let mut arrivals = Vec::new();
        for entry in fs::read_dir(&self.folder).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if self.opens_a_case(&name)
                && let Some(metadata) = absent_as_none(entry.metadata())?.filter(|metadata| !metadata.is_dir())
            {
                arrivals.push((Version::of(&metadata)?, FileName::listed(name)));
            }
        }
        arrivals.sort_by(|a, b| (a.0.modified, &a.1).cmp(&(b.0.modified, &b.1)));
        Ok(arrivals)
    }

    fn opens_a_case(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        let wanted = match &self.settings.pattern {
            Some(pattern) => pattern.matches(name),
            None => self.settings.kind == ListenerKind::File || lower.ends_with(".xml"),
        };
        wanted && !name.starts_with('.') && !NOT_ARRIVALS.iter().any(|end| lower.ends_with(end))
    }
}
