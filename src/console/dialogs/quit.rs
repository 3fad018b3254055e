//! Asking before the last node ends with its console.

use crossterm::event::KeyCode;

use super::{Outcome, Panel};
use crate::console::command::Command;
use crate::widgets::{sheet::Sheet, text::plain, theme::Tone};

/// No word has a `y` straight after a `q`, so here it can count at once.
pub fn on_key(key: KeyCode) -> Outcome {
    match key {
        KeyCode::Char('y') => Outcome::CloseAndObey(Command::Quit),
        KeyCode::Char('n') => Outcome::Close,
        KeyCode::Char(letter) if letter != 'q' => Outcome::CloseAndObey(Command::IgnoreTyping),
        _ => Outcome::Stay,
    }
}

pub fn panel(width: usize) -> Panel {
    let mut sheet = Sheet::new(width);
    sheet.remark(Tone::Warning, Some("This console runs the last node."));
    sheet.text(plain("If it quits, no queue, schedule or listener runs until a node starts. No work is lost."));
    sheet.text(plain("To keep the work going, start batchq serve first."));
    Panel { title: "Quit?".into(), lines: sheet.finish(), hints: vec![("y", "quit"), ("Esc", "stay")], position: None }
}
