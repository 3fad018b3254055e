//! Charts in block characters.

use super::text::{Line, apart, plain, styled};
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

/// Columns of this height over a scale that starts at 0. A count above 0 always shows.
pub fn columns(counts: &[i64], tone: Tone, each: usize, height: usize) -> Vec<Line> {
    const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let max = counts.iter().copied().max().unwrap_or(0);
    let cell = |count: i64, row: usize| match count {
        ..=0 if row == 0 => styled(EIGHTHS[1].repeat(each), theme::RULE),
        _ => styled(
            EIGHTHS[share(count, max, height * 8).max(1).saturating_sub(row * 8).min(8)].repeat(each),
            tone.style(),
        ),
    };
    (0..height).rev().map(|row| counts.iter().map(|count| cell(*count, row)).collect()).collect()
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
