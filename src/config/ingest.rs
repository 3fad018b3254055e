//! The sections about listeners, flows and e-mail.

use serde::Deserialize;

use super::{Config, Problem};

#[derive(Clone, Debug, Deserialize)]
pub struct ListenerConfig {}

#[derive(Clone, Debug, Deserialize)]
pub struct FlowConfig {}

#[derive(Clone, Debug, Deserialize)]
pub struct SmtpConfig {}

impl Config {
    pub(super) fn validate_ingestion(&self) -> Result<(), Problem> {
        Ok(())
    }
}
