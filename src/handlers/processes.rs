//! Finding and signalling all the processes of one command.

use std::{
    fs,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, getpgid},
};

/// The variable that a command hands down. On Linux it gives away a child that has left the process group.
pub const MARK: &str = "BATCHQ_COMMAND_ID";

#[derive(Clone, Copy)]
pub struct Processes {
    pub mark: u64,
    /// `None` until the command has started.
    pub group: Option<Pid>,
}

impl Processes {
    pub fn unstarted() -> Self {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| rand::random::<u64>().into());
        Self { mark: NEXT.fetch_add(1, Relaxed), group: None }
    }

    /// Says whether there were any. `None` only looks.
    pub fn signal(self, signal: Option<Signal>) -> bool {
        let has_group = self.group.is_some_and(|group| killpg(group, signal).is_ok());
        if has_group && signal.is_none() {
            return true;
        }
        let strays = self.marked().filter(|process| getpgid(Some(*process)).ok() != self.group);
        strays.filter(|process| kill(*process, signal).is_ok()).count() > 0 || has_group
    }

    fn marked(self) -> impl Iterator<Item = Pid> {
        let mark = format!("{MARK}={}", self.mark);
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
            let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let variables = fs::read(entry.path().join("environ")).ok()?;
            variables.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes()).then_some(process)
        })
    }
}
