//! Who changes something and why, and the line that this leaves in the audit log.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;

use super::version;
use crate::{
    engine::EngineTx,
    model::{ApprovalId, ApprovalStatus, AuditId, CaseId, Done, Plan, RecordId, Seen, Subject},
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
    pub service: &'a Service,
    /// As it was confirmed.
    pub plan: &'a Plan,
    pub by: &'a str,
    pub reason: Option<&'a str>,
    pub progress: OnProgress<'a>,
    pub token: Option<&'a ApprovalToken<'a>>,
}

impl ActionContext<'_> {
    /// Fails unless the plan's dependencies are as they were shown. They stay so until the commit.
    pub async fn begin(&self) -> Result<EngineTx> {
        version::begin(self.service, &self.plan.basis).await
    }

    /// Every action commits through this or [`ActionContext::log`], so none goes unaudited. The answer says the result too.
    pub async fn commit(&self, mut tx: EngineTx, command: &str, target: &str, result: &str) -> Result<Done> {
        self.log(&mut tx, command, target, result).await?;
        tx.commit().await?;
        Ok(Done::saying(result))
    }

    /// As [`ActionContext::commit`], for a change to a case, which the answer names.
    pub async fn commit_case(&self, tx: EngineTx, command: &str, case: CaseId, result: &str) -> Result<Done> {
        Ok(Done { case: Some(case), ..self.commit(tx, command, &case.to_string(), result).await? })
    }

    pub async fn log(&self, tx: &mut EngineTx, command: &str, target: &str, result: &str) -> Result<AuditId> {
        self.write(tx, command, target, result, &self.plan.records).await
    }

    /// For a plan that takes only these of its records, as the others have changed. The entry counts and lists just these.
    pub async fn log_taking(&self, tx: &mut EngineTx, command: &str, target: &str, taken: &[Seen]) -> Result<AuditId> {
        let remark = if taken.len() < self.plan.records.len() { audit::SKIPPED } else { "" };
        let result = format!("{}{remark}", self.plan.title);
        self.write(tx, command, target, &result, taken).await
    }

    /// Corrects such an entry, once it is known which of the `taken` records were `changed`.
    pub async fn correct_log(&self, entry: AuditId, taken: &[Seen], changed: &[RecordId]) -> Result<()> {
        let missed = &HashSet::<_>::from_iter(taken.iter().map(|seen| seen.0)) - &changed.iter().copied().collect();
        if missed.is_empty() {
            return Ok(());
        }
        let mut tx = self.service.db.write().await?;
        audit::remove_records(&mut tx, entry, 0..taken.len(), &missed).await?;
        Ok(tx.commit().await?)
    }

    /// Who does it, for a case's history.
    pub fn signature(&self) -> String {
        self.token.map_or(self.by.into(), |token| format!("{}, approved by {}", self.by, token.by))
    }

    /// A result as the audit log has it.
    pub fn signed(&self, result: &str) -> String {
        self.token
            .map_or(result.into(), |token| format!("{result} (proposed by {}, approved by {})", self.by, token.by))
    }

    async fn write(
        &self,
        tx: &mut EngineTx,
        command: &str,
        target: &str,
        result: &str,
        records: &[Seen],
    ) -> Result<AuditId> {
        if let Some(ApprovalToken { id, by, reason, is_used }) = self.token
            && !is_used.load(Relaxed)
        {
            let what = approvals::decide(tx, *id, ApprovalStatus::Approved, by).await?.what;
            let approved = format!("Approved for {}: {what}", self.by);
            tx.audit(by, "approval approve", &Subject::Approval(*id).id(), *reason, &approved).await?;
            is_used.store(true, Relaxed);
        }
        let entry = tx.audit(self.by, command, target, self.reason, &self.signed(result)).await?;
        if !self.plan.records.is_empty() {
            audit::add_records(tx, entry, records).await?;
        }
        tx.signal(Signal::Changed);
        Ok(entry)
    }
}
