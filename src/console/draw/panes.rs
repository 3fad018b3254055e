//! A pane: its border, and the part of its content that fits.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    widgets::{Block, BorderType, Borders, Widget},
};

use super::{inset, put};
use crate::{
    console::{
        feed::Feed,
        panes::list::{List, ListRow, Marks},
        screen::{Pane, Screen},
    },
    model::{Prefix, Subject},
    rows::{self, Item, ListStyle, tracker_card},
    widgets::{
        clock::ScreenClock,
        grid::TableLayout,
        text::{Line, Span, hang, join, muted, pad, plain, remark, spaces, strong, styled, toned, wrap},
        theme::{self, Tone},
    },
};

/// The two borders, the cursor and mark on the left, and a space on the right.
const SIDES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// The rows that have something to say.
    News,
    All,
}

/// The height at which the pane would show that much.
pub fn wanted_height(screen: &Screen, pane: Pane, area: Rect, need: Wanted, clock: ScreenClock) -> usize {
    let is_news = |item: &Item| need == Wanted::All || screen.dashboard.is_none() || !item.is_quiet(clock);
    let Pane::List(at) = pane else {
        return match screen.lists.get(screen.followed) {
            Some(list) if screen.dashboard.is_some() => {
                if list.selected().is_none_or(is_news) {
                    7
                } else {
                    4
                }
            }
            // A drawing is worth more whole than the details of one of its rows.
            Some(list) if list.shape == ListStyle::Drawing => 6,
            _ => usize::MAX,
        };
    };
    let list = &screen.lists[at];
    let width = usize::from(area.width).saturating_sub(SIDES);
    2 + match list.shape {
        _ if list.len() == 0 => list.empty.len().div_ceil(width.max(1)),
        ListStyle::Alerts => list.rows().map(|row| attention(&row.item, width, clock).len()).sum(),
        ListStyle::Trackers => list.rows().map(|row| tracker_card(&row.item, width, clock).len()).sum(),
        _ => list.rows().filter(|row| is_news(&row.item)).count().max(1) + 1,
    }
}

/// Underlines the ids that `Enter` opens.
fn with_links(line: Line, prefixes: &[Prefix]) -> Line {
    let mut spans = Vec::new();
    for span in line.spans {
        let mut copied = 0;
        for (place, _) in Subject::mentioned(&span.content, prefixes) {
            spans.push(Span::styled(span.content[copied..place.start].to_owned(), span.style));
            spans.push(Span::styled(span.content[place.clone()].to_owned(), span.style.patch(theme::LINK)));
            copied = place.end;
        }
        spans.push(Span::styled(span.content[copied..].to_owned(), span.style));
    }
    spans.into()
}

pub fn pane(
    screen: &mut Screen,
    pane: Pane,
    focused: bool,
    area: Rect,
    prefixes: &[Prefix],
    clock: ScreenClock,
    cells: &mut Buffer,
) {
    if area.height == 1 {
        let words = match pane {
            Pane::List(at) => {
                vec![strong(&screen.lists[at].title), muted(format_args!("  {}", screen.lists[at].empty))]
            }
            Pane::Detail => Vec::new(),
        };
        let title = inset(words.into(), area.width.saturating_sub(2).into());
        let rule = Block::new().borders(Borders::TOP).border_style(theme::RULE);
        return rule.title(title).render(area.inner(Margin::new(1, 0)), cells);
    }
    let inner = area.inner(Margin::new(1, 1));
    let width = usize::from(inner.width);
    let height = usize::from(inner.height);
    let (title, note, position) = match pane {
        Pane::List(at) => {
            let cursor = match focused {
                true => Cursor::InFocus,
                false if screen.followed == at => Cursor::Followed,
                false => Cursor::Hidden,
            };
            let list = &mut screen.lists[at];
            put(rows(list, cursor, width, height, clock), inner, cells);
            let position = list.position_text().filter(|_| focused || list.len() > list.page);
            (list_title(list), trouble(&list.feed).or_else(|| remedy(list).filter(|_| focused)), position)
        }
        Pane::Detail => {
            let detail = &mut screen.detail;
            let width = width.saturating_sub(2);
            let mut lines = detail.lines(width, height, clock);
            let note = trouble(&detail.feed).filter(|_| !lines.is_empty());
            if lines.is_empty() {
                lines = placeholder(&detail.feed, detail.is_loading(), "Nothing is selected.", width);
            }
            put(
                detail.scroll.show(lines, height).into_iter().map(|line| with_links(line, prefixes)),
                inner.inner(Margin::new(1, 0)),
                cells,
            );
            (strong(detail.title()).into(), note, detail.scroll.position())
        }
    };
    let position = inset(position.map(muted).unwrap_or_default().into(), width);
    // The pane in focus has the heavy border, which shows without colour too.
    let (border, style) = if focused { (BorderType::Thick, theme::ACCENT) } else { (BorderType::Rounded, theme::RULE) };
    Block::bordered()
        .border_type(border)
        .border_style(style)
        .title(inset(title, width))
        .title_bottom(inset(note.unwrap_or_default(), width.saturating_sub(position.width() + 1)))
        .title_bottom(position.right_aligned())
        .render(area, cells);
}

fn list_title(list: &List) -> Line {
    let filter =
        if list.shape == ListStyle::Alerts { format!("{} first", list.filter()) } else { list.filter().into() };
    let marks = match &list.marks {
        Marks::All => Some("all that match are marked".into()),
        Marks::These(ids) if list.is_marking => Some(format!("{} marked; move to extend, m ends", ids.len())),
        Marks::These(ids) => (!ids.is_empty()).then(|| format!("{} marked", ids.len())),
    };
    let parts = [
        list.scope.as_ref().map(|scope| styled(format_args!(" · {scope}"), theme::ACCENT)),
        (!list.filter().is_empty()).then(|| styled(format_args!(" /{filter}"), theme::ACCENT)),
        marks.map(|marks| styled(format_args!(" ◆ {marks}"), theme::MARKED)),
    ];
    std::iter::once(strong(&list.title)).chain(parts.into_iter().flatten()).collect()
}

fn trouble(feed: &Feed) -> Option<Line> {
    feed.refusal.as_ref().map(|refusal| toned(Tone::Bad, refusal))
}

fn remedy(list: &List) -> Option<Line> {
    let Item::Attention(attention) = list.selected()? else { return None };
    Some(vec![styled("→ ", theme::KEY), plain(rows::remedy(attention))].into())
}

/// What a pane says when it has nothing else to show.
fn placeholder(feed: &Feed, loading: bool, empty: &str, width: usize) -> Vec<Line> {
    match &feed.refusal {
        Some(refusal) => remark(Tone::Warning, refusal, width),
        None => wrap(muted(if loading { "Loading…" } else { empty }).into(), width),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cursor {
    InFocus,
    /// Out of focus, but the detail pane shows its row.
    Followed,
    Hidden,
}

fn attention(item: &Item, width: usize, clock: ScreenClock) -> Vec<Line> {
    let Item::Attention(attention) = item else { return Vec::new() };
    let words = match attention.standing.in_words(clock.now, clock.zone) {
        Some(standing) => muted(format_args!("{} ({standing})", attention.message)),
        None => plain(&attention.message),
    };
    hang(toned(attention.severity.into(), ""), words.into(), width)
}

fn rows(list: &mut List, cursor: Cursor, width: usize, height: usize, clock: ScreenClock) -> Vec<Line> {
    let indent = |line| join([spaces(2).into(), line]);
    let inside = (width + 2).saturating_sub(SIDES);
    if list.len() == 0 {
        let narrowed = list.is_narrowed();
        let lines = match list.shape {
            ListStyle::Alerts if list.loaded => remark(Tone::Good, list.empty, inside),
            _ => {
                let empty = if narrowed { "Nothing matches. Esc shows all." } else { list.empty };
                placeholder(&list.feed, !list.loaded, empty, inside)
            }
        };
        return lines.into_iter().map(indent).collect();
    }

    let is_table = !matches!(list.shape, ListStyle::Alerts | ListStyle::Trackers);
    let grid = TableLayout::fit(&list.rows().map(|row| &row.cells[..]).collect::<Vec<_>>(), inside, list.sorted());
    let mut lines: Vec<Line> = (is_table && height > 1).then(|| indent(grid.header())).into_iter().collect();
    let room = height.saturating_sub(lines.len());
    let crowded = list.rows().map(|row| attention(&row.item, inside, clock).len()).sum::<usize>() > room;
    let selected = list.cursor;
    let content = |at: usize, row: &ListRow| match &row.item {
        // Short of room, only the selected message is given more than a line.
        Item::Attention(_) => attention(&row.item, if crowded && at != selected { usize::MAX } else { inside }, clock),
        item if list.shape == ListStyle::Trackers => tracker_card(item, inside, clock),
        _ => vec![grid.row(&row.cells)],
    };

    let height_of = |at: usize| list.row(at).filter(|_| !is_table).map_or(1, |row| content(at, row).len());
    let first_to_show = |last: usize| {
        let mut used = 0;
        let fitting = (0..=last).rev().take_while(|at| {
            used += height_of(*at);
            used <= room
        });
        fitting.last().unwrap_or(last)
    };
    let top = list.top.min(first_to_show(list.len() - 1)).clamp(first_to_show(selected), selected);
    let mut shown = 0;
    for (at, row) in list.rows().enumerate().skip(top) {
        let content = content(at, row);
        if lines.len() + content.len() <= height {
            shown += 1;
        } else if lines.len() >= height {
            break;
        }
        let cursor = if at == selected { cursor } else { Cursor::Hidden };
        let marked = list.marks.contains(&row.item.id());
        // What needs attention keeps the colour of its severity under the cursor.
        let lead = if list.shape == ListStyle::Alerts { 4 } else { 0 };
        let whole = list.shape != ListStyle::Trackers;
        lines.extend(content.into_iter().enumerate().map(|(at, line)| {
            let gutter = if at == 0 { gutter(cursor, marked) } else { spaces(2).into() };
            let line = pad(join([gutter, line]), width);
            if cursor == Cursor::InFocus && (at == 0 || whole) { highlight(line, lead) } else { line }
        }));
    }
    (list.top, list.page) = (top, shown);
    lines
}

fn gutter(cursor: Cursor, marked: bool) -> Line {
    let pointer = match cursor {
        Cursor::InFocus => "▶",
        Cursor::Followed => "›",
        Cursor::Hidden => " ",
    };
    vec![styled(pointer, theme::KEY), styled(if marked { "◆" } else { " " }, theme::MARKED)].into()
}

/// Highlights all but the first `lead` columns.
fn highlight(mut line: Line, lead: usize) -> Line {
    let mut column = 0;
    for span in &mut line.spans {
        // A full bar in the highlight's colours would look empty.
        if column >= lead {
            span.style = if span.content.starts_with('█') { theme::SELECTED_BAR } else { theme::SELECTED };
        }
        column += span.width();
    }
    line
}
