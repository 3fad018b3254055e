//! One fetch, from the source to its acknowledgement: leave out what has come before, commit, then acknowledge.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{
    Intake,
    arrivals::{self, KnownArrivals},
    counters, deliveries,
    folder::FileArrival,
    identity,
    repeats::{MessagePart, Sorter},
    source::{Fetched, ListenerMode, Message, SourceSession, Taken, evaluate, over_limit, without_key},
};
use crate::{
    config::Common,
    engine::{
        BATCH, Destination, EngineTx, Failure, NewRecord, Policy, Start, Work, cluster::stops::Stops, counters::tallies,
    },
    model::{Activity, CaseKind, SourceId, State, Stop, Switch, Time, Zone, parsed_or_text},
    outside::folder::{FileName, Version},
    rules::Scope,
};

/// How many cases one transaction opens.
const CASES_AT_ONCE: usize = 100;
/// A fetch of files costs as much as there are, so each opens this many if it can in its time.
const CASES_PER_FETCH: usize = 1000;
const OPENING_TIME: Duration = Duration::from_secs(10);
/// Cases take their places in line as they are opened, so a long load must not hold that up for longer.
const MAX_WAIT_FOR_STEPS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Took {
    /// There may be more.
    pub is_busy: bool,
    /// The listener has been stopped meanwhile, and the session still holds what it fetched.
    pub is_halted: bool,
    pub fault: Option<String>,
}

/// Whether a listener is at work, and who has stopped it.
pub fn activity(name: &str, settings: &Common, stops: &Stops, now: Time, zone: Zone) -> (Activity, Option<Stop>) {
    match (stops.of(&Switch::Listener(name.into())), settings.off_hours.and_then(|hours| hours.end(now, zone))) {
        (Some(stop), _) => (Activity::Stopped, Some(stop.clone())),
        (None, Some(_)) => (Activity::OffHours, None),
        (None, None) => (Activity::Active, None),
    }
}

impl Intake {
    /// It is looked up and stored when a node first needs it.
    pub async fn source_id(&self) -> Result<&SourceId> {
        self.source_id.get_or_try_init(|| identity::register(&self.db, &self.config, &self.name)).await
    }

    pub fn title(&self) -> String {
        Switch::Listener(self.name.clone()).to_string()
    }

    pub fn activity(&self, stops: &Stops) -> (Activity, Option<Stop>) {
        activity(&self.name, &self.settings, stops, self.db.now(), self.config.timezone)
    }

    pub fn work(&self) -> Work {
        Work::new(&self.db, Policy::USERS.timeout, &[])
    }

    /// A fetch that could not be committed may be left in `held`. It then goes first, in place of a new one.
    pub async fn take(&self, session: &mut dyn SourceSession, held: &mut Option<Fetched>) -> Result<Took> {
        let source = self.source_id().await?;
        let mut work = self.work();
        if self.mode == ListenerMode::Files {
            let before = KnownArrivals::read(&mut self.db.read().await?, source).await?;
            let Fetched { files, fault, .. } = session.fetch(&mut work).await?;
            return Ok(Took { is_busy: self.open_cases(files, &before).await?, fault, ..Took::default() });
        }
        let fetched = match held.take() {
            Some(fetched) => fetched,
            None => session.fetch(&mut work).await?,
        };
        if fetched.messages.is_empty() && fetched.refused.is_none() {
            return Ok(Took { fault: fetched.fault, ..Took::default() });
        }
        let queued = match self.commit(session, &mut work, &fetched).await {
            Ok(Some((taken, queued))) => session.acknowledge(taken).await.map(|()| queued)?,
            Ok(None) => return Ok(Took { is_halted: true, ..Took::default() }),
            Err(error) if self.mode == ListenerMode::Answers => {
                return turn_away(session, fetched.messages.len()).await.and(Err(error));
            }
            Err(error) => {
                *held = session.counts_redeliveries().then_some(fetched);
                return Err(error);
            }
        };
        let Fetched { messages, are_fleeting, fault, .. } = fetched;
        let fleeting =
            Vec::from_iter(messages.into_iter().filter(|_| are_fleeting).filter_map(|message| message.identity));
        if !fleeting.is_empty() {
            let mut tx = self.db.write().await?;
            deliveries::forget(&mut tx, source, &fleeting).await?;
            tx.commit().await?;
        }
        // More may wait behind repeats, but a sender who is refused may go on for ever.
        Ok(Took { is_busy: queued > 0 || self.mode != ListenerMode::Answers, fault, ..Took::default() })
    }

    /// What became of each message, and the number of new records. `None` if the listener has been stopped.
    async fn commit(
        &self,
        session: &mut dyn SourceSession,
        work: &mut Work,
        fetched: &Fetched,
    ) -> Result<Option<(Vec<Taken>, usize)>> {
        let (mut tx, taken, queued) = reading_ahead(session, self.begin(work, &fetched.messages)).await?;
        let mut refused = fetched.refused.clone();
        for taken in &taken {
            let why = match taken {
                Taken::NotNow(_) if self.mode != ListenerMode::Answers => return Ok(None),
                Taken::Refused(failure) => failure.error.clone(),
                Taken::Differs(_) => "another content came with the same id or Idempotency-Key".into(),
                _ => continue,
            };
            refused = Some((refused.as_ref().map_or(0, |(count, _)| *count) + 1, why));
        }
        if let Some(refused) = &refused {
            counters::count_refusals(&mut tx, &self.name, refused).await?;
        }
        session.confirm().await?;
        reading_ahead(session, tx.commit()).await?;
        Ok(Some((taken, queued)))
    }

    /// Repeats are rare, so many deliveries are first taken for new. Also gives the number of new records.
    async fn begin(&self, work: &mut Work, messages: &[Message]) -> Result<(EngineTx, Vec<Taken>, usize)> {
        if messages.len() >= BATCH && !work.has_begun() {
            let mut tx = work.take_tx().await?;
            if let Some((taken, queued)) = self.queue(&mut tx, messages, false).await? {
                return Ok((tx, taken, queued));
            }
        }
        let mut tx = work.take_tx().await?;
        let (taken, queued) = self.queue(&mut tx, messages, true).await?.context("a delivery was taken meanwhile")?;
        Ok((tx, taken, queued))
    }

    /// `None` if it has queued a repeat, and must be rolled back.
    async fn queue(
        &self,
        tx: &mut EngineTx,
        messages: &[Message],
        looks_for_repeats: bool,
    ) -> Result<Option<(Vec<Taken>, usize)>> {
        let source = self.source_id().await?;
        counters::lock(tx, &self.name).await?;
        // A stop holds from the moment that its command returns.
        let refusal = match self.activity(&Stops::read(tx).await?).0 {
            Activity::Stopped => Some("an operator has stopped this listener"),
            Activity::OffHours => Some("this listener is in its off hours"),
            _ => None,
        };
        if let Some(why) = refusal {
            return Ok(Some((messages.iter().map(|_| Taken::NotNow(why.into())).collect(), 0)));
        }
        let queue = self.settings.queue.clone().context("the listener has no queue")?;
        let is_chosen = self.mode == ListenerMode::Answers;
        let mut parts = Vec::from_iter(messages.iter().map(|message| MessagePart::all_of(message, is_chosen)));
        let mut sorter = Sorter::default();
        if looks_for_repeats {
            sorter.recall(tx, source, &Vec::from_iter(parts.iter().flatten())).await?;
        }
        if !is_chosen {
            let variants = sorter.separate_variants(parts.iter_mut().flatten());
            sorter.recall(tx, source, &variants).await?;
        }
        let sort = |(message, parts)| sorter.add(message, parts, || self.records(message));
        let verdicts = Vec::from_iter(messages.iter().zip(parts).map(sort));
        let to = Destination::messages(&self.config, queue, &self.title());
        let ids = tx.enqueue(&to, sorter.records).await?;
        if !deliveries::remember(tx, source, sorter.by_identity, &ids).await? {
            return Ok(None);
        }
        counters::count(tx, &self.name, ids.len()).await?;
        Ok(Some((verdicts.into_iter().map(|verdict| verdict.with_ids(&ids)).collect(), ids.len())))
    }

    /// A sender who waits is refused. Any other's delivery is kept, as a failed record.
    fn records(&self, message: &Message) -> Result<Vec<NewRecord>, Failure> {
        let record = |(at, payload): (usize, &String)| {
            let key = self.key_of(message, payload);
            let provenance = message.provenance.clone();
            let record = NewRecord { provenance, ..NewRecord::new(key.clone().ok().flatten(), payload.clone()) };
            match message.failure.clone().or_else(|| record.check().err().map(over_limit)).or(key.err()) {
                Some(failure) if self.mode == ListenerMode::Answers && message.payloads.len() > 1 => {
                    Err(Failure { error: format!("item {}: {failure}", at + 1), ..failure })
                }
                Some(failure) if self.mode == ListenerMode::Answers => Err(failure),
                failure => Ok(NewRecord { start: failure.map_or(Start::InTurn, Start::Failed), ..record }),
            }
        };
        message.payloads.iter().enumerate().map(record).collect()
    }

    fn key_of(&self, message: &Message, payload: &str) -> Result<Option<String>, Failure> {
        let Some(key) = &self.key else { return Ok(message.key.clone()) };
        let payload = parsed_or_text(payload);
        let scope = Scope::of(&payload, self.config.timezone, &self.config.calendars);
        evaluate(key, &scope, "key").map(Some).map_err(without_key)
    }

    /// The database lets one node open each. False if there was nothing new.
    async fn open_cases(&self, mut files: Vec<(Version, FileName)>, before: &KnownArrivals) -> Result<bool> {
        files.retain(|(version, name)| !before.has(name, version));
        files.truncate(CASES_PER_FETCH);
        if files.is_empty() {
            return Ok(false);
        }
        let source = self.source_id().await?;
        let case_type = self.case_types.of(CaseKind::Ingest)?;
        let data = files.iter().map(|(version, name)| FileArrival { name: name.to_string(), version: *version });
        let data = data.map(serde_json::to_value).collect::<Result<_, _>>()?;
        let mut data = case_type.examine(&self.name, data).await?.into_iter();
        let mut taken = before.taken;
        let end = Instant::now() + OPENING_TIME.min(self.config.node_timeout / 2);
        for some in files.chunks(CASES_AT_ONCE) {
            self.let_steps_catch_up().await?;
            let mut tx = EngineTx::begin(&self.db).await?;
            arrivals::lock(&mut tx).await?;
            // One that another has taken meanwhile may be among these, so they must be fetched again.
            let is_outdated = arrivals::taken(&mut tx, source).await? != taken;
            if is_outdated || self.activity(&Stops::read(&mut tx).await?).0 != Activity::Active {
                break;
            }
            for ((_, name), data) in some.iter().zip(&mut data) {
                let case = case_type.open(&mut tx, &self.name, data, &self.title()).await?;
                arrivals::remember(&mut tx, source, name.as_str(), case).await?;
            }
            taken = arrivals::taken(&mut tx, source).await?;
            counters::count(&mut tx, &self.name, some.len()).await?;
            tx.commit_and_give_way().await?;
            if Instant::now() > end {
                break;
            }
        }
        Ok(true)
    }

    /// A case's next step goes behind every new case's first.
    async fn let_steps_catch_up(&self) -> Result<()> {
        let queue = arrivals::steps(&self.name);
        let end = Instant::now() + MAX_WAIT_FOR_STEPS;
        while Instant::now() < end && !crate::sandbox::is_on() {
            let tallies = tallies::of_lane(&mut self.db.read().await?, &queue, 0).await?;
            let ready = tallies.iter().filter(|tally| tally.state == State::Ready).map(|tally| tally.present);
            if ready.sum::<i64>() < CASES_AT_ONCE as i64 {
                break;
            }
            tokio::time::sleep(MAX_WAIT_FOR_STEPS / 20).await;
        }
        Ok(())
    }
}

async fn reading_ahead<T>(session: &mut dyn SourceSession, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        done = &mut work => done,
        () = session.read_ahead() => work.await,
    }
}

/// Tells the senders of the last fetch that nothing could be stored.
pub async fn turn_away(session: &mut dyn SourceSession, count: usize) -> Result<()> {
    session.acknowledge((0..count).map(|_| Taken::NotNow("batchq cannot write to its database".into())).collect()).await
}
