//! The `call` step: any handler, for several rows at once. Each answer commits to the journal before its row goes on.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::Value;

use crate::{
    config::{CallStep, HandlerKind},
    engine::{BATCH, Failure, Handler, Outcome, Policy, Stale, Transcript, Work, limits::Permit},
    flows::{
        case,
        identity::{StepId, is_same_input},
        journal::{self, Effect, Journal, JournalEntry},
        row::{AddedFields, Fate, FlowRow, RowContext, rejected},
    },
    handlers::{HandlerInput, JudgedAnswer, UsersHandler, gate},
    model::{Backoff, CONDITION_ERROR, DAY, RowName, RowSource, StubName, locked},
    outside::AccessGroups,
    sandbox::sleep,
    store::StoreError,
};

/// In a batch run. A record has its queue's.
const ATTEMPTS: i64 = 3;
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// A batch run that is asked to wait for longer gives its thread up meanwhile.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub struct CallRunner {
    config: CallStep,
    pub handler: UsersHandler,
    id: StepId,
}

/// Whether a call that failed so may have been acted on, or may yet be. SQL that fails has been rolled back.
/// A 401 refuses the credentials, and says nothing of the row.
pub fn is_unsettled(failure: &Failure) -> bool {
    let cause = &failure.cause;
    cause.is_of_the_answer() || cause.as_str() == "http-401" || !(failure.is_final || cause.as_str() == "sql-error")
}

/// A row as its handler is to get it.
struct Asked {
    at: usize,
    payload: String,
    key: String,
    entry: JournalEntry,
}

impl Asked {
    /// `earlier` counts the attempts that this round has made.
    fn input<'a>(&'a self, context: &'a RowContext, earlier: i64) -> HandlerInput<'a> {
        let origin = &context.origins[self.at];
        HandlerInput {
            key: origin.key.as_deref(),
            attempt: origin.attempt + earlier,
            call: Some(&self.key),
            is_legacy: self.entry.legacy_key.is_some(),
            ..HandlerInput::new(origin.id, &self.payload)
        }
    }

    fn noted(&self, effect: Effect) -> JournalEntry {
        JournalEntry { effect, is_binding: true, input: Some(self.payload.clone()), ..self.entry.clone() }
    }
}

/// The calls of one chunk.
struct CallRound<'a> {
    call: &'a CallRunner,
    work: &'a Work,
    context: &'a RowContext,
    source: RowSource,
    /// Until when it may wait on the spot for a receiver that asks it to.
    /// It and the end of the pause go by the uptime.
    deadline: Duration,
    /// No call starts before this time, because of this failure.
    pause: Mutex<Option<(Duration, Failure)>>,
}

impl CallRunner {
    pub fn new(groups: &Arc<AccessGroups>, group: Option<&str>, config: CallStep, id: StepId, stub: StubName) -> Self {
        let handler =
            UsersHandler::new(groups, &config.handler, stub).in_group(config.access_group.as_deref().or(group));
        Self { config, handler, id }
    }

    pub fn kind(&self) -> &HandlerKind {
        &self.config.handler.kind
    }

    /// How many rows keep it busy, and still let a run show its progress and be stopped.
    pub fn appetite(&self) -> usize {
        if self.kind().calls_out() { self.config.at_once * 8 } else { BATCH }
    }

    pub async fn run(
        &self,
        work: &mut Work,
        context: &RowContext,
        journal: &mut Journal,
        items: &[&FlowRow],
    ) -> Result<Vec<Fate>> {
        let mut fates = Vec::new();
        let mut asked = Vec::new();
        for item in items {
            let entry = self.entry(RowName::of(&context.origins[item.at].name), item, journal);
            let fate = match &entry.effect {
                Effect::Answered(result) => Ok(Some(self.added(result.clone()))),
                Effect::Refused(error) | Effect::Investigated(error) => Err(rejected(error)),
                Effect::Unjudged(result, status) => {
                    let payload = serde_json::to_string(&item.fields)?;
                    let asked = Asked { at: item.at, payload, key: entry.key(), entry: entry.clone() };
                    let answer = self.handler.judge_again(asked.input(context, 0), result.clone(), *status)?;
                    let (entry, fate) = CallRound::new(self, work, context, &asked).judge(&asked, answer);
                    journal.unsaved.push((item.at, entry));
                    fates.push((item.at, fate));
                    continue;
                }
                effect => {
                    let sent = entry.input.clone().filter(|_| matches!(effect, Effect::InDoubt));
                    let payload = sent.map_or_else(|| serde_json::to_string(&item.fields), Ok)?;
                    asked.push(Asked { at: item.at, payload, key: entry.key(), entry });
                    continue;
                }
            };
            fates.push((item.at, fate));
            if !entry.is_binding {
                journal.unsaved.push((item.at, JournalEntry { is_binding: true, ..entry }));
            }
        }
        if let Some(first) = asked.first() {
            // Noted beforehand, a call that a crash cuts off is repeated with the same row.
            let unnoted = asked.iter().filter(|_| self.kind().calls_out());
            journal.unsaved.extend(unnoted.map(|asked| (asked.at, asked.noted(Effect::InDoubt))));
            journal.commit(work).await?;
            fates.extend(CallRound::new(self, work, context, first).run(&asked).await?);
        }
        fates.sort_by_key(|(at, _)| *at);
        Ok(fates.into_iter().map(|(_, fate)| fate).collect())
    }

    /// The one that stands for this row's call: an earlier one, or else a new one.
    fn entry(&self, name: RowName, item: &FlowRow, journal: &Journal) -> JournalEntry {
        let (step, entries) = journal.find(name, &self.id);
        let own = || entries.iter().filter(|entry| entry.step == step);
        let has_same_input =
            |entry: &&JournalEntry| entry.input().is_some_and(|input| is_same_input(self.kind(), &input, &item.fields));
        let earlier = own().find(|entry| entry.is_binding).or_else(|| own().find(has_same_input)).cloned();
        earlier.unwrap_or_else(|| JournalEntry::next(name.root, step, &self.id, entries))
    }

    fn added(&self, result: Value) -> AddedFields {
        match (self.config.field.clone(), result) {
            (Some(field), result) => vec![(field, result)],
            (None, Value::Object(fields)) => fields.into_iter().collect(),
            (None, Value::Null) => Vec::new(),
            (None, result) => vec![("result".into(), result)],
        }
    }
}

impl<'a> CallRound<'a> {
    fn new(call: &'a CallRunner, work: &'a Work, context: &'a RowContext, first: &Asked) -> Self {
        let source = RowName::of(&first.entry.row).source;
        // A record waits in its queue, and a flow that is called has done its own waiting.
        let deadline = match source {
            RowSource::Run { .. } if call.kind().calls_out() => LONGEST_DELAY,
            RowSource::Single if call.kind().calls_out() => work.timeout(),
            _ => Duration::ZERO,
        };
        Self { call, work, context, source, deadline: work.db().uptime() + deadline, pause: Mutex::default() }
    }

    async fn run(&self, asked: &[Asked]) -> Result<Vec<(usize, Fate)>> {
        let at_once = self.call.config.at_once;
        let share = if self.call.kind().calls_out() { 1 } else { asked.len().div_ceil(at_once).max(1) };
        let calls: Vec<_> = asked.chunks(share).map(|asked| self.in_turn(asked).boxed()).collect();
        // A slow call holds up no other, and an error drops none that is under way.
        let answered: Vec<_> = stream::iter(calls).buffer_unordered(at_once).collect().await;
        Ok(answered.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    async fn in_turn(&self, asked: &[Asked]) -> Result<Vec<(usize, Fate)>> {
        let mut fates = Vec::new();
        let mut max = usize::MAX;
        let is_run = !self.context.is_live();
        while let rest @ [_, ..] = &asked[fates.len()..] {
            self.context.growth.check()?;
            let offered = &rest[..rest.len().min(max).min(self.call.handler.batch_size())];
            let answered = self.when_allowed(offered, 0).await?;
            if answered.is_empty() {
                max = 1;
            }
            for (asked, mut fate) in offered.iter().zip(answered) {
                for earlier in 1..ATTEMPTS {
                    let is_charged = |failure: &&Failure| is_run && !failure.is_final && !failure.is_excused;
                    let Some(failure) = fate.as_ref().err().filter(is_charged) else { break };
                    let pause = Backoff::doubling(RETRY_DELAY, LONGEST_DELAY).after_failures(earlier as u32);
                    sleep(failure.retry_after.unwrap_or(pause).min(LONGEST_DELAY)).await;
                    fate = self.when_allowed(std::slice::from_ref(asked), earlier).await?.pop().unwrap_or(fate);
                }
                match fate {
                    Err(failure) if failure.is_outage() && is_run => return Err(failure.into()),
                    fate => fates.push((asked.at, self.context.grow(fate)?)),
                }
            }
        }
        Ok(fates)
    }

    /// A receiver that asks us to wait is sent nothing until then. Rows that cannot wait here get its failure.
    async fn when_allowed(&self, asked: &[Asked], earlier: i64) -> Result<Vec<Fate>> {
        let pause = || locked(&self.pause);
        let now = || self.work.db().uptime();
        loop {
            let paused = pause().clone().filter(|(until, _)| *until > now());
            match paused {
                Some((until, failure)) if until > self.deadline => return Ok(vec![Err(failure); asked.len()]),
                Some((until, _)) => sleep(until.saturating_sub(now())).await,
                None => match &self.attempt(asked, earlier).await?[..] {
                    [Err(failure @ Failure { is_excused: true, retry_after: Some(wait), .. })] => {
                        let until = now() + (*wait).clamp(RETRY_DELAY, DAY);
                        let mut pause = pause();
                        if pause.as_ref().is_none_or(|(other, _)| *other < until) {
                            *pause = Some((until, failure.clone()));
                        }
                    }
                    fates => return Ok(fates.to_vec()),
                },
            }
        }
    }

    /// Gives the fates of the first few, or of none if there were several and they failed together.
    async fn attempt(&self, asked: &[Asked], earlier: i64) -> Result<Vec<Fate>> {
        let Self { call, context, .. } = self;
        let transcript =
            asked.first().map(|first| self.work.transcript(context.origins[first.at].id)).unwrap_or_default();
        let permits = self.wait_for_turn(asked, &transcript).await?;
        let asked = &asked[..permits.as_ref().map_or(asked.len(), Vec::len)];
        let usual = if context.is_live() { self.work.timeout() } else { Policy::USERS.timeout };
        let mut work = self.work.apart(call.config.timeout.unwrap_or(usual));
        let inputs = asked.iter().map(|asked| asked.input(context, earlier));
        let answers = call.handler.call(&mut work, &Vec::from_iter(inputs)).await;
        if permits.is_some() && context.is_live() {
            transcript.end_doing();
        }
        drop(permits);
        let answers = match answers {
            Ok(answers) => answers,
            Err(error) if error.is::<Stale>() || error.is::<StoreError>() || error.is::<case::Interrupted>() => {
                return Err(error);
            }
            Err(_) if asked.len() > 1 => return Ok(Vec::new()),
            Err(error) => {
                work.roll_back();
                vec![Failure::of_handler(error).into()]
            }
        };
        let (entries, fates): (Vec<_>, Vec<_>) =
            asked.iter().zip(answers).map(|(asked, answer)| self.judge(asked, answer)).unzip();
        if !entries.is_empty() {
            journal::keep(work.tx().await?, &entries).await?;
            if entries.iter().any(|entry| matches!(entry.effect, Effect::Answered(_))) {
                work.note_progress();
            }
            work.checkpoint().await?;
        }
        Ok(fates)
    }

    /// Returns when the access group's limits let the first few start, and the run still wants them.
    async fn wait_for_turn(&self, asked: &[Asked], transcript: &Arc<Transcript>) -> Result<Option<Vec<Permit>>> {
        let confirm = || async {
            if let RowSource::Run { case, .. } = self.source {
                case::confirm(self.work.db(), case, self.context.attempt).await?;
            }
            Ok(())
        };
        let permits = match self.call.handler.gate() {
            Some(gate) => Some(gate::enter(gate, asked.len(), transcript, confirm).await?),
            None => None,
        };
        confirm().await.map(|()| permits)
    }

    /// What the journal is to have of an attempt, and what becomes of its row.
    fn judge(&self, asked: &Asked, JudgedAnswer { outcome, result, status }: JudgedAnswer) -> (JournalEntry, Fate) {
        let kind = self.call.kind();
        let is_run = matches!(self.source, RowSource::Run { .. });
        let noted = |effect| asked.noted(effect);
        let failure = match outcome {
            Outcome::Completed { .. } | Outcome::Skipped { .. } => {
                let mut entry = noted(Effect::Answered(result.clone()));
                // A run's row cannot be edited.
                entry.input.take_if(|_| is_run);
                return (entry, Ok(Some(self.call.added(result))));
            }
            Outcome::Investigate { note } => {
                let failure = rejected(format!("the call is to be investigated: {}", note.unwrap_or_default()));
                if matches!(kind, HandlerKind::Sql(_)) {
                    return (noted(Effect::Investigated(failure.error.clone())), Err(failure));
                }
                failure
            }
            Outcome::Failed(failure) if failure.cause.as_str() == CONDITION_ERROR && kind.calls_out() => {
                return (noted(Effect::Unjudged(result, status)), Err(failure));
            }
            Outcome::Failed(failure) => failure,
            _ => Failure::new("handler-error", "the call cannot be answered now"),
        };
        let is_final = failure.is_final && !(is_run && is_unsettled(&failure));
        let entry = if is_final && is_run {
            noted(Effect::Refused(failure.error.clone()))
        } else if (kind.calls_out() && !is_final) || matches!(asked.entry.effect, Effect::InDoubt) {
            noted(Effect::InDoubt)
        } else {
            // A receiver that has refused this input may refuse its key for any other.
            JournalEntry { is_binding: !kind.calls_out(), ..noted(Effect::None) }
        };
        (entry, Err(failure))
    }
}
