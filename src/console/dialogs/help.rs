//! The help, made from the table of keys.

use crossterm::event::KeyCode;
use strum::IntoEnumIterator;

use super::{DialogOutcome, Panel};
use crate::console::{
    command::Group,
    panes::{Motion, Scroll},
    views::View,
};
use crate::widgets::{
    text::{Line, join, muted, pad, plain, strong, styled, toned, wrap},
    theme::{self, Tone},
};

/// The narrowest column that holds a key and its meaning.
const COLUMN: usize = 37;

pub struct Help {
    /// Each key's group, label and help.
    keys: Vec<(Group, &'static str, &'static str)>,
    read_only: bool,
    scroll: Scroll,
}

impl Help {
    pub fn new(keys: Vec<(Group, &'static str, &'static str)>, read_only: bool) -> Self {
        Self { keys, read_only, scroll: Scroll::default() }
    }

    pub fn on_key(&mut self, key: KeyCode) -> DialogOutcome {
        Motion::of(key).map_or(DialogOutcome::Close, |step| {
            self.scroll.step(step);
            DialogOutcome::Stay
        })
    }

    fn group(&self, group: Group) -> Vec<Line> {
        let bindings = || self.keys.iter().filter(|key| key.0 == group);
        let labels = bindings().map(|(_, label, _)| label.chars().count() + 2).max().unwrap_or(0);
        let line = |(_, label, help): &(Group, &str, &str)| {
            join([pad(styled(label, theme::KEY).into(), labels), plain(help).into()])
        };
        let keys: Vec<Line> = match group {
            Group::Change if self.read_only => vec![muted("This console is read-only.").into()],
            _ => bindings().map(line).collect(),
        };
        [vec![strong(group).into()], keys].concat()
    }

    pub fn panel(&mut self, width: usize, height: usize) -> Panel {
        let legend = [
            [(Tone::Good, "done"), (Tone::Busy, "active"), (Tone::Idle, "at rest")],
            [(Tone::Bad, "failed"), (Tone::Warning, "warning"), (Tone::Stopped, "stopped")],
        ];
        let legend = legend.map(|row| join(row.map(|(tone, meaning)| pad(toned(tone, meaning), 11))));
        let left = [self.group(Group::Change), vec![Line::default()], legend.into()].concat();
        let right = [Group::Move, Group::Look, Group::Console].map(|group| self.group(group)).concat();
        let lines: Vec<Line> = if width >= 2 * COLUMN {
            let side = |lines: &[Line], at: usize| lines.get(at).cloned().unwrap_or_default();
            let beside = |at| join([pad(side(&left, at), width / 2 - 1), side(&right, at)]);
            (0..left.len().max(right.len())).map(beside).collect()
        } else {
            [right, left].join(&Line::default())
        };
        let unkeyed = Vec::from_iter(View::iter().skip(View::KEYED).map(|view| format!(":{view}").to_lowercase()));
        let lines = [lines, wrap(muted(format_args!("More views: {}", unkeyed.join(" "))).into(), width)].concat();
        let lines = self.scroll.show(lines, height);
        Panel { title: "Keys".into(), lines, hints: vec![("Esc", "close")], position: self.scroll.position() }
    }
}
