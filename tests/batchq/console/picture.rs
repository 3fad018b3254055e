//! The manual's pictures. `BATCHQ_PICTURES=docs cargo test console::picture` draws them again.

use std::{fmt::Write, time::Instant};

use vt100::{Cell, Color, Screen};

use super::pty::Console;
use crate::support::{Site, wait_until};

const SIZE: (u16, u16) = (120, 36);
const CELL: (u16, u16) = (9, 18);
const PAPER: &str = "#16181c";
const INK: &str = "#d0d4d8";
const PALETTE: [&str; 9] = [PAPER, "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56c2c9", INK, "#555c66"];

#[test]
fn the_demo_fills_every_pane_of_the_first_screen() {
    let site = Site::sqlite();
    let mut console = Console::open(&site, "demo", SIZE.0, SIZE.1);
    for text in ["execution details", "✔ Completed", "visa-issuer", "BJ-", "dispute-not-found", "no-resume-rule"] {
        console.shows(text);
    }
    let folder = std::env::var_os("BATCHQ_PICTURES").map(std::path::PathBuf::from);
    let draw = |console: &mut Console, name| {
        folder.iter().for_each(|folder| std::fs::write(folder.join(name), svg(console.screen())).unwrap())
    };
    if folder.is_some() {
        // The picture waits for the sparklines to fill, and shows a case of several pages.
        let start = Instant::now();
        wait_until("most of a minute's history", || console.text().contains("BJ-") && start.elapsed().as_secs() > 65);
        console.press("\tG").shows("execution details");
    }
    draw(&mut console, "console.svg");
    draw(console.press(":map\r").shows("└─▶ queue payouts").shows("the worst").shows("Definition of"), "map.svg");
    console.press("r").shows("ST-1").press("l").shows("printer P2 is busy");
    console.press(":tonight\r").shows("late").shows("schedule interest");
    console.press(":RF-1\r").shows("The story of RF-1").shows("run payouts").press("t").shows("refunds.csv line");
}

fn colour(colour: Color, default: &'static str) -> &'static str {
    if let Color::Idx(index) = colour { PALETTE[usize::from(index)] } else { default }
}

/// A cell's ink and paper.
fn colours(cell: &Cell) -> (&'static str, &'static str) {
    let ink = colour(cell.fgcolor(), if cell.dim() { "#8b929c" } else { INK });
    let paper = colour(cell.bgcolor(), PAPER);
    if cell.inverse() { (paper, ink) } else { (ink, paper) }
}

/// Lines and blocks are drawn as shapes, because a reader's font would leave gaps between them.
fn shape(symbol: &str, cells: u16) -> Option<(String, u16)> {
    let width = cells * CELL.0;
    let weight = if "━┃┏┓┗┛".contains(symbol) { 2 } else { 1 };
    Some(match symbol {
        "─" | "━" => (format!("m0 9h{width}"), weight),
        "│" | "┃" => ("m4 0v18".into(), weight),
        "╭" => ("m4 18v-4q0 -5 5 -5".into(), weight),
        "╮" => ("m4 18v-5q0 -4 -4 -4".into(), weight),
        "╰" => ("m4 0v4q0 5 5 5".into(), weight),
        "╯" => ("m4 0v5q0 4 -4 4".into(), weight),
        "┏" => ("m4 18v-9h5".into(), weight),
        "┓" => ("m4 18v-9h-4".into(), weight),
        "┗" => ("m4 0v9h5".into(), weight),
        "┛" => ("m4 0v9h-4".into(), weight),
        "█" | "░" => (format!("m0 9h{width}"), 12),
        _ => return None,
    })
}

fn svg(screen: &Screen) -> String {
    let (width, height) = (SIZE.0 * CELL.0 + 24, SIZE.1 * CELL.1 + 24);
    let (mut papers, mut inks) = (String::new(), String::new());
    for row in 0..SIZE.1 {
        let cells: Vec<&Cell> = (0..SIZE.0).map(|column| screen.cell(row, column).unwrap()).collect();
        let is_word = |cell: &Cell| cell.contents().is_ascii() && !cell.contents().trim().is_empty();
        let repeats = |a: &Cell, b: &Cell| a.contents() == b.contents() && "─━█░ ".contains(a.contents());
        let runs = cells.chunk_by(|a, b| {
            (colours(a), a.bold()) == (colours(b), b.bold()) && (is_word(a) && is_word(b) || repeats(a, b))
        });
        let (mut x, y) = (0, row * CELL.1);
        for run in runs {
            let ((ink, paper), length) = (colours(run[0]), run.len() as u16 * CELL.0);
            let text: String = run.iter().map(|cell| cell.contents()).collect();
            if paper != PAPER {
                writeln!(papers, r#"<path d="M{x} {y}h{length}v18H{x}z" fill="{paper}"/>"#).unwrap();
            }
            if let Some((path, weight)) = shape(run[0].contents(), run.len() as u16) {
                writeln!(inks, r#"<path d="M{x} {y}{path}" stroke="{ink}" stroke-width="{weight}"/>"#).unwrap();
            } else if !text.trim().is_empty() {
                let (text, y) = (quick_xml::escape::escape(&text), y + 14);
                let bold = if run[0].bold() { r#" font-weight="bold""# } else { "" };
                writeln!(inks, r#"<text x="{x}" y="{y}" textLength="{length}" fill="{ink}"{bold}>{text}</text>"#)
                    .unwrap();
            }
            x += length;
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">
<rect width="100%" height="100%" rx="8" fill="{PAPER}"/>
<g transform="translate(12 12)" fill="none" font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="15">
<g shape-rendering="crispEdges">
{papers}</g>
{inks}</g>
</svg>
"#
    )
}
