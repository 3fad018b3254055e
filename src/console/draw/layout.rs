//! Where the panes go. Rows share the height by need, so that a small terminal still shows every pane.

use ratatui::layout::{Constraint, Layout, Rect};

use super::panes::wanted_height;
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
        Some(rows) => stack(screen, &rows.iter().map(|row| row.to_vec()).collect::<Vec<_>>(), 1, area, clock),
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

/// Lays rows of panes one under another. The `elastic` row takes what no row needs.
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
    let wanted =
        |row: &Vec<Pane>| across(row, area).into_iter().map(|(pane, at)| wanted_height(screen, pane, at, clock)).max();
    let wanted: Vec<usize> = rows.iter().filter_map(wanted).collect();
    // The first row is what the screen is about: on the overview, what needs attention.
    let weight = |row: usize| if row == 0 { 5 } else { 4 };
    let mut heights = min.clone();
    for _ in needed..area.height.into() {
        let needy = (0..rows.len()).filter(|row| min[*row] == MIN && heights[*row] < wanted[*row]);
        let neediest = needy.min_by_key(|row| (heights[*row] * 20 / weight(*row), *row != elastic));
        heights[neediest.unwrap_or(elastic)] += 1;
    }
    let areas = area.layout_vec(&Layout::vertical(heights.into_iter().map(|height| Constraint::Length(height as u16))));
    rows.iter().zip(areas).flat_map(|(row, area)| across(row, area)).collect()
}
