//! A detail pane: all that is known of a list's selected row, or of one thing that was asked for by name.

use std::collections::BTreeSet;

use super::Scroll;
use crate::{
    console::feed::Feed,
    model::{DisputeDetail, Prefix, RecordDetail, Subject},
    rows::{Item, Listing},
    widgets::{clock::ScreenClock, sheet::DetailSheet, text::Line},
};

/// A width at which an id is hardly ever broken over two lines, or cut off.
const UNWRAPPED: usize = 500;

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
        let mut detail = Self::default();
        detail.scroll.follows = listing.info().follows;
        Self { asked: Some(listing), ..detail }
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

    pub fn records(&self) -> &[RecordDetail] {
        match &self.page {
            Some(Item::RecordDetail(detail)) => std::slice::from_ref(detail),
            Some(Item::Story(story)) => &story.records,
            _ => &[],
        }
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
        parts.unwrap_or_else(|| self.followed.as_ref().or(self.page.as_ref()).into_iter().cloned().collect())
    }

    pub fn shown(&self) -> Option<&Item> {
        self.page.as_ref().or(self.followed.as_ref())
    }

    pub fn title(&self) -> String {
        let asked = self.asked.as_ref().and_then(|listing| listing.info().title);
        asked.or_else(|| Some(self.shown()?.title())).unwrap_or_else(|| "Details".into())
    }

    /// The other records, cases and approvals that it names, each once.
    pub fn mentions(&self, prefixes: &[Prefix], clock: ScreenClock) -> Vec<Subject> {
        let own = Vec::from_iter(self.items().iter().chain(self.shown()).filter_map(|item| item.subject()));
        let mut seen = BTreeSet::from_iter(own.into_iter().filter(|_| self.page.is_some()));
        let lines = self.lines(UNWRAPPED, 0, clock);
        let named = lines.iter().flat_map(|line| Subject::mentioned(&line.to_string(), prefixes));
        named.map(|(_, subject)| subject).filter(|subject| seen.insert(*subject)).collect()
    }

    pub fn lines(&self, width: usize, height: usize, clock: ScreenClock) -> Vec<Line> {
        let mut sheet = DetailSheet::new(width);
        sheet.height = height;
        if let Some(item) = self.shown() {
            item.describe(&mut sheet, clock);
        }
        sheet.finish()
    }
}
