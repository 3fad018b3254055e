//! The header, the tabs and the footer.

use strum::IntoEnumIterator;

use crate::{
    console::{
        app::{App, Prompt},
        command::Group,
        keys::BINDINGS,
        views::View,
    },
    model::{Health, Severity, counted, span, thousands},
    widgets::{
        form::typing,
        text::{Line, apart, hint, join, muted, plain, production, spaced, spaces, strong, styled, toned},
        theme::{self, Tone},
    },
};

fn badge(text: impl std::fmt::Display, style: ratatui::style::Style) -> Line {
    styled(format_args!(" {text} "), style).into()
}

fn engines(health: &Health) -> Line {
    match health.nodes.iter().filter(|node| node.alive).count() {
        0 => badge("No engine is running", theme::ALARM),
        alive => toned(Tone::Busy, counted(alive as i64, "node")),
    }
}

/// `✖ 1  ▲ 2  2 new`, so that trouble shows in every view.
fn attention(health: &Health) -> Option<Line> {
    let count = |severity: Severity| {
        let count = health.attention.iter().filter(|item| item.severity == severity).count();
        (count > 0).then(|| toned(severity.into(), count))
    };
    let counts = [Severity::Critical, Severity::Warning].into_iter().filter_map(count);
    let new = health.attention.iter().filter(|item| item.standing.is_new()).count();
    let new = (new > 0).then(|| strong(format_args!("{new} new")).into());
    (!health.attention.is_empty()).then(|| spaced(counts.chain(new), 2, usize::MAX))
}

pub fn header(app: &App, width: usize) -> Line {
    let clock = app.clock();
    let format = if width < 100 { "%H:%M:%S" } else { "%a %-d %b %H:%M:%S" };
    let zone = clock.zone.abbreviation(clock.now.timestamp());
    let time = Line::from(plain(format_args!("{} {zone} ", clock.now.local(clock.zone).format(format))));
    let program = Line::from(styled(" batchq", theme::KEY));
    // In order of need: what does not fit is left out.
    let parts = [
        Some(match &app.session.environment {
            Some(name) if app.session.is_production() => production(format_args!("batchq  {name}")),
            Some(name) => join([program, spaces(2).into(), badge(name, theme::BADGE)]),
            None => program,
        }),
        app.is_unconfigured.then(|| badge("No batchq.toml", theme::ALARM)),
        app.staleness().map(|(age, _)| badge(format_args!("STALE: data is {} old", span(age)), theme::ALARM)),
        app.frozen.map(|_| badge("FROZEN: p resumes", theme::CAUTION)),
        app.health.as_ref().map(engines),
        app.session.read_only.as_ref().map(|_| badge("read-only", theme::CAUTION)),
        app.health.as_ref().and_then(attention),
        app.work
            .filter(|count| *count > 0)
            .map(|count| plain(format_args!("{} for a person", thousands(count))).into()),
        Some(muted(&app.session.user).into()),
        (app.in_flight > 0).then(|| muted(format_args!("{} in flight", app.in_flight)).into()),
    ];
    apart(spaced(parts.into_iter().flatten(), 2, width.saturating_sub(time.width() + 1)), time, width)
}

pub fn tabs(app: &App, width: usize) -> Line {
    let roomy = |view: View, number| [format!(" {number} "), format!("{view} "), " ".into()];
    let tight = |view: View, number| [format!("{number} "), view.short_name(), " ".into()];
    let bare = |view: View, number| {
        [format!(" {number} "), if view == app.view { format!("{view} ") } else { String::new() }, String::new()]
    };
    let row = |margin, words: &dyn Fn(View, u8) -> [String; 3]| -> Line {
        let tab = |(view, number)| {
            let [number, name, gap] = words(view, number);
            let styles = if view == app.view { [theme::SELECTED; 2] } else { [theme::ACCENT, theme::PLAIN] };
            [styled(number, styles[0]), styled(name, styles[1]), plain(gap)]
        };
        let mut line: Line =
            std::iter::once(spaces(margin)).chain(View::iter().take(View::KEYED).zip(1..).flat_map(tab)).collect();
        line.spans.pop();
        line
    };
    let crumbs = app.crumbs();
    let is_on_a_tab = crumbs.len() == 1 && (app.view as usize) < View::KEYED;
    let wanted = if is_on_a_tab { 0 } else { trail(&crumbs, usize::MAX).width() + 3 };
    let fits = |line: &Line| line.width() + wanted <= width;
    let tabs = [row(0, &roomy), row(1, &tight)].into_iter().find(fits).unwrap_or_else(|| row(0, &bare));
    let room = width.saturating_sub(tabs.width() + 3);
    let beside = if is_on_a_tab { spaced([hint(":", "more")], 0, room) } else { trail(&crumbs, room) };
    if beside.width() == 0 { tabs } else { join([tabs, spaces(2).into(), beside]) }
}

/// `Queues › Records of pay › Record 7`. Where room is short, it keeps its end.
fn trail(crumbs: &[String], width: usize) -> Line {
    let Some((here, before)) = crumbs.split_last() else { return Line::default() };
    let from = |first: usize| -> Line {
        let passed = (first > 0).then(|| muted("… › "));
        let before = before[first..].iter().map(|crumb| muted(format_args!("{crumb:.30} › ")));
        passed.into_iter().chain(before).chain([strong(here)]).collect()
    };
    (0..=before.len()).map(from).find(|line| line.width() <= width).unwrap_or_else(|| from(before.len()))
}

pub fn footer(app: &App, width: usize) -> Line {
    if let Some((prompt, input)) = &app.prompt {
        let (lead, advice) = match prompt {
            Prompt::Filter(_) => ("/ ", "Enter keeps it, Esc undoes it"),
            Prompt::Find(_) => (": ", "a view, a name, or anything to find; Tab chooses"),
        };
        let advice = if width > advice.len() + 24 { advice } else { "" };
        let typed = join([styled(lead, theme::KEY).into(), typing(input, width.saturating_sub(advice.len() + 3))]);
        return apart(typed, muted(advice).into(), width);
    }
    if !app.dialogs.is_empty() {
        return Line::default();
    }
    let hints = |console: bool| {
        let bindings = BINDINGS.iter().filter(move |binding| (binding.group == Group::Console) == console);
        bindings.filter_map(|binding| Some(hint(binding.label, binding.verb(app)?)))
    };
    let gap = if width < 100 { 2 } else { 3 };
    let always = spaced(hints(true), gap, width);
    apart(spaced(hints(false), gap, width.saturating_sub(always.width() + gap)), always, width)
}
