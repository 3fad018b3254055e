//! Every command and option.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};

pub use super::options::Options;
use super::{
    check::CheckArgs,
    desk::{ActionsOnly, DeskCommand},
    diff::DiffArgs,
    output::{ListArgs, PagedList},
    present::PresentCommand,
    views::ViewCommand,
};
use crate::{
    model::*,
    service::actions::{ActionCall, Addition},
    simulator,
};

/// An operations console for background work: Visa's dispute queues, your own queues, jobs, listeners, flows and cases.
///
/// With no command, it opens the console with the engine running inside it.
#[derive(Parser)]
#[command(name = "batchq", version, max_term_width = 110)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    /// Open the console without an engine, to watch other nodes
    #[arg(long)]
    pub attach: bool,
    /// Draw the console in plain ASCII
    #[arg(long)]
    pub ascii: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Try the console on a simulated Visa and sample data
    Demo {
        /// Keep the demo's files in this folder, which must be new, empty or an earlier demo's
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Draw the console in plain ASCII
        #[arg(long)]
        ascii: bool,
    },
    /// Run the engine without a console
    Serve {
        /// Exit when the work that is due is done
        #[arg(long)]
        until_idle: bool,
        /// Also run the queues and schedules that are tied to this node type
        #[arg(long, value_name = "TYPE", value_delimiter = ',')]
        node_type: Vec<String>,
        /// Offer /healthz and /metrics on this address
        #[arg(long, value_name = "ADDRESS:PORT")]
        listen: Option<SocketAddr>,
    },
    /// Write a commented batchq.toml, and a first scenario
    Init {
        /// Write the built-in decision tables instead, to start your own from
        #[arg(long)]
        tables: bool,
    },
    #[command(flatten)]
    Operation(Box<Operation>),
    /// Run scenarios against the configuration, on a throw-away database; contact nothing. Exit 1 if one fails
    Test(TestArgs),
    /// Say what another configuration would change, and which open work that touches
    Diff(DiffArgs),
    /// Show which environment the database belongs to, or give it to this file's
    Environment {
        #[command(subcommand)]
        change: Option<EnvironmentCommand>,
    },
    /// Run the Visa simulator, on loopback
    Simulate(Box<simulator::SimOptions>),
    /// Print the JSON Schema of batchq.toml, for your editor
    Schema {
        /// Print that of a scenario for `batchq test` instead
        #[arg(long)]
        scenario: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Scenario files, or folders of them [default: tests/*.toml beside the configuration]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Show what each step answered, and each call that it caused
    #[arg(long, short)]
    pub verbose: bool,
    /// Make the throw-away databases on this server, for those that the configuration has on PostgreSQL
    #[arg(long, value_name = "URL")]
    pub postgres: Option<String>,
    /// The real time that one step may take
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_duration)]
    pub timeout: Duration,
}

#[derive(Subcommand)]
pub enum EnvironmentCommand {
    /// Take over a restored copy of another environment's database, as a new installation
    Adopt(EnvironmentChange),
    /// Give the database its environment's new name; it stays the same installation
    Rename(EnvironmentChange),
}

#[derive(clap::Args)]
pub struct EnvironmentChange {
    /// The environment that it belongs to now
    #[arg(long, value_name = "NAME")]
    pub from: String,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The commands that need only the service.
#[derive(Subcommand)]
pub enum Operation {
    /// A command that an action declares. `actions::add_to` puts it under its noun.
    #[command(skip)]
    Action(Box<ActionCall>),
    /// Check the configuration, the decision tables, the databases and Visa access, marking nothing
    Check(CheckArgs),
    /// Say what needs attention; exit 0 if fine, 1 for a warning, 2 if critical, 3 if it cannot tell
    Status,
    /// Check the file, have every node read its own again, and report what each changed; exit 1 if any refused
    Reload,
    /// List, run, stop and reactivate schedules
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// List, stop and reactivate queues, and add records to them
    #[command(subcommand)]
    Queue(QueueCommand),
    /// List and manage BatchQ, Batch Job, ingestion and flow cases, and your own
    #[command(subcommand)]
    Case(CaseCommand),
    /// List, retry, hold and dismiss records
    #[command(subcommand)]
    Record(RecordCommand),
    #[command(flatten)]
    Present(PresentCommand),
    #[command(flatten)]
    View(ViewCommand),
    #[command(flatten)]
    Desk(DeskCommand),
    /// Import, list and move disputes
    #[command(subcommand)]
    Dispute(DisputeCommand),
    /// Create Batch Job cases
    #[command(subcommand)]
    Job(ActionsOnly),
    /// List and run data flows
    #[command(subcommand)]
    Flow(FlowCommand),
    /// See how a file would be read
    #[command(subcommand)]
    File(FileCommand),
    /// List, stop and reactivate listeners
    #[command(subcommand)]
    Listener(ListenerCommand),
    /// List and tune the limits of access groups
    #[command(subcommand)]
    AccessGroup(GroupCommand),
    /// Check that the books balance
    Verify {
        /// Mend what can be derived
        #[arg(long)]
        repair: bool,
    },
    /// Remove one customer from finished work and history
    Erase {
        /// A key, or the value of a case type's search field
        value: String,
        /// Say what would be erased and what would be left, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Change the key that seals card numbers
    #[command(subcommand)]
    Key(ActionsOnly),
    /// Copy a live SQLite database to a new file
    Backup { file: PathBuf },
    /// Copy a SQLite database, whole, into a new PostgreSQL one, and verify it
    Migrate {
        /// postgres://…
        #[arg(long, value_name = "URL")]
        to: String,
    },
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// List the schedules, with their last and next runs
    List(ListArgs),
    /// Show a schedule's history of runs
    Show { name: ScheduleName },
}

#[derive(Subcommand)]
pub enum QueueCommand {
    /// List the queues, with their backlogs and rates
    List(ListArgs),
    /// Show the statement and its values, or the request, that a payload would give; send nothing
    Try {
        name: QueueName,
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        payload: String,
        /// The record's key
        #[arg(long, value_name = "K")]
        key: Option<String>,
    },
    /// Add a record to a queue
    Add(Addition),
}

#[derive(Subcommand)]
pub enum ListenerCommand {
    /// List the listeners
    List(ListArgs),
}

#[derive(Subcommand)]
pub enum GroupCommand {
    /// List the access groups, their limits, and whom those hold back
    List(ListArgs),
}

#[derive(Subcommand)]
pub enum CaseCommand {
    /// List cases, newest first
    List {
        #[command(flatten)]
        filter: CaseFilter,
        #[command(flatten)]
        list: PagedList,
    },
    /// Show a case with its pages, tracker, stages or history
    Show { id: CaseId },
    /// List the steps of your own types, with how many cases stand at each
    Steps(ListArgs),
    /// List the first thousand rows that an ingestion or a flow's run has rejected
    Rejected {
        id: CaseId,
        #[command(flatten)]
        list: ListArgs,
    },
}

#[derive(Subcommand)]
pub enum RecordCommand {
    /// List records, oldest first; --since and --until go by when each was queued
    List {
        #[command(flatten)]
        filter: Box<RecordFilter>,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        list: PagedList,
    },
    /// Show a record with its payload and attempts
    Show { id: RecordId },
    /// Print the end of what a record's command has written, masked
    Log {
        id: RecordId,
        /// Go on printing until the record has run
        #[arg(long, short)]
        follow: bool,
        /// Of this attempt, and not the last
        #[arg(long, value_name = "N", conflicts_with = "follow")]
        attempt: Option<i64>,
    },
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "one is made for each run")]
pub enum DisputeCommand {
    /// Add disputes from a file and update their details, moving none
    Import {
        file: PathBuf,
        #[command(flatten)]
        format: FileFormat,
    },
    /// List disputes
    List {
        #[command(flatten)]
        filter: DisputeFilter,
        #[command(flatten)]
        list: PagedList,
    },
    /// Show a dispute with its history
    Show(WhichDispute),
    /// Take back a person's last move; the history keeps both
    Undo(WhichDispute),
    /// Record what a person did at Visa
    Act {
        #[command(flatten)]
        dispute: WhichDispute,
        /// One of the actions that `dispute show` lists
        action: String,
    },
}

#[derive(clap::Args)]
pub struct WhichDispute {
    pub number: VisaCaseNumber,
    /// Needed where both roles hold the number
    #[arg(long, ignore_case = true)]
    pub role: Option<Role>,
}

#[derive(Subcommand)]
pub enum FlowCommand {
    /// List the flows, with their sources and destinations
    List(ListArgs),
    /// Start a batch run of a flow's select, or take one row through the flow now
    Run {
        name: String,
        /// One of the flow's parameters
        #[arg(long, value_name = "NAME=VALUE")]
        set: Vec<String>,
        /// Run this row at once, and print it as it is after the steps, or null
        #[arg(long, value_name = "JSON")]
        one: Option<String>,
        /// Show a sample after each step; write and call nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// Show what is detected, the first rows and the rejects; load nothing. Exit 1 if it cannot be read whole
    Try {
        file: PathBuf,
        /// Read it with this flow's settings, and try its rows on the flow
        #[arg(long, value_name = "NAME")]
        flow: Option<String>,
        /// Decrypt and read it as this listener would
        #[arg(long, value_name = "NAME")]
        listener: Option<String>,
        #[command(flatten)]
        format: FileFormat,
    },
}
