//! What a kind of listener is. It fetches and acknowledges; the intake does the rest for every kind.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use crate::model::CaseKind;

#[async_trait]
pub trait Source: Send + Sync {
    /// Where it listens, as operators are shown it.
    fn place(&self) -> String;

    /// The pause after a look that found nothing new.
    fn pause(&self) -> Duration;

    /// For `batchq check`: reaches the source, and takes nothing.
    async fn check(&self) -> Result<String>;

    /// What waits there, oldest first. It may include what has been fetched before.
    async fn fetch(&self) -> Result<Fetched>;

    /// Called once what became of the deliveries has been committed. A crash may come first, and they then come again.
    async fn acknowledge(&self, deliveries: &[Delivery]) -> Result<()>;
}

#[derive(Default)]
pub struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// Something there that needs a person, and holds nothing else up.
    pub fault: Option<String>,
}

pub struct Delivery {
    /// The same whenever it comes again.
    pub identity: String,
    /// Tells it from a later one with that identity, once its case has ended.
    pub version: String,
    /// The kind of case that it opens, with this data.
    pub opens: CaseKind,
    pub data: Value,
}
