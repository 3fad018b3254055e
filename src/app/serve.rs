//! `batchq serve`: the engine without a console.

use std::{
    io::{IsTerminal, stderr, stdin, stdout},
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::{logging, monitor, running::Running, stop_on_signal};
use crate::{
    config::ConfigSource,
    service::Service,
    store::{Upgrade, is_outage},
};

/// Handing back needs the database. If that is away too, other nodes take the work after the time-out.
const HAND_BACK: Duration = Duration::from_secs(5);

pub async fn run(
    source: &ConfigSource,
    until_idle: bool,
    node_types: Vec<String>,
    listen: Option<SocketAddr>,
) -> Result<()> {
    let config = source.load()?;
    let _log = logging::start(&config.log_folder(), true);
    // On a terminal, a hang-up means that the terminal has gone. Under systemd or nohup it asks for a reload.
    let on_a_terminal = stdin().is_terminal() || stdout().is_terminal() || stderr().is_terminal();
    let stop = stop_on_signal(on_a_terminal)?;
    let mut hang_ups = signal(SignalKind::hangup())?;
    let listener = match listen {
        Some(address) => Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?),
        None => None,
    };
    let start = async {
        let service = Service::open(config, false, Upgrade::Allowed).await?;
        loop {
            match Running::with_node(&service, source, node_types.clone(), until_idle).await {
                Err(error) if is_outage(&error) => tracing::warn!("waiting to start: {error:#}"),
                started => return started,
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let Some(running) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
    let node = running.node.as_ref().context("the node did not start")?;
    if let Some(listener) = listener {
        tracing::info!("offering /healthz and /metrics on http://{}", listener.local_addr()?);
        tokio::spawn(monitor::serve(listener, running.service.subscribe(), node.name().into()));
    }
    let pass_on_hang_ups = async {
        while hang_ups.recv().await.is_some() && !on_a_terminal {
            running.hang_up.notify_one();
        }
    };
    tokio::select! {
        () = stop.cancelled() => {}
        () = node.until_idle(), if until_idle => {}
        () = pass_on_hang_ups => {}
        never = running.follow_configuration() => never,
    }
    running.shut_down(running.service().config.shutdown_timeout, HAND_BACK).await
}
