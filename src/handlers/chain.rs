//! What becomes of a result: it is kept with its record, and passed on to the next queue.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    config::Config,
    engine::{Claimed, Destination, EngineTx, Failure, Given, NewRecord, records},
    model::{
        CUT_RESULT, CaseKind, Excess, JsonSize, MAX_PAYLOAD_BYTES, QueueName, RESULT_TOO_LONG, State, mask_cards,
        mask_json,
    },
};

pub(super) const MAX_RESULT_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct Chain {
    pub on_completed: Option<QueueName>,
    pub on_failed: Option<QueueName>,
}

/// Of a result that is too long, the start is kept as text.
pub(super) fn given(mut result: Value, mask: bool) -> Given {
    if mask {
        mask_json(&mut result);
    }
    let json = result.to_string();
    let kept = if json.len() > MAX_RESULT_BYTES { start_of(result.as_str().unwrap_or(&json)) } else { json.clone() };
    Given { whole: Some(json).filter(|json| json.len() <= MAX_PAYLOAD_BYTES), kept }
}

fn start_of(text: &str) -> String {
    // Masked before it is cut to length, since half a card number would not be recognised.
    let text = mask_cards(&text[..text.floor_char_boundary(8 * MAX_RESULT_BYTES)]);
    let cut = |length| Value::from(format!("{}{CUT_RESULT}", &text[..text.floor_char_boundary(length)])).to_string();
    let cuts = [1, 2, 6].map(|escaped| cut((MAX_RESULT_BYTES - 100) / escaped));
    cuts.into_iter().find(|cut| cut.len() <= MAX_RESULT_BYTES).unwrap_or_default()
}

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.on_completed.is_none() && self.on_failed.is_none()
    }

    /// Half a result is never passed on as a success.
    pub fn refusal(&self, record: &Claimed, result: Option<&Given>) -> Option<Failure> {
        let queue = self.on_completed.as_ref().filter(|_| record.replay.is_none())?;
        let excess = with_whole(&record.payload, result, "").err()?;
        let error = format!("the work was done, but its payload and result make no record for queue {queue}: {excess}");
        Some(Failure::new(RESULT_TOO_LONG, error).for_good())
    }

    pub async fn pass_on(&self, tx: &mut EngineTx, config: &Config, records: &[Claimed]) -> Result<()> {
        for (queue, state) in [(&self.on_completed, State::Completed), (&self.on_failed, State::Failed)] {
            let Some(queue) = queue else { continue };
            // What follows from a replay's original has followed already.
            let has_ended = |record: &&Claimed| record.ticket.state == state && record.replay.is_none();
            let mut ended: Vec<_> = records.iter().filter(has_ended).collect();
            // A retry that fails again is the same failure, which may have been refunded already.
            if state == State::Failed && !ended.is_empty() {
                let passed_on = records::followed(tx, ended.iter().map(|record| record.ticket.id)).await?;
                ended.retain(|record| !passed_on.contains(&record.ticket.id));
            }
            let Some(first) = ended.first() else { continue };
            let to = Destination::messages(config, queue.clone(), &format!("queue {}", first.ticket.queue));
            tx.enqueue(&to, ended.iter().map(|record| following(record)).collect()).await?;
        }
        Ok(())
    }
}

fn next_payload(payload: &str, result: &str, failure: &str) -> String {
    format!(r#"{{"payload":{payload},"result":{result}{failure}}}"#)
}

fn with_whole(payload: &str, result: Option<&Given>, failure: &str) -> Result<String, Excess> {
    let whole = result.map_or(Some("null"), |result| result.whole.as_deref()).ok_or(Excess::Bytes)?;
    let next = next_payload(payload, whole, failure);
    JsonSize::of(&next).check().map(|()| next)
}

/// A failure is passed on with as much of the result as fits. If it is too large even without, it is kept as failed.
fn following(Claimed { ticket, payload, case, kept_by, .. }: &Claimed) -> NewRecord {
    let failure = match ticket.state {
        State::Failed => format!(r#","cause":{},"error":{}"#, json!(ticket.cause), json!(ticket.error)),
        _ => String::new(),
    };
    let result = ticket.result.as_deref();
    let next = with_whole(payload, result, &failure).unwrap_or_else(|_| {
        let with_start = result.map(|result| next_payload(payload, &result.kept, &failure));
        let fitting = with_start.filter(|next| JsonSize::of(next).check().is_ok());
        fitting.unwrap_or_else(|| next_payload(payload, "null", &failure))
    });
    let kept_by = kept_by.or(case.filter(|case| case.kind == CaseKind::User));
    NewRecord { came_from: Some(ticket.id), kept_by, ..NewRecord::new(ticket.key.clone(), next) }
}
