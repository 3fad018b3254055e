//! The ways in: one intake, and a file for each kind of listener. `docs/listeners.md` is the manual.

pub mod arrivals;
mod counters;
pub mod deliveries;
pub mod demo;
mod email;
pub mod folder;
mod http;
pub mod identity;
mod intake;
mod jms;
mod leases;
mod repeats;
mod source;
mod table;
mod taking;

use std::sync::Arc;

use anyhow::Result;
pub use intake::Intake;
pub use taking::activity;

use self::{identity::Registration, source::Source, taking::Taker};
use crate::{
    config::{ListenerConfig, SourceConfig},
    engine::CaseTypes,
    outside::AccessGroups,
};

pub fn all(groups: &Arc<AccessGroups>, case_types: &CaseTypes) -> Result<Vec<Arc<Intake>>> {
    let config = groups.config();
    let intake = |(name, ListenerConfig { common, own }): (&String, &ListenerConfig)| {
        let registration = Registration::new(groups.own(), config, name);
        let source: Box<dyn Source> = match own {
            SourceConfig::Folder(own) => Box::new(folder::FolderSource::new(config, common, own)),
            SourceConfig::Table(own) => Box::new(table::Outbox::new(groups, own)),
            SourceConfig::Http(own) => Box::new(http::Hook::new(config, own)),
            SourceConfig::Email(own) => Box::new(email::Inbox::new(config, &registration, common, own)),
            SourceConfig::Jms(own) => Box::new(jms::Subscription::new(config, &registration, own)?),
        };
        let taker = Taker::new(groups, name, common, case_types, source.mode(), registration)?;
        Ok(Arc::new(Intake { name: name.clone(), source, taker }))
    };
    config.listeners.iter().map(intake).collect()
}
