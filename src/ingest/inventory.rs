//! The Check stage's look at a case's files: which are there, and which are awaited. It changes nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::listener::Listener;
use super::manifest::{Entry, Manifest, ManifestError};
use super::progress::{Found, Ingestion, Sighting};
use crate::config::{Disposal, ListenerKind};
use crate::listeners::folder::Folder;
use crate::model::{CLOCK_SLACK, Time};
use crate::outside::folder::{FileName, Version};

#[derive(Default)]
pub struct Inventory {
    pub manifest: Option<Manifest>,
    /// The arrival is last, so that it is also the last to be moved.
    pub files: Vec<Found>,
    pub awaited: Vec<String>,
    /// How much longer a file without a token must stay as it is.
    pub unsettled: Option<Duration>,
    pub sightings: Vec<Sighting>,
    /// The first thing that waiting cannot mend.
    pub fault: Option<anyhow::Error>,
}

struct Search<'a> {
    listener: &'a Listener,
    case: &'a Ingestion,
    now: Time,
    /// Files in the listener's folder that this case must not take, because other manifests name them.
    spoken_for: HashSet<FileName>,
    inventory: Inventory,
}

impl Inventory {
    pub async fn take(listener: &Arc<Listener>, case: &Ingestion, now: Time) -> Result<Self> {
        let (listener, case) = (listener.clone(), case.clone());
        super::blocking(move || {
            let mut search = Search {
                listener: &listener,
                case: &case,
                now,
                spoken_for: HashSet::new(),
                inventory: Self::default(),
            };
            let outcome = search.run();
            search.note(outcome);
            search.inventory
        })
        .await
    }

    pub fn file(&self, name: &FileName) -> Result<&Found> {
        self.files.iter().find(|file| file.name == *name).with_context(|| format!("{name} is missing"))
    }
}

impl Search<'_> {
    fn note(&mut self, outcome: Result<()>) {
        self.inventory.fault = self.inventory.fault.take().or(outcome.err());
    }

    fn run(&mut self) -> Result<()> {
        let (name, set_aside) = (&self.case.progress.arrival, self.case.progress.set_aside);
        let arrival =
            self.look(name, set_aside)?.with_context(|| format!("{name} is no longer there; send the files again"))?;
        let outcome = match self.listener.common.kind {
            ListenerKind::Manifest => self.manifest(&arrival),
            _ => self.single_file(&arrival),
        };
        self.inventory.files.push(arrival);
        outcome
    }

    fn single_file(&mut self, file: &Found) -> Result<()> {
        let settings = &self.listener.settings;
        // A token that was left in place may be that of an earlier file of this name.
        if !settings.tokens || settings.on_success == Disposal::Leave {
            self.await_settling(&file.name, file.version);
        }
        if settings.tokens { self.token(&file.name).map(drop) } else { Ok(()) }
    }

    fn await_settling(&mut self, name: &FileName, version: Version) {
        let same =
            |seen: &&Sighting| seen.name == *name && seen.version == version && seen.since < self.now + CLOCK_SLACK;
        let since = self.case.progress.sightings.iter().find(same).map_or(self.now, |seen| seen.since);
        let left = self.listener.settings.settle.checked_sub(self.now.since(since)).filter(|left| !left.is_zero());
        self.inventory.sightings.push(Sighting { name: name.clone(), version, since });
        self.inventory.unsettled = self.inventory.unsettled.max(left);
        self.inventory.awaited.extend(left.map(|_| format!("{name} (still being written)")));
    }

    fn manifest(&mut self, file: &Found) -> Result<()> {
        let manifest = match Manifest::read(&file.fetch(self.listener, self.case.id)?) {
            Err(incomplete @ ManifestError::Incomplete) => {
                self.inventory.awaited.push(format!("{} ({incomplete})", file.name));
                return Ok(());
            }
            other => other?,
        };
        if file.set_aside {
            let others = Folder::new(&self.listener.config, &self.listener.common, &self.listener.settings)
                .arrivals()?
                .into_iter();
            let others = others.filter_map(|(_, name)| self.listener.manifest(&name));
            let names =
                others.flat_map(|other| other.files().iter().map(|entry| entry.name.clone()).collect::<Vec<_>>());
            self.spoken_for = names.flat_map(|name| name.tokens().into_iter().chain([name])).collect();
        }
        self.note(self.listener.flow(&manifest.process_type).map(drop));
        for entry in manifest.files() {
            let outcome = self.entry(entry);
            self.note(outcome);
        }
        self.inventory.manifest = Some(manifest);
        // Some senders write a token for the manifest too. It is not needed, but it is cleared away.
        self.collect_tokens(&file.name).map(drop)
    }

    fn entry(&mut self, Entry { name, size, .. }: &Entry) -> Result<()> {
        let settings = &self.listener.settings;
        let found = self.find(name)?;
        let held = found.as_ref().map(|file| file.version.size);
        // A deadline says that a file may come after its manifest, and a count does not show a last row that is cut.
        if let Some(file) = found.as_ref().filter(|_| settings.deadline.is_some() && !settings.tokens && size.is_none())
        {
            self.await_settling(name, file.version);
        }
        self.inventory.files.extend(found);
        let may_wait = settings.tokens || settings.deadline.is_some();
        ensure!(
            held.is_some() || may_wait,
            "{name} is missing; send data files before their manifest, or set `tokens`"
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
        let present = self.collect_tokens(name)?;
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
    fn find(&self, name: &FileName) -> Result<Option<Found>> {
        let sent = if self.spoken_for.contains(name) { None } else { self.look(name, false)? };
        if sent.is_some() || !self.case.progress.retried { Ok(sent) } else { self.look(name, true) }
    }

    fn look(&self, name: &FileName, set_aside: bool) -> Result<Option<Found>> {
        let folder = if set_aside { self.listener.error_folder(self.case.id) } else { self.listener.folder.clone() };
        Ok(folder.inspect(name)?.map(|version| Found { name: name.clone(), version, set_aside }))
    }
}
