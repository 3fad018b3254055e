//! What `batchq simulate` can be asked for.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use clap::{Args, FromArgMatches, ValueEnum};
use humantime::parse_duration;

use super::stories::{QueueType, SimRole};

/// Each item is held in memory, at about 1.5 KiB.
const MAX_ITEMS: u64 = 2_000_000;

#[derive(Args, Clone)]
#[group(id = "simulator")]
pub struct SimOptions {
    /// Loopback address to listen on; port 0 takes any free port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = loopback)]
    pub listen: SocketAddr,
    /// User name to accept
    #[arg(long, default_value = "svc-disputes")]
    pub user: String,
    /// Password to accept
    #[arg(long, default_value = "simulator")]
    pub password: String,

    /// Items waiting at the start
    #[arg(long, value_name = "N", default_value = "200", value_parser = count_from(0))]
    pub items: usize,
    /// Items for each dispute, where the chosen queue types allow so many
    #[arg(long, value_name = "N", default_value = "2", value_parser = count_from(1))]
    pub per_dispute: usize,
    /// Items on a page
    #[arg(long, value_name = "N", default_value = "100", value_parser = count_from(1))]
    pub page_size: usize,
    /// Roles to make items for [default: both]
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    pub roles: Vec<SimRole>,
    /// Queue types to make items for [default: all]
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    pub queues: Vec<QueueType>,
    /// Further items, which arrive one by one
    #[arg(long, value_name = "N", default_value = "0", value_parser = count_from(0))]
    pub arrivals: usize,
    /// Time between arrivals
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    pub arrival_every: Duration,
    /// The same seed makes the same items
    #[arg(long, value_name = "N", default_value = "1")]
    pub seed: u64,

    /// Write the dispute file that matches the items, for `dispute import`
    #[arg(long, value_name = "FILE")]
    pub disputes: Option<PathBuf>,
    /// Write the disputes that --missing-share leaves out of that file
    #[arg(long, value_name = "FILE")]
    pub missing_disputes: Option<PathBuf>,
    /// Share of items, from 0 to 1, whose dispute is left out of the dispute file
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub missing_share: f64,
    /// Share of items that no row of the default resume table matches
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub no_rule_share: f64,
    /// Share of items that are malformed
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub malformed_share: f64,

    /// Time that each call takes
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    pub latency: Duration,
    /// Share of calls that meet a fault
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub fault_share: f64,
    /// The faults that those calls meet
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    #[arg(default_value = "throttle,unavailable,html,error,truncate,reset,lose-reply")]
    pub faults: Vec<FaultKind>,
    /// Other ways in which the real service may behave
    #[arg(long, value_name = "QUIRK", value_delimiter = ',')]
    pub quirks: Vec<Quirk>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Quirk {
    /// SIDs and case numbers are strings
    IdsAsText,
    /// Dates have a time and an offset
    LongDates,
    /// A page's only item has no list around it
    BareItem,
    /// An empty queue comes with HTTP 404
    EmptyIsNotFound,
    /// An empty queue is an ordinary success with no items
    EmptyIsSuccess,
    /// A mark is refused whole if one of its items is no longer unread
    StrictMarks,
}

impl SimOptions {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        loopback(&self.listen.to_string())?;
        ensure!(
            self.missing_share + self.no_rule_share + self.malformed_share <= 1.0,
            "--missing-share, --no-rule-share and --malformed-share add up to more than 1; lower one of them"
        );
        Ok(())
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

impl Default for SimOptions {
    /// What an empty command line gives.
    fn default() -> Self {
        let matches = Self::augment_args(clap::Command::new("simulate")).get_matches_from(["simulate"]);
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn count_from(min: u64) -> RangedU64ValueParser<usize> {
    (min..=MAX_ITEMS).into()
}

fn share(text: &str) -> anyhow::Result<f64> {
    let share = text.parse()?;
    ensure!((0.0..=1.0).contains(&share), "give a number from 0 to 1, such as 0.05");
    Ok(share)
}

fn loopback(text: &str) -> anyhow::Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(
        address.ip().is_loopback(),
        "the simulator listens on loopback only; use an address such as 127.0.0.1:8484"
    );
    Ok(address)
}

#[derive(Clone, Copy, serde::Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// HTTP 429
    Throttle,
    /// HTTP 503
    Unavailable,
    /// A proxy's web page, with HTTP 200
    Html,
    /// An E- status inside HTTP 200
    Error,
    /// HTTP 307, back to the simulator
    Redirect,
    /// The call is carried out, and half of its reply is sent
    Truncate,
    /// The connection is dropped before the call is carried out
    Reset,
    /// The call is carried out, and the connection is dropped
    LoseReply,
    /// The call waits before it is carried out
    Stall,
    /// The call is carried out, and its reply waits
    StallReply,
}
