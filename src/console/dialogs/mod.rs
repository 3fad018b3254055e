//! What opens over a screen and takes its keys.

mod choose;
mod confirm;
mod consent;
mod editor;
mod help;
mod job;
mod quit;
mod watch;

use std::time::Duration;

use crossterm::event::{Event, KeyCode};

pub use self::{choose::Choose, confirm::Confirm, editor::JsonEditor, help::Help, job::JobEditor, watch::RequeueWatch};
use super::command::Command;
use super::feed::{Answer, PendingRequests, RequestId};
use super::request::Request;
use crate::model::{Intent, Plan, Refusal};
use crate::rows::Requeues;
use crate::widgets::{clock::ScreenClock, text::Line};

pub enum Dialog {
    Help(Box<Help>),
    Editor(Box<JsonEditor>),
    Choose(Choose),
    Confirm(Box<Confirm>),
    Job(Box<JobEditor>),
    Watch(Box<RequeueWatch>),
    Quit,
}

/// What a dialog wants done after a key or an answer.
pub enum DialogOutcome {
    Stay,
    Close,
    CloseAndPress(KeyCode),
    CloseAndObey(Command),
    /// Ask for confirmation over this dialog, which `Esc` comes back to.
    Propose(Intent),
    /// With the reason that was given.
    Perform(Box<Plan>, Option<String>),
    /// Close, and say why the dialog cannot be had.
    Refused(Refusal),
}

/// A dialog laid out for the room that it was given.
pub struct Panel {
    pub title: String,
    pub lines: Vec<Line>,
    /// Its keys, and what each does.
    pub hints: Vec<(&'static str, &'static str)>,
    /// How much is scrolled out of sight.
    pub position: Option<String>,
}

impl Dialog {
    /// `key` is `None` for pasted text.
    pub fn on_input(&mut self, event: &Event, key: Option<KeyCode>, uptime: Duration) -> DialogOutcome {
        match (self, key) {
            (Self::Confirm(confirm), _) => confirm.on_input(event, key, uptime),
            (Self::Job(editor), _) => editor.on_input(event, key),
            (Self::Editor(editor), _) => editor.on_input(event, key),
            (Self::Help(help), _) => help.on_input(event, key),
            (_, None) => DialogOutcome::Stay,
            (_, Some(KeyCode::Esc)) => DialogOutcome::Close,
            (Self::Choose(choose), Some(key)) => choose.on_key(key),
            (Self::Quit, Some(key)) => quit::on_key(key),
            (Self::Watch(_), Some(KeyCode::Enter)) => DialogOutcome::Close,
            (Self::Watch(_), Some(key)) => DialogOutcome::CloseAndPress(key),
        }
    }

    /// It is no longer known to be on the screen.
    pub fn hide(&mut self) {
        if let Self::Confirm(confirm) = self {
            confirm.hide();
        }
    }

    pub fn ask(&mut self, outbox: &mut PendingRequests) {
        match self {
            Self::Confirm(confirm) => confirm.ask(outbox),
            Self::Job(editor) => editor.feed.want(Request::JobChoices, outbox),
            Self::Watch(watch) => watch.feed.want(Request::rows(Requeues), outbox),
            Self::Help(_) | Self::Editor(_) | Self::Choose(_) | Self::Quit => {}
        }
    }

    /// An answer that it does not await is dropped.
    pub fn on_answer(&mut self, ticket: RequestId, answer: Answer, uptime: Duration) -> DialogOutcome {
        match self {
            Self::Confirm(confirm) => confirm.on_answer(ticket, answer, uptime),
            Self::Job(editor) if editor.feed.awaits(ticket) => editor.on_answer(answer, uptime),
            Self::Watch(watch) if watch.feed.awaits(ticket) => watch.on_answer(answer, uptime),
            _ => DialogOutcome::Stay,
        }
    }

    /// The most columns that its text can use.
    pub fn width(&self) -> usize {
        match self {
            Self::Help(_) | Self::Confirm(_) | Self::Job(_) => 84,
            Self::Editor(_) => 110,
            Self::Watch(_) | Self::Quit => 62,
            Self::Choose(choose) => choose.width(),
        }
    }

    pub fn panel(&mut self, width: usize, height: usize, clock: ScreenClock) -> Panel {
        match self {
            Self::Help(help) => help.panel(width, height),
            Self::Editor(editor) => editor.panel(width, height),
            Self::Choose(choose) => choose.panel(width, height),
            Self::Confirm(confirm) => confirm.panel(width, height),
            Self::Job(editor) => editor.panel(width, height),
            Self::Watch(watch) => watch.panel(width, clock),
            Self::Quit => quit::panel(width),
        }
    }
}
