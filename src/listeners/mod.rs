//! The ways in: one intake, and a file for each kind of listener.

pub mod arrivals;
pub mod folder;
mod intake;
mod source;

use std::sync::Arc;

pub use intake::{Intake, activity};

use self::source::Source;
use crate::{
    config::{Config, ListenerConfig, ListenerKind},
    engine::CaseTypes,
    store::Db,
};

pub fn all(db: &Db, config: &Arc<Config>, case_types: &CaseTypes) -> Vec<Arc<Intake>> {
    let intake = |(name, settings): (&String, &ListenerConfig)| {
        let source: Box<dyn Source> = match settings.kind {
            ListenerKind::Manifest | ListenerKind::File => Box::new(folder::Folder::new(config, settings)),
        };
        let (name, settings, config) = (name.clone(), settings.clone(), config.clone());
        Arc::new(Intake { name, source, settings, config, db: db.clone(), case_types: case_types.clone() })
    };
    config.listeners.iter().map(intake).collect()
}
