//! Proposing an action, and a second operator's answer.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::{
    action::{Action, Deed, Proposal, Seal},
    version,
};
use crate::{
    engine::{BATCH, Ticket, Txn},
    model::{Approval, ApprovalId, ApprovalStatus, Basis, DAY, Done, Intent, Plan, Time, Topic, counted, span},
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
    let mut plan = approvals::plan(&mut tx, id).await?;
    drop(tx);
    if plan.basis == Basis::default() {
        give_basis(service, &mut plan, approval.proposed_at).await?;
    }
    Ok((approval, plan))
}

/// A proposal from before format 6 has no versions. Its words stand in for them, as they did then.
async fn give_basis(service: &Service, plan: &mut Plan, made_at: Time) -> Result<()> {
    plan.basis.made_at = made_at;
    if plan.records.is_empty() && plan.parts.is_empty() {
        let now = service.plan(plan.intent.clone()).await?;
        ensure!(now.details == plan.details, "things have moved on since it was proposed; reject it, and propose anew");
        plan.basis.versions = now.basis.versions;
    }
    for part in &mut plan.parts {
        Box::pin(give_basis(service, part, made_at)).await?;
    }
    Ok(())
}

/// Fails if the plan could do nothing that was proposed, and warns of the records that it would leave out.
async fn changes_since(service: &Service, id: ApprovalId, plan: &Plan) -> Result<Option<String>> {
    let mut tx = service.db.read().await?;
    let stale = format!("approval {id} no longer holds, so reject it");
    version::require(service, &mut tx, &plan.basis).await.context(stale.clone())?;
    let mut unchanged = 0;
    for shown in plan.records.chunks(BATCH) {
        let shown = HashMap::<_, _>::from_iter(shown.iter().map(|seen| (seen.0, *seen)));
        let tickets: Vec<Ticket> = tx.all(Ticket::by_ids(shown.keys().copied())).await?;
        unchanged += tickets.iter().filter(|ticket| plan.intent.would_take(ticket.seen(), shown[&ticket.id])).count();
    }
    let changed = counted((plan.records.len() - unchanged) as i64, "record");
    ensure!(unchanged > 0 || plan.records.is_empty(), "{stale}: its {changed} changed after it was proposed");
    Ok((unchanged < plan.records.len())
        .then(|| format!("Left out, as edited or dealt with since it was proposed: {changed}.")))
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
        let warnings = changes_since(service, self.0, &plan).await?.into_iter().chain(plan.warnings).collect();
        let details = [format!("Proposed by {proposed_by} at {at}: {why}")].into_iter().chain(plan.details);
        Ok(Proposal { warnings, ..Proposal::new(format!("Approve: {}", plan.title), details) })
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
