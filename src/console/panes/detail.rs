//! A detail pane: all that is known of a list's selected row, or of one thing that was asked for by name.

use super::Scroll;
use crate::{
    console::feed::Feed,
    model::{DisputeDetail, RecordDetail},
    rows::{Item, Listing},
    widgets::{clock::ScreenClock, sheet::DetailSheet, text::Line},
};

#[derive(Default)]
pub struct Detail {
    /// What it shows when it follows no list.
    asked: Option<Listing>,
    followed: Option<Item>,
    /// The answer to its query.
    pub page: Option<Item>,
    pub feed: Feed,
    pub scroll: Scroll,
}

impl Detail {
    pub fn of(listing: Listing) -> Self {
        Self { asked: Some(listing), ..Self::default() }
    }

    pub fn follow(&mut self, item: Option<&Item>) {
        if self.followed.as_ref().map(|item| item.id()) != item.map(|item| item.id()) {
            self.page = None;
            self.scroll = Scroll::default();
            self.feed.refusal = None;
            self.feed.expire();
        }
        self.followed = item.cloned();
    }

    pub fn listing(&self) -> Option<Listing> {
        self.asked.clone().or_else(|| self.followed.as_ref()?.more())
    }

    pub fn record(&self) -> Option<&RecordDetail> {
        if let Some(Item::RecordDetail(detail)) = &self.page { Some(detail) } else { None }
    }

    pub fn disputes(&self) -> &[DisputeDetail] {
        match &self.page {
            Some(Item::DisputeDetail(detail)) => std::slice::from_ref(detail),
            Some(Item::Story(story)) => &story.disputes,
            _ => &[],
        }
    }

    pub fn is_loading(&self) -> bool {
        self.asked.is_some() && self.page.is_none() && self.feed.refusal.is_none()
    }

    /// The things shown that a key might act on, the most likely first.
    pub fn items(&self) -> Vec<Item> {
        let parts = self.page.as_ref().map(|page| page.parts()).filter(|parts| !parts.is_empty());
        parts.unwrap_or_else(|| self.followed.iter().cloned().collect())
    }

    fn shown(&self) -> Option<&Item> {
        self.page.as_ref().or(self.followed.as_ref())
    }

    pub fn title(&self) -> String {
        let asked = self.asked.as_ref().and_then(|listing| listing.info().title);
        asked.or_else(|| Some(self.shown()?.title())).unwrap_or_else(|| "Details".into())
    }

    pub fn lines(&self, width: usize, clock: ScreenClock) -> Vec<Line> {
        let mut sheet = DetailSheet::new(width);
        if let Some(item) = self.shown() {
            item.describe(&mut sheet, clock);
        }
        sheet.finish()
    }
}
