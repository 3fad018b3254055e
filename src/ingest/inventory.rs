//! The Check stage's look at a case's files: which are there, and which are awaited. It moves nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::case_files::CaseFiles;
use super::listener::FileListener;
use super::manifest::{Manifest, ManifestEntry, ManifestError};
use super::progress::{FoundFile, Ingestion, Sighting};
use super::settling;
use crate::config::{Disposal, ListenerKind};
use crate::listeners::folder::FolderSource;
use crate::model::{CLOCK_SLACK, Time};
use crate::outside::{folder::FileName, repository};

#[derive(Default)]
pub struct Inventory {
    pub manifest: Option<Manifest>,
    /// The arrival is last, so that it is also the last to be moved.
    pub files: Vec<FoundFile>,
    pub awaited: Vec<String>,
    /// How much longer a file without a token must stay as it is.
    pub unsettled: Option<Duration>,
    pub sightings: Vec<Sighting>,
    /// How many of the awaited files only have to settle.
    settling: usize,
    /// The first thing that waiting cannot mend.
    pub fault: Option<anyhow::Error>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct MissingFile(String);

struct Search<'a> {
    files: &'a CaseFiles,
    now: Time,
    /// Files in the listener's folder that this case must not take, because other manifests name them.
    spoken_for: SpokenFor,
    may_download: bool,
    inventory: Inventory,
}

enum SpokenFor {
    These(HashSet<FileName>),
    /// Another manifest is there, which cannot be read without using up its download.
    Any,
}

impl Inventory {
    pub async fn take(listener: &Arc<FileListener>, case: &Ingestion, now: Time) -> Result<Self> {
        CaseFiles::of(listener, case).blocking(move |files| Self::search(files, now, true)).await
    }

    /// For an operator's command, which must not use up a download. It may then lack the manifest and its files.
    pub async fn preview(listener: &Arc<FileListener>, case: &Ingestion, now: Time) -> Result<Self> {
        let may_download = listener.can_peek_at_manifests();
        CaseFiles::of(listener, case).blocking(move |files| Self::search(files, now, may_download)).await
    }

    fn search(files: &CaseFiles, now: Time, may_download: bool) -> Self {
        let spoken_for = SpokenFor::These(HashSet::new());
        let mut search = Search { files, now, spoken_for, may_download, inventory: Self::default() };
        let outcome = search.run();
        search.note(outcome);
        search.await_writers();
        search.inventory
    }

    /// Files that only have to settle are given the time for it, however short the deadline is.
    pub fn is_overdue(&self, waited: Duration, deadline: Duration) -> bool {
        let grace = if self.settling == self.awaited.len() { settling::PLAIN_TEXT } else { Duration::ZERO };
        !self.awaited.is_empty() && waited >= deadline.saturating_add(grace)
    }

    pub fn file(&self, name: &FileName) -> Result<&FoundFile> {
        self.files.iter().find(|file| file.name == *name).with_context(|| format!("{name} is missing"))
    }
}

impl Search<'_> {
    fn note(&mut self, outcome: Result<()>) {
        self.inventory.fault = self.inventory.fault.take().or(outcome.err());
    }

    fn run(&mut self) -> Result<()> {
        let name = &self.files.case.progress.arrival;
        let arrival = self.look_in(name, &[self.files.case.progress.set_aside])?;
        let arrival = arrival.ok_or_else(|| MissingFile(format!("{name} is no longer there; send the files again")))?;
        let outcome = match self.files.listener.common.kind {
            ListenerKind::Manifest => self.manifest(&arrival),
            _ => self.single_file(&arrival),
        };
        self.inventory.files.push(arrival);
        outcome
    }

    /// Whatever seems wrong with a file that is still being written may yet come right.
    fn await_writers(&mut self) {
        let Inventory { files, awaited, fault, .. } = &mut self.inventory;
        if awaited.is_empty() {
            let files = Vec::from_iter(files.iter().map(|file| (self.files.folder(file.set_aside), &file.name)));
            let open = repository::Folder::open_for_writing(&files);
            awaited.extend(open.iter().map(|name| format!("{name} (open for writing)")));
            if !open.is_empty() {
                *fault = None;
            }
        }
    }

    fn single_file(&mut self, file: &FoundFile) -> Result<()> {
        let settings = &self.files.listener.settings;
        // A token that was left in place may be that of an earlier file of this name.
        if !settings.tokens || settings.on_success == Disposal::Leave {
            self.await_settling(file, settings.flow.as_deref());
        }
        if settings.tokens { self.token(&file.name).map(drop) } else { Ok(()) }
    }

    fn await_settling(&mut self, file: &FoundFile, process_type: Option<&str>) {
        if self.files.copy_of(file).is_some() {
            return;
        }
        let &FoundFile { ref name, version, .. } = file;
        let same =
            |seen: &&Sighting| seen.name == *name && seen.version == version && seen.since < self.now + CLOCK_SLACK;
        let since = self.files.case.progress.sightings.iter().find(same).map_or(self.now, |seen| seen.since);
        let settle = settling::time(self.files, file, process_type);
        let left = settle.checked_sub(self.now.since(since)).filter(|left| !left.is_zero());
        self.inventory.sightings.push(Sighting { name: name.clone(), version, since });
        self.inventory.settling += usize::from(left.is_some());
        self.inventory.unsettled = self.inventory.unsettled.max(left);
        self.inventory.awaited.extend(left.map(|_| format!("{name} (still being written)")));
    }

    fn manifest(&mut self, file: &FoundFile) -> Result<()> {
        if !self.may_download && self.files.copy_of(file).is_none() {
            return Ok(());
        }
        let manifest = match Manifest::read(&self.files.fetch(file)?) {
            Err(incomplete @ ManifestError::Incomplete) => {
                self.inventory.awaited.push(format!("{} ({incomplete})", file.name));
                return Ok(());
            }
            other => other?,
        };
        if file.set_aside {
            self.spoken_for = self.named_by_others()?;
        }
        self.note(self.files.listener.flow(&manifest.process_type).map(drop));
        for entry in manifest.files() {
            let outcome = self.entry(entry, &manifest.process_type);
            self.note(outcome);
        }
        self.inventory.manifest = Some(manifest);
        // Some senders write a token for the manifest too. It is not needed, but it is cleared away.
        self.collect_tokens(&file.name).map(drop)
    }

    fn named_by_others(&self) -> Result<SpokenFor> {
        let FileListener { config, common, settings, .. } = &*self.files.listener;
        let others = FolderSource::new(config, common, settings).arrivals()?;
        if !others.is_empty() && !self.files.listener.can_peek_at_manifests() {
            return Ok(SpokenFor::Any);
        }
        let others = others.iter().filter_map(|(_, name)| self.files.listener.manifest(name));
        let names = others.flat_map(|other| other.files().iter().map(|entry| entry.name.clone()).collect::<Vec<_>>());
        Ok(SpokenFor::These(names.flat_map(|name| name.tokens().into_iter().chain([name])).collect()))
    }

    fn entry(&mut self, ManifestEntry { name, size, .. }: &ManifestEntry, process_type: &str) -> Result<()> {
        let settings = &self.files.listener.settings;
        let found = self.find(name)?;
        let held = found.as_ref().map(|file| file.version.size);
        // A deadline says that a file may come after its manifest, and a count does not show a last row that is cut.
        let must_settle = settings.deadline.is_some() && !settings.tokens && size.is_none();
        if let Some(file) = found.as_ref().filter(|_| must_settle) {
            self.await_settling(file, Some(process_type));
        }
        self.inventory.files.extend(found);
        let may_wait = settings.tokens || settings.deadline.is_some();
        ensure!(
            held.is_some() || may_wait,
            MissingFile(format!("{name} is missing; send data files before their manifest, or set `tokens`"))
        );
        self.inventory.awaited.extend(held.is_none().then(|| name.to_string()));
        if settings.tokens && !self.token(name)? {
            return Ok(());
        }
        if let (Some(held), Some(size)) = (held, *size) {
            let growing = held < size && may_wait && !settings.tokens;
            ensure!(
                held == size || growing,
                "size mismatch: {name} has {held} bytes, and the manifest says {size} bytes"
            );
            self.inventory.awaited.extend(growing.then(|| format!("{name} (short of {size} bytes)")));
        }
        Ok(())
    }

    /// Whether a file has its token, which is otherwise awaited.
    fn token(&mut self, name: &FileName) -> Result<bool> {
        // It had one when it was downloaded, and the server may have removed both since.
        let was_complete = self.files.kept(name)?.is_some();
        let present = self.collect_tokens(name)? || was_complete;
        self.inventory.awaited.extend((!present).then(|| format!("{name}.tok")));
        Ok(present)
    }

    fn collect_tokens(&mut self, name: &FileName) -> Result<bool> {
        let before = self.inventory.files.len();
        for token in name.tokens() {
            let found = self.find(&token)?;
            self.inventory.files.extend(found);
        }
        Ok(self.inventory.files.len() > before)
    }

    /// On a retry, a file that has been sent again takes the place of the one that was set aside.
    fn find(&self, name: &FileName) -> Result<Option<FoundFile>> {
        let is_free = matches!(&self.spoken_for, SpokenFor::These(names) if !names.contains(name));
        let places = [is_free.then_some(false), self.files.case.progress.retried.then_some(true)];
        self.look_in(name, &Vec::from_iter(places.into_iter().flatten()))
    }

    /// In each of these places, true for the error folder and false for the listener's, and then among the copies.
    fn look_in(&self, name: &FileName, places: &[bool]) -> Result<Option<FoundFile>> {
        let progress = &self.files.case.progress;
        let found = |version, set_aside| FoundFile { name: name.clone(), version, set_aside };
        // Once the server has removed this case's file, one of that name is the next case's.
        let is_replaceable = progress.retried || self.files.kept(name)?.is_none();
        for &set_aside in places.iter().filter(|_| is_replaceable) {
            if let Some(version) = self.files.folder(set_aside).inspect(name)? {
                return Ok(Some(found(version, set_aside)));
            }
        }
        Ok(self.files.copied(name)?.map(|version| found(version, progress.set_aside)))
    }
}
