//! Cells and phrases that several panes share.

use crate::console::widgets::{
    charts::{bar, share},
    clock::Clock,
    grid::{Cell, column},
    text::{Line, join, plain, toned},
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
