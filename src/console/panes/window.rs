//! A sliding window on a list that may hold millions of rows. It is fetched by key, and moves when the cursor nears
//! one of its ends, so memory stays flat however far the operator scrolls.

use super::item::Id;
use crate::model::{Direction, Listing, Paging, Request};

const ROWS: usize = 200;
const MARGIN: usize = 60;

#[derive(Clone)]
pub struct Window {
    pub order: Direction,
    /// The row just outside the window. `None` at an end of the list.
    edge: Option<Id>,
    /// The window holds the rows before its edge, not those after it.
    backwards: bool,
    pub more_before: bool,
    pub more_after: bool,
}

impl Window {
    pub fn first(order: Direction) -> Self {
        Self { order, edge: None, backwards: false, more_before: false, more_after: false }
    }

    pub fn flipped(&self) -> Self {
        Self::first(self.order.opposite())
    }

    pub fn move_to(&mut self, edge: Option<Id>, backwards: bool) {
        (self.edge, self.backwards) = (edge, backwards);
    }

    /// `None` for the lists that come with the header's data.
    pub fn request(&self, listing: &Listing) -> Option<Request> {
        macro_rules! paging {
            ($kind:path) => {
                Paging {
                    after: if let Some($kind(key)) = self.edge { Some(key) } else { None },
                    order: if self.backwards { self.order.opposite() } else { self.order },
                    limit: ROWS,
                }
            };
        }
        Some(match listing.clone() {
            Listing::Attention | Listing::Nodes | Listing::Report(_) => return None,
            Listing::Touched(entry) => Request::Touched(entry),
            Listing::Errors(cause) => Request::Errors(cause),
            Listing::Work => Request::Work,
            Listing::Approvals => Request::Approvals,
            Listing::Search(text) => Request::Search(text),
            Listing::Queues => Request::Queues,
            Listing::Listeners => Request::Listeners,
            Listing::Schedules => Request::Schedules,
            Listing::Failures => Request::Failures,
            Listing::Flows => Request::Flows,
            Listing::Steps => Request::Steps,
            Listing::Receipts => Request::Receipts,
            Listing::Cases(filter) => Request::Cases(filter, paging!(Id::Case)),
            Listing::Records(filter) => Request::Records(filter, paging!(Id::Record)),
            Listing::Disputes(filter) => Request::Disputes(filter, paging!(Id::Dispute)),
            Listing::Audit(search) => Request::Audit(search, paging!(Id::Audit)),
        })
    }

    /// Puts the rows that were fetched in the list's order, and notes what lies beyond them.
    pub fn fill<T>(&mut self, rows: &mut [T]) {
        (self.more_before, self.more_after) = (self.edge.is_some(), rows.len() >= ROWS);
        if self.backwards {
            rows.reverse();
            std::mem::swap(&mut self.more_before, &mut self.more_after);
            if !self.more_before {
                self.move_to(None, false);
            }
        } else if rows.is_empty() && self.edge.is_some() {
            self.move_to(None, true);
        }
    }

    /// Puts the cursor back in the middle, if it is near an end that has more rows beyond it.
    pub fn follow(&mut self, cursor: usize, rows: usize, id_at: impl Fn(usize) -> Option<Id>) {
        if self.more_after && cursor + MARGIN >= rows {
            if let Some(edge) = cursor.checked_sub(ROWS / 2).and_then(&id_at) {
                self.move_to(Some(edge), false);
            }
        } else if self.more_before && cursor < MARGIN {
            self.move_to(id_at(cursor + ROWS / 2), true);
        }
    }
}
