//! Styled text. Every span of the console is made by [`styled`], so nothing unprintable can reach the terminal.

use std::fmt::Display;

use ratatui::style::Style;
use strum::IntoEnumIterator;
use unicode_width::UnicodeWidthStr;

use super::theme::{self, Tone};
use crate::model::printable;

pub type Span = ratatui::text::Span<'static>;
pub type Line = ratatui::text::Line<'static>;

pub fn styled(text: impl Display, style: Style) -> Span {
    Span::styled(printable(&text.to_string()).into_owned(), style)
}

pub fn plain(text: impl Display) -> Span {
    styled(text, theme::PLAIN)
}

pub fn strong(text: impl Display) -> Span {
    styled(text, theme::STRONG)
}

pub fn muted(text: impl Display) -> Span {
    styled(text, theme::MUTED)
}

pub fn spaces(width: usize) -> Span {
    Span::raw(" ".repeat(width))
}

/// `✔ Completed`.
pub fn toned(tone: Tone, text: impl Display) -> Line {
    vec![styled(format_args!("{} ", tone.symbol()), tone.style()), styled(text, tone.words())].into()
}

/// A line's words, without its tones' symbols.
pub fn unstyled(line: &Line) -> String {
    let is_symbol = |span: &Span| {
        Tone::iter().any(|tone| span.style == tone.style() && span.content.strip_suffix(' ') == Some(tone.symbol()))
    };
    line.spans.iter().filter(|span| !is_symbol(span)).map(|span| &*span.content).collect()
}

pub fn status(status: impl Into<Tone> + Display + Copy) -> Line {
    toned(status.into(), status)
}

pub fn join(lines: impl IntoIterator<Item = Line>) -> Line {
    lines.into_iter().flat_map(|line| line.spans).collect()
}

/// As many of the parts as fit, with a gap between them.
pub fn spaced(parts: impl IntoIterator<Item = Line>, gap: usize, width: usize) -> Line {
    let mut line = Line::default();
    for part in parts {
        let gap = if line.spans.is_empty() { 0 } else { gap };
        if line.width() + gap + part.width() <= width {
            line = join([line, spaces(gap).into(), part]);
        }
    }
    line
}

pub fn production(text: impl Display) -> Line {
    let flank = || styled("  ", theme::PRODUCTION);
    vec![flank(), styled(format_args!(" {text} "), theme::BADGE), flank()].into()
}

/// `R retry`.
pub fn hint(key: &str, verb: &str) -> Line {
    vec![styled(key, theme::KEY), plain(format_args!(" {verb}"))].into()
}

/// The longest start of `text` that fits, and the rest.
fn split(text: &str, width: usize) -> (&str, &str) {
    let span = ratatui::text::Span::raw(text);
    let mut used = 0;
    let fitting = span.styled_graphemes(theme::PLAIN).take_while(|grapheme| {
        used += grapheme.symbol.width();
        used <= width
    });
    text.split_at_checked(fitting.map(|grapheme| grapheme.symbol.len()).sum()).unwrap_or((text, ""))
}

/// Ends a line that is too long with an ellipsis.
pub fn clip(line: Line, width: usize) -> Line {
    if line.width() <= width {
        return line;
    }
    let mut clipped = Line::default();
    let Some(mut room) = width.checked_sub(1) else { return clipped };
    for span in line.spans {
        let (kept, rest) = split(&span.content, room);
        room = room.saturating_sub(kept.width());
        clipped.push_span(Span::styled(kept.to_owned(), span.style));
        if !rest.is_empty() {
            clipped.push_span(Span::styled("…", span.style));
            break;
        }
    }
    clipped
}

/// Clips or fills a line to exactly `width`.
pub fn pad(line: Line, width: usize) -> Line {
    apart(line, Line::default(), width)
}

/// One line at each end of `width`. The left one gives way.
pub fn apart(left: Line, right: Line, width: usize) -> Line {
    let right = clip(right, width);
    let room = width.saturating_sub(right.width());
    let left = clip(left, room.saturating_sub(usize::from(right.width() > 0)));
    let gap = spaces(room.saturating_sub(left.width()));
    join([left, gap.into(), right])
}

/// Breaks a line at spaces, and inside a word that is longer than a line.
pub fn wrap(line: Line, width: usize) -> Vec<Line> {
    // The widest character must fit.
    let width = width.max(2);
    if line.width() <= width {
        return vec![line];
    }
    let mut lines = Vec::new();
    let mut current = Line::default();
    let mut used = 0;
    for span in &line.spans {
        for mut word in span.content.split_inclusive(' ') {
            if used > 0 && used + word.trim_end().width() > width {
                lines.push(std::mem::take(&mut current));
                used = 0;
            }
            while let (start, rest) = split(word, width)
                && !start.is_empty()
                && !rest.trim_end().is_empty()
            {
                lines.push(Span::styled(start.to_owned(), span.style).into());
                word = rest;
            }
            used += word.width();
            current.push_span(Span::styled(word.to_owned(), span.style));
        }
    }
    lines.push(current);
    // The space at which a line breaks may stand past its end.
    for span in lines.iter_mut().filter_map(|line: &mut Line| line.spans.last_mut()) {
        span.content = span.content.trim_end().to_owned().into();
    }
    lines
}

/// Wraps `text` in the room that `lead` leaves.
pub fn hang(lead: Line, text: Line, width: usize) -> Vec<Line> {
    let indent = lead.width();
    let leads = std::iter::once(lead).chain(std::iter::repeat(spaces(indent).into()));
    let lines = wrap(text, width.saturating_sub(indent));
    leads.zip(lines).map(|(lead, line)| join([lead, line])).collect()
}

/// A sentence after its tone's symbol, wrapped.
pub fn remark(tone: Tone, text: impl Display, width: usize) -> Vec<Line> {
    hang(toned(tone, ""), plain(text).into(), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_loses_no_letter_and_overruns_no_width() {
        let text = "mend the file or the manifest, INCOMING_BQ_REJECTS";
        for width in 2..60 {
            let lines = wrap(plain(text).into(), width);
            assert!(lines.iter().all(|line| line.width() <= width), "{width}: {lines:?}");
            assert_eq!(lines.iter().map(Line::to_string).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
