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
mod simulated;
mod source;
mod table;
mod taking;

use std::sync::Arc;

use anyhow::Result;
pub use taking::activity;
use tokio::sync::OnceCell;

use self::source::{ListenerMode, Source};
use crate::{
    config::{Common, Config, ListenerConfig, SourceConfig},
    engine::CaseTypes,
    model::SourceId,
    outside::AccessGroups,
    rules::Expression,
    sandbox,
    store::Db,
};

/// A listener, as a node has it.
pub struct Intake {
    pub name: String,
    pub source: Box<dyn Source>,
    settings: Common,
    mode: ListenerMode,
    key: Option<Expression>,
    source_id: OnceCell<SourceId>,
    config: Arc<Config>,
    db: Db,
    case_types: CaseTypes,
}

pub fn all(groups: &Arc<AccessGroups>, case_types: &CaseTypes) -> Result<Vec<Arc<Intake>>> {
    let config = groups.config();
    let intake = |(name, ListenerConfig { common, own }): (&String, &ListenerConfig)| {
        let source: Box<dyn Source> = match own {
            SourceConfig::Folder(own) => Box::new(folder::FolderSource::new(config, common, own)),
            SourceConfig::Table(own) => Box::new(table::Outbox::new(groups, own)),
            SourceConfig::Http(own) => Box::new(http::Hook::new(config, own)),
            SourceConfig::Email(own) => Box::new(email::Inbox::new(config, common, own)),
            SourceConfig::Jms(own) => Box::new(jms::Subscription::new(config, own)?),
        };
        let source = match sandbox::current().filter(|_| source.mode() != ListenerMode::Files) {
            Some(sandbox) => Box::new(simulated::SimulatedSource { name: name.clone(), real: source, sandbox }),
            None => source,
        };
        let mode = source.mode();
        let key = common.key.as_ref().filter(|_| mode != ListenerMode::Files).map(|key| key.parse()).transpose()?;
        Ok(Arc::new(Intake {
            name: name.clone(),
            source,
            settings: common.clone(),
            mode,
            key,
            source_id: OnceCell::new(),
            config: config.clone(),
            db: groups.own().clone(),
            case_types: case_types.clone(),
        }))
    };
    config.listeners.iter().map(intake).collect()
}
