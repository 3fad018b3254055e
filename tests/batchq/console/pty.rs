//! The real binary on a pseudo-terminal, and the screen that it has drawn.

use std::fs::OpenOptions;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::{Site, wait_until};

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";

pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    /// `None` after a hang-up.
    line: Option<Line>,
    parser: vt100::Parser,
    modes_before: String,
    /// Everything that the program has written.
    pub written: Vec<u8>,
}

/// The terminal reads only while a test looks at it.
struct Line {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    reader: JoinHandle<()>,
}

impl Console {
    /// Starts `batchq ARGUMENTS` and waits for its first screen.
    pub fn open(site: &Site, arguments: &str, columns: u16, rows: u16) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
        let modes_before = format!("{:?}", pair.master.get_termios().unwrap());
        let mut command = CommandBuilder::new(Site::BINARY);
        command.args(arguments.split_whitespace());
        command.cwd(site.path(""));
        command.env_clear();
        command.env("TERM", "xterm-256color");
        command.env("LANG", "C.UTF-8");
        site.environment.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();

        let (mut source, (sender, output)) = (pair.master.try_clone_reader().unwrap(), sync_channel(0));
        let reader = std::thread::spawn(move || {
            let mut bytes = [0; 8192];
            while matches!(source.read(&mut bytes), Ok(count @ 1..) if sender.send(bytes[..count].to_vec()).is_ok()) {}
        });
        let line = Line { keyboard: pair.master.take_writer().unwrap(), master: pair.master, output, reader };
        let parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        let mut console = Self { child, line: Some(line), parser, modes_before, written: Vec::new() };
        console.shows("Queue backlog").stops_showing("Loading");
        console
    }

    fn line(&mut self) -> &mut Line {
        self.line.as_mut().unwrap()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.line().keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        while let Ok(bytes) = self.line().output.recv_timeout(Duration::from_millis(5)) {
            self.parser.process(&bytes);
            self.written.extend(bytes);
        }
        self.parser.screen()
    }

    pub fn text(&mut self) -> String {
        let screen = self.screen();
        screen.rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("{text:?} on the screen"), || self.text().contains(text));
        self
    }

    #[track_caller]
    pub fn stops_showing(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("{text:?} to leave the screen"), || !self.text().contains(text));
        self
    }

    /// Waits until a cause is selected there. An attention item on the first screen offers `R` too, but not `H`.
    #[track_caller]
    pub fn open_failures(&mut self) -> &mut Self {
        self.press("4").shows("H hold")
    }

    /// Presses a key that changes something, and confirms when the confirmation says `title`.
    #[track_caller]
    pub fn confirm(&mut self, key: &str, title: &str) -> &mut Self {
        self.press(key).shows("y confirm").shows(title).press("y\r").stops_showing("Confirm").stops_showing("Working")
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.line().master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
        self
    }

    /// Fills the terminal's buffer, so that the program's next write blocks until the screen is looked at again.
    pub fn clog(&mut self) {
        let path = self.line().master.tty_name().unwrap();
        let flags = nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY;
        let mut tty = OpenOptions::new().write(true).custom_flags(flags).open(path).unwrap();
        wait_until("the terminal's buffer to stay full", || {
            std::iter::from_fn(|| tty.write(&[0; 256]).ok()).count() == 0
        });
    }

    /// Closes the terminal, as a dropped SSH connection does.
    pub fn hang_up(&mut self) {
        let Line { master, keyboard, output, reader } = self.line.take().unwrap();
        drop(output);
        // The clock's next tick wakes the reader, which then lets go of the terminal.
        reader.join().unwrap();
        drop((keyboard, master));
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill(Pid::from_raw(self.child.process_id().unwrap().try_into().unwrap()), signal).unwrap();
        self
    }

    /// Waits for a successful exit, without reading the terminal.
    #[track_caller]
    pub fn ends(&mut self) -> &mut Self {
        let status = crate::support::wait_for("the console to end", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}");
        self
    }

    #[track_caller]
    pub fn assert_restored(&mut self) {
        wait_until("the ordinary screen", || {
            let screen = self.screen();
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
        });
        let modes = format!("{:?}", self.line().master.get_termios().unwrap());
        assert_eq!(modes, self.modes_before);
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen was:\n{}", self.parser.screen().contents());
        }
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::SIGKILL).child.wait().ok();
        }
    }
}
