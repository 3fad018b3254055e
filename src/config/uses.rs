//! The sections whose settings apply to another's work.

use std::collections::BTreeSet;

use toml::Value;

use super::{Config, ListenerKind};
use crate::model::QueueName;

/// The keys that name a section, each with the kind of that section.
const REFERENCES: [(&str, &str); 8] = [
    ("access_group", "access_groups"),
    ("allowed_access_groups", "access_groups"),
    ("calendar", "calendars"),
    ("flow", "flows"),
    ("flows", "flows"),
    ("job", "jobs"),
    ("repository", "repositories"),
    ("broker", "brokers"),
];

impl Config {
    pub fn has_section(&self, name: &str) -> bool {
        self.sections.contains_key(name)
    }

    /// A section such as `queues.pay`, and all that it uses, however indirectly.
    pub fn used_by(&self, section: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::from(["timezone".to_owned()]);
        let mut ahead = vec![section.to_owned()];
        while let Some(section) = ahead.pop() {
            if found.insert(section.clone()) {
                ahead.extend(self.implied_by(&section));
                self.sections.get(&section).into_iter().for_each(|value| self.named_in("", value, &mut ahead));
            }
        }
        found
    }

    /// Where the paths of a section's handlers lead, without credentials.
    pub fn urls_used_by(&self, section: &str) -> Vec<String> {
        let url = |used: &String| self.access_groups.get(used.strip_prefix("access_groups.")?)?.url.as_ref();
        self.used_by(section).iter().filter_map(url).map(ToString::to_string).collect()
    }

    fn named_in(&self, key: &str, value: &Value, found: &mut Vec<String>) {
        match value {
            Value::Table(all) => {
                found.extend((key == "mail").then(|| "smtp".into()));
                all.iter().for_each(|(key, value)| self.named_in(key, value, found));
            }
            Value::Array(all) => all.iter().for_each(|value| self.named_in(key, value, found)),
            Value::String(text) => {
                let kinds = REFERENCES.iter().filter(|(own, _)| *own == key);
                found.extend(kinds.map(|(_, kind)| format!("{kind}.{text}")));
                // An expression names a calendar in quotes.
                let is_quoted = |name: &&String| text.split(['\'', '"']).skip(1).any(|part| part == *name);
                found.extend(self.calendars.keys().filter(is_quoted).map(|name| format!("calendars.{name}")));
            }
            _ => {}
        }
    }

    /// Those that it uses without naming them.
    fn implied_by(&self, section: &str) -> Vec<String> {
        match section.split_once('.') {
            Some(("queues", queue)) if queue == QueueName::mail().as_str() => vec!["smtp".into()],
            Some(("queues", queue)) => {
                let own = self.visa.keys().filter(|name| QueueName::visa(name).as_str() == queue);
                own.map(|name| format!("visa.{name}")).collect()
            }
            Some(("visa", _)) => {
                let levels = self.service_levels.keys().map(|name| format!("service_levels.{name}"));
                levels.chain(["decision_tables".into()]).collect()
            }
            Some(("jobs", _)) => vec![format!("queues.{}", QueueName::jobs())],
            // A manifest may name any flow that takes files.
            Some(("listeners", name))
                if self.listeners.get(name).is_some_and(|listener| listener.common.kind == ListenerKind::Manifest) =>
            {
                let flows = self.flows.iter().filter(|(_, flow)| flow.select.is_none());
                flows.map(|(name, _)| format!("flows.{name}")).collect()
            }
            _ => Vec::new(),
        }
    }
}
