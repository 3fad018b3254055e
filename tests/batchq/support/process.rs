//! A child process that never outlives its test, and shows what it said if the test fails.

use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::wait_for;

pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Output {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let name = format!("{:?}", command.get_args().collect::<Vec<_>>());
        Self { name, child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// The most memory it has held so far. Only Linux tells. An unoptimised build's code counts as a release's would.
    pub fn peak_memory_mib(&self) -> Option<u64> {
        const RELEASE_CODE_MIB: u64 = 20;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let mib = |name: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(name))?.trim_end_matches("kB");
            Some(kib.trim().parse::<u64>().unwrap() / 1024)
        };
        let excess = if cfg!(debug_assertions) { mib("RssFile:")?.saturating_sub(RELEASE_CODE_MIB) } else { 0 };
        Some(mib("VmHWM:")? - excess)
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended", self.name);
        kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
        // On a busy machine its threads go on for a moment, and may take a lock that the test lets go.
        if signal == Signal::SIGSTOP {
            wait_for("it to stop", || self.is_stopped().then_some(()));
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id())).into_iter().flatten().flatten();
        let mut states = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
        states.all(|status| status.contains("State:\tT"))
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.signal(Signal::SIGKILL);
        self.wait()
    }

    /// Asks it to stop, as a service manager would.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let status = wait_for(&format!("{} to end", self.name), || self.status());
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<_> = stderr.lines().collect();
            eprintln!("--- {} ended with:\n{}", self.name, lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}
