//! `batchq check`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    options::Options,
    output::{Output, report},
    session::Cli,
};
use crate::model::counted;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Check the files alone: contact nothing, open no database, and need no secret
    #[arg(long)]
    pub offline: bool,
}

pub async fn offline(options: &Options) -> Result<()> {
    let config = options.source.load()?;
    Output { json: options.json, zone: config.timezone }
        .either(&json!({ "ok": true }), ["ok      configuration".into()])
}

impl Cli<'_> {
    pub(super) async fn check(&self) -> Result<()> {
        let checks = self.service.check().await;
        let lines =
            checks.iter().filter(|check| check.ok).map(|check| format!("ok      {}: {}", check.what, check.result));
        let failed: Vec<_> = checks.iter().filter(|check| !check.ok).collect();
        let printed = self.out.either(&json!({ "ok": failed.is_empty(), "checks": checks }), lines);
        failed.iter().for_each(|check| report(&format!("FAILED  {}: {}", check.what, check.result)));
        self.service.require_sound_tables()?;
        ensure!(failed.is_empty(), "{} failed", counted(failed.len() as i64, "check"));
        printed
    }
}
