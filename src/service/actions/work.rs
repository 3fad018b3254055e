//! Taking on what waits for a person, and notes. Each is an entry in the audit log, and nothing else.

use anyhow::{Context, Result, bail, ensure};

use super::{context::ActionContext, version};
use crate::{
    model::{Dependency, Done, Intent, Plan, Subject, counted},
    service::Service,
    store::audit,
};

/// For taking work, and for giving it back.
pub async fn plan_owner(service: &Service, mut plan: Plan, subjects: Vec<Subject>) -> Result<Plan> {
    let dependencies = subjects.iter().copied().map(Dependency::Owner).collect();
    version::pin(service, &mut plan, dependencies).await?;
    let items = service.work_on(&mut service.db.read().await?, &subjects).await?;
    if let Some(gone) = subjects.iter().find(|subject| items.iter().all(|item| item.subject != **subject)) {
        bail!("{} no longer waits for a person", named(&[*gone]));
    }
    for item in items {
        let other = item.owner.filter(|owner| *owner != service.session.user);
        plan.warnings.extend(other.map(|owner| format!("{owner} has taken {}.", named(&[item.subject]))));
    }
    plan.asks = !plan.warnings.is_empty();
    if matches!(plan.intent, Intent::GiveBack(_)) {
        return Ok(Plan { title: format!("Give back {}", named(&subjects)), ..plan });
    }
    plan.details.push("It shows as yours until it moves on. Others can still act on it.".into());
    Ok(Plan { title: format!("Take {}", named(&subjects)), ..plan })
}

pub async fn set_owner(context: ActionContext<'_>, subjects: Vec<Subject>) -> Result<Done> {
    let gives_back = matches!(context.plan.intent, Intent::GiveBack(_));
    let (command, verb) = if gives_back { (audit::RELEASE, "Gave back") } else { (audit::TAKE, "Took") };
    let mut tx = context.begin().await?;
    for subject in &subjects {
        context.log(&mut tx, command, &subject.to_string(), &format!("{verb} {}", named(&[*subject]))).await?;
    }
    tx.commit().await?;
    Ok(Done::saying(format!("{verb} {}", named(&subjects))))
}

pub async fn plan_note(plan: Plan, subjects: Vec<Subject>) -> Result<Plan> {
    let has_approval = subjects.iter().any(|subject| matches!(subject, Subject::Approval(_)));
    ensure!(!has_approval, "an approval takes no note; its answer can have a reason");
    let details = vec!["A note cannot be changed afterwards.".into()];
    Ok(Plan { title: format!("Add a note to {}", named(&subjects)), details, ..plan })
}

pub async fn note(context: ActionContext<'_>, subjects: Vec<Subject>) -> Result<Done> {
    let text = context.reason.context("the note is empty")?;
    let mut tx = context.begin().await?;
    for subject in &subjects {
        ActionContext { reason: None, ..context }.log(&mut tx, audit::NOTE, &subject.to_string(), text).await?;
    }
    tx.commit().await?;
    Ok(Done::saying(format!("Added a note to {}", named(&subjects))))
}

pub async fn plan_shift_note(plan: Plan) -> Result<Plan> {
    let details = vec!["It stands in the handover for a day, and cannot be changed afterwards.".into()];
    Ok(Plan { title: "Add a note for the next shift".into(), details, ..plan })
}

pub async fn shift_note(context: ActionContext<'_>) -> Result<Done> {
    let text = context.reason.context("the note is empty")?;
    ActionContext { reason: None, ..context }.commit(context.begin().await?, audit::NOTE, audit::SHIFT, text).await?;
    Ok(Done::saying("Added a note for the next shift"))
}

fn named(subjects: &[Subject]) -> String {
    match subjects {
        [only] => only.in_words(),
        _ => counted(subjects.len() as i64, "item"),
    }
}
