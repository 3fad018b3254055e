//! A command's process and its children: talking to them, and ending them.

use std::{
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use nix::{sys::signal::Signal, unistd::Pid};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{overflow::Overflow, processes::MARK, protocol::MAX_ANSWER_BYTES, watchdog::Lease};
use crate::engine::{Transcript, TranscriptPipe, Work};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// How long after a time-out the watchdog leaves the node to end a command gently.
const HEAD_START: Duration = Duration::from_millis(500);
/// Whole lines that end further back than this are dropped.
const KEPT_BYTES: usize = 64 * 1024;
/// How long the pipes are read after the exit. A process left in the background may hold them open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Each command has a task of its own, which outlives a worker that is dropped, to end the command gently.
static RUNNING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Returns when the commands of dropped workers have ended.
pub async fn commands_ended() {
    RUNNING.close();
    RUNNING.wait().await;
}

#[derive(Clone, Copy)]
pub struct CommandLimits {
    pub timeout: Duration,
    pub node_timeout: Duration,
}

impl CommandLimits {
    /// A frozen node's command must be gone before another node takes its record, which is a heartbeat short of
    /// `node_timeout` at the soonest.
    fn lease_term(self, elapsed: Duration) -> Duration {
        self.timeout.saturating_sub(elapsed).saturating_add(HEAD_START).min(self.node_timeout * 4 / 5)
    }
}

pub struct ProcessExit {
    /// `None` if it was ended at its time-out.
    pub status: Option<ExitStatus>,
    pub output: Tail,
    pub errors: Tail,
}

/// The end of what a pipe gave.
#[derive(Default)]
pub struct Tail {
    /// What comes before `bytes`, where a line is long.
    start: Overflow,
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// Its first line lacks its start.
    pub starts_midway: bool,
}

/// Who follows a command as it runs.
pub struct Audience<'a> {
    pub transcript: Arc<Transcript>,
    /// The command, as it may be shown.
    pub title: &'a str,
    pub secrets: &'a [String],
}

pub async fn run(
    mut command: Command,
    input: String,
    limits: CommandLimits,
    Audience { transcript, title, secrets }: Audience<'_>,
    lives: TaskTrackerToken,
) -> std::io::Result<ProcessExit> {
    let mut lease = Lease::take(limits.lease_term(Duration::ZERO))?;
    command.env(MARK, lease.0.mark.to_string()).process_group(0);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    lease.0.group = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
    lease.renew(limits.lease_term(Duration::ZERO)).ok();
    transcript.doing(format!("process {}: {title}", child.id().unwrap_or_default()));
    let copies = [transcript.pipe(secrets), transcript.pipe(secrets)];
    let (mut answer, answered) = oneshot::channel();
    RUNNING.spawn(async move {
        let ending = converse(child, input, copies, lease, limits, answer.closed()).await;
        drop(lives);
        answer.send(ending).ok();
    });
    answered.await.map_err(std::io::Error::other)?
}

async fn converse(
    mut child: Child,
    input: String,
    [output_copy, errors_copy]: [TranscriptPipe; 2],
    lease: Lease,
    limits: CommandLimits,
    unwanted: impl Future<Output = ()>,
) -> std::io::Result<ProcessExit> {
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let mut output = Tail::default();
    let mut errors = Tail::default();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A command need not read its input.
            stdin.write_all(input.as_bytes()).await.ok();
        }
    };
    let status = {
        // The pipes stay open while it ends, or its last words would kill it.
        let mut pipes =
            pin!(async { tokio::join!(feed, output.follow(stdout, output_copy), errors.follow(stderr, errors_copy)) });
        let mut exit = pin!(supervise(&mut child, lease, limits, unwanted));
        tokio::select! {
            _ = &mut pipes => exit.await,
            status = &mut exit => {
                timeout(LAST_OUTPUT, pipes).await.ok();
                status
            }
        }
    };
    Ok(ProcessExit { status: status?, output, errors })
}

/// Gives `None` if the command had to be ended.
async fn supervise(
    child: &mut Child,
    lease: Lease,
    limits: CommandLimits,
    unwanted: impl Future<Output = ()>,
) -> std::io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    let renew = async {
        loop {
            sleep(limits.node_timeout / 10).await;
            lease.renew(limits.lease_term(started.elapsed())).ok();
        }
    };
    tokio::select! {
        biased;
        status = child.wait() => {
            // The watchdog may have ended it while this node was frozen.
            return status.map(|status| (status.code().is_some() || started.elapsed() < limits.timeout).then_some(status));
        }
        _ = timeout(limits.timeout, unwanted) => {}
        () = renew => {}
    }
    end(child, &lease).await.map(|()| None)
}

async fn end(leader: &mut Child, lease: &Lease) -> std::io::Result<()> {
    lease.renew(GRACE + HEAD_START).ok();
    lease.0.signal(Some(Signal::SIGTERM));
    let all_gone = async {
        leader.wait().await.ok();
        while lease.0.signal(None) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(GRACE, all_gone).await.is_err() {
        lease.0.signal(Some(Signal::SIGKILL));
    }
    leader.wait().await.map(drop)
}

impl Tail {
    async fn follow(&mut self, pipe: Option<impl AsyncRead + Unpin>, copy: TranscriptPipe) {
        let Some(mut pipe) = pipe else { return };
        while let Ok(read @ 1..) = pipe.read_buf(&mut self.bytes).await {
            copy.write(&self.bytes[self.bytes.len() - read..]);
            if self.bytes.len() > 2 * KEPT_BYTES {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        let old = self.bytes.trim_ascii_end().len().saturating_sub(KEPT_BYTES);
        let line_start = self.bytes[..old].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        if line_start > 0 {
            self.start = Overflow::default();
            (self.is_cut, self.starts_midway) = (true, false);
        }
        let moved = self.bytes.len() - KEPT_BYTES;
        if self.start.push(&self.bytes[line_start..moved]).is_err() || self.start.length > MAX_ANSWER_BYTES {
            self.start = Overflow::default();
            (self.is_cut, self.starts_midway) = (true, true);
        }
        self.bytes.drain(..moved);
    }

    /// Waits until the node has the memory for it.
    pub async fn take_all(&mut self, work: &Work) -> std::io::Result<Vec<u8>> {
        std::mem::take(&mut self.start).read(std::mem::take(&mut self.bytes), work).await
    }
}
