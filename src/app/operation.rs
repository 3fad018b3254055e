//! Opening the right database for one command.

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use crate::{
    cli::{self, Operation, Options},
    config::DatabaseUrl,
    service::Service,
    store::{self, Upgrade},
};

const UNUSED: &str = "no node has ever run on it, so it is not the system; name the configuration with --config or \
                      BATCHQ_CONFIG, or write one with `batchq init`";

pub async fn run(operation: Operation, options: &Options) -> Result<ExitCode> {
    if matches!(&operation, Operation::Check(check) if check.offline) {
        return cli::check::offline(options).await.map(|()| ExitCode::SUCCESS);
    }
    let config = options.source.load()?;
    let is_guessing = options.source.is_guessing(&config);
    let is_status = matches!(operation, Operation::Status);
    if is_guessing && config.file.is_none() {
        cli::report(&format!("No batchq.toml was found, so this is the database {}", config.database));
    } else if is_guessing && is_status {
        cli::report(&format!("The configuration names no database, so this is {}", config.database));
    }
    // Whoever looks in the wrong place must not be told that all is well, or that there is nothing.
    let must_be_in_use = is_guessing && (is_status || (config.file.is_none() && !is_a_first_step(&operation)));
    ensure!(!must_be_in_use || !matches!(&config.database, DatabaseUrl::Sqlite(file) if !file.exists()), UNUSED);
    // A mistyped backup must not pass for an empty, sound one.
    let must_exist = match operation {
        Operation::Verify { .. } | Operation::Backup { .. } => options.source.database.is_some(),
        Operation::Migrate { .. } => true,
        _ => false,
    };
    let upgrade = if must_exist { Upgrade::Untouched } else { Upgrade::Refused };
    let service = Service::open(config, options.read_only, upgrade).await?;
    let is_refused =
        must_be_in_use && if is_status { !service.db.has_had_a_node().await? } else { service.db.is_unused().await? };
    let outcome = if is_refused {
        Err(anyhow!(UNUSED))
    } else {
        store::watching(Box::pin(cli::run(operation, &service, options))).await
    };
    crate::engine::limits::all_given_back().await;
    service.db.close().await;
    outcome
}

/// It makes sense on a database that has nothing in it.
fn is_a_first_step(operation: &Operation) -> bool {
    matches!(operation, Operation::Check(_) | Operation::Dispute(cli::DisputeCommand::Import { .. }))
}
