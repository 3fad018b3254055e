//! A stand-in for Visa's batch queues, on loopback.
//!
//! It shares no wire type and no decision table with the product, so that the two can disagree.

mod control;
mod faults;
mod items;
mod options;
mod plan;
mod protocol;
mod queues;
mod server;
mod stories;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

pub use options::SimOptions;
use plan::{SimDispute, SimPlan};
use server::SimServer;

/// Serves until it is dropped.
pub struct Simulator {
    url: String,
    disputes: Vec<SimDispute>,
    _tasks: JoinSet<std::io::Result<()>>,
}

impl Simulator {
    pub async fn start(options: SimOptions) -> anyhow::Result<Self> {
        options.check()?;
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let url = format!("http://{}{}", listener.local_addr()?, server::BASE_PATH);

        let SimPlan { disputes, backlog, arrivals } = SimPlan::new(&options)?;
        let server = Arc::new(SimServer::new(options.clone(), backlog, arrivals));
        let mut tasks = JoinSet::new();
        tasks.spawn(axum::serve(listener, server::routes(server.clone(), control::routes())).into_future());
        tasks.spawn(async move {
            server.deliver_arrivals().await;
            Ok(())
        });

        let simulator = Self { url, disputes, _tasks: tasks };
        if let Some(path) = &options.disputes {
            simulator.write_disputes(path)?;
        }
        if let Some(path) = &options.missing_disputes {
            simulator.write_missing_disputes(path)?;
        }
        Ok(simulator)
    }

    /// What a connection's `url` should be.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Writes the dispute file that the items resume, later arrivals included.
    pub fn write_disputes(&self, path: &Path) -> anyhow::Result<()> {
        plan::write_dispute_file(path, self.disputes.iter().filter(|dispute| !dispute.missing))
    }

    /// Writes the disputes that [`Self::write_disputes`] leaves out. Importing them cures their items' failures.
    pub fn write_missing_disputes(&self, path: &Path) -> anyhow::Result<()> {
        plan::write_dispute_file(path, self.disputes.iter().filter(|dispute| dispute.missing))
    }
}

/// `batchq simulate`.
pub async fn run(options: SimOptions, json: bool) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let user = options.user.clone();
    let items = options.items;
    let arrivals = options.arrivals;
    let simulator = Simulator::start(options).await?;
    let url = simulator.url();
    let greeting = if json {
        serde_json::json!({"url": url, "user": user, "items": items, "arrivals": arrivals}).to_string()
    } else {
        format!("{url}\nSimulating Visa for {user}: {items} items waiting, {arrivals} to arrive. Ctrl-C stops it.")
    };
    writeln!(std::io::stdout(), "{greeting}")?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
