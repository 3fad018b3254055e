//! A scenario's commands. They are those of the command line, on the scenario's service.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::{evidence, play::Player};
use crate::{
    cli::{self, CliCommand, Operation, Options, Printed, QueueCommand},
    model::{Intent, ScheduleName, locked},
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

impl Player<'_> {
    fn operator(&mut self, name: Option<&String>) -> Result<Arc<Service>> {
        let Some(name) = name else { return Ok(self.service.clone()) };
        if !self.operators.contains_key(name) {
            *locked(&self.sandbox.operator) = Some(name.clone());
            self.operators.insert(name.clone(), self.service.reloaded(self.workspace.config()?)?);
        }
        Ok(self.operators[name].clone())
    }

    pub(super) async fn print(&self, service: &Service, command: ParsedCommand) -> (Result<()>, Printed) {
        let (outcome, printed) = command.run(service).await;
        (outcome, Printed { text: self.without_folder(&printed.text), ..printed })
    }

    pub(super) async fn command(
        &mut self,
        words: &[String],
        operator: Option<&String>,
        refused: Option<&String>,
    ) -> Result<Value> {
        let command = ParsedCommand::new(words, true)?;
        ensure!(!command.is_read_only(), "a scenario's operators are never read-only");
        self.require_known_names(words)?;
        let service = self.operator(operator)?;
        let reached = words.iter().any(|word| word == "--dry-run").then(|| locked(&self.sandbox.reached).clone());
        let (outcome, printed) = self.print(&service, command).await;
        // What a dry run has reached was not done.
        reached.into_iter().for_each(|reached| *locked(&self.sandbox.reached) = reached);
        let found = answer(&printed);
        self.subject = evidence::subject(words, &found).or(self.subject.take());
        if let Some(fault) = locked(&self.sandbox.fault).take() {
            bail!(fault);
        }
        let shown = words.join(" ");
        match (outcome.map_err(|error| self.without_folder(&format!("{error:#}"))), refused) {
            (Ok(()), None) => Ok(found),
            (Ok(()), Some(_)) => bail!("`{shown}` was not refused; it answered {found}"),
            (Err(why), Some(words)) if why.contains(words.as_str()) => Ok(json!({ "error": why })),
            (Err(why), Some(words)) => bail!("`{shown}` was refused, but without the words \"{words}\": {why}"),
            (Err(why), None) => bail!("`{shown}` was refused: {why}"),
        }
    }

    pub(super) async fn run_schedule(&mut self, name: &ScheduleName) -> Result<()> {
        self.command(&["schedule".into(), "run".into(), name.to_string()], None, None).await.map(drop)
    }

    /// The database is new, so a filter by any other name is a slip, and finds nothing whatever has happened.
    fn require_known_names(&self, words: &[String]) -> Result<()> {
        let words =
            Vec::from_iter(words.iter().flat_map(|word| word.splitn(1 + usize::from(word.starts_with("--")), '=')));
        for pair in words.windows(2) {
            match *pair {
                ["--queue", name] => ensure!(self.node.has_queue(&name.into()), "there is no queue {name}"),
                ["--type", name] => ensure!(self.service.config.cases.contains_key(name), "there is no type {name}"),
                _ => {}
            }
        }
        Ok(())
    }
}

/// One object as it is, and a list as `rows`.
fn answer(printed: &Printed) -> Value {
    let mut rows = Vec::from_iter(printed.text.lines().map(|line| serde_json::from_str(line).unwrap_or(json!(line))));
    match &rows[..] {
        [Value::Object(_)] if !printed.is_list => rows.remove(0),
        _ => json!({ "rows": rows }),
    }
}
