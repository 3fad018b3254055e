//! Taking on what waits for a person, and notes. Each is an entry in the audit log, and nothing else.

use anyhow::{Context, Result, bail, ensure};

use super::{deed::Deed, version};
use crate::{
    model::{Done, Intent, Plan, Subject, Topic, counted},
    service::Service,
    store::audit,
};

/// For taking work, and for giving it back.
pub async fn plan_owner(service: &Service, mut plan: Plan, topics: Vec<Topic>) -> Result<Plan> {
    let subjects = topics.iter().copied().map(Subject::Owner).collect();
    version::pin(service, &mut plan, subjects).await?;
    let items = service.work_on(&mut service.db.read().await?, &topics).await?;
    if let Some(gone) = topics.iter().find(|topic| items.iter().all(|item| item.topic != **topic)) {
        bail!("{} no longer waits for a person", named(&[*gone]));
    }
    for item in items {
        let other = item.owner.filter(|owner| *owner != service.session.user);
        plan.warnings.extend(other.map(|owner| format!("{owner} has taken {}.", named(&[item.topic]))));
    }
    plan.asks = !plan.warnings.is_empty();
    if matches!(plan.intent, Intent::GiveBack(_)) {
        return Ok(Plan { title: format!("Give back {}", named(&topics)), ..plan });
    }
    plan.details.push("It shows as yours until it moves on. Others can still act on it.".into());
    Ok(Plan { title: format!("Take {}", named(&topics)), ..plan })
}

pub async fn set_owner(service: &Service, deed: Deed<'_>, topics: Vec<Topic>) -> Result<Done> {
    let gives_back = matches!(deed.plan.intent, Intent::GiveBack(_));
    let (command, verb) = if gives_back { (audit::RELEASE, "Gave back") } else { (audit::TAKE, "Took") };
    let mut tx = deed.begin(service).await?;
    for topic in &topics {
        deed.log(&mut tx, command, &topic.to_string(), &format!("{verb} {}", named(&[*topic]))).await?;
    }
    tx.commit().await?;
    Ok(Done::saying(format!("{verb} {}", named(&topics))))
}

pub async fn plan_note(plan: Plan, topics: Vec<Topic>) -> Result<Plan> {
    let has_approval = topics.iter().any(|topic| matches!(topic, Topic::Approval(_)));
    ensure!(!has_approval, "an approval takes no note; its answer can have a reason");
    let details = vec!["A note cannot be changed afterwards.".into()];
    Ok(Plan { title: format!("Add a note to {}", named(&topics)), details, ..plan })
}

pub async fn note(service: &Service, deed: Deed<'_>, topics: Vec<Topic>) -> Result<Done> {
    let text = deed.reason.context("the note is empty")?;
    let mut tx = deed.begin(service).await?;
    for topic in &topics {
        Deed { reason: None, ..deed }.log(&mut tx, audit::NOTE, &topic.to_string(), text).await?;
    }
    tx.commit().await?;
    Ok(Done::saying(format!("Added a note to {}", named(&topics))))
}

fn named(topics: &[Topic]) -> String {
    match topics {
        [Topic::Approval(id)] => format!("approval {id}"),
        [only] => format!("{} {}", only.kind(), only.id()),
        _ => counted(topics.len() as i64, "item"),
    }
}
