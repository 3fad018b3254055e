//! A requeue's receipt, live.

use std::time::Duration;

use super::{Outcome, Panel};
use crate::console::feed::{Answer, Feed};
use crate::console::panes::{describe, item::Item};
use crate::console::theme::Tone;
use crate::console::widgets::{clock::Clock, sheet::Sheet, text::muted};
use crate::model::{Receipt, Reply, RequeueId};

pub struct Watch {
    requeue: RequeueId,
    receipt: Option<Receipt>,
    pub feed: Feed,
}

impl Watch {
    pub fn new(requeue: RequeueId) -> Self {
        Self { requeue, receipt: None, feed: Feed::default() }
    }

    pub fn on_answer(&mut self, answer: Answer, uptime: Duration) -> Outcome {
        if let Some(Reply::Receipts(receipts)) = self.feed.accept(answer, uptime) {
            self.receipt = receipts.into_iter().find(|receipt| receipt.id == self.requeue).or(self.receipt.take());
        }
        Outcome::Stay
    }

    pub fn panel(&self, width: usize, clock: Clock) -> Panel {
        let mut sheet = Sheet::new(width);
        if let Some(receipt) = &self.receipt {
            describe::item(&mut sheet, &Item::Receipt(receipt.clone()), clock);
        }
        sheet.remark(Tone::Bad, self.feed.refusal.as_ref()).gap();
        match &self.receipt {
            Some(Receipt { pending: 0, .. }) => {
                sheet.remark(Tone::Good, Some("Finished. Failures keeps this receipt."))
            }
            _ => sheet.text(muted("It goes on if you close this, or lose your connection.")),
        };
        Panel { title: "Receipt".into(), lines: sheet.finish(), hints: vec![("Esc", "close")], position: None }
    }
}
