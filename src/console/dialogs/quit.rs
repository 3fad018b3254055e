//! Asking before the last node ends with its console.

use crossterm::event::KeyCode;

use super::{DialogOutcome, Panel};
use crate::console::command::Command;
use crate::widgets::{sheet::DetailSheet, text::plain, theme::Tone};

/// No word has a `y` straight after a `q`, so here it can count at once.
pub fn on_key(key: KeyCode) -> DialogOutcome {
    match key {
        KeyCode::Char('y') => DialogOutcome::CloseAndObey(Command::Quit),
        KeyCode::Char('n') => DialogOutcome::Close,
        KeyCode::Char(letter) if letter != 'q' => DialogOutcome::CloseAndObey(Command::IgnoreTyping),
        _ => DialogOutcome::Stay,
    }
}

pub fn panel(width: usize) -> Panel {
    let mut sheet = DetailSheet::new(width);
    sheet.remark(Tone::Warning, Some("This console runs the last node."));
    sheet.text(plain("If it quits, no queue, schedule or listener runs until a node starts. No work is lost."));
    sheet.text(plain("To keep the work going, start batchq serve first."));
    Panel { title: "Quit?".into(), lines: sheet.finish(), hints: vec![("y", "quit"), ("Esc", "stay")], position: None }
}
