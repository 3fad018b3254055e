//! Exporting an ingestion's rejected rows. They are written whole, card numbers too, so it is audited.

use std::path::PathBuf;

use anyhow::Result;

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    ingest,
    model::{CaseId, Done, Intent, Plan},
};

#[derive(clap::Args)]
struct RejectsArgs {
    id: CaseId,
    /// The folder to write to
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    to: PathBuf,
}

pub fn commands() -> Vec<ActionCommand> {
    let about = "Write an ingestion's rejected rows, whole, as files to mend and send again";
    let command = ActionCommand::new("case", "rejects", |RejectsArgs { id, to }| Intent::ExportRejects(id, to));
    vec![command.help(about, &["IN-7 --to mended"])]
}

pub async fn plan(plan: Plan, case: CaseId, folder: PathBuf) -> Result<Plan> {
    let folder = std::path::absolute(folder)?;
    let detail = format!("They are written to {} as they were sent: not masked, and not encrypted", folder.display());
    Ok(Plan { title: format!("Export the rejected rows of {case}"), details: vec![detail], ..plan })
}

pub async fn perform(context: ActionContext<'_>, case: CaseId, folder: PathBuf) -> Result<Done> {
    let service = context.service;
    let said = ingest::export_rejects(&service.db, &service.config, &service.flows, case, &folder).await?;
    context.commit(context.begin().await?, "case rejects", &case.to_string(), &said.join(" ")).await?;
    Ok(Done::saying(said.join("\n")))
}
