//! What becomes of a result: it is kept with its record, and passed on to the next queue.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    config::Config,
    engine::{Claimed, Destination, Failure, Given, MOST_PAYLOAD_BYTES, NewRecord, Txn, records},
    model::{CUT_RESULT, QueueName, RESULT_TOO_LONG, State, mask_cards, mask_json},
};

pub(super) const MOST_RESULT_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct Chain {
    pub on_completed: Option<QueueName>,
    pub on_failed: Option<QueueName>,
}

/// Of a result that is too long, the start is kept as text.
pub(super) fn given(mut whole: Value, mask: bool) -> Given {
    if mask {
        mask_json(&mut whole);
    }
    let mut kept = whole.to_string();
    if kept.len() > MOST_RESULT_BYTES {
        // Masked before it is cut, since half a card number would not be recognised.
        let text = mask_cards(whole.as_str().unwrap_or(&kept)).into_owned();
        let cut =
            |length| Value::from(format!("{}{CUT_RESULT}", &text[..text.floor_char_boundary(length)])).to_string();
        kept = [1, 2, 6]
            .map(|escaped| cut((MOST_RESULT_BYTES - 100) / escaped))
            .into_iter()
            .find(|cut| cut.len() <= MOST_RESULT_BYTES)
            .unwrap_or_default();
    }
    Given { whole, kept }
}

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.on_completed.is_none() && self.on_failed.is_none()
    }

    /// Half a result is never passed on as a success.
    pub fn refusal(&self, record: &Claimed, result: &Value) -> Option<Failure> {
        let queue = self.on_completed.as_ref().filter(|_| !fits(record, result))?;
        let error =
            format!("the work was done, but its payload and result are too long for queue {queue}, at over 1 MiB");
        Some(Failure::new(RESULT_TOO_LONG, error).for_good())
    }

    pub async fn pass_on(&self, tx: &mut Txn, config: &Config, records: &[Claimed]) -> Result<()> {
        for (queue, state) in [(&self.on_completed, State::Completed), (&self.on_failed, State::Failed)] {
            let Some(queue) = queue else { continue };
            let mut ended: Vec<_> = records.iter().filter(|record| record.ticket.state == state).collect();
            // A retry that fails again is the same failure, which may have been refunded already.
            if state == State::Failed && !ended.is_empty() {
                let passed_on = records::followed(tx, ended.iter().map(|record| record.ticket.id)).await?;
                ended.retain(|record| !passed_on.contains(&record.ticket.id));
            }
            let Some(first) = ended.first() else { continue };
            let mut next: Vec<_> = ended.iter().map(|record| following(record)).collect();
            if config.queue(queue).mask {
                next.iter_mut().try_for_each(NewRecord::mask)?;
            }
            tx.enqueue(&Destination::messages(queue.clone(), &format!("queue {}", first.ticket.queue)), next).await?;
        }
        Ok(())
    }
}

fn fits(record: &Claimed, result: &Value) -> bool {
    record.payload.len() + result.to_string().len() <= MOST_PAYLOAD_BYTES
}

fn following(record @ Claimed { ticket, payload, .. }: &Claimed) -> NewRecord {
    let result = match ticket.result.as_deref() {
        Some(given) if fits(record, &given.whole) => given.whole.to_string(),
        given => given.map_or("null".into(), |given| given.kept.clone()),
    };
    let failure = match ticket.state {
        State::Failed => format!(r#","cause":{},"error":{}"#, json!(ticket.cause), json!(ticket.error)),
        _ => String::new(),
    };
    let payload = format!(r#"{{"payload":{payload},"result":{result}{failure}}}"#);
    NewRecord { came_from: Some(ticket.id), ..NewRecord::new(ticket.key.clone(), payload) }
}
