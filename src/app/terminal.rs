//! The console, joined to the service and, unless it only attaches, to an engine of its own.

use std::{
    io::{IsTerminal, stdin, stdout},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, anyhow};
use tokio::sync::mpsc;

use super::{logging, serve, stop_on_signal};
use crate::{
    config::{Config, ConfigError},
    console::{self, Call, Link},
    engine::Node,
    service::Service,
    store::Upgrade,
};

/// Together these end the process within two seconds of a hang-up.
const DRAIN: Duration = Duration::from_millis(300);
const HAND_BACK: Duration = Duration::from_millis(700);

pub fn is_present() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

pub async fn open(config: Config, read_only: bool, attach: bool, ascii: bool) -> Result<()> {
    if !is_present() {
        return Err(ConfigError(
            "the console needs a terminal (with ssh, add -t); `batchq serve` runs the engine without one".into(),
        )
        .into());
    }
    let _log = logging::start(&config.log_folder(), false);
    let service = Service::open(config, read_only, if attach { Upgrade::Refused } else { Upgrade::Allowed }).await?;
    let node = match attach || service.session().read_only.is_some() {
        true => None,
        false => Some(
            serve::start_node(&service, Vec::new(), false)
                .await
                .map_err(|error| error.context(anyhow!("the engine cannot start (--attach runs none)")))?,
        ),
    };
    show(&service, node, ascii).await
}

pub async fn show(service: &Arc<Service>, node: Option<Node>, ascii: bool) -> Result<()> {
    let (calls, mut inbox) = mpsc::unbounded_channel::<Call>();
    let answering = service.clone();
    tokio::spawn(async move {
        while let Some(Call { request, reply }) = inbox.recv().await {
            let service = answering.clone();
            // The console may have moved on, and then wants no answer.
            tokio::spawn(async move { reply.send(service.answer(request).await).ok() });
        }
    });
    let in_flight = node.as_ref().map(Node::in_flight);
    let shown =
        console::run(Link { session: service.session().clone(), calls, in_flight, stop: stop_on_signal()?, ascii })
            .await;
    match node {
        Some(node) => shown.and(serve::shut_down(node, service, DRAIN, HAND_BACK).await),
        None => shown,
    }
}
