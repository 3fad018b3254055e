//! The two kinds of pane: a list of items, and the details of one.

pub mod detail;
pub mod list;
mod window;

use crossterm::event::KeyCode;

/// A movement of a cursor, or of scrolled text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

impl Motion {
    pub fn of(key: KeyCode) -> Option<Self> {
        use KeyCode::*;
        Some(match key {
            Up | Char('k') => Self::Up,
            Down | Char('j') => Self::Down,
            PageUp => Self::PageUp,
            PageDown => Self::PageDown,
            Home | Char('g') => Self::First,
            End | Char('G') => Self::Last,
            _ => return None,
        })
    }

    pub fn take(self, at: usize, page: usize, last: usize) -> usize {
        let at = at.min(last);
        match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at + 1,
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::PageDown => at + page.max(1),
            Self::First => 0,
            Self::Last => last,
        }
        .min(last)
    }
}

/// Which lines of a long text are on the screen.
#[derive(Default)]
pub struct Scroll {
    top: usize,
    page: usize,
    last: usize,
    /// While it is at the end, it stays there as lines come.
    pub follows: bool,
}

impl Scroll {
    pub fn step(&mut self, step: Motion) {
        self.top = step.take(self.top, self.page, self.last);
    }

    pub fn show<T>(&mut self, lines: Vec<T>, height: usize) -> Vec<T> {
        let stays_at_end = self.follows && self.top == self.last;
        (self.page, self.last) = (height, lines.len().saturating_sub(height));
        self.top = if stays_at_end { self.last } else { self.top.min(self.last) };
        lines.into_iter().skip(self.top).take(height).collect()
    }

    /// Says how much is out of sight, if anything is.
    pub fn position(&self) -> Option<String> {
        match (self.top, self.last - self.top) {
            (0, 0) => None,
            (above, 0) => Some(format!("↑ {above} more")),
            (_, below) => Some(format!("↓ {below} more")),
        }
    }
}
