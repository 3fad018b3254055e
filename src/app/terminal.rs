//! The console, joined to the service and, unless it only attaches, to an engine of its own.

use std::{
    io::{IsTerminal, stdin, stdout},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{answer::answer, logging, running::Running, stop_on_signal};
use crate::{
    config::{ConfigError, ConfigSource},
    console::{self, Channel},
    engine::RunningNode,
    service::{self, Service},
    store::Upgrade,
};

/// Together these end the process within two seconds of a hang-up.
const DRAIN: Duration = Duration::from_millis(300);
const HAND_BACK: Duration = Duration::from_millis(700);

pub fn is_present() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

pub async fn open(source: &ConfigSource, read_only: bool, attach: bool, ascii: bool) -> Result<()> {
    let config = source.load()?;
    let advice = "the console needs a terminal (with ssh, add -t); `batchq serve` runs the engine without one";
    ensure!(is_present(), ConfigError(advice.into()));
    let _log = logging::start(&config.log_folder(), false);
    // Without a file an engine has nothing to run, and would make the default database pass for a system.
    let onlooker = attach || config.file.is_none() || service::session(&config, None).read_only.is_some();
    let service = Service::open(config, read_only, if onlooker { Upgrade::Refused } else { Upgrade::Allowed }).await?;
    let running = match onlooker || service.session.read_only.is_some() {
        true => Running::attached(service, source),
        false => Running::with_node(&service, source, Vec::new(), false)
            .await
            .context("the engine cannot start (--attach runs none)")?,
    };
    show(&running, ascii).await
}

pub async fn show(running: &Running, ascii: bool) -> Result<()> {
    let answering = running.service.subscribe();
    let send = Box::new(move |request| tokio::spawn(answer(answering.borrow().clone(), request)));
    let current = running.service.subscribe();
    let in_flight = running.node.as_ref().map(RunningNode::in_flight);
    let session = Box::new(move || current.borrow().session.clone());
    let is_unconfigured = running.service().config.file.is_none();
    let link = Channel { session, send, in_flight, stop: stop_on_signal(true)?, ascii, is_unconfigured };
    let shown = tokio::select! {
        shown = console::run(link) => shown,
        never = running.follow_configuration() => never,
    };
    shown.and(running.shut_down(DRAIN, HAND_BACK).await)
}
