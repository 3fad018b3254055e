//! The commands that show the present: what runs, its output, where it came from, and when it will end.

use std::{io::Write, time::Duration};

use anyhow::{Result, bail};
use clap::Subcommand;

use super::{
    output::{ListArgs, report, say},
    session::Cli,
};
use crate::{
    model::*,
    rows::{DefinitionOf, Forecasts, HandoverSince, Item, Listing, Map, RUNNING, TraceOf},
};

const FOLLOW_EVERY: Duration = Duration::from_millis(300);

#[derive(Subcommand)]
pub enum PresentCommand {
    /// List what is in flight, longest first
    Running(ListArgs),
    /// Read a node's log, from any host
    #[command(subcommand)]
    Node(NodeCommand),
    /// Show where a record, a case or a dispute came from, and all that followed from it
    Trace {
        /// Where a number names several things: record/7, issuer/7 or acquirer/7
        id: String,
        #[command(flatten)]
        list: ListArgs,
    },
    /// Show how listeners, schedules, queues, flows and cases feed one another
    Map {
        /// Print it for Graphviz, without the counts
        #[arg(long, conflicts_with_all = ["json", "csv"])]
        dot: bool,
        #[command(flatten)]
        list: ListArgs,
    },
    /// Show a definition from the configuration, without its secrets
    Show {
        /// Such as pay or queues.pay
        name: String,
    },
    /// List the runs that are going or due in a day, and when each should end
    Forecast(ListArgs),
    /// Show what the next shift inherits
    Handover {
        /// The notes and actions from this time: 06:00, yesterday, or so long ago, such as 8h [default: 24h]
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum NodeCommand {
    /// Print the end of its log, with repeats folded
    Log {
        /// As `nodes` gives it; or a host's name, for its latest node
        name: String,
        /// Go on printing as lines come
        #[arg(long, short)]
        follow: bool,
        /// Only lines of this level or worse
        #[arg(long, default_value = "info", ignore_case = true)]
        level: LogLevel,
    },
}

impl Cli<'_> {
    pub async fn present(&self, command: PresentCommand) -> Result<()> {
        match command {
            PresentCommand::Running(list) => self.list(RUNNING.into(), list).await,
            PresentCommand::Node(NodeCommand::Log { name, follow, level }) => self.node_log(&name, level, follow).await,
            PresentCommand::Trace { id, list } => {
                self.list(TraceOf(self.service.subject(&id, false).await?).into(), list).await
            }
            PresentCommand::Map { dot: true, .. } => say(dot(&self.service.map().await?)),
            PresentCommand::Map { list, .. } if self.out.json || list.csv => self.list(Map::Parts.into(), list).await,
            PresentCommand::Map { list, .. } => self.list(Map::Tree.into(), list).await,
            PresentCommand::Show { name } => {
                let sections = Listing::from(DefinitionOf(name)).rows(self.service, Paging::all()).await?;
                let text =
                    |row: &Item| if let Item::Definition(section) = row { section.text.clone() } else { String::new() };
                sections.iter().try_for_each(|row| self.out.either(row, text(row).lines().map(Into::into)))
            }
            PresentCommand::Forecast(list) => self.list(Forecasts::EachRun.into(), list).await,
            PresentCommand::Handover { since } => self.show(HandoverSince(since).into()).await,
        }
    }

    async fn node_log(&self, name: &str, level: LogLevel, follow: bool) -> Result<()> {
        let node = self.service.node_named(name).await?;
        let mut after = 0;
        loop {
            for line in self.service.node_log(&node, level, after).await? {
                let times = if line.times > 1 { format!(" ({} times)", thousands(line.times)) } else { String::new() };
                let level = line.level.to_string().to_uppercase();
                self.out
                    .either(&line, [format!("{} {level:5} {}{times}", self.clock().exact(line.at), line.message)])?;
                after = line.id;
            }
            if !follow {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }

    /// Of its last attempt, or of this one. Following ends when the record neither runs nor is about to.
    pub async fn record_log(&self, id: RecordId, attempt: Option<i64>, follow: bool) -> Result<()> {
        let mut output = self.service.output(id).await?;
        let mut kept = std::mem::take(&mut output.attempts);
        // An attempt that a crash cut short is run again under the same number.
        let wanted = attempt.or(kept.last().map(|last| last.attempt));
        kept.retain(|one| Some(one.attempt) == wanted);
        let mut shown: Option<AttemptOutput> = None;
        for next in kept {
            self.print_next(&mut shown, next)?;
        }
        match (&shown, attempt) {
            (None, Some(wanted)) => bail!("no output of attempt {wanted} of record {id} is kept"),
            (None, None) if !follow => report(&format!("Record {id} has written nothing. Only a command has output.")),
            _ => {}
        }
        while follow && output.is_live {
            tokio::time::sleep(FOLLOW_EVERY).await;
            output = self.service.output(id).await?;
            for next in std::mem::take(&mut output.attempts) {
                self.print_next(&mut shown, next)?;
            }
        }
        Ok(())
    }

    /// Prints what is new since `shown`, and says where another attempt starts.
    fn print_next(&self, shown: &mut Option<AttemptOutput>, next: AttemptOutput) -> Result<()> {
        match shown {
            Some(last) if next.claim == last.claim => self.print_output(&next, last.written)?,
            Some(last) if next.started_at < last.started_at => return Ok(()),
            _ => {
                if shown.is_some() && !self.out.json {
                    report(&format!("Attempt {}, {}", next.attempt, self.clock().exact(next.started_at)));
                }
                self.print_output(&next, 0)?;
            }
        }
        *shown = Some(next);
        Ok(())
    }

    fn print_output(&self, output: &AttemptOutput, seen: i64) -> Result<()> {
        let text = output.after(seen);
        if text.is_empty() {
            return Ok(());
        } else if self.out.json {
            return self.out.object(&AttemptOutput { text: text.into(), ..output.clone() });
        } else if output.written - seen > text.len() as i64 {
            report("… only the last 64 KiB are kept");
        }
        let lines = Vec::from_iter(text.split('\n').map(printable));
        let mut out = super::output::StandardOutput;
        Ok(out.write_all(lines.join("\n").as_bytes()).and_then(|()| out.flush())?)
    }
}

fn dot(parts: &[MapPart]) -> Vec<String> {
    let quoted = |text: String| format!("\"{}\"", printable(&text).replace('\\', "\\\\").replace('"', "\\\""));
    let mut lines = vec!["digraph batchq {".into(), "  rankdir=LR;".into()];
    for MapPart { part, to, .. } in parts {
        let shape = match part.kind {
            PartKind::Visa | PartKind::Listener | PartKind::Schedule => "ellipse",
            PartKind::Queue | PartKind::Job => "box",
            PartKind::Flow => "hexagon",
            PartKind::Case => "folder",
            PartKind::Table => "cylinder",
            PartKind::File => "note",
        };
        let from = quoted(part.to_string());
        lines.push(format!("  {from} [shape={shape}];"));
        for edge in to {
            let label = edge.label.map(|label| format!(" [label=\"{label}\", style=dashed]")).unwrap_or_default();
            lines.push(format!("  {from} -> {}{label};", quoted(edge.to.to_string())));
        }
    }
    lines.push("}".into());
    lines
}
