//! What an action is: a plan that an operator can confirm, and its performing, with one line in the audit log.

use anyhow::{Result, bail};
use async_trait::async_trait;

use crate::{
    engine::Txn,
    model::{DryRun, Seen},
    service::Service,
    store::Signal,
};

/// Is told how many things a long action has dealt with so far.
pub type OnProgress<'a> = &'a (dyn Fn(u64) + Sync);

#[async_trait]
pub trait Action: Send + Sync {
    type Output;

    /// Says what would be touched, and changes nothing.
    async fn plan(&self, service: &Service) -> Result<Proposal>;

    async fn dry_run(&self, _service: &Service) -> Result<DryRun> {
        bail!("only a retry, a new job or a flow has a dry run")
    }

    /// What may have changed since the plan was made is checked again, under lock.
    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Self::Output>;
}

/// The fields of a [`Plan`](crate::model::Plan).
#[derive(Default)]
pub struct Proposal {
    pub title: String,
    pub details: Vec<String>,
    pub warnings: Vec<String>,
    pub records: Vec<Seen>,
    pub asks: bool,
}

impl Proposal {
    pub fn new(title: String, details: impl IntoIterator<Item = String>) -> Self {
        Self { title, details: details.into_iter().collect(), ..Self::default() }
    }
}

/// One performing of an action.
pub struct Deed<'a> {
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub progress: OnProgress<'a>,
    /// As it was confirmed.
    pub proposal: &'a Proposal,
}

impl Deed<'_> {
    /// The only way in which an action commits, so none goes unaudited.
    pub async fn commit(&self, mut tx: Txn, command: &str, target: &str, result: &str) -> Result<()> {
        tx.audit(self.by, command, target, self.reason, result).await?;
        tx.signal(Signal::Changed);
        Ok(tx.commit().await?)
    }
}
