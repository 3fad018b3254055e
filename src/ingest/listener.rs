//! One listener's settings and folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::manifest::Manifest;
use crate::config::{
    Common, Config, Disposal, FlowConfig, FlowStep, FolderConfig, ListenerConfig, ListenerKind, SourceConfig, StepKind,
    TargetConfig, TargetKind,
};
use crate::files::Input;
use crate::flows::writes::{Write, WriteKind};
pub use crate::listeners::arrivals::steps;
use crate::model::{CaseId, FileFormat, Time};
use crate::outside::{folder::FileName, repository::Folder};

const DEADLINE: Duration = Duration::from_secs(3600);

pub struct FileListener {
    pub name: String,
    pub common: Common,
    pub settings: FolderConfig,
    pub folder: Folder,
    /// Where its cases keep their copies, if its server may allow only one download.
    pub downloads: Option<PathBuf>,
    pub config: Arc<Config>,
}

impl FileListener {
    pub fn all(config: &Arc<Config>) -> impl Iterator<Item = Self> {
        config.listeners.iter().filter_map(|(name, ListenerConfig { common, own })| {
            let SourceConfig::Folder(settings) = own else { return None };
            let folder = Folder::root(config, settings.repository.as_ref()).join(&settings.folder);
            let downloads = settings.repository.as_ref().and_then(|name| config.download_folder(name));
            Some(Self {
                name: name.clone(),
                common: common.clone(),
                settings: (**settings).clone(),
                folder,
                downloads: downloads.filter(|_| !crate::sandbox::is_on()),
                config: config.clone(),
            })
        })
    }

    pub fn named(config: &Arc<Config>, name: &str) -> Result<Arc<Self>> {
        let listener = Self::all(config).find(|listener| listener.name == name);
        listener.map(Arc::new).with_context(|| format!("there is no [listeners.{name}] any more; add it again"))
    }

    pub fn deadline(&self) -> Duration {
        self.settings.deadline.unwrap_or(DEADLINE)
    }

    pub fn error_folder(&self, case: CaseId) -> Folder {
        self.case_folder(self.settings.error_folder.as_deref(), "error", case)
    }

    pub fn disposal(&self, succeeded: bool) -> Disposal {
        if succeeded { self.settings.on_success } else { self.settings.on_error }
    }

    /// Where a case's files are in the end; `None` if they are deleted.
    pub fn destination(&self, case: CaseId, succeeded: bool) -> Option<Folder> {
        match self.disposal(succeeded) {
            Disposal::Move if succeeded => {
                Some(self.case_folder(self.settings.archive_folder.as_deref(), "archive", case))
            }
            Disposal::Move => Some(self.error_folder(case)),
            Disposal::Leave => Some(self.folder.clone()),
            Disposal::Delete => None,
        }
    }

    /// Files as they are read: with `decrypt`, only once each has passed its checks. It blocks.
    pub fn opened(&self, inputs: impl Iterator<Item = Result<Input>>, now: Time) -> Result<Vec<Input>> {
        let Some(decrypt) = &self.settings.decrypt else { return inputs.collect() };
        let keys = self.config.decryption(decrypt)?;
        inputs.map(|input| input.and_then(|input| keys.open(&input, now).context(input.name))).collect()
    }

    fn case_folder(&self, configured: Option<&Path>, usual: &str, case: CaseId) -> Folder {
        let root = Folder::root(&self.config, self.settings.repository.as_ref());
        configured.map_or_else(|| self.folder.join(usual), |folder| root.join(folder)).join(case.to_string())
    }

    pub fn flow(&self, process_type: &str) -> Result<&FlowConfig> {
        let unknown =
            || format!("unknown process type `{process_type}`; add [flows.{process_type}], or mend the manifest");
        self.config.flows.get(process_type).with_context(unknown)
    }

    /// How its files are read, as far as that does not depend on the file.
    pub fn format(&self, process_type: Option<&str>) -> FileFormat {
        let flow = process_type.and_then(|name| self.config.flows.get(name));
        flow.map_or_else(|| self.settings.format.clone(), |flow| flow.format.or(&self.settings.format))
    }

    /// Names for the tables that a process type loads, the same whichever flow or listener leads to them.
    /// A queue counts as one where its records have keys, whose order must be that of the files.
    pub fn targets(&self, process_type: Option<&str>) -> Vec<String> {
        self.writes(process_type).into_iter().map(|write| write.target).collect()
    }

    /// Those in which an older row can undo a newer one.
    pub fn overwritten(&self, process_type: Option<&str>) -> Vec<String> {
        self.writes(process_type).into_iter().filter(Write::needs_order).map(|write| write.target).collect()
    }

    /// Those that a flow run has left alone, if it has written to the destinations with these titles.
    pub fn unwritten(&self, process_type: Option<&str>, titles: &[String]) -> Vec<String> {
        let is_written = |write: &Write| write.is_among(titles) != Some(false);
        let (written, rest): (Vec<_>, Vec<_>) = self.writes(process_type).into_iter().partition(is_written);
        let targets = rest.into_iter().map(|other| other.target);
        targets.filter(|target| written.iter().all(|written| written.target != *target)).collect()
    }

    /// Whether loading again what a run gave to the destinations with these titles would double it.
    pub fn would_double(&self, process_type: Option<&str>, titles: &[String]) -> bool {
        let mut writes = self.writes(process_type);
        writes.retain(|write| matches!(write.kind, WriteKind::Overwrites | WriteKind::Replaces));
        titles.iter().any(|title| writes.iter().all(|write| write.is_among(&[title]) != Some(true)))
    }

    /// Whether loading a row twice does no more than loading it once.
    pub fn is_idempotent(&self, process_type: Option<&str>) -> bool {
        let Some(flow) = process_type.and_then(|name| self.flow(name).ok()) else { return false };
        // A lookup may read what the row's first load wrote.
        let is_pure =
            |step: &FlowStep| !matches!(step.kind, StepKind::Lookup(_) | StepKind::Window(_) | StepKind::Call(_));
        let is_table = |to: &TargetConfig| matches!(to.kind, TargetKind::Table(_) | TargetKind::Flow(_));
        let mut flows = self.config.flows_of(flow).into_iter().flat_map(|part| self.config.flows_from(part, None));
        flows.all(|(flow, _)| flow.steps.iter().all(is_pure) && flow.to.iter().all(is_table))
            && self.writes(process_type).iter().all(Write::needs_order)
    }

    fn writes(&self, process_type: Option<&str>) -> Vec<Write> {
        match process_type.and_then(|name| self.flow(name).ok()) {
            Some(flow) => Write::all_of(&self.config, flow),
            None => self.common.queue.iter().filter(|_| self.common.key.is_some()).map(Write::to_keyed_queue).collect(),
        }
    }

    /// Only its case may download a manifest from a server that might allow it once.
    pub fn can_peek_at_manifests(&self) -> bool {
        self.downloads.is_none()
    }

    /// The manifest that an arrival is, if it can be read. Its case reports why one cannot.
    pub fn manifest(&self, arrival: &FileName) -> Option<Manifest> {
        if self.common.kind != ListenerKind::Manifest || !self.can_peek_at_manifests() {
            return None;
        }
        let version = self.folder.inspect(arrival).ok()??;
        Manifest::read(&self.folder.fetch(arrival, version).ok()?).ok()
    }
}
