//! The `manifest` and `file` listeners: each file that arrives in a folder opens an ingestion case.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::source::{Fetched, ListenerMode, Source, SourceSession};
use crate::{
    config::{Common, Config, FilePattern, FolderConfig, ListenerKind},
    engine::Work,
    model::{SourceId, counted},
    outside::{
        folder::{FileName, Version},
        repository,
    },
};

/// Tokens, and what upload tools call a file until it is complete.
const NOT_ARRIVALS: [&str; 5] = [".tok", ".tmp", ".part", ".partial", ".filepart"];

#[derive(Clone)]
pub struct FolderSource {
    folder: repository::Folder,
    pattern: Option<FilePattern>,
    takes_any_file: bool,
}

/// What its case is opened with.
#[derive(Serialize, Deserialize)]
pub struct FileArrival {
    /// As it is listed, which a manifest could not always write.
    pub name: String,
    pub version: Version,
}

#[async_trait]
impl Source for FolderSource {
    fn place(&self) -> String {
        self.folder.to_string()
    }

    fn mode(&self) -> ListenerMode {
        ListenerMode::Files
    }

    async fn check(&self) -> Result<String> {
        let folder = self.clone();
        let arrivals = tokio::task::spawn_blocking(move || folder.arrivals()).await??;
        Ok(format!("{} waiting", counted(arrivals.len() as i64, "file")))
    }

    async fn open(&self, _: &SourceId) -> Result<Box<dyn SourceSession>> {
        Ok(Box::new(self.clone()))
    }
}

/// It acknowledges nothing: the case puts the file away as it ends.
#[async_trait]
impl SourceSession for FolderSource {
    async fn fetch(&mut self, _: &mut Work) -> Result<Fetched> {
        let folder = self.clone();
        let arrivals = tokio::task::spawn_blocking(move || folder.arrivals()).await??;
        let (garbled, files): (Vec<_>, _) =
            arrivals.into_iter().partition(|(_, name)| name.as_str().contains(char::REPLACEMENT_CHARACTER));
        let fault = garbled.first().map(|(_, name)| format!("the name of {name} is not UTF-8; rename the file"));
        Ok(Fetched { files, fault, ..Fetched::default() })
    }
}

impl FolderSource {
    pub fn new(config: &Config, common: &Common, own: &FolderConfig) -> Self {
        Self {
            folder: repository::Folder::root(config, own.repository.as_ref()).join(&own.folder),
            pattern: own.pattern.clone(),
            takes_any_file: common.kind == ListenerKind::File,
        }
    }

    /// The files that open a case, oldest first.
    pub fn arrivals(&self) -> Result<Vec<(Version, FileName)>> {
        let files = self.folder.list()?.into_iter().filter(|(name, _)| self.opens_a_case(name));
        let mut arrivals = Vec::from_iter(files.map(|(name, version)| (version, FileName::listed(name))));
        arrivals.sort_by(|a, b| (a.0.modified, &a.1).cmp(&(b.0.modified, &b.1)));
        Ok(arrivals)
    }

    pub fn opens_a_case(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        let wanted = match &self.pattern {
            Some(pattern) => pattern.matches(name),
            None => self.takes_any_file || lower.ends_with(".xml"),
        };
        wanted && !name.starts_with('.') && !name.contains('/') && !NOT_ARRIVALS.iter().any(|end| lower.ends_with(end))
    }
}
