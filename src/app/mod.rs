//! The wiring: the only place where the parts are joined.

mod answer;
mod config_watch;
mod demo;
mod logging;
mod monitor;
mod operation;
mod running;
mod serve;
mod terminal;

use std::{io::ErrorKind, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    cli::{self, Args, CliCommand, Operation},
    config::ConfigError,
    scenario, simulator,
};

/// Room for flows that call flows, in an unoptimised build too. Only what is used takes memory.
const STACK_BYTES: usize = 16 << 20;

const REFUSED: u8 = 1;
const BAD_USAGE: u8 = 2;
/// What a monitoring plug-in answers to any trouble of its own.
const CANNOT_TELL: u8 = 3;

pub fn main() -> ExitCode {
    let args = match cli::parse() {
        Ok(args) => args,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "status") => {
            error.print().ok();
            return CANNOT_TELL.into();
        }
        Err(error) => error.exit(),
    };
    let is_status =
        matches!(&args.command, Some(CliCommand::Operation(operation)) if matches!(**operation, Operation::Status));
    block_on(args).unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        cli::report(&format!("batchq: {error:#}"));
        match error {
            _ if is_status => CANNOT_TELL.into(),
            _ if error.is::<ConfigError>() => BAD_USAGE.into(),
            _ => REFUSED.into(),
        }
    })
}

fn block_on(args: Args) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let outcome = runtime.block_on(run(args));
    // A thread that is stuck on a dead terminal or a dead disk must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

/// Whoever read the list has seen enough of it.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let kind = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(error)) => Some(error.kind()),
        _ => error.downcast_ref::<std::io::Error>().map(std::io::Error::kind),
    };
    kind == Some(ErrorKind::BrokenPipe)
}

async fn run(args: Args) -> Result<ExitCode> {
    let Args { command, attach, ascii, options } = args;
    match command {
        None => terminal::open(&options.source, options.read_only, attach, ascii).await,
        Some(CliCommand::Demo { dir, ascii: demo_ascii }) => demo::run(dir, ascii || demo_ascii, &options).await,
        Some(CliCommand::Serve { until_idle, node_type, listen }) => {
            ensure!(!options.read_only, "serve changes the database, so it cannot be --read-only");
            serve::run(&options.source, until_idle, node_type, listen).await
        }
        Some(CliCommand::Init { tables }) => {
            ensure!(!options.read_only, "init writes files, so it cannot be --read-only");
            cli::init(&options, tables)
        }
        Some(CliCommand::Diff(asked)) => cli::diff::run(asked, &options).await,
        Some(CliCommand::Environment { change }) => cli::environment::run(change, &options).await,
        Some(CliCommand::Simulate(simulation)) => simulator::run(*simulation, options.json).await,
        Some(CliCommand::Test(asked)) => scenario::run(asked, &options, &stop_on_signal(true)?).await,
        Some(CliCommand::Schema { scenario }) => {
            let schema = schema(scenario);
            cli::say([if options.json { schema.to_string() } else { format!("{schema:#}") }])
        }
        Some(CliCommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli::command(), "batchq", &mut script);
            cli::say([String::from_utf8(script)?])
        }
        Some(CliCommand::Operation(operation)) => return operation::run(*operation, &options).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

/// That of the configuration also defines `Scenario`, so one file serves an editor for both.
fn schema(of_scenario: bool) -> serde_json::Value {
    let mut scenario = scenario::schema();
    if of_scenario {
        return scenario;
    }
    let mut whole = crate::config::schema::json();
    scenario.as_object_mut().map(|fields| fields.shift_remove("$schema"));
    whole["definitions"]["Scenario"] = scenario;
    whole
}

/// Cancelled by the first interrupt or request to terminate.
fn stop_on_signal(or_hang_up: bool) -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()];
    for kind in kinds.into_iter().chain(or_hang_up.then(SignalKind::hangup)) {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
