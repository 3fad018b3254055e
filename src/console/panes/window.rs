//! A sliding window on a list that may hold millions of rows. It is fetched by key, and moves when the cursor nears
//! one of its ends, so memory stays flat however far the operator scrolls.

use crate::{
    model::{Direction, Paging},
    rows::RowId,
};

const ROWS: usize = 200;
const MARGIN: usize = 60;

#[derive(Clone)]
pub struct PageWindow {
    pub order: Direction,
    /// The row just outside the window. `None` at an end of the list.
    edge: Option<RowId>,
    /// The window holds the rows before its edge, not those after it.
    backwards: bool,
    pub more_before: bool,
    pub more_after: bool,
}

impl PageWindow {
    pub fn first(order: Direction) -> Self {
        Self { order, edge: None, backwards: false, more_before: false, more_after: false }
    }

    pub fn move_to(&mut self, edge: Option<RowId>, backwards: bool) {
        (self.edge, self.backwards) = (edge, backwards);
    }

    pub fn paging(&self) -> Paging<RowId> {
        let order = if self.backwards { self.order.opposite() } else { self.order };
        Paging { after: self.edge.clone(), order, limit: ROWS }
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
    pub fn follow(&mut self, cursor: usize, rows: usize, id_at: impl Fn(usize) -> Option<RowId>) {
        if self.more_after && cursor + MARGIN >= rows {
            if let Some(edge) = cursor.checked_sub(ROWS / 2).and_then(&id_at) {
                self.move_to(Some(edge), false);
            }
        } else if self.more_before && cursor < MARGIN {
            self.move_to(id_at(cursor + ROWS / 2), true);
        }
    }
}
