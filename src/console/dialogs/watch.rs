//! A requeue's receipt, live.

use std::time::Duration;

use super::{DialogOutcome, Panel};
use crate::console::feed::{Answer, Feed};
use crate::console::request::Reply;
use crate::model::{RequeueId, RequeueReceipt};
use crate::rows::{Item, RowKind};
use crate::widgets::theme::Tone;
use crate::widgets::{clock::ScreenClock, sheet::DetailSheet, text::muted};

pub struct RequeueWatch {
    requeue: RequeueId,
    receipt: Option<RequeueReceipt>,
    pub feed: Feed,
}

impl RequeueWatch {
    pub fn new(requeue: RequeueId) -> Self {
        Self { requeue, receipt: None, feed: Feed::default() }
    }

    pub fn on_answer(&mut self, answer: Answer, uptime: Duration) -> DialogOutcome {
        if let Some(Reply::Rows(rows)) = self.feed.accept(answer, uptime) {
            let mut receipts =
                rows.into_iter().filter_map(|row| if let Item::Receipt(receipt) = row { Some(receipt) } else { None });
            self.receipt = receipts.find(|receipt| receipt.id == self.requeue).or(self.receipt.take());
        }
        DialogOutcome::Stay
    }

    pub fn panel(&self, width: usize, clock: ScreenClock) -> Panel {
        let mut sheet = DetailSheet::new(width);
        if let Some(receipt) = &self.receipt {
            receipt.describe(&mut sheet, clock);
        }
        sheet.remark(Tone::Bad, self.feed.refusal.as_ref()).gap();
        match &self.receipt {
            Some(RequeueReceipt { pending: 0, .. }) => {
                sheet.remark(Tone::Good, Some("Finished. Failures keeps this receipt."))
            }
            _ => sheet.text(muted("It goes on if you close this, or lose your connection.")),
        };
        Panel { title: "Receipt".into(), lines: sheet.finish(), hints: vec![("Esc", "close")], position: None }
    }
}
