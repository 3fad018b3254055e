//! A list pane. Long lists are filtered and ordered by the service; short ones here, by any column.

use std::{borrow::Cow, collections::BTreeMap};

use super::{Motion, window::PageWindow};
use crate::{
    console::{feed::Feed, request::Request},
    model::{Direction, thousands},
    rows::{ALERTS, FIRST_ROWS, Item, ListLength, ListLink, ListStyle, Listing, NODES, Query, RowId},
    widgets::{
        clock::ScreenClock,
        grid::{GridCell, cut_shared_starts},
    },
};

pub struct ListRow {
    pub item: Item,
    pub cells: Vec<GridCell>,
}

pub enum Marks {
    /// Each as it was when it was marked.
    These(BTreeMap<RowId, Item>),
    /// Every record that the filter matches, on every page.
    All,
}

impl Marks {
    const NONE: Self = Self::These(BTreeMap::new());

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::These(ids) if ids.is_empty())
    }

    pub fn contains(&self, id: &RowId) -> bool {
        match self {
            Self::These(ids) => ids.contains_key(id),
            Self::All => true,
        }
    }
}

/// Where the cursor goes when the next rows arrive.
enum Aim {
    First,
    Last,
    At(RowId),
}

pub struct List {
    pub title: String,
    /// What would fill it.
    pub empty: &'static str,
    pub shape: ListStyle,
    pub feed: Feed,
    pub count_feed: Feed,
    /// How many rows there are in all, where it does not have them all.
    pub total: Option<i64>,
    /// It leads straight on if its first answer is one row.
    pub is_a_way_in: bool,
    pub marks: Marks,
    /// The rows that the cursor passes are marked.
    pub is_marking: bool,
    pub loaded: bool,
    /// The cursor stays on the first row until it is moved, so that an unattended pane shows what is new.
    pub stays_on_top: bool,
    pub cursor: usize,
    /// The first row on the screen, and how many fit there.
    pub top: usize,
    pub page: usize,
    /// The name of the part of the list that is shown, if not all of it.
    pub scope: Option<String>,
    pub base: Listing,
    listing: Listing,
    filter: String,
    sort: Option<Cow<'static, str>>,
    window: PageWindow,
    rows: Vec<ListRow>,
    /// The rows that pass the filter, in order.
    shown: Vec<usize>,
    aim: Option<Aim>,
}

impl List {
    pub fn new(title: &str, query: impl Query, empty: &'static str) -> Self {
        Self::linked(ListLink::new(title, query, empty))
    }

    pub fn linked(ListLink { title, listing, empty, filter }: ListLink) -> Self {
        let info = listing.info();
        Self {
            title,
            empty,
            shape: info.shape,
            feed: Feed::default(),
            count_feed: Feed::default(),
            total: None,
            is_a_way_in: info.is_a_way_in,
            marks: Marks::NONE,
            is_marking: false,
            loaded: false,
            stays_on_top: info.follows,
            cursor: 0,
            top: 0,
            page: 1,
            scope: None,
            base: listing.clone(),
            listing,
            filter,
            sort: None,
            window: PageWindow::first(info.order),
            rows: Vec::new(),
            shown: Vec::new(),
            aim: info.start.map(Aim::At),
        }
    }

    pub fn is_paged(&self) -> bool {
        self.base.info().length == ListLength::Paged
    }

    /// It has rows beyond those that it holds.
    pub fn is_partial(&self) -> bool {
        let is_capped = self.base.info().length == ListLength::Capped;
        self.window.more_before || self.window.more_after || (is_capped && self.rows.len() >= FIRST_ROWS)
    }

    pub fn is_narrowed(&self) -> bool {
        !self.filter.is_empty() || self.scope.is_some()
    }

    /// What the pane lists, with its scope and filter.
    pub fn listing(&self) -> Listing {
        let filtered = if self.filter.is_empty() { None } else { self.listing.containing(&self.filter) };
        filtered.unwrap_or_else(|| self.listing.clone())
    }

    /// `None` for the lists that come with the header's data.
    pub fn request(&self) -> Option<Request> {
        if self.is_paged() {
            return Some(Request::Rows(self.listing(), self.window.paging()));
        }
        (!self.base.is(&ALERTS) && !self.base.is(&NODES)).then(|| Request::rows(self.listing()))
    }

    pub fn len(&self) -> usize {
        self.shown.len()
    }

    pub fn rows(&self) -> impl Iterator<Item = &ListRow> {
        self.shown.iter().filter_map(|at| self.rows.get(*at))
    }

    pub fn row(&self, at: usize) -> Option<&ListRow> {
        self.rows.get(*self.shown.get(at)?)
    }

    pub fn selected(&self) -> Option<&Item> {
        self.row(self.cursor).map(|row| &row.item)
    }

    pub fn fill(&mut self, mut items: Vec<Item>, clock: ScreenClock) {
        let paged = self.is_paged();
        if paged {
            self.window.fill(&mut items);
        }
        let aim = self.aim.take().unwrap_or_else(|| self.held());
        let mut cells = Vec::from_iter(items.iter().map(|item| item.cells(self.shape, clock)));
        cells.iter_mut().for_each(|row| row.retain(|cell| !cell.is_print_only));
        cut_shared_starts(&mut cells);
        self.rows = items.into_iter().zip(cells).map(|(item, cells)| ListRow { item, cells }).collect();
        self.loaded = true;
        if !paged && let Marks::These(ids) = &mut self.marks {
            ids.retain(|id, _| self.rows.iter().any(|row| row.item.id() == *id));
        }
        self.arrange(aim);
    }

    fn held(&self) -> Aim {
        self.selected().filter(|_| !self.stays_on_top).map_or(Aim::First, |item| Aim::At(item.id()))
    }

    fn arrange(&mut self, aim: Aim) {
        let filter = self.filter.to_lowercase();
        let passes = |row: &ListRow| row.cells.iter().any(|cell| cell.shown().to_lowercase().contains(&filter));
        let all_pass = self.is_paged() || filter.is_empty();
        self.shown = (0..self.rows.len()).filter(|at| all_pass || passes(&self.rows[*at])).collect();
        // A screen may be left filtered on a wall, so a filter only brings alerts to the top.
        if self.shape == ListStyle::Alerts && !all_pass {
            self.shown.extend((0..self.rows.len()).filter(|at| !passes(&self.rows[*at])));
        }
        if let Some(title) = &self.sort {
            let cell = |at: &usize| self.rows[*at].cells.iter().find(|cell| cell.title == *title);
            self.shown.sort_by(|a, b| cell(a).zip(cell(b)).map_or(std::cmp::Ordering::Equal, |(a, b)| a.compare(b)));
        }
        if !self.is_paged() && self.window.order == Direction::Descending {
            self.shown.reverse();
        }
        let before = self.cursor;
        let last = self.len().saturating_sub(1);
        self.cursor = match aim {
            Aim::First => 0,
            Aim::Last => last,
            Aim::At(id) => self.position(&id).unwrap_or(before.min(last)),
        };
        // A scrolled list keeps its cursor on the same line of the screen; one at its top shows the rows that arrive.
        if self.top > 0 {
            self.top = (self.top + self.cursor).saturating_sub(before);
        }
        self.slide();
    }

    fn position(&self, id: &RowId) -> Option<usize> {
        self.rows().position(|row| row.item.id() == *id)
    }

    fn slide(&mut self) {
        if self.aim.is_none() {
            let rows = &self.rows;
            self.window.follow(self.cursor, rows.len(), |at| rows.get(at).map(|row| row.item.id()));
        }
    }

    pub fn step(&mut self, step: Motion) {
        self.stays_on_top = false;
        let from = self.cursor;
        self.cursor = step.take(self.cursor, self.page, self.len().saturating_sub(1));
        if self.is_marking {
            self.mark_passed(from);
        }
        // A leap would pass rows that it has never held.
        let partial = (self.window.more_before || self.window.more_after) && !self.is_marking;
        match step {
            Motion::First if partial => self.leap(Aim::First),
            Motion::Last if partial => self.leap(Aim::Last),
            _ => self.slide(),
        }
    }

    fn leap(&mut self, aim: Aim) {
        self.window.move_to(None, matches!(aim, Aim::Last));
        self.aim = Some(aim);
    }

    /// Shows the whole list, with the cursor on this row as soon as it is there.
    pub fn go_to(&mut self, id: RowId) {
        self.set_filter("");
        self.set_scope(None, self.base.clone());
        self.cursor = self.position(&id).unwrap_or(0);
        self.aim = Some(Aim::At(id));
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: &str) {
        if self.filter != filter.trim() {
            self.filter = filter.trim().to_owned();
            self.start_over();
        }
    }

    pub fn set_scope(&mut self, scope: Option<String>, listing: Listing) {
        (self.scope, self.listing) = (scope, listing);
        self.start_over();
    }

    /// Marks are dropped too, so that none can be acted on while a filter hides it.
    fn start_over(&mut self) {
        self.clear_marks();
        self.window = PageWindow::first(self.window.order);
        if self.is_paged() {
            (self.rows, self.loaded, self.total) = (Vec::new(), false, None);
            self.count_feed.expire();
            self.feed.expire();
        }
        self.arrange(if self.shape == ListStyle::Alerts { Aim::First } else { self.held() });
    }

    /// Sorts by the next column; after the last, as the service gave the rows.
    pub fn sort_by_next(&mut self) {
        if let Some(sorted) = self.listing.sorted_by_next() {
            self.listing = sorted;
            self.window.order = Direction::Ascending;
            return self.start_over();
        }
        let filled = |at: &usize| self.rows.iter().any(|row| row.cells.get(*at).is_some_and(|c| !c.shown().is_empty()));
        let cells = self.rows.first().map_or(&[][..], |row| &row.cells);
        let next = cells.iter().position(|cell| Some(&cell.title) == self.sort.as_ref()).map_or(0, |at| at + 1);
        self.sort = (next..cells.len()).find(filled).map(|at| cells[at].title.clone());
        self.arrange(self.held());
    }

    pub fn reverse(&mut self) {
        self.window = PageWindow::first(self.window.order.opposite());
        if self.is_paged() {
            self.aim = Some(Aim::First);
        } else {
            self.arrange(self.held());
        }
    }

    /// The column that orders the rows, and an arrow for the direction.
    pub fn sorted(&self) -> Option<(&str, char)> {
        let first = self.rows.first().and_then(|row| row.cells.first()).filter(|_| self.is_paged());
        let key = self.listing.info().sorted_by.or(first.map(|cell| &*cell.title));
        key.or(self.sort.as_deref())
            .map(|title| (title, if self.window.order == Direction::Ascending { '↑' } else { '↓' }))
    }

    /// `3/12`; or only how many there are, far from both ends.
    pub fn position_text(&self) -> Option<String> {
        let at = self.cursor as i64 + 1;
        let held = self.len() as i64;
        let total = self.total.map_or("…".into(), thousands);
        Some(match (self.window.more_before, self.window.more_after) {
            _ if held == 0 => return None,
            _ if !self.is_partial() => format!("{at}/{held}"),
            (false, false) => format!("{at}/{held}, from the first {FIRST_ROWS} of {total}"),
            (false, true) => format!("{at}/{total}"),
            (true, false) if let Some(all) = self.total => format!("{}/{total}", thousands(all - held + at)),
            (true, _) => format!("{total} rows"),
        })
    }

    pub fn toggle_mark(&mut self) {
        if std::mem::take(&mut self.is_marking) {
            return;
        }
        let Some(item) = self.selected().cloned() else { return };
        let Marks::These(ids) = &mut self.marks else { return };
        if ids.remove(&item.id()).is_none() {
            ids.insert(item.id(), item);
        }
        self.step(Motion::Down);
    }

    /// Starts a range at the cursor, or ends it.
    pub fn toggle_marking(&mut self) {
        self.stays_on_top = false;
        self.is_marking ^= true;
        if self.is_marking {
            self.set_marked(self.cursor, true);
        }
    }

    /// Going back over marked rows shortens the range.
    fn mark_passed(&mut self, from: usize) {
        let mut at = from;
        while at != self.cursor {
            let next = if self.cursor > at { at + 1 } else { at - 1 };
            match self.row(next).is_some_and(|row| self.marks.contains(&row.item.id())) {
                true => self.set_marked(at, false),
                false => self.set_marked(next, true),
            }
            at = next;
        }
    }

    fn set_marked(&mut self, at: usize, is_marked: bool) {
        let (Some(item), Marks::These(ids)) = (self.row(at).map(|row| row.item.clone()), &mut self.marks) else {
            return;
        };
        _ = if is_marked { ids.insert(item.id(), item) } else { ids.remove(&item.id()) };
    }

    pub fn mark_all(&mut self) {
        let shown = || Marks::These(self.rows().map(|row| (row.item.id(), row.item.clone())).collect());
        self.marks = if self.is_paged() { Marks::All } else { shown() };
    }

    pub fn clear_marks(&mut self) {
        self.marks = Marks::NONE;
        self.is_marking = false;
    }
}
