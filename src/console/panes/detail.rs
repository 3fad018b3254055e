//! A detail pane: all that is known of a list's selected row, or of one thing that was asked for by name.

use super::{
    Scroll, describe,
    item::{Id, Item},
};
use crate::{
    console::{
        feed::Feed,
        widgets::{clock::Clock, sheet::Sheet, text::Line},
    },
    model::{DisputeDetail, Reply, Request, mask_cards},
};

#[derive(Default)]
pub struct Detail {
    /// What it shows when it follows no list.
    asked: Option<Request>,
    followed: Option<Item>,
    reply: Option<Reply>,
    pub feed: Feed,
    pub scroll: Scroll,
}

impl Detail {
    pub fn of(request: Request) -> Self {
        Self { asked: Some(request), ..Self::default() }
    }

    pub fn follow(&mut self, item: Option<&Item>) {
        if self.id() != item.map(Item::id) {
            (self.reply, self.scroll) = (None, Scroll::default());
            self.feed.refusal = None;
            self.feed.expire();
        }
        self.followed = item.cloned();
    }

    fn id(&self) -> Option<Id> {
        self.followed.as_ref().map(Item::id)
    }

    pub fn request(&self) -> Option<Request> {
        self.asked.clone().or_else(|| self.followed.as_ref()?.more())
    }

    pub fn fill(&mut self, reply: Reply) {
        self.reply = Some(reply);
    }

    pub fn reply(&self) -> Option<&Reply> {
        self.reply.as_ref()
    }

    pub fn disputes(&self) -> &[DisputeDetail] {
        match &self.reply {
            Some(Reply::Dispute(detail)) => std::slice::from_ref(detail),
            Some(Reply::Found(story)) => &story.disputes,
            _ => &[],
        }
    }

    pub fn is_loading(&self) -> bool {
        self.asked.is_some() && self.reply.is_none() && self.feed.refusal.is_none()
    }

    /// The things shown that a key might act on, the most likely first.
    pub fn items(&self) -> Vec<Item> {
        match &self.reply {
            Some(Reply::Case(case)) => vec![Item::Case(case.clone())],
            Some(Reply::Record(detail)) => vec![Item::Record(detail.record.clone())],
            Some(Reply::Dispute(detail)) => vec![Item::Dispute(detail.dispute.clone())],
            Some(Reply::Approval(approval, _)) => vec![Item::Approval(approval.clone())],
            Some(Reply::Found(story)) => {
                let disputes = story.disputes.iter().map(|detail| Item::Dispute(detail.dispute.clone()));
                let records = story.records.iter().map(|detail| Item::Record(detail.record.clone()));
                disputes.chain(records).chain(story.case.clone().map(Item::Case)).collect()
            }
            _ => self.followed.iter().cloned().collect(),
        }
    }

    pub fn title(&self) -> String {
        match (&self.asked, self.items().first()) {
            (Some(Request::Find(text)), _) => format!("The story of {}", mask_cards(text)),
            (Some(Request::Report(_)), _) => "Report".into(),
            (Some(Request::Graphs(reach, _)), _) => format!("The last {reach}"),
            (_, Some(item)) => describe::title(item),
            _ => "Details".into(),
        }
    }

    pub fn lines(&self, width: usize, clock: Clock) -> Vec<Line> {
        let mut sheet = Sheet::new(width);
        match (&self.reply, &self.followed) {
            (Some(reply), _) => describe::reply(&mut sheet, reply, clock),
            (None, Some(item)) => describe::item(&mut sheet, item, clock),
            (None, None) => {}
        }
        sheet.finish()
    }
}
