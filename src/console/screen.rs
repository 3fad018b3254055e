//! A screen: some lists, a detail pane that follows one of them, and which of those has the keys.

use std::mem::discriminant;

use super::feed::Feed;
use super::panes::{Motion, detail::Detail, list::List};
use crate::rows::{Item, Listing, RowId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pane {
    List(usize),
    #[default]
    Detail,
}

#[derive(Default)]
pub struct Screen {
    pub lists: Vec<List>,
    pub detail: Detail,
    pub focus: Pane,
    /// The list whose selection the detail pane shows.
    pub followed: usize,
    /// The panes of a dashboard, row by row. Other screens are laid out to suit the terminal.
    pub dashboard: Option<&'static [&'static [Pane]]>,
    /// Only the pane in focus is shown.
    pub zoomed: bool,
    /// The list that led straight here, because it had one row.
    pub way_in: Option<Listing>,
    /// The row of the first list that the second has been narrowed to.
    pub narrowed_by: Option<RowId>,
}

impl Screen {
    pub fn of_lists(lists: Vec<List>) -> Self {
        Self { lists, focus: Pane::List(0), ..Self::default() }
    }

    pub fn page(listing: Listing) -> Self {
        Self { detail: Detail::of(listing), focus: Pane::Detail, ..Self::default() }
    }

    pub fn title(&self) -> String {
        self.lists.first().map_or_else(|| self.detail.title(), |list| list.title.clone())
    }

    /// What it shows, if it has no lists.
    pub fn whole_page(&self) -> Option<Listing> {
        self.detail.listing().filter(|_| self.lists.is_empty())
    }

    /// The list in focus.
    pub fn list(&self) -> Option<&List> {
        let Pane::List(at) = self.focus else { return None };
        self.lists.get(at)
    }

    pub fn list_mut(&mut self) -> Option<&mut List> {
        let Pane::List(at) = self.focus else { return None };
        self.lists.get_mut(at)
    }

    /// What a key might act on, the most likely first.
    pub fn selection(&self) -> Vec<Item> {
        let Some(list) = self.list() else { return self.detail.items() };
        let Some(row) = list.selected() else { return Vec::new() };
        // A row may only stand for a thing of another kind, which the detail pane then has.
        let is_its = |thing: &Item| {
            row.subject().is_some() && thing.subject() == row.subject() && discriminant(thing) != discriminant(row)
        };
        std::iter::once(row.clone()).chain(self.detail.items().into_iter().filter(is_its)).collect()
    }

    pub fn panes(&self) -> Vec<Pane> {
        let plain = || (0..self.lists.len()).map(Pane::List).chain([Pane::Detail]).collect();
        self.dashboard.map_or_else(plain, <[_]>::concat)
    }

    pub fn focus_on(&mut self, pane: Pane) {
        self.focus = pane;
        if let Pane::List(at) = pane {
            self.followed = at;
        }
    }

    pub fn focus_next(&mut self, forwards: bool) {
        let panes = self.panes();
        let at = panes.iter().position(|pane| *pane == self.focus).unwrap_or(0);
        self.focus_on(panes[(at + if forwards { 1 } else { panes.len() - 1 }) % panes.len()]);
        // Once an operator is in a pane, or in its details, the selection must hold still.
        if let Some(list) = self.lists.get_mut(self.followed) {
            list.stays_on_top = false;
        }
    }

    pub fn step(&mut self, step: Motion) {
        self.focus_on(self.focus);
        match self.list_mut() {
            Some(list) => list.step(step),
            None => self.detail.scroll.step(step),
        }
    }

    pub fn follow_selection(&mut self) {
        if let [first, second] = &mut self.lists[..]
            && let Some(row) = first.selected().filter(|row| first.len() > 1 && self.narrowed_by != Some(row.id()))
            && let Some((name, listing)) = row.narrowing()
        {
            self.narrowed_by = Some(row.id());
            second.set_scope(Some(name), listing);
        }
        self.detail.follow(self.lists.get(self.followed).and_then(List::selected));
    }

    pub fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.lists.iter().map(|list| &list.feed).chain([&self.detail.feed])
    }

    pub fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        self.lists.iter_mut().flat_map(|list| [&mut list.feed, &mut list.count_feed]).chain([&mut self.detail.feed])
    }
}
