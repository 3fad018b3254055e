//! `batchq environment`. It opens no service, which would refuse the very database that it is about.

use anyhow::{Result, ensure};

use super::{
    args::{EnvironmentCommand, Options},
    output::Output,
};
use crate::{
    model::Done,
    service::checks::environment::{self, Transfer},
};

pub async fn run(command: Option<EnvironmentCommand>, options: &Options) -> Result<()> {
    let config = options.source.load()?;
    let out = Output { json: options.json, zone: config.timezone };
    let (how, asked) = match command {
        None => return out.object(&environment::show(&config).await?),
        Some(EnvironmentCommand::Adopt(asked)) => (Transfer::Adopt, asked),
        Some(EnvironmentCommand::Rename(asked)) => (Transfer::Rename, asked),
    };
    ensure!(!options.read_only, "this changes the database, so it cannot be --read-only");
    let message = environment::transfer(&config, how, &asked.from, options.reason.as_deref(), asked.dry_run).await?;
    out.either(&Done::saying(message.clone()), [message])
}
