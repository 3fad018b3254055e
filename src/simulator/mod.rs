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
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

pub use options::SimOptions;
use plan::Planner;
use server::SimServer;

/// Serves until it is dropped.
pub struct Simulator {
    /// What a connection's `url` should be.
    pub url: String,
    _tasks: JoinSet<std::io::Result<()>>,
}

impl Simulator {
    pub async fn start(options: SimOptions) -> anyhow::Result<Self> {
        options.check()?;
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let url = format!("http://{}{}", listener.local_addr()?, server::BASE_PATH);

        let mut planner = Planner::new(&options);
        let server = Arc::new(SimServer::new(options.clone(), planner.backlog()?, planner.arrivals()?));
        if let Some(path) = &options.disputes {
            planner.write_disputes(path, false)?;
        }
        if let Some(path) = &options.missing_disputes {
            planner.write_disputes(path, true)?;
        }

        let mut tasks = JoinSet::new();
        tasks.spawn(axum::serve(listener, server::routes(server.clone(), control::routes())).into_future());
        tasks.spawn(async move {
            server.deliver_arrivals().await;
            Ok(())
        });
        Ok(Self { url, _tasks: tasks })
    }
}

/// `batchq simulate`.
pub async fn run(options: SimOptions, json: bool) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let simulator = Simulator::start(options.clone()).await?;
    let SimOptions { user, items, arrivals, .. } = options;
    let url = &simulator.url;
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
