//! The console driven by keys, against a service that answers from sample values.

mod acting;
mod browsing;
mod samples;
mod screens;
mod service;
mod terminals;

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::{buffer::Buffer, layout::Rect};
use unicode_width::UnicodeWidthStr;

use self::service::FakeService;
use super::{Request, app::App, draw, feed::RequestId};
use crate::model::{Intent, Session};

pub struct Desk {
    app: App,
    service: FakeService,
    size: (u16, u16),
    /// While true, nothing is answered.
    stalled: bool,
    waiting: Vec<(RequestId, Request)>,
    asked: Vec<Request>,
}

impl Desk {
    fn new(columns: u16, rows: u16) -> Self {
        Self::of(FakeService::busy(), None, (columns, rows))
    }

    fn of(service: FakeService, read_only: Option<&str>, size: (u16, u16)) -> Self {
        let session = Session {
            baskets: Default::default(),
            user: "ops1".into(),
            environment: Some("PROD".into()),
            zone: "Europe/London".parse().unwrap(),
            read_only: read_only.map(Into::into),
            parts: samples::map().into_iter().map(|part| part.part).collect(),
            prefixes: Vec::new(),
        };
        let app = App::new(session, service.now);
        let mut desk = Self { app, service, size, stalled: false, waiting: Vec::new(), asked: Vec::new() };
        desk.settle();
        desk
    }

    /// Answers until nothing more is asked.
    fn settle(&mut self) -> &mut Self {
        for _ in 0..20 {
            let requests = self.app.requests();
            self.asked.extend(requests.iter().map(|(_, request)| request.clone()));
            self.waiting.extend(requests);
            if self.stalled || self.waiting.is_empty() {
                return self;
            }
            for (ticket, request) in std::mem::take(&mut self.waiting) {
                self.app.on_answer(ticket, self.service.answer(request));
            }
        }
        panic!("the console never stops asking: {:?}", self.asked.last());
    }

    /// Each word is a key's name, or text to type. The screen is drawn after each word.
    fn press(&mut self, keys: &str) -> &mut Self {
        for word in keys.split_whitespace() {
            self.press_unseen(word).cells();
        }
        self
    }

    fn press_unseen(&mut self, word: &str) -> &mut Self {
        use KeyCode::*;
        let named = [Enter, Esc, Tab, Up, Down, Left, Right, Backspace, Char(' '), PageUp, PageDown];
        let names = ["Enter", "Esc", "Tab", "Up", "Down", "Left", "Right", "Backspace", "Space", "PgUp", "PgDn"];
        let keys: Vec<KeyEvent> = match (names.iter().position(|name| *name == word), word.strip_prefix("Ctrl-")) {
            (Some(at), _) => vec![named[at].into()],
            (_, Some(letter)) => letter.chars().map(|key| KeyEvent::new(Char(key), KeyModifiers::CONTROL)).collect(),
            _ => word.chars().map(|key| Char(key).into()).collect(),
        };
        for key in keys {
            self.app.on_event(Event::Key(key));
            self.settle();
        }
        self
    }

    fn paste(&mut self, text: &str) -> &mut Self {
        self.app.on_event(Event::Paste(text.into()));
        self.settle()
    }

    fn wait(&mut self, seconds: u32) -> &mut Self {
        for _ in 0..seconds {
            let second = Duration::from_secs(1);
            self.service.now = self.service.now + second;
            self.app.at(self.app.outbox.uptime + second).on_tick(0);
            self.app.on_due();
            self.settle();
        }
        self
    }

    fn cells(&mut self) -> Buffer {
        let mut cells = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        draw::screen(&mut self.app, &mut cells);
        cells
    }

    fn text(&mut self) -> String {
        text_of(&self.cells())
    }

    #[track_caller]
    fn shows(&mut self, expected: &str) -> &mut Self {
        let text = self.text();
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
        self
    }

    #[track_caller]
    fn lacks(&mut self, unexpected: &str) -> &mut Self {
        let text = self.text();
        assert!(!text.contains(unexpected), "{unexpected:?} is in\n{text}");
        self
    }

    fn selected(&self) -> String {
        self.app.screen().selection()[0].name()
    }

    /// The changes that were sent, with their reasons.
    fn performed(&self) -> Vec<(Intent, Option<&str>)> {
        let changes = self.asked.iter().filter_map(|request| match request {
            Request::Perform { plan, reason } => Some((plan.intent.clone(), reason.as_deref())),
            _ => None,
        });
        changes.collect()
    }
}

fn text_of(cells: &Buffer) -> String {
    let line = |row: &[ratatui::buffer::Cell]| {
        let mut line = String::new();
        let mut at = 0;
        while let Some(cell) = row.get(at) {
            line.push_str(cell.symbol());
            at += cell.symbol().width().max(1);
        }
        line.trim_end().to_owned()
    };
    cells.content.chunks(cells.area.width.max(1).into()).map(line).collect::<Vec<_>>().join("\n")
}
