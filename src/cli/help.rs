//! An example for every `--help`.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use super::{Args, CliCommand, Operation, Options, actions};
use crate::service;

/// A command's help shows those that start with its name. An action brings its own.
const EXAMPLES: &[&str] = &[
    "demo",
    "--attach --config /etc/batchq/batchq.toml",
    "serve --listen 127.0.0.1:9464",
    "serve --until-idle",
    "init",
    "test",
    "test tests/loan.toml --verbose",
    "test --config prod.toml --junit results.xml",
    "check",
    "check --offline --config prod.toml",
    "diff next/batchq.toml",
    "diff prod.toml --config uat.toml --offline",
    "status --json",
    "reload --reason CHG-310",
    "schedule list",
    "schedule show issuer/AWAITING_ACTION_BQ_DISPUTE",
    "queue list",
    "queue try notify '{\"account\":42}'",
    "queue add notify --key 42 '{\"account\":42}'",
    "case list --kind visa --limit 10",
    "case show BQ-12",
    "case steps",
    "record list --case BJ-3 --csv",
    "record list --queue notify --since 06:00",
    "record show 1042",
    "record log 1042 --follow",
    "case rejected IN-7",
    "running",
    "node log app1:4242 --level warn --follow",
    "trace 1042",
    "trace LN-7 --json",
    "map",
    "map --dot",
    "show queues.notify",
    "forecast",
    "handover --since 18:00",
    "note --shift INC-2291",
    "failures",
    "failures --cause http-503",
    "alert list",
    "work list --limit 20",
    "work take 1000000001",
    "work release 1000000001",
    "work act ClearFlag 1000000001 1000000002",
    "note 1000000001 INC-2291",
    "approval list",
    "approval show 3",
    "report --since 06:00",
    "report --since 2026-12-01 --until 2027-01-01 --csv",
    "graphs --last day --queue visa-issuer",
    "dispute undo 1000000001 --reason INC-2291",
    "dispute import disputes.csv",
    "dispute list --due --limit 20",
    "dispute show 1000000001",
    "dispute act 1000000001 FilePreArb",
    "file try claims.csv --listener claims",
    "file try export.txt --delimiter tab --header id,amount",
    "flow list",
    "flow run Offers --set day=2026-12-24 --dry-run",
    r#"flow run Offers --one '{"id":7,"balance":2500}'"#,
    "listener list",
    "access-group list",
    "nodes",
    "requeues --limit 5",
    "find 1000000001",
    "find 42.50 streamly",
    "audit --limit 20",
    "audit --since yesterday --user ops1",
    "audit --records 310",
    "verify --repair",
    "erase C-1042 --dry-run",
    "erase C-1042 --reason DSR-77",
    "backup batchq-copy.db",
    "migrate --to postgres://batchq@db.example/batchq",
    "environment adopt --from PROD --reason CHG-311",
    "environment rename --from LIVE --reason CHG-312",
    "simulate --listen 127.0.0.1:8484 --disputes disputes.csv",
    "schema",
    "schema --scenario",
    "completions bash",
];

fn examples() -> Vec<String> {
    let of_actions = service::actions::commands().into_iter().flat_map(|action| action.examples);
    EXAMPLES.iter().map(ToString::to_string).chain(of_actions).collect()
}

pub fn command() -> clap::Command {
    with_examples(actions::add_to(Args::command()), "", &examples())
}

pub fn parse() -> Result<Args, clap::Error> {
    parse_from(std::env::args_os())
}

pub fn parse_from(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Args, clap::Error> {
    let matches = command().try_get_matches_from(words)?;
    let Some(call) = actions::parse(&matches) else { return Args::from_arg_matches(&matches) };
    let command = CliCommand::Operation(Operation::Action(call?.into()).into());
    Ok(Args { command: Some(command), attach: false, ascii: false, options: Options::from_arg_matches(&matches)? })
}

fn with_examples(command: clap::Command, path: &str, all: &[String]) -> clap::Command {
    let examples = all.iter().filter(|example| format!("{example} ").starts_with(path)).take(4);
    let examples: String = examples.map(|example| format!("\n  batchq {example}")).collect();
    command.after_help(format!("Examples:{examples}")).mut_subcommands(|inner| {
        let path = format!("{path}{} ", inner.get_name());
        with_examples(inner, &path, all)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses_and_every_command_has_one() {
        for example in examples() {
            let words = ["batchq"].into_iter().chain(example.split(' '));
            command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        let mut commands = vec![command()];
        while let Some(command) = commands.pop() {
            assert!(command.get_after_help().unwrap().to_string().contains("batchq "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
