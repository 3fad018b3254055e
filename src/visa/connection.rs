//! A connection to Visa, and the names that come from it.

use std::sync::Arc;

use crate::{
    config::{Config, VisaConnection},
    model::{QueueName, ScheduleName},
};

/// One `[visa.NAME]`.
#[derive(Clone)]
pub struct VisaEndpoint {
    pub name: String,
    pub settings: VisaConnection,
    pub(super) config: Arc<Config>,
}

impl VisaEndpoint {
    pub fn all(config: &Arc<Config>) -> impl Iterator<Item = Self> {
        config.visa.iter().map(|(name, settings)| Self {
            name: name.clone(),
            settings: settings.clone(),
            config: config.clone(),
        })
    }

    pub fn queue(&self) -> QueueName {
        QueueName::visa(&self.name)
    }

    pub fn schedule(&self, queue_type: &str) -> ScheduleName {
        format!("{}/{queue_type}", self.name).as_str().into()
    }

    pub fn schedules(&self) -> impl Iterator<Item = ScheduleName> {
        self.settings.queues.iter().map(|queue_type| self.schedule(queue_type))
    }
}
