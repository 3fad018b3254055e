//! A short menu.

use crossterm::event::KeyCode;

use super::{Outcome, Panel};
use crate::console::widgets::text::{Line, pad, plain};
use crate::console::{command::Command, panes::Step, theme};

pub struct Choose {
    title: String,
    options: Vec<(String, Command)>,
    cursor: usize,
}

impl Choose {
    pub fn new(title: String, options: Vec<(String, Command)>) -> Self {
        Self { title, options, cursor: 0 }
    }

    pub fn on_key(&mut self, key: KeyCode) -> Outcome {
        if let Some(step) = Step::of(key) {
            self.cursor = step.take(self.cursor, self.options.len(), self.options.len().saturating_sub(1));
        }
        match self.options.get(self.cursor) {
            Some((_, command)) if key == KeyCode::Enter => Outcome::CloseAndObey(command.clone()),
            _ => Outcome::Stay,
        }
    }

    pub fn width(&self) -> usize {
        self.options.iter().map(|(name, _)| name.len() + 2).chain([self.title.len(), 30]).max().unwrap_or(0)
    }

    pub fn panel(&self, width: usize, height: usize) -> Panel {
        let line = |(at, (name, _)): (usize, &(String, Command))| -> Line {
            let (pointer, style) = if at == self.cursor { ('▶', theme::SELECTED) } else { (' ', theme::PLAIN) };
            pad(plain(format_args!("{pointer} {name}")).into(), width).style(style)
        };
        Panel {
            title: self.title.clone(),
            lines: self.options.iter().enumerate().skip((self.cursor + 1).saturating_sub(height)).map(line).collect(),
            hints: vec![("Enter", "choose"), ("Esc", "cancel")],
            position: None,
        }
    }
}
