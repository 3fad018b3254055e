//! `batchq diff`. It changes nothing, and makes no database.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{options::Options, output::Output};
use crate::config::Config;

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
    let config = options.source.load()?;
    let changes = config.differences(&Config::read(&asked.other)?);
    Output { json: options.json, zone: config.timezone }.either(&json!({ "changes": changes }), changes.clone())
}
