//! Cells and phrases that several kinds of row share.

use std::time::Duration;

use chrono::{Datelike, Months};

use crate::{
    model::*,
    widgets::{
        clock::ScreenClock,
        grid::{GridCell, column},
        sheet::DetailSheet,
        text::{Line, hang, muted, plain, spaces, toned},
    },
};

pub fn time(title: &'static str, time: impl Into<Option<Time>>, clock: ScreenClock) -> GridCell {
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

pub fn age(title: &'static str, since: Option<Time>, clock: ScreenClock) -> GridCell {
    column(title).maybe(since.map(|time| clock.age(time))).by(since.map(|time| -time.0)).right()
}

pub fn due(last_day: Option<Time>, clock: ScreenClock) -> GridCell {
    let shown = last_day.map(|day| clock.due(day)).unwrap_or_default();
    column("Due in").line(shown).by(last_day.map(|day| day.0)).right()
}

pub fn amount(amount: &Option<String>, currency: &Option<String>) -> GridCell {
    let thousandths = amount
        .as_deref()
        .and_then(exact_amount)
        .and_then(|amount| i64::try_from(amount.checked_mul(1000.into())?).ok());
    column("Amount").maybe(money(amount, currency)).by(thousandths).right()
}

pub fn stopped(stop: Option<&Stop>, clock: ScreenClock) -> Option<String> {
    stop.map(|stop| format!("Stopped at {} by {}", clock.full(stop.at), stop.signature()))
}

/// Newest first.
pub fn notes(sheet: &mut DetailSheet, notes: &[Note], clock: ScreenClock) {
    for Note { at, by, text } in notes.iter().rev() {
        let label = if sheet.is_printed { "Note by " } else { "" };
        sheet.text(vec![muted(format_args!("{label}{by}, {}: ", clock.brief(*at))), plain(text)]);
    }
}

/// The periods that a report or a log can be narrowed to.
pub fn periods(clock: ScreenClock) -> Vec<(String, Period)> {
    let month = clock.now.local(clock.zone).date_naive().with_day(1);
    let [month, last_month] = [month, month.and_then(|month| month.checked_sub_months(Months::new(1)))]
        .map(|day| day.map(|day| day.to_string()));
    let word = |word: &str| Some(word.to_owned());
    let periods = [
        ("The last 8 hours", word("8h"), None),
        ("The last 12 hours", word("12h"), None),
        ("The last 24 hours", word("24h"), None),
        ("Today", word("today"), None),
        ("Yesterday", word("yesterday"), word("today")),
        ("This month", month.clone(), None),
        ("Last month", last_month, month),
    ];
    periods.map(|(name, since, until)| (name.into(), Period { since, until })).into()
}

/// How much of a payload is laid out for the screen.
const PAYLOAD_BYTES: usize = 16_000;

/// `command` shows what does not fit.
pub fn json(sheet: &mut DetailSheet, heading: &str, value: &serde_json::Value, command: std::fmt::Arguments) {
    if value.is_null() {
        return;
    }
    if sheet.is_printed {
        sheet.field(heading, value);
        return;
    }
    let payload = format!("{value:#}");
    let width = sheet.width;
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

pub fn took(title: &'static str, time: Option<Duration>) -> GridCell {
    column(title).maybe(time.map(fine_span)).by(time.map(|time| time.as_micros() as i64)).right()
}

/// `median 40ms, p95 1.2s`.
pub fn percentiles(times: Option<Percentiles>) -> Option<String> {
    times.map(|times| format!("median {}, p95 {}", fine_span(times.median()), fine_span(times.p95())))
}

pub fn tuned(tuning: Option<&Tuning>, clock: ScreenClock) -> Option<String> {
    tuning.map(|tuning| {
        let reason = tuning.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("Tuned to {} until {} by {}{reason}", tuning.in_words(), clock.brief(tuning.until), tuning.by)
    })
}
