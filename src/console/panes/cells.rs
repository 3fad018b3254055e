//! Cells and phrases that several panes share.

use crate::console::widgets::{
    charts::{bar, share},
    clock::Clock,
    grid::{Cell, column},
    sheet::Sheet,
    text::{Line, hang, join, muted, plain, spaces, toned},
};
use crate::model::{CaseStatus, Time};

pub fn time(title: &'static str, time: impl Into<Option<Time>>, clock: Clock) -> Cell {
    let time = time.into();
    column(title).maybe(time.map(|time| clock.brief(time))).by(time.map(|time| time.0))
}

pub fn listed(names: &[impl ToString]) -> String {
    names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// A resolved case's status without its prefix.
pub fn brief_status(status: CaseStatus) -> Line {
    toned(status.into(), status.to_string().trim_start_matches("Resolved-"))
}

pub fn gauge((done, total): (i64, i64), status: CaseStatus) -> Cell {
    let percent = plain(format_args!(" {:>3}%", share(done, total, 100)));
    column("Progress").line(join([bar(done, total, status.into(), 10), percent.into()]))
}

/// How much of a payload is laid out for the screen.
const PAYLOAD_BYTES: usize = 16_000;

/// `command` shows what does not fit.
pub fn json(sheet: &mut Sheet, heading: &str, value: &serde_json::Value, command: std::fmt::Arguments) {
    if value.is_null() {
        return;
    }
    let (payload, width) = (format!("{value:#}"), sheet.width);
    sheet.heading(heading);
    for line in payload[..payload.floor_char_boundary(PAYLOAD_BYTES)].lines() {
        let text = line.trim_start();
        let shown: Line = match text.split_once("\": ") {
            Some((name, value)) => vec![muted(format_args!("{name}\": ")), plain(value)].into(),
            None => plain(text).into(),
        };
        sheet.lines(hang(spaces((line.len() - text.len()).min(width / 2)).into(), shown, width));
    }
    if payload.len() > PAYLOAD_BYTES {
        sheet.text(muted(format_args!("… batchq {command} prints the rest.")));
    }
}
