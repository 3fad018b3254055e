//! Where the panes go. Rows share the height by need, so that a small terminal still shows every pane.

use ratatui::layout::{Constraint, Layout, Rect};

use super::panes::{Wanted, wanted_height};
use crate::console::screen::{Pane, Screen};
use crate::widgets::clock::ScreenClock;

/// From this width the detail pane is beside the lists, and below it under them.
const SIDE_BY_SIDE: u16 = 170;
/// A border above and below one line.
const MIN: usize = 3;

pub fn place(screen: &Screen, area: Rect, clock: ScreenClock) -> Vec<(Pane, Rect)> {
    let panes = screen.panes();
    let one_each = |panes: &[Pane]| panes.iter().map(|pane| vec![*pane]).collect::<Vec<_>>();
    match screen.dashboard {
        _ if screen.zoomed || panes.len() == 1 => vec![(screen.focus, area)],
        Some(rows) => {
            let rows = Vec::from_iter(rows.iter().flat_map(|row| without_idle_halves(screen, row)));
            let is_in_use = |row: &Vec<Pane>| row.iter().any(|pane| !is_idle(screen, *pane));
            let elastic = rows.iter().skip(1).position(is_in_use).map_or(0, |at| at + 1);
            stack(screen, &rows, elastic, area, clock)
        }
        None if area.width >= SIDE_BY_SIDE => {
            let [left, right] = area.layout(&Layout::horizontal([Constraint::Fill(5), Constraint::Fill(3)]));
            [stack(screen, &one_each(&panes[..screen.lists.len()]), 0, left, clock), vec![(Pane::Detail, right)]]
                .concat()
        }
        None => stack(screen, &one_each(&panes), screen.lists.len(), area, clock),
    }
}

/// It has nothing to show, and takes one line. The first list is what the screen is about, and keeps its room.
fn is_idle(screen: &Screen, pane: Pane) -> bool {
    match pane {
        _ if pane == screen.focus => false,
        Pane::List(at) => {
            let list = &screen.lists[at];
            at > 0 && list.loaded && list.len() == 0 && list.feed.refusal.is_none() && !list.is_narrowed()
        }
        Pane::Detail => screen.lists.get(screen.followed).is_some_and(|list| list.loaded && list.len() == 0),
    }
}

/// An idle list gets a line of its own, and leaves its neighbour the whole width. Idle details are left out.
fn without_idle_halves(screen: &Screen, row: &[Pane]) -> Vec<Vec<Pane>> {
    if !row.iter().any(|pane| is_idle(screen, *pane)) {
        return vec![row.to_vec()];
    }
    row.iter().filter(|pane| **pane != Pane::Detail || !is_idle(screen, **pane)).map(|pane| vec![*pane]).collect()
}

/// Lays rows of panes one under another. Each first gets room for its news. The `elastic` row takes what no other needs.
fn stack(screen: &Screen, rows: &[Vec<Pane>], elastic: usize, area: Rect, clock: ScreenClock) -> Vec<(Pane, Rect)> {
    let min =
        Vec::from_iter(rows.iter().map(|row| if row.iter().all(|pane| is_idle(screen, *pane)) { 1 } else { MIN }));
    let elastic = if min[elastic] == MIN { elastic } else { 0 };
    let needed = min.iter().sum::<usize>();
    if needed > area.height.into() {
        return vec![(screen.focus, area)];
    }
    let across = |row: &[Pane], area: Rect| -> Vec<(Pane, Rect)> {
        let shares = [Constraint::Fill(5), Constraint::Fill(4)].into_iter().take(row.len());
        row.iter().copied().zip(area.layout_vec(&Layout::horizontal(shares))).collect()
    };
    let [for_news, for_all] = [Wanted::News, Wanted::All].map(|need| {
        let height = |(pane, at)| wanted_height(screen, pane, at, need, clock);
        Vec::from_iter(rows.iter().map(|row| across(row, area).into_iter().map(height).max().unwrap_or(0)))
    });
    // The first row is what the screen is about: on the overview, what needs attention.
    let weight = |row: usize| if row == 0 { 5 } else { 4 };
    let mut heights = min.clone();
    for _ in needed..area.height.into() {
        let neediest = |wanted: &[usize], spares: Option<usize>| {
            let needy =
                (0..rows.len()).filter(|row| min[*row] == MIN && heights[*row] < wanted[*row] && Some(*row) != spares);
            needy.min_by_key(|row| (heights[*row] * 20 / weight(*row), *row != elastic))
        };
        let next = neediest(&for_news, None).or(neediest(&for_all, Some(elastic)));
        heights[next.unwrap_or(elastic)] += 1;
    }
    let areas = area.layout_vec(&Layout::vertical(heights.into_iter().map(|height| Constraint::Length(height as u16))));
    rows.iter().zip(areas).flat_map(|(row, area)| across(row, area)).collect()
}
