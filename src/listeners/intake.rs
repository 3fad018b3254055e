//! The one intake, as a node runs it: whether to listen here and now, keeping the source's session, and its health.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{
    Intake, counters, leases,
    source::{Fetched, ListenerMode, SourceSession, WAIT},
    taking::{Took, turn_away},
};
use crate::{
    engine::{
        PeriodicTask, TaskMemory, TaskState,
        cluster::{nodes, stops::Stops},
    },
    model::{Activity, AuditFilter, Backoff, Listener, Node, Time, storable},
    outside::logins::{self, Refused},
    store::{self, Db, Tx, audit, is_outage},
};

/// How long it takes deliveries before it looks at its settings again.
const TURN: Duration = Duration::from_millis(200);
const BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(250), Duration::from_secs(30));
/// A refused login has a long wait of its own, which may end at any moment.
const AFTER_A_REFUSAL: Duration = Duration::from_secs(2);
/// A source whose sessions end sooner than this, so many times in a row, is failing.
const STEADY: Duration = Duration::from_secs(3);
const MAX_DROPS: u32 = 3;

/// What a node keeps of a listener between its turns.
#[derive(Default)]
struct ListenerState {
    definition: Option<String>,
    session: Option<Box<dyn SourceSession>>,
    /// What that session has fetched, and could not be committed yet.
    held: Option<Fetched>,
    /// After a failure: when that was, and how long to leave the source alone.
    rest: Option<(Instant, Duration)>,
    opened: Option<Instant>,
    drops: u32,
    /// When its first turn was, and how often operators had reactivated a listener since then when it last looked.
    reactivations: Option<(Time, i64)>,
}

impl ListenerState {
    /// The source gets back what has not been acknowledged.
    fn close(&mut self) {
        self.session = None;
        self.held = None;
    }

    /// A listener that is failing tries at once after an operator has reactivated one, however short the stop was.
    async fn heed_reactivation(&mut self, db: &Db, is_failing: bool) -> Result<()> {
        let (since, seen) = self.reactivations.get_or_insert((db.now(), 0));
        if is_failing {
            let filter = AuditFilter { search: Some("listener reactivate".into()), ..AuditFilter::default() };
            let count = db.read().await?.one(audit::count(&filter, [Some(*since), None])).await?;
            if std::mem::replace(seen, count) != count {
                logins::forget_refusals();
                self.rest = None;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl PeriodicTask for Intake {
    fn name(&self) -> String {
        self.title()
    }

    fn node_types(&self) -> &[String] {
        &self.settings.node_types
    }

    fn pause(&self) -> Duration {
        self.settings.poll()
    }

    async fn run(&self, kept: &mut TaskMemory) -> Result<TaskState> {
        let kept = kept.get_or_insert_with(|| Box::new(ListenerState::default()));
        let watch: &mut ListenerState = kept.downcast_mut().context("not a listener's")?;
        let state = self.attend(watch).await;
        if watch.definition.is_none() {
            watch.close();
        }
        match watch.session.as_deref_mut() {
            Some(session) if state.is_err() && self.mode == ListenerMode::Answers => {
                let count = session.fetch(&mut self.work()).await?.messages.len();
                turn_away(session, count).await?;
            }
            // A source that needs no polling has done its waiting in the fetch.
            Some(_) if state.is_ok() && watch.held.is_none() => {}
            _ if self.pause().is_zero() && !crate::sandbox::is_on() => tokio::time::sleep(WAIT).await,
            _ => {}
        }
        state
    }
}

impl Intake {
    /// The name that its lease and its error have on this host.
    fn lease_on(&self, host: &str) -> String {
        if self.mode == ListenerMode::Answers { format!("{}/{host}", self.name) } else { self.name.clone() }
    }

    async fn attend(&self, watch: &mut ListenerState) -> Result<TaskState> {
        let Self { db, mode, .. } = self;
        let lease = self.lease_on(&nodes::host());
        let definition = self.source.definition();
        self.source_id().await?;
        let mut tx = db.read().await?;
        let stops = Stops::read(&mut tx).await?;
        let shown = counters::error(&mut tx, &lease).await?;
        let is_new = counters::counts(&mut tx, &self.name).await?.is_none();
        drop(tx);
        if is_new {
            let mut tx = db.write().await?;
            counters::begin(&mut tx, &self.name).await?;
            tx.commit().await?;
        }
        // An address stays open while its listener changes, because the old session lasts until the new one has begun.
        let outdated = (watch.definition != definition)
            .then(|| std::mem::replace(watch, ListenerState { definition, ..ListenerState::default() }));
        let _outdated = outdated.filter(|_| *mode == ListenerMode::Answers);
        watch.heed_reactivation(db, shown.is_some()).await?;
        let is_wanted = *mode == ListenerMode::Answers || self.activity(&stops).0 == Activity::Active;
        let is_resting = watch.rest.is_some_and(|(since, length)| since.elapsed() < length);
        if !is_wanted || is_resting || (*mode != ListenerMode::Files && !leases::take(db, &lease, &self.name).await?) {
            watch.close();
            return Ok(TaskState::Idle);
        }
        let was_open = watch.session.is_some();
        if !was_open {
            watch.opened = Some(Instant::now());
        } else if watch.opened.is_some_and(|opened| opened.elapsed() >= STEADY) {
            watch.drops = 0;
        }
        let (is_busy, error) = match self.turn(watch).await {
            Ok(took) if watch.drops >= MAX_DROPS => (took.is_busy, took.fault.or(shown.clone())),
            Ok(took) => {
                watch.rest = None;
                (took.is_busy, took.fault)
            }
            Err(error) if is_outage(&error) => {
                if *mode != ListenerMode::Answers && watch.held.is_none() {
                    watch.close();
                }
                return Err(error);
            }
            Err(error) if watch.held.is_some() => (false, Some(format!("what has come cannot be stored: {error:#}"))),
            Err(error)
                if *mode == ListenerMode::Files || (*mode == ListenerMode::Answers && watch.session.is_some()) =>
            {
                (false, Some(format!("{error:#}")))
            }
            // A connection that has lain idle may simply have been closed. The next turn shows whether there is trouble.
            Err(error) if was_open && watch.drops < MAX_DROPS => {
                watch.drops += 1;
                tracing::info!("{}: {}; connecting again", self.name(), storable(&format!("{error:#}")));
                watch.close();
                return Ok(TaskState::Busy);
            }
            Err(error) => {
                let length = watch.rest.map_or(BACKOFF.first, |(_, length)| BACKOFF.after_pause(length));
                let length = if error.is::<Refused>() { AFTER_A_REFUSAL } else { length };
                watch.session = None;
                watch.rest = Some((Instant::now(), length));
                leases::leave(db, &lease).await?;
                (false, Some(format!("{error:#}")))
            }
        };
        let error = error.as_deref().map(storable);
        if error != shown {
            error.iter().for_each(|error| tracing::warn!("{}: {error}", self.name()));
            let mut tx = db.write().await?;
            counters::set_error(&mut tx, &lease, error.as_deref()).await?;
            tx.commit().await?;
        }
        Ok(TaskState::busy_if(is_busy))
    }

    async fn turn(&self, watch: &mut ListenerState) -> Result<Took> {
        // A broker may take a moment to start sending, which must not pass for there being nothing.
        let is_starting = watch.session.is_none() && self.pause().is_zero();
        let session = match watch.session.take() {
            Some(session) => session,
            None => {
                // Connecting may be enough to start deliveries, so it waits until they can be committed.
                if self.mode == ListenerMode::Takes && watch.definition.is_some() {
                    leases::renew(&self.db, &self.name).await?;
                }
                self.source.open(self.source_id().await?).await?
            }
        };
        let session = watch.session.insert(session);
        let started = Instant::now();
        loop {
            let took = self.take(&mut **session, &mut watch.held).await?;
            if took.is_halted {
                watch.close();
                return Ok(took);
            } else if !took.is_busy || self.mode == ListenerMode::Files || started.elapsed() > TURN {
                return Ok(Took { is_busy: took.is_busy || is_starting, ..took });
            }
        }
    }

    pub async fn view(&self, tx: &mut Tx, stops: &Stops, nodes: &[Node]) -> store::Result<Listener> {
        let Self { settings, config, .. } = self;
        let (status, stopped) = self.activity(stops);
        let hosts = nodes.iter().filter(|node| node.alive).map(|node| node.host.clone()).chain([nodes::host()]);
        let mut error = None;
        for lease in std::collections::BTreeSet::from_iter(hosts.map(|host| self.lease_on(&host))) {
            error = error.or(counters::error(tx, &lease).await?);
        }
        let counts = counters::counts(tx, &self.name).await?;
        // A delivery answers for the first time after it, so the second is the one that can be missed.
        let expected_by = settings.expect_by.as_ref().zip(counts.as_ref()).and_then(|(cron, counts)| {
            let first = cron.after(counts.last_at.unwrap_or(counts.since), config.timezone)?;
            if counts.last_at.is_some() { cron.after(first, config.timezone) } else { Some(first) }
        });
        let counters::ListenerCounts { received, last_at, refused, last_refusal, .. } = counts.unwrap_or_default();
        Ok(Listener {
            name: self.name.clone(),
            kind: settings.kind.to_string(),
            source: self.source.place(),
            queue: settings.queue.clone(),
            status,
            stopped,
            error,
            received,
            last_at,
            expected_by,
            refused,
            last_refusal,
        })
    }
}
