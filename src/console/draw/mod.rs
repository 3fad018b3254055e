//! Drawing the state into a buffer.

mod chrome;
mod layout;
mod panes;

use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Rect},
    widgets::{Block, BorderType, Clear, Padding, Widget},
};

use super::{
    app::{App, Prompt},
    dialogs::Dialog,
    palette::{Suggestion, suggestions},
};
use crate::widgets::{
    clock::ScreenClock,
    text::{Line, clip, hint, join, muted, pad, plain, production, remark, spaced, spaces, strong, wrap},
    theme,
};

const SMALLEST: (u16, u16) = (40, 12);

pub fn screen(app: &mut App, cells: &mut Buffer) {
    let area = cells.area;
    let width = usize::from(area.width);
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        app.dialogs.iter_mut().for_each(Dialog::hide);
        let advice = plain(format_args!("batchq needs {}x{} or more. Ctrl-C quits.", SMALLEST.0, SMALLEST.1));
        return put(wrap(advice.into(), width), area, cells);
    }
    let mut notices = Vec::new();
    if let Some((_, Some(why))) = app.staleness() {
        notices.extend(remark(theme::Tone::Bad, why, width - 2).into_iter().take(2));
    }
    if let Some(notice) = &app.notice {
        notices.extend(remark(notice.tone, &notice.text, width - 2).into_iter().take(4));
    }
    let heights = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(notices.len() as u16 + 1)];
    let [top, body, bottom] = area.layout(&Layout::vertical(heights));
    put([chrome::header(app, width), chrome::tabs(app, width)], top, cells);
    let footer = notices.into_iter().chain([chrome::footer(app, width - 2)]);
    put(footer.map(|line| join([spaces(1).into(), line])), bottom, cells);

    let clock = app.clock();
    let has_keys = app.dialogs.is_empty();
    let prefixes = app.session.prefixes.clone();
    let screen = app.screen_mut();
    for (pane, area) in layout::place(screen, body, clock) {
        panes::pane(screen, pane, has_keys && screen.focus == pane, area, &prefixes, clock, cells);
    }
    if let Some((Prompt::Find(chosen), input)) = &app.prompt {
        let chosen = chosen.or((!input.value().trim().is_empty()).then_some(0));
        palette(&suggestions(&app.session, input.value()), chosen, body, cells);
    }
    if let Some(open) = app.dialogs.last_mut() {
        for position in body.positions() {
            cells[position].set_style(ratatui::style::Style::reset().patch(theme::RULE));
        }
        dialog(open, app.session.environment.as_deref().filter(|_| app.session.is_production()), body, clock, cells);
    }
}

fn put(lines: impl IntoIterator<Item = Line>, area: Rect, cells: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        cells.set_line(row.x, row.y, &clip(line, row.width.into()), row.width);
    }
}

/// A title or note set into a border.
fn inset(line: Line, width: usize) -> Line {
    if line.width() == 0 {
        return line;
    }
    let line = join([spaces(1).into(), clip(line, width.saturating_sub(2)), spaces(1).into()]);
    line.style(theme::PLAIN.fg(ratatui::style::Color::Reset))
}

/// The suggestions, just above the prompt.
fn palette(all: &[Suggestion], chosen: Option<usize>, within: Rect, cells: &mut Buffer) {
    let height = all.len().min(usize::from(within.height).saturating_sub(2));
    let width = within.width.min(92);
    let area = Rect { y: within.bottom() - height as u16 - 2, height: height as u16 + 2, width, ..within };
    let names = all.iter().map(|one| one.name.chars().count()).max().unwrap_or(0).min(32) + 2;
    let line = |(at, one): (usize, &Suggestion)| match Some(at) == chosen {
        true => {
            pad(plain(format_args!("▶ {:names$}{}", one.name, one.about)).into(), width.into()).style(theme::SELECTED)
        }
        false => vec![strong(format_args!("  {:names$}", one.name)), muted(&one.about)].into(),
    };
    let top = (chosen.unwrap_or(0) + 1).saturating_sub(height);
    let more = (all.len() > top + height).then(|| muted(format_args!("↓ {} more", all.len() - top - height)));
    let block = Block::bordered()
        .border_type(BorderType::Thick)
        .border_style(theme::ACCENT)
        .title_bottom(inset(more.unwrap_or_default().into(), width.into()).right_aligned());
    Clear.render(area, cells);
    let inner = block.inner(area);
    for (line, row) in all.iter().enumerate().skip(top).map(line).zip(inner.rows()) {
        cells.set_line(row.x, row.y, &line, row.width);
    }
    block.render(area, cells);
}

fn dialog(dialog: &mut Dialog, environment: Option<&str>, within: Rect, clock: ScreenClock, cells: &mut Buffer) {
    let width = dialog.width().min(usize::from(within.width).saturating_sub(4));
    let panel = dialog.panel(width, usize::from(within.height).saturating_sub(2), clock);
    // A line of air above and below the text, where there is room for it.
    let air = u16::from(panel.lines.len() + 4 <= within.height.into());
    let height = (panel.lines.len() as u16).saturating_add(2 + 2 * air);
    let area = within.centered(Constraint::Length(width as u16 + 4), Constraint::Length(height));
    let hints = spaced(panel.hints.iter().map(|(key, verb)| hint(key, verb)), 3, width);
    let environment = environment.filter(|_| matches!(dialog, Dialog::Confirm(_)));
    let badge = environment.map(|name| join([spaces(1).into(), production(format_args!("in {name}"))]));
    let block = Block::bordered()
        .border_type(BorderType::Thick)
        .border_style(if environment.is_some() { theme::Tone::Bad.style() } else { theme::ACCENT })
        .padding(Padding::symmetric(1, air))
        .title(inset(join([strong(panel.title).into(), badge.unwrap_or_default()]), width + 2))
        .title(inset(panel.position.map(muted).unwrap_or_default().into(), width).right_aligned())
        .title_bottom(inset(hints, width + 2));
    Clear.render(area, cells);
    put(panel.lines, block.inner(area), cells);
    block.render(area, cells);
}
