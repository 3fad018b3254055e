//! `batchq diff`. It changes nothing, and makes no database.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{options::Options, output::Output};
use crate::{
    model::Zone,
    service::checks::diff::{ConfigDiff, HowApplied, diff},
};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The configuration to go over to
    #[arg(value_name = "OTHER")]
    other: PathBuf,
    /// Compare the files alone, and do not look at the database
    #[arg(long)]
    offline: bool,
}

pub async fn run(asked: DiffArgs, options: &Options) -> Result<()> {
    let found = Box::pin(diff(&options.source, &asked.other, asked.offline)).await?;
    let printed = Output { json: options.json, zone: Zone::UTC }.either(&found, lines(&found));
    if let Some(error) = found.database_error {
        bail!("open work is not known: {error}. --offline compares the files alone");
    }
    printed
}

fn lines(found: &ConfigDiff) -> Vec<String> {
    // A statement of several lines keeps them.
    let changes = found.changes.iter().map(|change| change.to_string().replace('\n', "\n        "));
    let mut lines = Vec::from_iter(changes.flat_map(|text| Vec::from_iter(text.lines().map(String::from))));
    lines.extend((!lines.is_empty()).then(String::new));
    match &found.work {
        None if found.database_error.is_some() => {
            lines.push("Open work is not known: the database was not read.".into())
        }
        None => lines.push("Open work was not looked at.".into()),
        Some(work) if work.is_empty() => lines.push(format!("No open work is touched in {}.", found.database)),
        Some(work) => {
            lines.push(format!("Open work that this touches in {}:", found.database));
            lines.extend(work.iter().map(|work| format!("  {}", work.message)));
        }
    }
    lines.extend(found.warnings.iter().map(|warning| format!("Warning: {warning}")));
    let reasons = found.reasons.join("; ");
    lines.push(match found.apply {
        HowApplied::Nothing if found.warnings.is_empty() => "Nothing differs.".into(),
        HowApplied::Nothing => "Nothing that was compared differs.".into(),
        HowApplied::Reload => "A reload can apply this.".into(),
        HowApplied::Restart => format!("A reload cannot apply this, and it needs a restart: {reasons}."),
        HowApplied::Refused => format!("A node would refuse this: {reasons}."),
    });
    lines
}
