//! A scenario's commands. They are those of the command line, on the scenario's service.

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use crate::{
    cli::{self, CliCommand, Operation, Options, Printed, QueueCommand},
    model::Intent,
    service::Service,
    store,
};

pub struct ParsedCommand(Operation, Options);

impl ParsedCommand {
    /// It asks nothing, as with `--yes`.
    pub fn new(words: &[String], json: bool) -> Result<Self> {
        let words = words.strip_prefix(&["batchq".to_owned()]).unwrap_or(words);
        let args =
            cli::parse_from(["batchq"].into_iter().chain(words.iter().map(String::as_str))).map_err(|error| {
                let text = error.to_string();
                let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.starts_with("Usage:"));
                let hint =
                    if words.len() == 1 && words[0].contains(' ') { "; give each word its own quotes" } else { "" };
                anyhow!("{}{hint}", Vec::from_iter(lines.map(str::trim).filter(|line| !line.is_empty())).join(" "))
            })?;
        let has = |options: &[&str]| words.iter().any(|word| options.contains(&word.split('=').next().unwrap_or(word)));
        let operation = match args.command {
            _ if has(&["--config", "--database"]) => bail!("a scenario has one configuration and its own database"),
            _ if has(&["--follow", "-f"]) => bail!("--follow would never end"),
            Some(CliCommand::Operation(operation)) if !is_barred(&operation) => *operation,
            _ => bail!("a scenario cannot run this command, which needs more than its own database"),
        };
        Ok(Self(operation, Options { json, yes: true, ..args.options }))
    }

    pub async fn run(self, service: &Service) -> (Result<()>, Printed) {
        let Self(operation, options) = self;
        cli::capture(async { store::watching(Box::pin(cli::run(operation, service, &options))).await.map(drop) }).await
    }

    pub fn is_read_only(&self) -> bool {
        self.1.read_only
    }
}

fn is_barred(operation: &Operation) -> bool {
    match operation {
        Operation::Check(_) | Operation::Reload | Operation::Backup { .. } | Operation::Migrate { .. } => true,
        Operation::Queue(QueueCommand::Add(addition)) => addition.reads_stdin(),
        Operation::Action(call) => matches!(call.intent, Intent::RotateKey),
        _ => false,
    }
}

/// One object as it is, and a list as `rows`.
pub fn answer(printed: &Printed) -> Value {
    let mut rows = Vec::from_iter(printed.text.lines().map(|line| serde_json::from_str(line).unwrap_or(json!(line))));
    match &rows[..] {
        [Value::Object(_)] if !printed.is_list => rows.remove(0),
        _ => json!({ "rows": rows }),
    }
}
