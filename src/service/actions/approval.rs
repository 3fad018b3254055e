//! Proposing an action, and a second operator's answer.

use anyhow::{Result, ensure};

use super::action::{Action, Deed, Proposal, Seal};
use crate::{
    engine::Txn,
    model::{Approval, ApprovalId, ApprovalStatus, DAY, Done, Intent, Plan, Topic, span},
    service::{Service, approvals},
};

pub struct Propose(pub Plan);

impl Action for Propose {
    type Output = Done;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        Ok(Proposal::default())
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let Self(plan) = self;
        let dismisses = plan.parts.iter().chain([plan]).any(|plan| matches!(plan.intent, Intent::Dismiss(_)));
        ensure!(!dismisses || deed.reason.is_some(), "dismissing needs a reason; give one, as with --reason");
        let lasts = service.config.access.approve.as_ref().map_or(DAY, |approve| approve.expires);
        let mut tx = Txn::begin(&service.db).await?;
        let id = approvals::propose(&mut tx, plan, deed.by, deed.reason, lasts).await?;
        deed.commit(tx, "approval propose", &Topic::Approval(id).id(), &plan.title).await?;
        let message = format!(
            "Nothing has changed yet. Within {}, another operator must run: batchq approval approve {id}",
            span(lasts)
        );
        Ok(Done { approval: Some(id), changed: Some(0), ..Done::saying(message) })
    }
}

/// What was proposed, by somebody else.
async fn proposed(service: &Service, id: ApprovalId) -> Result<(Approval, Plan)> {
    let mut tx = service.db.read().await?;
    let approval = approvals::pending(&mut tx, id).await?;
    ensure!(
        approval.proposed_by != service.session.user,
        "approval {id} is your own proposal, so another operator must approve it"
    );
    Ok((approval, approvals::plan(&mut tx, id).await?))
}

pub struct Approve(pub ApprovalId);

impl Action for Approve {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (Approval { proposed_by, proposed_at, reason, .. }, plan) = proposed(service, self.0).await?;
        let (at, why) = (
            proposed_at.brief(service.db.now(), service.config.timezone),
            reason.unwrap_or("no reason was given".into()),
        );
        let details = [format!("Proposed by {proposed_by} at {at}: {why}")].into_iter().chain(plan.details);
        Ok(Proposal { warnings: plan.warnings, ..Proposal::new(format!("Approve: {}", plan.title), details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (approval, plan) = proposed(service, self.0).await?;
        let seal = Seal { id: self.0, by: deed.by, reason: deed.reason, is_used: false.into() };
        service
            .carry_out(
                plan,
                Deed { by: &approval.proposed_by, reason: approval.reason.as_deref(), seal: Some(&seal), ..*deed },
            )
            .await
    }
}

/// Its proposer can withdraw it in this way.
pub struct Refuse(pub ApprovalId);

impl Action for Refuse {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let Approval { proposed_by, what, .. } = approvals::pending(&mut service.db.read().await?, self.0).await?;
        Ok(Proposal::new(format!("Reject: {what}"), [format!("{proposed_by} proposed it. Nothing of it is done.")]))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let mut tx = Txn::begin(&service.db).await?;
        let Approval { proposed_by, what, .. } =
            approvals::decide(&mut tx, self.0, ApprovalStatus::Rejected, deed.by).await?;
        let message = format!("Rejected for {proposed_by}: {what}");
        deed.commit(tx, "approval reject", &Topic::Approval(self.0).id(), &message).await?;
        Ok(Done::saying(message))
    }
}
