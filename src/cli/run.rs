//! What each command asks of the service, and what it prints.

use std::{fs, io::Write, process::ExitCode};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    args::*,
    output::{Output, progress, say},
    session::Cli,
};
use crate::{
    config::ConfigSource,
    model::*,
    rows::{FLOWS, GROUPS, LISTENERS, QUEUES, RejectsOf, RunsOf, SCHEDULES, STEPS, export::json_line},
    service::{BUILT_IN_TABLES, Service},
};

const STARTER: &str = include_str!("../../assets/batchq.toml");
const FIRST_SCENARIO: &str = include_str!("../../assets/first-test.toml");

pub fn init(options: &Options, tables: bool) -> Result<()> {
    let file = options.source.new_file();
    let mut files = match tables {
        true => BUILT_IN_TABLES.iter().map(|(name, text)| (file.with_file_name(name), *text)).collect(),
        false => vec![(file.clone(), STARTER)],
    };
    let scenario = file.with_file_name("tests").join("first.toml");
    files.extend((!tables && !scenario.exists()).then_some((scenario, FIRST_SCENARIO)));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists already, and was left as it is", path.display());
    }
    for (path, text) in &files {
        let failed = || format!("cannot write {}", path.display());
        path.parent().map_or(Ok(()), fs::create_dir_all).with_context(failed)?;
        fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).with_context(failed)?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let next = if tables {
        "Name them under [decision_tables]"
    } else {
        "Edit them, then run `batchq check` and `batchq test`"
    };
    let output = Output { json: options.json, zone: Zone::UTC };
    output.either(&json!({ "written": paths }), [format!("Wrote {}. {next}.", paths.join(", "))])
}

pub async fn run(operation: Operation, service: &Service, options: &Options) -> Result<ExitCode> {
    let cli = Cli { service, options, out: Output { json: options.json, zone: service.config.timezone } };
    match operation {
        Operation::Status => return cli.status().await,
        Operation::Action(call) => cli.call(*call).await,
        Operation::Check(_) => cli.check().await,
        Operation::Reload => cli.act(Intent::Reload).await,
        Operation::Schedule(ScheduleCommand::List(list)) => cli.list(SCHEDULES.into(), list).await,
        Operation::Schedule(ScheduleCommand::Show { name }) => cli.show(RunsOf(name).into()).await,
        Operation::Queue(command) => cli.queue(command).await,
        Operation::Case(CaseCommand::List { filter, list }) => cli.paged(filter.into(), list).await,
        Operation::Case(CaseCommand::Show { id }) => cli.show(Subject::Case(id).into()).await,
        Operation::Case(CaseCommand::Steps(list)) => cli.list(STEPS.into(), list).await,
        Operation::Record(RecordCommand::List { filter, period, list }) => {
            let [since, until] = period.bounds(service.db.now(), cli.out.zone)?;
            cli.paged(RecordFilter { since, until, ..*filter }.into(), list).await
        }
        Operation::Record(RecordCommand::Show { id }) => cli.show(Subject::Record(id).into()).await,
        Operation::Record(RecordCommand::Log { id, follow, attempt }) => cli.record_log(id, attempt, follow).await,
        Operation::Case(CaseCommand::Rejected { id, list }) => cli.list(RejectsOf(id).into(), list).await,
        Operation::Present(command) => cli.present(command).await,
        Operation::Dispute(command) => cli.dispute(command).await,
        Operation::Flow(command) => cli.flow(command).await,
        Operation::File(FileCommand::Try { file, flow, listener, format }) => {
            let trial = service.try_file(&file, listener.as_deref(), flow.as_deref(), &format).await?;
            let printed = cli.out.either(&trial, trial.lines());
            trial.error.map_or(printed, |error| Err(anyhow::Error::msg(error)))
        }
        Operation::AccessGroup(GroupCommand::List(list)) => cli.list(GROUPS.into(), list).await,
        Operation::Listener(ListenerCommand::List(list)) => cli.list(LISTENERS.into(), list).await,
        Operation::View(command) => cli.view(command).await,
        Operation::Desk(command) => cli.desk(command).await,
        Operation::Verify { repair } => cli.verify(repair).await,
        Operation::Erase { value, dry_run: false } => cli.act(Intent::Erase(value)).await,
        Operation::Erase { value, dry_run: true } => cli.dry_run(Intent::Erase(value)).await,
        Operation::Migrate { to } => cli.migrate(to).await,
        Operation::Backup { file } => {
            let bar = progress("Copying");
            service.db.backup(&file).await?;
            drop(bar);
            let file = file.display().to_string();
            let advice = service.key_advice();
            cli.out.either(&json!({ "file": file, "advice": advice }), [format!("Wrote {file}"), advice])
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

impl Cli<'_> {
    async fn status(&self) -> Result<ExitCode> {
        let health = self.service.health().await?;
        let work = self.service.work_count().await?;
        let (status, code) = match health.attention.first().map(|item| item.severity) {
            None => ("ok", 0),
            Some(Severity::Warning) => ("warning", 1),
            Some(Severity::Critical) => ("critical", 2),
        };
        let nodes = counted(health.nodes.iter().filter(|node| node.alive).count() as i64, "node");
        let worst = health.attention.first().map_or("nothing needs attention", |item| &item.message);
        let mut lines = vec![format!("{}: {worst} ({nodes} running)", status.to_uppercase())];
        for item in &health.attention {
            let standing = item.standing.in_words(health.now, self.out.zone).map(|words| format!(" ({words})"));
            lines.push(format!("{:8}  {}{}", item.severity.to_string(), item.message, standing.unwrap_or_default()));
            lines.push(format!("{:8}  -> {}", "", item.remedy));
        }
        if work > 0 {
            lines.push(format!("Waiting for a person: {}; `batchq work list` shows them", thousands(work)));
        }
        let Health { now, attention, nodes } = health;
        let answer = json!({ "status": status, "now": now, "attention": attention, "nodes": nodes, "work": work });
        // The exit code is the answer, even if nobody reads the rest.
        self.out.either(&answer, lines).ok();
        Ok(code.into())
    }

    async fn verify(&self, repair: bool) -> Result<()> {
        let bar = progress("Verifying");
        let verdict = self.service.verify(repair, self.reason()).await?;
        drop(bar);
        let mut lines = self.out.table(&["check", "repairable", "problem"], &verdict.problems)?;
        lines.extend(
            (verdict.repaired > 0).then(|| format!("Repaired {}.", counted(verdict.repaired as i64, "problem"))),
        );
        lines.extend(verdict.ok.then(|| "The books balance.".into()));
        let printed = self.out.either(&verdict, lines);
        let is_repairable = verdict.problems.iter().any(|problem| problem.repairable);
        let remedy = if is_repairable { "; --repair mends those marked repairable" } else { "" };
        ensure!(verdict.ok, "the books do not balance: {}{remedy}", counted(verdict.problems.len() as i64, "problem"));
        printed
    }

    async fn migrate(&self, to: String) -> Result<()> {
        let config = ConfigSource { database: Some(to), ..self.options.source.clone() }.load()?;
        let bar = progress("Copying rows");
        let (moved, copied) = self.service.migrate(config, self.reason(), &|rows| bar.set_position(rows)).await?;
        bar.set_message("Verifying rows");
        let verdict = moved.verify(false, None).await;
        moved.db.close().await;
        drop(bar);
        let to = moved.config.database.to_string();
        let verdict = verdict.with_context(|| format!("{to} has the whole copy, but it could not be verified"))?;
        let mut lines = vec![format!("Copied {} to {to}.", counted(copied.rows as i64, "row"))];
        lines.extend(
            (!copied.left.is_empty()).then(|| format!("Your own tables were not copied: {}.", copied.left.join(", "))),
        );
        lines.extend(self.out.table(&["check", "repairable", "problem"], &verdict.problems)?);
        lines.extend(verdict.ok.then(|| "The books balance.".into()));
        lines.push(
            "Point `database` at the copy. Start no node on the old file: it would do the same work again.".into(),
        );
        let advice = format!("{} Name it as key_file, and give it to every node.", self.service.key_advice());
        lines.push(advice.clone());
        let printed =
            self.out.either(&json!({ "to": to, "copied": copied, "verify": verdict, "advice": advice }), lines);
        ensure!(verdict.ok, "the copy is whole, but its books do not balance; see `batchq verify` on both databases");
        printed
    }

    async fn queue(&self, command: QueueCommand) -> Result<()> {
        match command {
            QueueCommand::List(list) => self.list(QUEUES.into(), list).await,
            QueueCommand::Try { name, payload, key } => {
                self.out.object(&self.service.try_payload(&name, key, &payload)?)
            }
            QueueCommand::Add(addition) => {
                let bar = progress("Queueing");
                let added = self.service.add(&addition, self.reason(), &|count| bar.set_position(count)).await?;
                drop(bar);
                let Some(id) = added.record.filter(|_| !addition.reads_stdin()) else {
                    let mut counts = json!({ "queued": added.queued });
                    addition.unique_for.inspect(|_| counts["dropped"] = added.dropped.into());
                    return self.out.either(&counts, [added.to_string()]);
                };
                let mut record = serde_json::to_value(self.service.record(id).await?)?;
                addition.unique_for.inspect(|_| record["dropped"] = (added.dropped > 0).into());
                let verb = if added.dropped > 0 { "Dropped: it is a repeat of" } else { "Queued" };
                self.out.either(&record, [format!("{verb} record {id}")])
            }
        }
    }

    async fn flow(&self, command: FlowCommand) -> Result<()> {
        match command {
            FlowCommand::List(list) => self.list(FLOWS.into(), list).await,
            FlowCommand::Run { name, set, one, dry_run: true } => {
                let trial = self.service.try_flow(&name, &set, one.as_deref()).await?;
                self.out.either(&trial, trial.lines().into_iter().chain(["Nothing was changed.".into()]))
            }
            FlowCommand::Run { name, set, one: Some(row), .. } => {
                say([json_line(&self.service.run_one(&name, &set, &row, self.reason()).await?)?])
            }
            FlowCommand::Run { name, set, .. } => self.act(Intent::RunFlow { name, set }).await,
        }
    }

    async fn dispute(&self, command: DisputeCommand) -> Result<()> {
        let key = |which: WhichDispute| self.service.dispute_key(which.number, which.role);
        match command {
            DisputeCommand::List { filter, list } => self.paged(filter.into(), list).await,
            DisputeCommand::Show(which) => self.show(Subject::Dispute(key(which).await?).into()).await,
            DisputeCommand::Undo(which) => self.act(Intent::Undo(key(which).await?)).await,
            DisputeCommand::Act { dispute, action } => {
                self.act(Intent::Act { dispute: key(dispute).await?, action }).await
            }
            DisputeCommand::Import { file, format } => {
                let bar = progress("Importing");
                let imported =
                    self.service.import(&file, &format, self.reason(), &|count| bar.set_position(count)).await?;
                drop(bar);
                self.out.either(&imported, [imported.to_string()])
            }
        }
    }
}
