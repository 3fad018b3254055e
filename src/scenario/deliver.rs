//! Bringing a scenario's files, requests, mails, messages, rows and Visa items to where batchq finds them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{format::Content, mail};
use crate::{
    config::{Config, Disposal, FolderConfig, ListenerConfig, ListenerKind, SourceConfig},
    listeners::folder::FolderSource,
    model::{ScheduleName, Time, locked},
    outside::{folder::FileName, repository::Folder},
    sandbox::{self, Sandbox, SimulatedDelivery},
    visa::VisaEndpoint,
};

/// How long a file that a flow has written stays.
const COLLECTED_AFTER: Duration = Duration::from_secs(3600);

pub struct Deliverer {
    pub sandbox: Arc<Sandbox>,
    pub config: Arc<Config>,
    pub delivered: i64,
    /// How many of the calls have been looked through for files.
    pub collected: usize,
}

pub enum Delivered {
    Request,
    File,
    /// With the reason.
    IgnoredFile(String),
    Other,
}

fn known<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.cloned().reduce(|all, name| format!("{all}, {name}")).unwrap_or("none".into())
}

fn read(path: &Path, text: &Option<String>) -> Result<Vec<u8>> {
    let read = || fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    text.clone().map_or_else(read, |text| Ok(text.into()))
}

impl Deliverer {
    pub fn deliver(
        &mut self,
        listener: &str,
        content: &Content,
        headers: &BTreeMap<String, String>,
    ) -> Result<Delivered> {
        let config = self.config.clone();
        let unknown = || format!("there is no [listeners.{listener}]; there are: {}", known(config.listeners.keys()));
        let ListenerConfig { common, own: source } = config.listeners.get(listener).with_context(unknown)?;
        let is_request = matches!(source, SourceConfig::Http(_));
        let has_headers = is_request || matches!((source, content), (SourceConfig::Email(_), Content::Fields(_)));
        ensure!(has_headers || headers.is_empty(), "headers is for a request or a mail");
        self.delivered += 1;
        let mut delivery = SimulatedDelivery { number: self.delivered, headers: headers.clone(), ..Default::default() };
        match (source, content) {
            (SourceConfig::Folder(own), Content::File { path, text, name }) => {
                let name = name.as_deref().or(path.file_name().and_then(|name| name.to_str())).unwrap_or_default();
                self.drop_file(own, name, &read(path, text)?)?;
                // A manifest's data files open no case.
                if common.kind != ListenerKind::File || FolderSource::new(&config, common, own).opens_a_case(name) {
                    return Ok(Delivered::File);
                }
                let pattern = own.pattern.as_ref().map(|pattern| format!(", whose pattern is {pattern}"));
                return Ok(Delivered::IgnoredFile(format!(
                    "{name} is ignored by listener {listener}{}",
                    pattern.unwrap_or_default()
                )));
            }
            (SourceConfig::Folder(_), _) => bail!("listener {listener} takes files; write file = \"…\""),
            (SourceConfig::Table(own), _) if self.sandbox.has_scratch(own.access_group.as_deref()) => {
                bail!("listener {listener} reads a scratch database; insert its row with sql = \"…\"")
            }
            (SourceConfig::Http(_) | SourceConfig::Email(_), Content::File { path, text, .. }) => {
                delivery.bytes = Some(read(path, text)?);
            }
            (_, Content::File { path, text, .. }) => {
                let text = String::from_utf8(read(path, text)?)?;
                delivery.content = serde_json::from_str(&text).unwrap_or(text.into());
            }
            (SourceConfig::Email(_), Content::Fields(fields)) => {
                let now = sandbox::now().unwrap_or_default();
                delivery.bytes = Some(mail::compose(fields, headers, self.delivered, now)?);
            }
            (_, Content::Fields(fields)) => delivery.content = fields.clone(),
        }
        locked(&self.sandbox.inboxes).entry(listener.into()).or_default().waiting.push(delivery);
        Ok(if is_request { Delivered::Request } else { Delivered::Other })
    }

    /// Where a path of the configuration is in the sandbox.
    fn place(&self, repository: Option<&String>, path: &Path) -> PathBuf {
        self.sandbox.place(repository.map(String::as_str), Folder::root(&self.config, repository).join(path).path())
    }

    /// It comes with its token, where the listener wants one.
    fn drop_file(&self, listener: &FolderConfig, name: &str, bytes: &[u8]) -> Result<()> {
        let is_inside = !name.is_empty()
            && Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        ensure!(is_inside, "'{name}' is not a name within the listener's folder");
        let folder = self.place(listener.repository.as_ref(), &listener.folder);
        let token = FileName::listed(name.into()).tokens().into_iter().next().filter(|_| listener.tokens);
        // Files go in the order of their times, and the clock may not have moved since the last.
        let time =
            SystemTime::from(sandbox::now().unwrap_or_default().utc()) + Duration::from_micros(self.delivered as u64);
        for (name, bytes) in [(name, bytes)].into_iter().chain(token.iter().map(|token| (token.as_str(), &[][..]))) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            fs::write(&path, bytes)?;
            File::options().write(true).open(&path)?.set_modified(time)?;
        }
        Ok(())
    }

    /// Gives the schedule that reads it.
    pub fn deliver_to_visa(
        &mut self,
        connection: &str,
        queue_type: Option<&str>,
        item: &Value,
    ) -> Result<ScheduleName> {
        let unknown = || format!("there is no [visa.{connection}]; there are: {}", known(self.config.visa.keys()));
        let endpoint = VisaEndpoint::all(&self.config).find(|own| own.name == connection).with_context(unknown)?;
        let types = &endpoint.settings.queues;
        let found =
            types.iter().find(|own| queue_type.map_or(types.len() == 1, |wanted| own.eq_ignore_ascii_case(wanted)));
        let schedule =
            endpoint.schedule(found.with_context(|| format!("set queue_type to one of {}", known(types.iter())))?);
        self.delivered += 1;
        let mut content = item.clone();
        if content["BatchQueueItemSID"].is_null() {
            content["BatchQueueItemSID"] = self.delivered.into();
        }
        let delivery = SimulatedDelivery { number: self.delivered, content, ..SimulatedDelivery::default() };
        locked(&self.sandbox.inboxes).entry(schedule.to_string()).or_default().waiting.push(delivery);
        Ok(schedule)
    }

    /// Takes away the files that flows have written, as their receivers would. One for a listener of ours stays.
    pub fn collect_files(&mut self) {
        let stubs = locked(&self.sandbox.stubs);
        let is_watched = |file: &Path| {
            self.config.listeners.values().any(|listener| {
                matches!(&listener.own, SourceConfig::Folder(own) if file.starts_with(self.place(own.repository.as_ref(), &own.folder)))
            })
        };
        let now = sandbox::now().unwrap_or_default();
        let is_old = |call: &Value| Time::deserialize(&call["at"]).is_ok_and(|at| now.since(at) >= COLLECTED_AFTER);
        let old = stubs.calls[self.collected..].iter().take_while(|(_, call)| is_old(call)).count();
        for (_, call) in &stubs.calls[self.collected..][..old] {
            let Some(path) = call["path"].as_str() else { continue };
            let file = self.place(call["repository"].as_str().map(String::from).as_ref(), path.as_ref());
            if !is_watched(&file) {
                fs::remove_file(file).ok();
            }
        }
        self.collected += old;
    }

    /// A sentence for each listener or Visa queue at which something still waits.
    pub fn untaken(&self) -> Vec<String> {
        let inboxes = locked(&self.sandbox.inboxes);
        let has_files = |(name, listener): (&String, &ListenerConfig)| {
            let SourceConfig::Folder(own) = &listener.own else { return None };
            let arrivals = FolderSource::new(&self.config, &listener.common, own).arrivals().ok()?;
            (!arrivals.is_empty() && own.on_success != Disposal::Leave && own.on_error != Disposal::Leave)
                .then(|| name.clone())
        };
        let waiting = inboxes.iter().filter(|(_, inbox)| !inbox.waiting.is_empty()).map(|(name, _)| name.clone());
        let all = waiting.chain(self.config.listeners.iter().filter_map(has_files));
        all.map(|name| format!("a delivery to {name} still waits at the end")).collect()
    }
}
