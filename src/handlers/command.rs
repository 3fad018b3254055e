//! The `command` handler: a program, run without a shell.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Result;
use humantime::format_duration;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{AccessFlags, Pid, access},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    time::timeout,
};

use super::protocol::{envelope, verdict};
use crate::{
    config::{AccessGroup, Config},
    engine::{Claimed, Failure, Outcome},
    model::mask_cards,
};

/// All that a command inherits. Whatever else batchq was started with may be a secret.
const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"];
const KEPT_OUTPUT_BYTES: usize = 64 * 1024;
const SHOWN_ERROR_BYTES: usize = 2000;
/// How long the pipes are read after the exit. A process left in the background may hold them open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

pub struct Program<'a> {
    pub file: PathBuf,
    arguments: &'a [String],
    folder: &'a Path,
    environment: BTreeMap<&'a str, OsString>,
}

impl<'a> Program<'a> {
    pub fn find(words: &'a [String], config: &'a Config, group: Option<&'a AccessGroup>) -> Result<Self, Failure> {
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        let given = group.into_iter().flat_map(|group| &group.env).map(|(name, value)| (name.as_str(), value.into()));
        let environment: BTreeMap<_, _> = inherited.chain(given).collect();
        let (name, arguments) = words.split_first().map_or(("", words), |(name, rest)| (name.as_str(), rest));
        let (folders, place) = if name.contains('/') {
            (OsStr::new(""), format!("from {}", config.folder.display()))
        } else {
            (environment.get("PATH").map(OsString::as_os_str).unwrap_or_default(), "on the PATH".into())
        };
        let mut files = env::split_paths(folders).map(|folder| config.path(&folder.join(name)));
        let file = files.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok()).ok_or_else(|| {
            let advice = "check its path, and that it is executable";
            Failure::new("command-not-found", format!("the program {name} is not found {place}; {advice}"))
        })?;
        Ok(Self { file, arguments, folder: &config.folder, environment })
    }

    pub async fn run(&self, record: &Claimed, limit: Duration) -> Result<Outcome> {
        let input = envelope(record)?;
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let run = async { self.start()?.converse(&input, &mut output, &mut errors).await };
        let (cause, what) = match timeout(limit, run).await {
            Ok(Ok(status)) if status.success() => {
                return Ok(verdict(output.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default()));
            }
            Ok(Ok(status)) => ("command-failed", status.to_string()),
            Ok(Err(error)) => ("command-failed", format!("cannot run {}: {error}", self.file.display())),
            Err(_) => ("command-timeout", format!("ended after {}", format_duration(limit))),
        };
        // Masked before it is cut, since half a card number would not be recognised.
        let errors = String::from_utf8_lossy(&errors);
        let errors = mask_cards(errors.trim());
        let end = &errors[errors.ceil_char_boundary(errors.len().saturating_sub(SHOWN_ERROR_BYTES))..];
        Ok(Outcome::Failed(Failure::new(cause, if end.is_empty() { what } else { format!("{what}: {end}") })))
    }

    fn start(&self) -> std::io::Result<Family> {
        let mut command = Command::new(&self.file);
        command.args(self.arguments).current_dir(self.folder).env_clear().envs(&self.environment).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map(Family)
    }
}

/// A process and its children, which are ended together if it is dropped before its exit.
struct Family(Child);

impl Family {
    async fn converse(
        mut self,
        input: &str,
        output: &mut Vec<u8>,
        errors: &mut Vec<u8>,
    ) -> std::io::Result<ExitStatus> {
        let (stdin, stdout, stderr) = (self.0.stdin.take(), self.0.stdout.take(), self.0.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its input.
                stdin.write_all(input.as_bytes()).await.ok();
            }
        };
        let mut pipes = pin!(async { tokio::join!(feed, keep_end(stdout, output), keep_end(stderr, errors)) });
        tokio::select! {
            _ = &mut pipes => self.0.wait().await,
            status = self.0.wait() => {
                timeout(LAST_OUTPUT, pipes).await.ok();
                status
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| id.try_into().ok()) {
            killpg(Pid::from_raw(leader), Signal::SIGKILL).ok();
        }
    }
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while let Ok(1..) = pipe.read_buf(kept).await {
        if kept.len() >= 2 * KEPT_OUTPUT_BYTES {
            kept.drain(..kept.len() - KEPT_OUTPUT_BYTES);
        }
    }
}
