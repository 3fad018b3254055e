//! The `command` handler: a program, run without a shell.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use humantime::format_duration;
use nix::unistd::{AccessFlags, access};
use tokio::process::Command;

use super::{
    family::{self, Tail},
    kind::{Group, Kind},
    protocol::{envelope, unreadable, verdict},
};
use crate::{
    config::{AccessGroup, Config},
    engine::{Claimed, Failure, Outcome, Work},
    model::mask_cards,
};

/// All that a command inherits. Whatever else batchq was started with may be a secret.
const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"];
const SHOWN_ERROR_BYTES: usize = 2000;

pub struct Program(pub Vec<String>);

#[async_trait]
impl Kind for Program {
    async fn check(&self, group: Group<'_>) -> Result<String> {
        let found = Found::find(&self.0, group.all.config(), group.settings)?;
        Ok(format!("runs {}, at least once for each record", found.file.display()))
    }

    async fn run(&self, group: Group<'_>, work: &mut Work, first: &Claimed, _: &[Claimed]) -> Result<Vec<Outcome>> {
        Ok(vec![Found::find(&self.0, group.all.config(), group.settings)?.run(first, work.timeout()).await?])
    }
}

struct Found<'a> {
    file: PathBuf,
    arguments: &'a [String],
    folder: &'a Path,
    environment: BTreeMap<&'a str, OsString>,
}

impl<'a> Found<'a> {
    fn find(words: &'a [String], config: &'a Config, group: Option<&'a AccessGroup>) -> Result<Self, Failure> {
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

    async fn run(&self, record: &Claimed, limit: Duration) -> Result<Outcome> {
        let mut command = Command::new(&self.file);
        command.args(self.arguments).current_dir(self.folder).env_clear().envs(&self.environment);
        let ending = match family::run(command, envelope(record)?, limit).await {
            Ok(ending) => ending,
            Err(error) => {
                let error = format!("cannot run {}: {error}", self.file.display());
                return Ok(Outcome::Failed(Failure::on_the_way("command-failed", error)));
            }
        };
        let (cause, what) = match ending.status {
            Some(status) if status.success() => {
                return Ok(answer(&ending.output).map_or_else(|| unreadable("is too long to be kept whole"), verdict));
            }
            Some(status) => ("command-failed", status.to_string()),
            None => ("command-timeout", format!("ended after {}", format_duration(limit))),
        };
        // Masked before it is cut, since half a card number would not be recognised.
        let errors = String::from_utf8_lossy(&ending.errors.bytes);
        let errors = mask_cards(errors.trim());
        let end = &errors[errors.ceil_char_boundary(errors.len().saturating_sub(SHOWN_ERROR_BYTES))..];
        Ok(Outcome::Failed(Failure::new(cause, if end.is_empty() { what } else { format!("{what}: {end}") })))
    }
}

/// The last line or, where that closes an indented object, the whole object. `None` if its start was not kept.
fn answer(output: &Tail) -> Option<&[u8]> {
    let text = output.bytes.trim_ascii_end();
    let line_starts = || (0..text.len()).rev().filter(|at| *at == 0 || text[at - 1] == b'\n');
    let last = line_starts().next().unwrap_or(0);
    match line_starts().find(|at| text[*at] == b'{') {
        _ if last == 0 && output.starts_midway => None,
        Some(opening) if &text[last..] == b"}" => Some(&text[opening..]),
        None if &text[last..] == b"}" && output.is_cut => None,
        _ => Some(&text[last..]),
    }
}
