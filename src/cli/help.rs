//! An example for every `--help`.

use clap::{CommandFactory, FromArgMatches};

use super::Args;

/// A command's help shows those that start with its name.
const EXAMPLES: &[&str] = &[
    "demo",
    "--attach --config /etc/batchq/batchq.toml",
    "serve --listen 127.0.0.1:9464",
    "serve --until-idle",
    "init",
    "check",
    "status --json",
    "reload --reason CHG-310",
    "schedule list",
    "schedule show issuer/AWAITING_ACTION_BQ_DISPUTE",
    "schedule run issuer/AWAITING_ACTION_BQ_DISPUTE",
    "schedule run nightly-stats --for 2026-12-24",
    "schedule stop --all --reason CHG-310",
    "schedule stop nightly-stats --reason INC-2291",
    "schedule reactivate nightly-stats",
    "queue list",
    "queue stop visa-issuer --reason INC-2291",
    "queue reactivate visa-issuer",
    "queue reactivate --all",
    "queue try notify '{\"account\":42}'",
    "queue add notify --key 42 '{\"account\":42}'",
    "case list --kind visa --limit 10",
    "case show BQ-12",
    "case open loan '{\"loan_id\":42}'",
    "case act LN-7 approve --data '{\"rate\":4.5}'",
    "case run-now LN-7",
    "case steps",
    "case activate BJ-3",
    "case stop BJ-3",
    "case change BJ-3 --records 500 --off-hours 06:00-22:00",
    "case reactivate BJ-3",
    "case retry BQ-12",
    "case cancel BJ-3",
    "case rejects IN-7 --to mended",
    "case finalise BJ-3 --delete completed,skipped",
    "record list --case BJ-3 --csv",
    "record list --queue notify --since 06:00",
    "record show 1042",
    "record retry --cause no-resume-rule --dry-run",
    "record retry --cause dispute-not-found --rate 50",
    "record hold 1042 --reason INC-2291",
    "record dismiss --cause malformed-item --reason INC-2291",
    "record edit 1042 '{\"account\":42}'",
    "record cancel 1042 --reason INC-2291",
    "record run-now 1042",
    "failures",
    "failures --cause http-503",
    "alert list",
    "alert ack 3fa91c --note INC-2291",
    "alert snooze 3fa91c --for 4h",
    "work list --limit 20",
    "work take 1000000001",
    "work release 1000000001",
    "work act ClearFlag 1000000001 1000000002",
    "note 1000000001 INC-2291",
    "approval list",
    "approval show 3",
    "approval approve 3",
    "approval reject 3 --reason INC-2291",
    "requeue cancel 12",
    "requeue run-now 12",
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
    "job create fix-currency --off-hours 06:00-22:00 --auto-complete when-done --activate",
    "listener list",
    "listener stop customer-drop",
    "listener reactivate customer-drop",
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
    "key rotate --reason CHG-313",
    "backup batchq-copy.db",
    "migrate --to postgres://batchq@db.example/batchq",
    "environment adopt --from PROD --reason CHG-311",
    "environment rename --from LIVE --reason CHG-312",
    "simulate --listen 127.0.0.1:8484 --disputes disputes.csv",
    "schema",
    "completions bash",
];

pub fn command() -> clap::Command {
    with_examples(Args::command(), "")
}

pub fn parse() -> Result<Args, clap::Error> {
    Args::from_arg_matches(&command().try_get_matches()?)
}

fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    let examples = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(path)).take(4);
    let examples: String = examples.map(|example| format!("\n  batchq {example}")).collect();
    command.after_help(format!("Examples:{examples}")).mut_subcommands(|inner| {
        let path = format!("{path}{} ", inner.get_name());
        with_examples(inner, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses_and_every_command_has_one() {
        for example in EXAMPLES {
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
