//! Every command and option.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Parser, Subcommand};

pub use super::options::Options;
use super::{
    desk_args::DeskCommand,
    output::{List, PagedList},
    views::ViewCommand,
};
use crate::{model::*, service::actions::Addition, simulator};

/// An operations console for background work: Visa's dispute queues, your own queues, jobs, listeners, flows and cases.
///
/// With no command, it opens the console with the engine running inside it.
#[derive(Parser)]
#[command(name = "batchq", version, max_term_width = 110)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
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
pub enum Command {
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
    /// Write a commented batchq.toml
    Init {
        /// Write the built-in decision tables instead, to start your own from
        #[arg(long)]
        tables: bool,
    },
    #[command(flatten)]
    Operation(Box<Operation>),
    /// Show which environment the database belongs to, or give it to this file's
    Environment {
        #[command(subcommand)]
        change: Option<EnvironmentCommand>,
    },
    /// Run the Visa simulator, on loopback
    Simulate(Box<simulator::Options>),
    /// Print the JSON Schema of batchq.toml, for your editor
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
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
    /// Check the configuration, the decision tables, the databases and Visa access, marking nothing
    Check,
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
    View(ViewCommand),
    #[command(flatten)]
    Desk(DeskCommand),
    /// Import, list and move disputes
    #[command(subcommand)]
    Dispute(DisputeCommand),
    /// Create Batch Job cases
    #[command(subcommand)]
    Job(JobCommand),
    /// List and run data flows
    #[command(subcommand)]
    Flow(FlowCommand),
    /// See how a file would be read
    #[command(subcommand)]
    File(FileCommand),
    /// List, stop and reactivate listeners
    #[command(subcommand)]
    Listener(ListenerCommand),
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
    Key(KeyCommand),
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
pub enum KeyCommand {
    /// Add a key to the key file, and seal every card number with it while work goes on
    Rotate {
        /// Say what would be done, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct OneOrAll {
    pub name: Option<String>,
    /// Stop all of them; or reactivate just those that were stopped in this way
    #[arg(long)]
    pub all: bool,
}

impl OneOrAll {
    pub fn intent(self, all: AllOf, off: bool) -> Intent {
        let switch = self.name.map(|name| match all {
            AllOf::Queues => Switch::Queue(name.as_str().into()),
            AllOf::Schedules => Switch::Schedule(name.as_str().into()),
        });
        if off {
            switch.map_or(Intent::StopAll(all), Intent::Stop)
        } else {
            switch.map_or(Intent::ReactivateAll(all), Intent::Reactivate)
        }
    }
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// List the schedules, with their last and next runs
    List(List),
    /// Show a schedule's history of runs
    Show { name: ScheduleName },
    /// Run a schedule now, on any node
    Run {
        name: ScheduleName,
        /// Do this day's work, such as 2026-12-24
        #[arg(long = "for", value_name = "DATE")]
        day: Option<String>,
    },
    /// Stop a schedule on every node
    Stop(OneOrAll),
    /// Let a stopped schedule fire again
    Reactivate {
        #[command(flatten)]
        which: OneOrAll,
        /// Only say whether a run would fire at once
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum QueueCommand {
    /// List the queues, with their backlogs and rates
    List(List),
    /// Stop a queue on every node
    Stop(OneOrAll),
    /// Let a stopped queue go on, or close its breaker
    Reactivate(OneOrAll),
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
    Add {
        #[command(flatten)]
        addition: Addition,
        /// The payload; - reads one payload per line from standard input
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        payload: String,
    },
}

#[derive(Subcommand)]
pub enum ListenerCommand {
    /// List the listeners
    List(List),
    /// Stop a listener on every node
    Stop { name: String },
    /// Let a stopped listener look again
    Reactivate { name: String },
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "one is made for each run")]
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
    /// Open a case of a type of your own; a key that is open already gives that case
    Open {
        #[arg(value_name = "TYPE")]
        name: String,
        /// Its data
        #[arg(value_name = "JSON")]
        data: String,
    },
    /// Take an action at a case's assignment
    Act {
        id: CaseId,
        /// One of the actions that `case show` lists
        action: String,
        /// Fields to add to its data
        #[arg(long, value_name = "JSON")]
        data: Option<String>,
    },
    /// End a case's timed wait at once
    RunNow { id: CaseId },
    /// List the steps of your own types, with how many cases stand at each
    Steps(List),
    /// Start a Batch Job case
    Activate { id: CaseId },
    /// Stop a case that is active or waiting
    Stop { id: CaseId },
    /// Change a Batch Job case that is a draft or is stopped
    Change {
        id: CaseId,
        /// Another job, for a draft
        #[arg(long, value_name = "NAME")]
        job: Option<String>,
        #[command(flatten)]
        form: JobForm,
    },
    /// Let a stopped case go on
    Reactivate { id: CaseId },
    /// Retry a failed case, or a Batch Job's Failed records
    Retry {
        id: CaseId,
        /// For a Batch Job: retry its records with this status, such as Investigate
        #[arg(long)]
        status: Option<Status>,
        /// Load a file or finish a run although it may repeat rows or overwrite newer ones; open a cancelled subcase anew
        #[arg(long, conflicts_with = "status")]
        anyway: bool,
    },
    /// Write an ingestion's rejected rows, whole, as files to mend and send again
    Rejects {
        id: CaseId,
        /// The folder to write to
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        to: PathBuf,
    },
    /// Cancel a case that is not resolved
    Cancel { id: CaseId },
    /// Complete a Batch Job case that is stopped or pending completion
    #[command(alias = "finalize")]
    Finalise {
        id: CaseId,
        /// Delete the tracker rows with these statuses
        #[arg(long, value_name = "STATUS", value_delimiter = ',')]
        delete: Vec<Status>,
    },
}

#[derive(clap::Args)]
pub struct Chosen {
    /// Record ids, in place of a filter
    #[arg(value_name = "ID", conflicts_with = "RecordFilter", required_unless_present = "RecordFilter")]
    pub ids: Vec<RecordId>,
    #[command(flatten)]
    pub filter: RecordFilter,
}

#[derive(Subcommand)]
pub enum RecordCommand {
    /// List records, oldest first; --since and --until go by when each was queued
    List {
        #[command(flatten)]
        filter: RecordFilter,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        list: PagedList,
    },
    /// Show a record with its payload and attempts
    Show { id: RecordId },
    /// Requeue failed records; with --status, those that are Held, Dismissed or Investigate
    Retry {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        release: Release,
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Hold records until someone retries them; --reason is the note
    Hold(Chosen),
    /// Give records up, deleting nothing; it needs --reason
    Dismiss(Chosen),
    /// Replace the payload of a failed or held record, keeping the original
    Edit {
        id: RecordId,
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        payload: String,
    },
    /// Cancel records that wait or run; a running command or statement is ended
    Cancel {
        #[arg(value_name = "ID", required = true)]
        ids: Vec<RecordId>,
    },
    /// Run records now that wait for a time, as in a retry delay
    RunNow(Chosen),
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
pub enum JobCommand {
    /// Create a case of a configured job; it is Pending-Activation unless told otherwise
    Create {
        name: String,
        #[command(flatten)]
        form: JobForm,
        /// Keep it as a draft
        #[arg(long, conflicts_with = "activate")]
        draft: bool,
        /// Activate it at once
        #[arg(long)]
        activate: bool,
        /// Count its records and try a sample, rolled back; create nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum FlowCommand {
    /// List the flows, with their sources and destinations
    List(List),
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
