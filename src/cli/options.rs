//! The options of every command.

use crate::config::ConfigSource;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    #[command(flatten)]
    pub source: ConfigSource,
    /// Print one JSON object, or for a list one per line
    #[arg(long, global = true)]
    pub json: bool,
    /// Refuse every change
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Do not ask for confirmation
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// Why, for the audit log
    #[arg(long, global = true, value_name = "TEXT")]
    pub reason: Option<String>,
}
