//! Owning the terminal. One plain thread reads it and another writes it. Neither is ever joined, because either can
//! block for good on a terminal that has hung up or stopped reading.

mod look;
mod paint;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::{thread, time::Duration};

use anyhow::Context;
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, queue};
use tokio::sync::{mpsc, oneshot};

pub use self::look::Capabilities;
pub use self::paint::{FrameEffects, ScreenFrame};

/// How long a terminal is given to take the bytes that restore it.
const LAST_WRITE: Duration = Duration::from_millis(300);

pub struct Terminal {
    pub events: mpsc::Receiver<Event>,
    /// Closed when the terminal can no longer be written.
    pub frames: mpsc::Sender<ScreenFrame>,
    pub size: (u16, u16),
    farewell: oneshot::Sender<String>,
    restored: oneshot::Receiver<()>,
}

impl Terminal {
    pub fn open() -> anyhow::Result<Self> {
        // A handle of its own, so that a blocked write does not hold the lock on standard output.
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let size = terminal::size().context("cannot read the terminal's size")?;
        terminal::enable_raw_mode().context("cannot take over the terminal")?;

        let (event_sender, events) = mpsc::channel(256);
        thread::spawn(move || while event::read().is_ok_and(|event| event_sender.blocking_send(event).is_ok()) {});

        let (frames, frame_receiver) = mpsc::channel(1);
        let (farewell, last_words) = oneshot::channel();
        let (has_restored, restored) = oneshot::channel();
        thread::spawn(move || {
            let screen = AlternateScreen { output, last_words, _has_restored: has_restored };
            screen.show(frame_receiver).ok();
        });
        Ok(Self { events, frames, size, farewell, restored })
    }

    /// Restores the terminal and prints `farewell` on it, as far as it still listens.
    pub async fn close(self, farewell: String) {
        terminal::disable_raw_mode().ok();
        // After a hang-up crossterm reads the dead terminal in a busy loop. An empty pipe puts that thread to sleep.
        if let Ok((empty, never_written)) = io::pipe() {
            nix::unistd::dup2_stdin(empty).ok();
            std::mem::forget(never_written);
        }
        self.farewell.send(farewell).ok();
        drop(self.frames);
        tokio::time::timeout(LAST_WRITE, self.restored).await.ok();
    }
}

/// Leaves the alternate screen when dropped, also by a panic.
struct AlternateScreen {
    output: File,
    last_words: oneshot::Receiver<String>,
    _has_restored: oneshot::Sender<()>,
}

impl AlternateScreen {
    fn show(mut self, mut frames: mpsc::Receiver<ScreenFrame>) -> io::Result<()> {
        queue!(self.output, EnterAlternateScreen, EnableBracketedPaste, DisableLineWrap, cursor::Hide)?;
        let mut shown = ratatui::buffer::Buffer::default();
        // A frozen display writes nothing, so a failed write cannot be relied on to tell of a dead terminal.
        while let Some(frame) = frames.blocking_recv().filter(|_| self.output.is_terminal()) {
            self.output.write_all(&frame.bytes(&shown)?)?;
            shown = frame.cells;
        }
        Ok(())
    }
}

impl Drop for AlternateScreen {
    fn drop(&mut self) {
        let farewell = Print(self.last_words.try_recv().unwrap_or_default());
        let plain = SetAttribute(Attribute::Reset);
        queue!(self.output, plain, EnableLineWrap, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show, farewell)
            .ok();
    }
}
