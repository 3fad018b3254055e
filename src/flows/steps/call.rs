//! The `call` step: any handler, for several rows at once. Each answer commits as a memo before the row goes on.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::Value;

use crate::{
    config::CallStep,
    engine::{BATCH, Failure, Handler, Outcome, Policy, Stale, Work},
    flows::{
        case, memos,
        row::{Context, Fate, Item},
    },
    handlers::{Answer, Input, UsersHandler},
    outside::AccessGroups,
    store::StoreError,
};

/// In a batch run. A record has its queue's.
const ATTEMPTS: i64 = 3;
const RETRY_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub struct Call {
    config: CallStep,
    pub handler: UsersHandler,
    number: usize,
}

/// A row as its handler is to get it.
struct Asked {
    at: usize,
    payload: String,
    identity: String,
}

impl Call {
    pub fn new(groups: &Arc<AccessGroups>, group: Option<&str>, config: CallStep, number: usize) -> Self {
        let handler = UsersHandler::new(groups, &config.handler).in_group(config.access_group.as_deref().or(group));
        Self { config, handler, number }
    }

    /// How many rows keep it busy, and still let a run show its progress and be stopped.
    pub fn appetite(&self) -> usize {
        if self.config.handler.kind.calls_out() { self.config.at_once * 8 } else { BATCH }
    }

    pub async fn run(&self, work: &Work, context: &Context, mark: &str, items: &[&Item]) -> Result<Vec<Fate>> {
        let ask = |item: &&Item| {
            let identity = format!("{}.{}", context.origins[item.at].name, self.number);
            Ok(Asked { at: item.at, payload: serde_json::to_string(&item.fields)?, identity })
        };
        let asked = items.iter().map(ask).collect::<Result<Vec<_>>>()?;
        let share =
            if self.config.handler.kind.calls_out() { 1 } else { asked.len().div_ceil(self.config.at_once).max(1) };
        let calls: Vec<_> = asked.chunks(share).map(|asked| self.in_turn(work, context, mark, asked).boxed()).collect();
        // A slow call holds up no other, and an error drops none that is under way. The order is restored afterwards.
        let answered: Vec<_> = stream::iter(calls).buffer_unordered(self.config.at_once).collect().await;
        let mut fates = answered.into_iter().collect::<Result<Vec<_>>>()?.concat();
        fates.sort_by_key(|(at, _)| *at);
        Ok(fates.into_iter().map(|(_, fate)| fate).collect())
    }

    async fn in_turn(&self, work: &Work, context: &Context, mark: &str, asked: &[Asked]) -> Result<Vec<(usize, Fate)>> {
        let (mut fates, mut most) = (Vec::new(), usize::MAX);
        while let rest @ [_, ..] = &asked[fates.len()..] {
            let offered = &rest[..rest.len().min(most).min(self.handler.batch_size())];
            let answered = self.attempt(work, context, mark, offered, 0).await?;
            if answered.is_empty() {
                most = 1;
            }
            for (asked, mut fate) in offered.iter().zip(answered) {
                for earlier in 1..ATTEMPTS {
                    let Some(failure) = fate.as_ref().err().filter(|failure| !failure.is_final && !context.is_live())
                    else {
                        break;
                    };
                    tokio::time::sleep(failure.retry_after.unwrap_or(RETRY_DELAY * earlier as u32).min(LONGEST_DELAY))
                        .await;
                    fate = self
                        .attempt(work, context, mark, std::slice::from_ref(asked), earlier)
                        .await?
                        .pop()
                        .unwrap_or(fate);
                }
                match fate {
                    Err(failure) if failure.is_outage() && !context.is_live() => return Err(failure.into()),
                    fate => fates.push((asked.at, fate)),
                }
            }
        }
        Ok(fates)
    }

    /// Gives the fates of the first few, or of none if there were several and they failed together.
    async fn attempt(
        &self,
        work: &Work,
        context: &Context,
        mark: &str,
        asked: &[Asked],
        earlier: i64,
    ) -> Result<Vec<Fate>> {
        if let Some((run, attempt)) = context.attempt {
            case::confirm(work.db(), run, attempt).await?;
        }
        let usual = if context.is_live() { work.timeout() } else { Policy::USERS.timeout };
        let mut work = work.apart(self.config.timeout.unwrap_or(usual));
        let inputs = asked.iter().map(|Asked { at, payload, identity }| {
            let origin = &context.origins[*at];
            let (key, call) = (origin.key.as_deref(), Some(identity.as_str()));
            Input { key, attempt: origin.attempt + earlier, call, ..Input::new(origin.id, payload) }
        });
        let fates: Vec<_> = match self.handler.call(&mut work, &Vec::from_iter(inputs)).await {
            Ok(answers) => answers.into_iter().map(|answer| self.fate(answer)).collect(),
            Err(error) if error.is::<Stale>() || error.is::<StoreError>() => return Err(error),
            Err(_) if asked.len() > 1 => return Ok(Vec::new()),
            Err(error) => {
                return Ok(vec![Err(error
                    .downcast()
                    .unwrap_or_else(|error| Failure::new("handler-error", format!("{error:#}"))))]);
            }
        };
        let memo = |(asked, fate): (&Asked, &Fate)| {
            Some((context.origins[asked.at].name.clone(), mark.into(), fate.clone().ok()??))
        };
        let answered: Vec<_> = asked.iter().zip(&fates).filter_map(memo).collect();
        if !answered.is_empty() {
            memos::keep(work.tx().await?, context.shelf, &answered).await?;
            work.checkpoint().await?;
        }
        Ok(fates)
    }

    fn fate(&self, Answer { outcome, result, .. }: Answer) -> Fate {
        match outcome {
            Outcome::Completed { .. } | Outcome::Skipped { .. } => {
                Ok(Some(match (self.config.field.clone(), result) {
                    (Some(field), result) => vec![(field, result)],
                    (None, Value::Object(fields)) => fields.into_iter().collect(),
                    (None, Value::Null) => Vec::new(),
                    (None, result) => vec![("result".into(), result)],
                }))
            }
            Outcome::Failed(failure) => Err(failure),
            Outcome::Investigate { note } => Err(Failure::new(
                "row-rejected",
                format!("the call is to be investigated: {}", note.unwrap_or_default()),
            )
            .for_good()),
            Outcome::Later(_) | Outcome::Waits(..) | Outcome::Cancelled(_) => {
                Err(Failure::new("handler-error", "the call cannot be answered now"))
            }
        }
    }
}
