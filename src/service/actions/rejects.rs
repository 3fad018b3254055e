//! Exporting an ingestion's rejected rows, and mending one. An export has them whole, card numbers too, so it is audited.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    engine::records,
    flows::rejects,
    ingest::{self, mend},
    model::{CaseId, Done, Intent, Plan, Seen, State, Time, mask_cards, old_and_new},
    service::Service,
    store::audit,
};

#[derive(clap::Args)]
struct RejectsArgs {
    id: CaseId,
    /// The folder to write to
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    to: PathBuf,
}

#[derive(clap::Args)]
struct MendArgs {
    id: CaseId,
    /// The row's line, as `case rejected` lists it
    line: i64,
    #[arg(value_name = "JSON")]
    row: String,
}

pub fn commands() -> Vec<ActionCommand> {
    let about = "Write an ingestion's rejected rows, whole, as files to mend and send again";
    let command = ActionCommand::new("case", "rejects", |RejectsArgs { id, to }| Intent::ExportRejects(id, to));
    let mend = ActionCommand::new("case", "mend", |MendArgs { id, line, row }| Intent::MendRow(id, line, row))
        .help("Queue a row that a file listener has rejected, as you have mended it", &[r#"IN-7 212 '{"id":"42"}'"#])
        .dry_run("Say what would be queued, and change nothing");
    vec![command.help(about, &["IN-7 --to mended"]), mend]
}

pub async fn plan(plan: Plan, case: CaseId, folder: PathBuf) -> Result<Plan> {
    let folder = std::path::absolute(folder)?;
    let detail = format!("They are written to {} as they were sent: not masked, and not encrypted", folder.display());
    let details = vec![detail, "From then on they are mended in that file, and not one by one.".into()];
    Ok(Plan { title: format!("Export the rejected rows of {case}"), details, ..plan })
}

pub async fn perform(context: ActionContext<'_>, case: CaseId, folder: PathBuf) -> Result<Done> {
    let service = context.service;
    let mended = rejects::count_mended(&mut service.db.read().await?, case).await?;
    let said = ingest::export_rejects(&service.db, &service.config, &service.flows, case, &folder).await?;
    let mut tx = context.begin().await?;
    rejects::mark_exported(&mut tx, case).await?;
    ensure!(
        rejects::count_mended(&mut tx, case).await? == mended,
        "a row of {case} has been mended meanwhile; delete what was written to {}, and export again",
        folder.display()
    );
    context.commit(tx, "case rejects", &case.to_string(), &said.join(" ")).await?;
    Ok(Done::saying(said.join("\n")))
}

pub async fn plan_mend(service: &Service, mut plan: Plan, case: CaseId, line: i64, typed: String) -> Result<Plan> {
    let mut tx = service.db.read().await?;
    let row = mend::work_out(&mut tx, &service.config, case, line, &typed).await?;
    let queue = &row.to.queue;
    plan.details = old_and_new(&row.old, &row.new);
    for (of, but_not_of, what) in [(&row.old, &row.new, "leaves out"), (&row.new, &row.old, "adds")] {
        let names = of.as_object().into_iter().flat_map(|fields| fields.keys());
        let names = Vec::from_iter(names.filter(|name| but_not_of.get(name).is_none()).map(|name| mask_cards(name)));
        plan.warnings.extend((!names.is_empty()).then(|| format!("It {what} {}.", names.join(", "))));
    }
    if let Some(key) = &row.record.key {
        plan.details.push(format!("Its key is {}.", mask_cards(key)));
        if let Some((_, last)) = records::since(&mut tx, queue, &[key], Time(0)).await?.pop() {
            plan.warnings.push(format!("Its key has had record {last}, which this will follow."));
        }
    }
    plan.details.push("Do not send this row again in a file. An export of the rejected rows now leaves it out.".into());
    Ok(Plan { title: format!("Queue line {line} of {case} on {queue}"), ..plan })
}

pub async fn mend(context: ActionContext<'_>, case: CaseId, line: i64, typed: String) -> Result<Done> {
    let mut tx = context.begin().await?;
    let row = mend::work_out(&mut tx, &context.service.config, case, line, &typed).await?;
    let record = row.queue(&mut tx, case, line, context.by).await?;
    let message = format!("Queued line {line} of {case} as record {record}");
    let entry = context.log(&mut tx, "case mend", &case.to_string(), &message).await?;
    audit::add_records(&mut tx, entry, &[Seen(record, State::Ready, 0, 0)]).await?;
    tx.commit().await?;
    Ok(Done { changed: Some(1), ..Done::saying(message) })
}
