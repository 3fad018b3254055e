//! Proposing an action, and a second operator's answer.

use anyhow::{Context, Result, ensure};

use super::{
    choice,
    command::ActionCommand,
    context::{ActionContext, Actor, ApprovalToken},
    version,
};
use crate::{
    engine::{EngineTx, records::bulk::BulkAction},
    model::{Approval, ApprovalId, ApprovalStatus, Basis, DAY, Done, Intent, Plan, Subject, Time, counted, span},
    service::{Service, approvals},
};

#[derive(clap::Args)]
struct ApprovalArgs {
    id: ApprovalId,
}

pub fn commands() -> Vec<ActionCommand> {
    vec![
        ActionCommand::new("approval", "approve", |ApprovalArgs { id }| Intent::Approve(id))
            .help("Let another operator's proposal go ahead", &["3"]),
        ActionCommand::new("approval", "reject", |ApprovalArgs { id }| Intent::Reject(id))
            .help("Refuse a proposal, or withdraw your own", &["3 --reason INC-2291"]),
    ]
}

impl Service {
    /// With the warnings and the details of its plan, and what has changed since.
    pub async fn approval(&self, id: ApprovalId) -> Result<Approval> {
        let mut tx = self.db.read().await?;
        let approval = approvals::one(&mut tx, id).await?;
        let mut lines = Vec::new();
        if approval.status == ApprovalStatus::Pending {
            let plan = approvals::plan(&mut tx, id).await?;
            drop(tx);
            lines.extend(changes_since(self, id, &plan).await.unwrap_or_else(|stale| Some(format!("{stale:#}"))));
            lines.extend(plan.warnings.into_iter().chain(plan.details));
        }
        Ok(Approval { plan: Some(lines), ..approval })
    }
}

pub async fn propose(service: &Service, actor: &Actor, plan: &Plan) -> Result<Done> {
    let lasts = service.config.access.approve.as_ref().map_or(DAY, |approve| approve.expires);
    let mut tx = EngineTx::begin(&service.db).await?;
    let id = approvals::propose(&mut tx, plan, &actor.by, actor.reason.as_deref(), lasts).await?;
    actor.commit(tx, "approval propose", &Subject::Approval(id).id(), &plan.title).await?;
    let limit = span(lasts);
    let message =
        format!("Nothing has changed yet. Within {limit}, another operator must run: batchq approval approve {id}");
    Ok(Done { approval: Some(id), changed: Some(0), ..Done::saying(message) })
}

pub async fn plan_approve(service: &Service, mut plan: Plan, id: ApprovalId) -> Result<Plan> {
    let (approval, proposal) = proposed(service, id).await?;
    let at = approval.proposed_at.brief(service.db.now(), service.config.timezone);
    let why = approval.reason.as_deref().unwrap_or("no reason was given");
    plan.warnings.extend(changes_since(service, id, &proposal).await?);
    plan.warnings.extend(proposal.warnings);
    plan.details.push(format!("Proposed by {} at {at}: {why}", approval.proposed_by));
    plan.details.extend(proposal.details);
    Ok(Plan { title: format!("Approve: {}", proposal.title), ..plan })
}

pub async fn approve(context: ActionContext<'_>, id: ApprovalId) -> Result<Done> {
    let (Approval { proposed_by, reason, .. }, plan) = proposed(context.service, id).await?;
    let token = ApprovalToken { id, by: context.by, reason: context.reason, is_used: false.into() };
    let approved =
        ActionContext { plan: &plan, by: &proposed_by, reason: reason.as_deref(), token: Some(&token), ..context };
    super::perform(approved).await
}

/// Its proposer can withdraw it in this way.
pub async fn plan_reject(service: &Service, plan: Plan, id: ApprovalId) -> Result<Plan> {
    let Approval { proposed_by, what, .. } = approvals::pending(&mut service.db.read().await?, id).await?;
    let details = vec![format!("{proposed_by} proposed it. Nothing of it is done.")];
    Ok(Plan { title: format!("Reject: {what}"), details, ..plan })
}

pub async fn reject(context: ActionContext<'_>, id: ApprovalId) -> Result<Done> {
    let mut tx = context.begin().await?;
    let Approval { proposed_by, what, .. } =
        approvals::decide(&mut tx, id, ApprovalStatus::Rejected, context.by).await?;
    let message = format!("Rejected for {proposed_by}: {what}");
    context.commit(tx, "approval reject", &Subject::Approval(id).id(), &message).await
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
        let now = super::plan(service, plan.intent.clone()).await?;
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
    let action = matches!(plan.intent, Intent::Retry(..)).then_some(BulkAction::Retry);
    let unchanged = choice::unchanged(&mut tx, plan, action).await?.len();
    let changed = counted((plan.records.len() - unchanged) as i64, "record");
    ensure!(unchanged > 0 || plan.records.is_empty(), "{stale}: its {changed} changed after it was proposed");
    Ok((unchanged < plan.records.len())
        .then(|| format!("Left out, as edited or dealt with since it was proposed: {changed}.")))
}
