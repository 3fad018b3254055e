//! A short menu.

use crossterm::event::KeyCode;

use super::{DialogOutcome, Panel};
use crate::console::{command::Command, panes::Motion};
use crate::widgets::text::{Line, pad, plain};
use crate::widgets::theme;

pub struct Choose {
    title: String,
    options: Vec<(String, Command)>,
    cursor: Option<usize>,
}

impl Choose {
    pub fn new(title: String, options: Vec<(String, Command)>) -> Self {
        // No change is ever chosen for the operator.
        let cursor = (!matches!(options.first(), Some((_, Command::Confirm(_))))).then_some(0);
        Self { title, options, cursor }
    }

    pub fn on_key(&mut self, key: KeyCode) -> DialogOutcome {
        if let Some(step) = Motion::of(key) {
            let last = self.options.len().saturating_sub(1);
            let from_none = if matches!(step, Motion::Up | Motion::Last) { last } else { 0 };
            self.cursor = Some(self.cursor.map_or(from_none, |at| step.take(at, self.options.len(), last)));
        }
        match self.cursor.and_then(|at| self.options.get(at)) {
            Some((_, command)) if key == KeyCode::Enter => DialogOutcome::CloseAndObey(command.clone()),
            _ => DialogOutcome::Stay,
        }
    }

    pub fn width(&self) -> usize {
        self.options.iter().map(|(name, _)| name.chars().count() + 2).chain([self.title.len(), 30]).max().unwrap_or(0)
    }

    pub fn panel(&self, width: usize, height: usize) -> Panel {
        let line = |(at, (name, _)): (usize, &(String, Command))| -> Line {
            let (pointer, style) = if Some(at) == self.cursor { ('▶', theme::SELECTED) } else { (' ', theme::PLAIN) };
            pad(plain(format_args!("{pointer} {name}")).into(), width).style(style)
        };
        let top = (self.cursor.unwrap_or(0) + 1).saturating_sub(height);
        Panel {
            title: self.title.clone(),
            lines: self.options.iter().enumerate().skip(top).map(line).collect(),
            hints: vec![if self.cursor.is_some() { ("Enter", "choose") } else { ("↓", "select") }, ("Esc", "cancel")],
            position: None,
        }
    }
}
