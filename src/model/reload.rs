//! A node's configuration, and what reading it again did.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::Fingerprint;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeConfig {
    pub file: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    /// By their names, such as `jobs.fix-currency`.
    pub definitions: BTreeMap<String, Fingerprint>,
    /// How its file has come to differ from what it runs.
    pub unloaded: Option<Unloaded>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unloaded {
    Edited(ConfigChanges),
    Refused(String),
}

/// The names of definitions and keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigChanges {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

impl ConfigChanges {
    pub fn between<T: PartialEq>(old: &BTreeMap<String, T>, new: &BTreeMap<String, T>) -> Self {
        let only_in = |one: &BTreeMap<String, T>, other: &BTreeMap<String, T>| {
            one.keys().filter(|name| !other.contains_key(*name)).cloned().collect()
        };
        let changed = new.iter().filter(|(name, value)| old.get(*name).is_some_and(|old| old != *value));
        Self {
            added: only_in(new, old),
            changed: changed.map(|(name, _)| name.clone()).collect(),
            removed: only_in(old, new),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for ConfigChanges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)];
        let parts = parts.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<_> = parts.map(|(verb, names)| format!("{verb} {}", names.join(", "))).collect();
        f.write_str(&if parts.is_empty() { "nothing has changed".into() } else { parts.join("; ") })
    }
}

/// One node's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reloaded {
    pub node: String,
    #[serde(flatten)]
    pub changes: ConfigChanges,
    pub refused: Option<String>,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.refused {
            Some(why) => write!(f, "node {} did not reload: {why}", self.node),
            None => write!(f, "node {}: {}", self.node, self.changes),
        }
    }
}
