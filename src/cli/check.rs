//! `batchq check`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    options::Options,
    output::{Output, report},
    session::Cli,
};
use crate::{
    model::counted,
    service::{Service, checks::Check},
};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Check the files alone: contact nothing, open no database, and need no secret
    #[arg(long)]
    pub offline: bool,
}

pub async fn offline(options: &Options) -> Result<()> {
    let config = options.source.load_file()?;
    let out = Output { json: options.json, zone: config.timezone };
    let service = Service::offline(config)?;
    print(&service, out, &service.check_offline().await, &service.unchecked_offline())
}

impl Cli<'_> {
    pub(super) async fn check(&self) -> Result<()> {
        print(self.service, self.out, &self.service.check().await, &[])
    }
}

fn print(service: &Service, out: Output, checks: &[Check], skipped: &[String]) -> Result<()> {
    let (sound, failed): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.ok);
    let lines = sound.iter().map(|check| format!("ok      {}: {}", check.what, check.result));
    let lines = lines.chain(skipped.iter().map(|what| format!("skipped {what}")));
    let mut answer = json!({ "ok": failed.is_empty(), "checks": checks });
    if !skipped.is_empty() {
        answer["skipped"] = skipped.into();
    }
    let printed = out.either(&answer, lines);
    failed.iter().for_each(|check| report(&format!("FAILED  {}: {}", check.what, check.result)));
    service.require_sound_tables()?;
    ensure!(failed.is_empty(), "{} failed", counted(failed.len() as i64, "check"));
    printed
}
