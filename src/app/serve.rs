//! `batchq serve`: the engine without a console.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::{logging, monitor, stop_on_signal};
use crate::{
    config::Config,
    engine::Node,
    handlers,
    service::Service,
    store::{Upgrade, is_outage},
};

/// Handing back needs the database. If that is away too, other nodes take the work after the time-out.
const HAND_BACK: Duration = Duration::from_secs(5);

pub async fn run(config: Config, until_idle: bool, node_types: Vec<String>, listen: Option<SocketAddr>) -> Result<()> {
    let _log = logging::start(&config.log_folder(), true);
    let stop = stop_on_signal()?;
    let listener = match listen {
        Some(address) => Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?),
        None => None,
    };
    let start = async {
        let service = Service::open(config, false, Upgrade::Allowed).await?;
        loop {
            match start_node(&service, node_types.clone(), until_idle).await {
                Err(error) if is_outage(&error) => tracing::warn!("waiting to start: {error:#}"),
                started => return started.map(|node| (node, service)),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let Some((node, service)) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
    if let Some(listener) = listener {
        tracing::info!("offering /healthz and /metrics on http://{}", listener.local_addr()?);
        tokio::spawn(monitor::serve(listener, service.clone(), node.name().into()));
    }
    tokio::select! {
        () = stop.cancelled() => {}
        () = node.until_idle(), if until_idle => {}
    }
    shut_down(node, &service, service.config().shutdown_timeout, HAND_BACK).await
}

pub async fn start_node(service: &Arc<Service>, types: Vec<String>, until_idle: bool) -> Result<Node> {
    service.raise_file_limit();
    Node::start(service.db(), service.workloads(&types)?, types, service.config().node_timeout, until_idle).await
}

pub async fn shut_down(mut node: Node, service: &Service, drain: Duration, hand_back: Duration) -> Result<()> {
    node.stop_working(drain).await;
    handlers::commands_ended().await;
    let done = tokio::time::timeout(hand_back, node.shut_down(Duration::ZERO)).await;
    service.db().close().await;
    let done = done.unwrap_or_else(|_| Err(anyhow::anyhow!("the database did not answer")));
    done.context("the work in flight was not handed back; it comes back by itself after node_timeout")
}
