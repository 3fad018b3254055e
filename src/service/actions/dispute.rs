//! Importing disputes, recording what a person did at Visa, and taking that back.

use std::path::Path;

use anyhow::Result;

use super::{
    context::{ActionContext, OnProgress},
    version,
};
use crate::{
    engine::EngineTx,
    model::{Dependency, DisputeKey, Done, FileFormat, Move, Plan, counted},
    service::Service,
    store::acting,
    visa,
};

fn name(key: DisputeKey) -> String {
    format!("{} dispute {}", key.role, key.visa_case_number)
}

pub async fn plan_act(service: &Service, mut plan: Plan, key: DisputeKey, action: String) -> Result<Plan> {
    let mut dependencies = vec![Dependency::Dispute(key)];
    let table = service.config.decision_tables.resume.as_deref();
    dependencies.extend(table.map(|file| Dependency::File(service.config.path(file))));
    version::pin(service, &mut plan, dependencies).await?;
    let act =
        visa::PlannedMove::new(&mut service.db.read().await?, &service.config, &service.tables, key, &action).await?;
    let Move { action, from, to, .. } = &act.line;
    let from = from.as_ref().unwrap_or(to);
    let way = if from == to { format!("It stays at {to}.") } else { format!("It moves from {from} to {to}.") };
    plan.details.push(format!("{way} This records what was done at Visa, and sends nothing."));
    plan.is_final = to.is_resolved() && act.line.from.as_ref() != Some(to);
    plan.warnings.extend(plan.is_final.then(|| format!("This closes the dispute as {to}.")));
    Ok(Plan { title: format!("{action} on {}", name(key)), ..plan })
}

pub async fn act(context: ActionContext<'_>, key: DisputeKey, action: String) -> Result<Done> {
    let service = context.service;
    let mut tx = context.begin().await?;
    let act = visa::PlannedMove::new(&mut tx, &service.config, &service.tables, key, &action).await?;
    let line = act.record(&mut tx, &service.config, context.by, context.reason).await?;
    let message = format!("{}: {} is now at {}", line.action, name(key), line.to);
    context.commit(tx, "dispute act", &name(key), &message).await
}

pub async fn plan_undo(service: &Service, mut plan: Plan, key: DisputeKey) -> Result<Plan> {
    version::pin(service, &mut plan, vec![Dependency::Dispute(key)]).await?;
    let (act, Move { action, by, at, .. }, warnings) = visa::undoing(&mut service.db.read().await?, key).await?;
    let at = at.exact(service.config.timezone);
    let details = vec![
        format!("{} recorded it at {at}. The dispute goes back to {}.", by.unwrap_or_default(), act.line.to),
        "The history keeps both moves, and the outcomes queue is told. Nothing is sent to Visa.".into(),
    ];
    Ok(Plan { title: format!("Undo {action} on {}", name(key)), details, warnings, ..plan })
}

pub async fn undo(context: ActionContext<'_>, key: DisputeKey) -> Result<Done> {
    let mut tx = context.begin().await?;
    let (act, ..) = visa::undoing(&mut tx, key).await?;
    let line = act.record(&mut tx, &context.service.config, context.by, context.reason).await?;
    context.commit(tx, "dispute undo", &name(key), &format!("Undone: {} is back at {}", name(key), line.to)).await
}

/// It imports the file, and rolls that back.
pub async fn plan_import(service: &Service, mut plan: Plan, file: String) -> Result<Plan> {
    anyhow::ensure!(!file.is_empty(), "give the file's path");
    let path = std::path::absolute(&file)?;
    version::pin(service, &mut plan, vec![Dependency::File(path.clone())]).await?;
    let mut tx = service.db.write().await?;
    let format = FileFormat::default();
    let imported = acting(visa::import(&mut tx, &service.config, &service.tables, &path, &format, &|_| ())).await?;
    tx.roll_back().await?;
    let [added, updated] = [imported.added, imported.updated].map(|count| counted(count, "dispute"));
    plan.details.push(format!("It adds {added}, and updates the details of {updated}. It moves none."));
    let passed_over = Vec::from_iter(imported.passed_over).join(", ");
    plan.warnings.extend((!passed_over.is_empty()).then(|| format!("These columns are passed over: {passed_over}.")));
    Ok(Plan { title: format!("Import disputes from {}", path.display()), ..plan })
}

pub async fn import(context: ActionContext<'_>, file: String) -> Result<Done> {
    let service = context.service;
    let mut tx = context.begin().await?;
    let format = FileFormat::default();
    let imported =
        visa::import(&mut tx, &service.config, &service.tables, file.as_ref(), &format, context.progress).await?;
    context.commit(tx, "dispute import", &file, &imported.to_string()).await
}

impl Service {
    /// All of the file, or none of it.
    pub async fn import(
        &self,
        file: &Path,
        format: &FileFormat,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<visa::Imported> {
        let actor = self.actor(reason)?;
        acting(async {
            let mut tx = EngineTx::begin(&self.db).await?;
            let imported = visa::import(&mut tx, &self.config, &self.tables, file, format, progress).await?;
            actor.commit(tx, "dispute import", &file.display().to_string(), &imported.to_string()).await?;
            Ok(imported)
        })
        .await
    }
}
