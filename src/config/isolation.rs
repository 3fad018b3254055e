//! A configuration as a scenario runs it. Its work stays as it is written.

use std::{path::Path, time::Duration};

use super::{Config, DatabaseUrl, SourceConfig, StepKind};
use crate::model::Zone;

impl Config {
    /// Each database that it names, once.
    pub fn databases(&self) -> Vec<DatabaseUrl> {
        let mut all = vec![self.database.clone()];
        for url in self.access_groups.values().filter_map(|group| group.database.as_ref()) {
            if !all.iter().any(|known| known.address() == url.address()) {
                all.push(url.clone());
            }
        }
        all
    }

    /// It is never that of the host.
    pub fn zone_in_tests(&self) -> Zone {
        if self.sections.contains_key("timezone") { self.timezone } else { Zone::UTC }
    }

    /// Puts other databases in the place of the real ones, and takes out what would depend on this host or on chance.
    pub fn isolate(&mut self, folder: &Path, stand_in: impl Fn(&DatabaseUrl) -> DatabaseUrl) {
        let groups = self.access_groups.values_mut().filter_map(|group| group.database.as_mut());
        groups.chain([&mut self.database]).for_each(|url| *url = stand_in(url));
        self.key_file = Some(folder.join("batchq.key"));
        self.timezone = self.zone_in_tests();
        for listener in self.listeners.values_mut() {
            if let SourceConfig::Folder(own) = &mut listener.own {
                own.settle = Some(Duration::ZERO);
                own.decrypt = None;
            }
        }
        for step in self.flows.values_mut().flat_map(|flow| &mut flow.steps) {
            if let StepKind::Call(call) = &mut step.kind {
                call.at_once = 1;
            }
        }
    }
}
