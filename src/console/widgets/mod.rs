//! Ways to turn values into lines of styled text. None of them knows about the console's state.

pub mod charts;
pub mod clock;
pub mod form;
pub mod grid;
pub mod sheet;
pub mod text;
