//! The file as named definitions, so that two versions of it can be compared whatever their comments and layout.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::{Config, ConfigError};
use crate::model::{ConfigChanges, Fingerprint, NodeConfig};

/// They are in use from a node's first moment.
const NEED_A_RESTART: [&str; 4] = ["database", "key_file", "log_folder", "node_timeout"];

/// `queues.notify` for one of several of a kind, and `smtp` or `timezone` for the rest.
pub(super) fn split(document: Table) -> BTreeMap<String, Value> {
    let parts = |(name, value): (String, Value)| match value {
        Value::Table(all) if all.values().all(Value::is_table) => {
            all.into_iter().map(|(own, value)| (format!("{name}.{own}"), value)).collect()
        }
        value => vec![(name, value)],
    };
    document.into_iter().flat_map(parts).collect()
}

/// Others can read a fingerprint, and each host may have a password of its own.
fn without_passwords(value: &Value) -> serde_json::Value {
    match value {
        Value::String(text) => {
            let (scheme, rest) = text.split_once("://").unwrap_or_default();
            match rest[..rest.find(['/', ' ']).unwrap_or(rest.len())].rfind('@') {
                Some(at) => format!("{scheme}://{}", &rest[at + 1..]).into(),
                None => text.as_str().into(),
            }
        }
        Value::Array(values) => values.iter().map(without_passwords).collect(),
        Value::Table(table) => BTreeMap::from_iter(table)
            .into_iter()
            .map(|(name, value)| (name.clone(), without_passwords(value)))
            .collect(),
        other => other.to_string().into(),
    }
}

pub(super) fn fingerprint_of_job(section: Option<&Value>) -> Fingerprint {
    let mut section = section.and_then(Value::as_table).cloned().unwrap_or_default();
    section.retain(|key, _| !["access_group", "finish_by"].contains(&key));
    Fingerprint::of(&without_passwords(&section.into()))
}

impl Config {
    /// What going over to `new` would change, or why that takes a restart.
    pub fn changes_to(&self, new: &Config) -> Result<ConfigChanges, ConfigError> {
        let kept = [
            self.database == new.database,
            self.key_file == new.key_file,
            self.log_folder == new.log_folder,
            self.node_timeout == new.node_timeout,
        ];
        match NEED_A_RESTART.iter().zip(kept).find(|(_, kept)| !kept) {
            Some((key, _)) => Err(ConfigError(format!("{key} has changed, and that needs a restart"))),
            None => Ok(ConfigChanges::between(&self.sections, &new.sections)),
        }
    }

    /// The same keys, for a file that would be put in the place of this one. So paths count as they are written.
    pub fn needing_a_restart(&self, new: &Config) -> Vec<&'static str> {
        let differs = |key: &&str| match *key {
            "node_timeout" => self.node_timeout != new.node_timeout,
            key => self.sections.get(key) != new.sections.get(key),
        };
        NEED_A_RESTART.into_iter().filter(differs).collect()
    }

    pub fn summary(&self) -> NodeConfig {
        let shared = self.sections.iter().filter(|(name, _)| !NEED_A_RESTART.contains(&name.as_str()));
        let mut definitions: BTreeMap<_, _> =
            shared.map(|(name, value)| (name.clone(), Fingerprint::of(&without_passwords(value)))).collect();
        let fingerprint = Some(Fingerprint::of(&definitions));
        // A job's is the one that its cases keep.
        definitions.extend(self.jobs.iter().map(|(name, job)| (format!("jobs.{name}"), job.fingerprint.clone())));
        let file = self.file.as_ref().map(|file| file.display().to_string());
        NodeConfig { file, fingerprint, definitions, unloaded: None }
    }
}
