//! What an action is: a plan that an operator can confirm, and its performing, with one line in the audit log.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;

use super::version;
use crate::{
    engine::Txn,
    model::{ApprovalId, ApprovalStatus, AuditId, Basis, Done, DryRun, Plan, Seen, Subject, Topic},
    service::{Service, approvals},
    store::{Signal, audit},
};

/// Is told how many things a long action has dealt with so far.
pub type OnProgress<'a> = &'a (dyn Fn(u64) + Sync);

/// Not an `async_trait`, under which the compiler proves the whole service `Sync` anew for each method.
pub trait Action: Send + Sync {
    type Output;

    /// What must not change between its plan and its performing, apart from the plan's records.
    fn subjects(&self, _service: &Service) -> Vec<Subject> {
        Vec::new()
    }

    /// Says what would be touched, and changes nothing.
    fn plan(&self, service: &Service) -> impl Future<Output = Result<Proposal>> + Send;

    fn dry_run(&self, _service: &Service) -> impl Future<Output = Result<DryRun>> + Send {
        async { bail!("only a retry, a new job or a flow has a dry run") }
    }

    /// It makes its change in the transaction of [`Deed::begin`].
    fn perform(&self, service: &Service, deed: &Deed<'_>) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An [`Action`] behind a pointer.
pub trait AnyAction: Send + Sync {
    fn subjects(&self, service: &Service) -> Vec<Subject>;
    fn plan<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<Proposal>>;
    fn dry_run<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<DryRun>>;
    fn perform<'a>(&'a self, service: &'a Service, deed: &'a Deed<'a>) -> BoxFuture<'a, Result<Done>>;
}

impl<A: Action<Output = Done>> AnyAction for A {
    fn subjects(&self, service: &Service) -> Vec<Subject> {
        Action::subjects(self, service)
    }

    fn plan<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<Proposal>> {
        Box::pin(Action::plan(self, service))
    }

    fn dry_run<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<DryRun>> {
        Box::pin(Action::dry_run(self, service))
    }

    fn perform<'a>(&'a self, service: &'a Service, deed: &'a Deed<'a>) -> BoxFuture<'a, Result<Done>> {
        Box::pin(Action::perform(self, service, deed))
    }
}

/// The fields of a [`Plan`].
#[derive(Default)]
pub struct Proposal {
    pub title: String,
    pub details: Vec<String>,
    pub warnings: Vec<String>,
    pub records: Vec<Seen>,
    pub asks: bool,
    pub is_final: bool,
    pub parts: Vec<Plan>,
    pub basis: Basis,
}

impl Proposal {
    pub fn new(title: String, details: impl IntoIterator<Item = String>) -> Self {
        Self { title, details: details.into_iter().collect(), ..Self::default() }
    }
}

/// A second operator's approval. It is used up in the transaction of the first change that it lets through.
pub struct Seal<'a> {
    pub id: ApprovalId,
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub is_used: AtomicBool,
}

/// One performing of an action.
#[derive(Clone, Copy)]
pub struct Deed<'a> {
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub progress: OnProgress<'a>,
    /// As it was confirmed.
    pub proposal: &'a Proposal,
    pub seal: Option<&'a Seal<'a>>,
}

impl Deed<'_> {
    /// Fails unless the action's subjects are as they were shown. They stay so until the commit.
    pub async fn begin(&self, service: &Service) -> Result<Txn> {
        version::begin(service, &self.proposal.basis).await
    }

    /// Every action commits through this or [`Deed::log`], so none goes unaudited.
    pub async fn commit(&self, mut tx: Txn, command: &str, target: &str, result: &str) -> Result<()> {
        self.log(&mut tx, command, target, result).await?;
        Ok(tx.commit().await?)
    }

    pub async fn log(&self, tx: &mut Txn, command: &str, target: &str, result: &str) -> Result<AuditId> {
        let mut result = result.to_owned();
        if let Some(Seal { id, by, reason, is_used }) = self.seal {
            if !is_used.load(Relaxed) {
                let what = approvals::decide(tx, *id, ApprovalStatus::Approved, by).await?.what;
                tx.audit(
                    by,
                    "approval approve",
                    &Topic::Approval(*id).id(),
                    *reason,
                    &format!("Approved for {}: {what}", self.by),
                )
                .await?;
                is_used.store(true, Relaxed);
            }
            result += &format!(" (proposed by {}, approved by {by})", self.by);
        }
        let entry = tx.audit(self.by, command, target, self.reason, &result).await?;
        if !self.proposal.records.is_empty() {
            audit::add_records(tx, entry, &self.proposal.records).await?;
        }
        tx.signal(Signal::Changed);
        Ok(entry)
    }
}
