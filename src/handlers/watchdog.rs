//! One small process beside a node, which kills the node's commands when the node is dead or frozen.
//!
//! Each command has a lease, which the node renews down a pipe. The pipe closes however the node ends.

use std::{
    collections::HashMap,
    env,
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::signal::{SigSet, Signal},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::processes::{MARK, Processes};
use crate::model::locked;

/// It lacks "batchq", so that whoever kills every batchq by name leaves this one to clear up.
const NAME: &str = "bq-watchdog";
const ARGUMENT: &str = "--watch-commands";
/// A process that is just being started shows no mark yet, so the killing is repeated after this.
const SECOND_LOOK: Duration = Duration::from_millis(50);

/// It is started with the first command.
static WATCHDOG: Mutex<Option<Watchdog>> = Mutex::new(None);

/// A renewal says everything, so that a watchdog which replaces a lost one learns it all.
#[derive(Serialize, Deserialize)]
enum WatchdogMessage {
    Renew { mark: u64, group: Option<i32>, term: Duration },
    Release { mark: u64 },
}

/// Taken before the command starts, so that there is no moment at which it is unwatched.
pub struct Lease(pub Processes);

impl Lease {
    pub fn take(term: Duration) -> io::Result<Self> {
        let lease = Self(Processes::unstarted());
        lease.renew(term)?;
        Ok(lease)
    }

    /// The processes are killed after `term`, unless the lease is renewed again or dropped.
    pub fn renew(&self, term: Duration) -> io::Result<()> {
        send(&WatchdogMessage::Renew { mark: self.0.mark, group: self.0.group.map(Pid::as_raw), term })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        send(&WatchdogMessage::Release { mark: self.0.mark }).ok();
    }
}

fn send(message: &WatchdogMessage) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    let mut current = locked(&WATCHDOG);
    if current.as_mut().is_some_and(|watchdog| watchdog.pipe.write_all(line.as_bytes()).is_ok()) {
        return Ok(());
    }
    current.insert(Watchdog::start()?).pipe.write_all(line.as_bytes())
}

struct Watchdog {
    process: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        // The link still leads to this program after an upgrade has replaced its file.
        let program = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let (input, pipe) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut command = Command::new(program.map_or_else(env::current_exe, Ok)?);
        command.arg0(NAME).arg(ARGUMENT).env_remove(MARK).current_dir("/").process_group(0);
        let process = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, pipe })
    }
}

/// One that is replaced must not take the closing of its pipe for the node's death.
impl Drop for Watchdog {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

pub fn is_this_process() -> bool {
    env::args_os().eq([NAME, ARGUMENT])
}

/// The watchdog's whole life.
pub fn run() {
    // A service manager signals every process of a node, and this one must outlast the others.
    SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]).thread_block().ok();
    #[cfg(target_os = "linux")]
    if let Ok(name) = std::ffi::CString::new(NAME) {
        nix::sys::prctl::set_name(&name).ok();
    }
    let (sender, messages) = mpsc::channel::<WatchdogMessage>();
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok()).try_for_each(|message| sender.send(message)).ok();
    });
    let mut leases = HashMap::<u64, (Processes, Instant)>::new();
    loop {
        let next_end = leases.values().map(|(_, end)| end.saturating_duration_since(Instant::now())).min();
        match messages.recv_timeout(next_end.unwrap_or(Duration::MAX)) {
            Ok(WatchdogMessage::Renew { mark, group, term }) => {
                leases.insert(mark, (Processes { mark, group: group.map(Pid::from_raw) }, Instant::now() + term));
            }
            Ok(WatchdogMessage::Release { mark }) => {
                leases.remove(&mark);
            }
            Err(RecvTimeoutError::Timeout) => {
                kill(leases.extract_if(|_, (_, end)| *end <= Instant::now()).map(|(_, (all, _))| all).collect());
            }
            Err(RecvTimeoutError::Disconnected) => return kill(leases.into_values().map(|(all, _)| all).collect()),
        }
    }
}

fn kill(commands: Vec<Processes>) {
    for pause in [SECOND_LOOK, Duration::ZERO] {
        for processes in &commands {
            processes.signal(Some(Signal::SIGKILL));
        }
        thread::sleep(pause);
    }
}
