//! Who changes something and why, and the line that this leaves in the audit log.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::version;
use crate::{
    engine::EngineTx,
    model::{ApprovalId, ApprovalStatus, AuditId, Done, Plan, Subject},
    service::{Service, approvals},
    store::{Signal, audit},
};

/// Is told how many things a long action has dealt with so far.
pub type OnProgress<'a> = &'a (dyn Fn(u64) + Sync);

/// An operator who may act. That is all that a change needs which brings its own input, and so has no plan.
pub struct Actor {
    pub by: String,
    pub reason: Option<String>,
}

impl Actor {
    pub async fn commit(&self, mut tx: EngineTx, command: &str, target: &str, result: &str) -> Result<()> {
        tx.audit(&self.by, command, target, self.reason.as_deref(), result).await?;
        tx.signal(Signal::Changed);
        Ok(tx.commit().await?)
    }
}

/// A second operator's approval. It is used up in the transaction of the first change that it lets through.
pub struct ApprovalToken<'a> {
    pub id: ApprovalId,
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub is_used: AtomicBool,
}

/// One performing of a plan.
#[derive(Clone, Copy)]
pub struct ActionContext<'a> {
    /// As it was confirmed.
    pub plan: &'a Plan,
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub progress: OnProgress<'a>,
    pub token: Option<&'a ApprovalToken<'a>>,
}

impl ActionContext<'_> {
    /// Fails unless the plan's dependencies are as they were shown. They stay so until the commit.
    pub async fn begin(&self, service: &Service) -> Result<EngineTx> {
        version::begin(service, &self.plan.basis).await
    }

    /// Every action commits through this or [`ActionContext::log`], so none goes unaudited. The answer says the result too.
    pub async fn commit(&self, mut tx: EngineTx, command: &str, target: &str, result: &str) -> Result<Done> {
        self.log(&mut tx, command, target, result).await?;
        tx.commit().await?;
        Ok(Done::saying(result))
    }

    pub async fn log(&self, tx: &mut EngineTx, command: &str, target: &str, result: &str) -> Result<AuditId> {
        let mut result = result.to_owned();
        if let Some(ApprovalToken { id, by, reason, is_used }) = self.token {
            if !is_used.load(Relaxed) {
                let what = approvals::decide(tx, *id, ApprovalStatus::Approved, by).await?.what;
                let approved = format!("Approved for {}: {what}", self.by);
                tx.audit(by, "approval approve", &Subject::Approval(*id).id(), *reason, &approved).await?;
                is_used.store(true, Relaxed);
            }
            result += &format!(" (proposed by {}, approved by {by})", self.by);
        }
        let entry = tx.audit(self.by, command, target, self.reason, &result).await?;
        if !self.plan.records.is_empty() {
            audit::add_records(tx, entry, &self.plan.records).await?;
        }
        tx.signal(Signal::Changed);
        Ok(entry)
    }
}
