//! Ways to turn values into lines of text: styled for the console, and plain for the command line.

pub mod charts;
pub mod clock;
pub mod editor;
pub mod form;
pub mod grid;
pub mod sheet;
pub mod text;
pub mod theme;
