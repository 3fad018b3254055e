//! Charts in block characters.

use super::text::{Line, apart, muted, plain, styled};
use super::theme::{self, Tone};
use crate::model::thousands;

/// The latest `width` counts.
pub fn sparkline(counts: &[i64], width: usize) -> Line {
    const LEVELS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let counts = &counts[counts.len().saturating_sub(width)..];
    let max = counts.iter().copied().max().unwrap_or(0);
    let column = |&count: &i64| match count {
        ..=0 => styled(LEVELS[0], theme::RULE),
        _ => styled(LEVELS[share(count, max, LEVELS.len() - 1).max(1)], theme::ACCENT),
    };
    counts.iter().map(column).collect()
}

/// The room left of a plot, for its scale.
const SCALE: usize = 8;

/// Columns over a scale that starts at 0, and a time axis under them. It fills the width and the height exactly.
/// `time` names a count's place. A count above 0 always shows.
pub fn plot(counts: &[i64], tone: Tone, time: impl Fn(usize) -> String, width: usize, height: usize) -> Vec<Line> {
    const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let width = width.saturating_sub(SCALE).max(1);
    let height = height.saturating_sub(1).max(1);
    // Where there are more counts than columns, each column shows the greatest of its own.
    let own = |x: usize| {
        counts.get(x * counts.len() / width..((x + 1) * counts.len() / width).max(x * counts.len() / width + 1))
    };
    let columns = Vec::from_iter((0..width).map(|x| own(x).and_then(|own| own.iter().copied().max()).unwrap_or(0)));
    let top = round_up(columns.iter().copied().max().unwrap_or(0));
    let row = |row: usize| {
        let is_half_way = height >= 4 && 2 * (row + 1) == height && top % 2 == 0;
        let label = if row + 1 == height { Some(top) } else { is_half_way.then_some(top / 2) };
        let scale =
            label.map_or(format!("{:1$}│", "", SCALE - 1), |label| format!("{:>1$} ┤", compact(label), SCALE - 2));
        let eighths = |count: &i64| if *count > 0 { share(*count, top, height * 8).max(1) } else { 0 };
        let bars: String = columns.iter().map(|count| EIGHTHS[eighths(count).saturating_sub(row * 8).min(8)]).collect();
        Line::from(vec![muted(scale), styled(bars, tone.style())])
    };
    let mut axis = format!("{:>1$} └", 0, SCALE - 2);
    let mut x = 0;
    let step = (width / 6).max(time(0).chars().count() + 4);
    while x + step + "now".len() <= width {
        axis += &format!("{:─<step$}", format!("{} ", time(x * counts.len() / width)));
        x += step;
    }
    axis += &format!("{:─>1$}", " now", width - x);
    (0..height).rev().map(row).chain([muted(axis).into()]).collect()
}

/// The next number that makes a readable scale.
fn round_up(count: i64) -> i64 {
    let unit = 10_i64.pow(count.max(1).ilog10());
    [1, 2, 4, 6, 8, 10].map(|times| unit.saturating_mul(times)).into_iter().find(|top| *top >= count).unwrap_or(count)
}

fn compact(count: i64) -> String {
    match count {
        10_000_000.. => format!("{}M", count / 1_000_000),
        100_000.. => format!("{}k", count / 1000),
        _ => thousands(count),
    }
}

/// A bar that is empty only when nothing is done, and full only when all is.
pub fn bar(done: i64, total: i64, tone: Tone, width: usize) -> Line {
    let filled = share(done, total, width).max(usize::from(done > 0)).min(width);
    vec![styled("█".repeat(filled), tone.style()), styled("░".repeat(width - filled), theme::RULE)].into()
}

/// `████░░░░  134,210 of 200,000`.
pub fn progress(done: i64, total: i64, tone: Tone, width: usize) -> Line {
    let figures = plain(format_args!("{} of {}", thousands(done), thousands(total)));
    // Room for the widest figures, so that the bar keeps its length as they grow.
    let room = width.saturating_sub(2 * thousands(total).len() + 6);
    apart(bar(done, total, tone, room), figures.into(), width)
}

/// `part` of `whole` on a scale from 0 to `scale`, rounded down.
pub fn share(part: i64, whole: i64, scale: usize) -> usize {
    (i128::from(part.clamp(0, whole.max(0))) * scale as i128 / i128::from(whole.max(1))) as usize
}
