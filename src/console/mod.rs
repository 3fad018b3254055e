//! The terminal console. It sends typed requests down a channel and draws the replies, so it cannot block on the
//! database, and has no rules of its own that could drift from the CLI's.
//!
//! [`app::App`] is the whole state and does no input or output. This file joins it to the terminal and the service.

mod app;
mod command;
mod dialogs;
mod draw;
mod feed;
mod keys;
mod offers;
mod palette;
mod panes;
mod request;
mod screen;
mod terminal;
#[cfg(test)]
mod tests;
mod update;
mod views;

use std::{future::pending, panic::AssertUnwindSafe, time::Duration};

use anyhow::anyhow;
use crossterm::event::Event;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use ratatui::{buffer::Buffer, layout::Rect};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use self::app::App;
pub use self::request::{Reply, Request};
use self::terminal::{Capabilities, ScreenFrame, Terminal};
use crate::model::{Refusal, Session, counted};

pub struct Channel {
    /// A reload may change it.
    pub session: Box<dyn Fn() -> Session>,
    /// Starts a task that answers. An answer may take long, or be a refusal while the database is away.
    pub send: Box<dyn Fn(Request) -> JoinHandle<feed::Answer>>,
    /// How many records the embedded engine is working on. `None` when there is no such engine.
    pub in_flight: Option<watch::Receiver<usize>>,
    pub stop: CancellationToken,
    pub ascii: bool,
    /// No configuration was found.
    pub is_unconfigured: bool,
}

impl Channel {
    fn in_flight(&self) -> usize {
        self.in_flight.as_ref().map_or(0, |count| *count.borrow())
    }
}

const REFRESH: Duration = Duration::from_secs(1);
/// How long a frame waits for the other replies of the same refresh, so that one frame shows them all.
const GATHER: Duration = Duration::from_millis(30);

/// Returns, with the terminal as it was found, when the operator quits, `stop` is cancelled or the terminal dies.
pub async fn run(link: Channel) -> anyhow::Result<()> {
    let look = Capabilities::of(link.ascii, |name| std::env::var(name).ok())?;
    let mut terminal = Terminal::open()?;
    // Catching here, in place of a panic hook, leaves the screen alone when it is a worker that panics.
    let outcome = AssertUnwindSafe(operate(&link, &mut terminal, look)).catch_unwind().await;
    let farewell = match link.in_flight() {
        0 => String::new(),
        count => format!("Handing back {} in flight.\n", counted(count as i64, "record")),
    };
    terminal.close(farewell).await;
    outcome.map_err(|_| anyhow!("the console failed; the log says where. No work is lost"))
}

async fn operate(link: &Channel, terminal: &mut Terminal, look: Capabilities) {
    let started = Instant::now();
    let mut app = App::new((link.session)(), chrono::Utc::now().into());
    app.has_engine = link.in_flight.is_some();
    app.is_unconfigured = link.is_unconfigured;
    let mut answers = FuturesUnordered::new();
    let mut refresh = interval(REFRESH);
    refresh.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut draw_at = Some(started);
    // What an operator has just asked for is drawn as it comes.
    let mut is_refreshing = true;
    loop {
        let frames = terminal.frames.clone();
        // The painter takes one frame at a time, so a terminal that stops reading holds up only the drawing.
        let ready_to_draw = async move {
            match draw_at {
                Some(at) if at > Instant::now() => sleep_until(at).await,
                Some(_) => {}
                None => pending().await,
            }
            frames.reserve_owned().await
        };
        let due = app.due();
        let wait = tokio::select! {
            biased;
            () = link.stop.cancelled() => return,
            event = terminal.events.recv() => {
                let Some(event) = event else { return };
                if let Event::Resize(columns, rows) = event {
                    terminal.size = (columns, rows);
                }
                app.at(started.elapsed()).on_event(event);
                is_refreshing = false;
                Duration::ZERO
            }
            Some((ticket, answer)) = answers.next() => {
                app.at(started.elapsed()).on_answer(ticket, answer);
                if answers.is_empty() || !is_refreshing { Duration::ZERO } else { GATHER }
            }
            () = sleep_until(started + due.unwrap_or_default()), if due.is_some() => {
                app.at(started.elapsed()).on_due();
                Duration::ZERO
            }
            _ = refresh.tick() => {
                app.session = (link.session)();
                app.at(started.elapsed()).on_tick(link.in_flight());
                is_refreshing = true;
                GATHER
            }
            permit = ready_to_draw => {
                let Ok(permit) = permit else { return };
                let mut cells = Buffer::empty(Rect::new(0, 0, terminal.size.0, terminal.size.1));
                draw::screen(&mut app, &mut cells);
                look.apply(&mut cells);
                permit.send(ScreenFrame { cells, effects: std::mem::take(&mut app.effects) });
                draw_at = None;
                continue;
            }
        };
        if app.quit {
            return;
        }
        let soonest = Instant::now() + wait;
        draw_at = Some(draw_at.map_or(soonest, |at| at.min(soonest)));
        for (ticket, request) in app.requests() {
            let unanswered = |_| Err(Refusal { message: "no answer came; the log says why".into(), field: None });
            answers.push((link.send)(request).map(move |answer| (ticket, answer.unwrap_or_else(unanswered))));
        }
    }
}
