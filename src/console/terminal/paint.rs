//! A frame as bytes. Ratatui's own backend writes even the sixteen named colours as 256-colour codes, and asks the
//! terminal questions that a dead one never answers.

use std::io::{self, Write};

use crossterm::terminal::{Clear, ClearType};
use crossterm::{clipboard::CopyToClipboard, cursor::MoveTo, queue};
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

pub struct ScreenFrame {
    pub cells: Buffer,
    pub effects: FrameEffects,
}

/// What a frame does besides showing its cells.
#[derive(Default)]
pub struct FrameEffects {
    /// Trust nothing that is on the screen.
    pub afresh: bool,
    pub bell: bool,
    /// Text for the clipboard of the operator's own machine.
    pub copy: Option<String>,
}

impl ScreenFrame {
    /// What turns `shown` into this frame: nothing, if they are the same.
    pub fn bytes(&self, shown: &Buffer) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let blank;
        let shown = if self.effects.afresh || shown.area != self.cells.area {
            queue!(bytes, Clear(ClearType::All))?;
            blank = Buffer::empty(self.cells.area);
            &blank
        } else {
            shown
        };
        let plain = (Color::Reset, Color::Reset, Modifier::empty());
        let mut pen = plain;
        let mut cursor = None;
        for (x, y, cell) in shown.diff_iter(&self.cells) {
            if cursor != Some((x, y)) {
                queue!(bytes, MoveTo(x, y))?;
            }
            if pen != (cell.fg, cell.bg, cell.modifier) {
                pen = (cell.fg, cell.bg, cell.modifier);
                write_style(&mut bytes, cell)?;
            }
            bytes.write_all(cell.symbol().as_bytes())?;
            // Terminals disagree on the width of emoji and clusters, so the column after one is named outright.
            let mut characters = cell.symbol().chars();
            let narrow = characters.next().is_some_and(|first| first < '\u{2600}') && characters.next().is_none();
            cursor = narrow.then_some((x + 1, y));
        }
        if pen != plain {
            write_style(&mut bytes, &Cell::EMPTY)?;
        }
        bytes.extend(self.effects.bell.then_some(b'\x07'));
        if let Some(text) = &self.effects.copy {
            queue!(bytes, CopyToClipboard::to_clipboard_from(text))?;
        }
        Ok(bytes)
    }
}

fn write_style(bytes: &mut Vec<u8>, cell: &Cell) -> io::Result<()> {
    let modifiers = [(Modifier::BOLD, 1), (Modifier::DIM, 2), (Modifier::UNDERLINED, 4), (Modifier::REVERSED, 7)];
    let modifiers = modifiers.into_iter().filter(|(flag, _)| cell.modifier.contains(*flag)).map(|(_, code)| code);
    write!(bytes, "\x1b[0")?;
    for code in modifiers.chain(foreground(cell.fg)).chain(foreground(cell.bg).map(|code| code + 10)) {
        write!(bytes, ";{code}")?;
    }
    write!(bytes, "m")
}

fn foreground(colour: Color) -> Option<u8> {
    use Color::*;
    let basic = (30..).zip([Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray]);
    basic.chain([(90, DarkGray)]).find(|(_, known)| *known == colour).map(|(code, _)| code)
}
