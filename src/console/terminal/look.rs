//! What a terminal can show. The console draws in Unicode and colour, and a finished frame is cut down here.

use anyhow::ensure;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capabilities {
    pub unicode: bool,
    pub colour: bool,
}

impl Capabilities {
    pub fn of(ascii: bool, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let term = set("TERM").unwrap_or_default();
        ensure!(term != "dumb", "TERM=dumb cannot show the console; set TERM, or use batchq status");
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let utf8 = locale.to_lowercase().replace('-', "").contains("utf8");
        let monochrome = ["vt1", "vt2"].iter().any(|model| term.starts_with(model));
        Ok(Self {
            // The Linux console's font has few of the symbols.
            unicode: utf8 && !ascii && !monochrome && term != "linux",
            colour: set("NO_COLOR").is_none() && !monochrome,
        })
    }

    pub fn apply(self, cells: &mut Buffer) {
        for cell in &mut cells.content {
            if !self.unicode && !cell.symbol().is_ascii() {
                cell.set_char(in_ascii(cell.symbol()));
            }
            if !self.colour {
                if cell.bg != Color::Reset {
                    cell.modifier |= Modifier::REVERSED;
                }
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }
}

fn in_ascii(symbol: &str) -> char {
    match symbol {
        "╭" | "╮" | "╰" | "╯" | "┏" | "┓" | "┗" | "┛" | "├" | "└" | "┤" | "✔" | "◆" => '+',
        "─" | "–" | "·" | "▃" | "▄" => '-',
        "━" | "■" | "▅" | "▆" => '=',
        "│" | "┃" => '|',
        "▶" | "›" | "→" => '>',
        "‹" => '<',
        "█" | "▇" | "▒" => '#',
        "░" | "▂" => '.',
        "▁" => '_',
        "✖" => 'x',
        "▲" => '!',
        "●" => '*',
        "○" => 'o',
        "…" => '~',
        "↑" => '^',
        "↓" => 'v',
        _ => '?',
    }
}
