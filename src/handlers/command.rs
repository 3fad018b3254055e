//! The `command` handler: a program, run without a shell.

use std::{
    cell::LazyCell,
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use anyhow::Result;
use async_trait::async_trait;
use humantime::format_duration;
use nix::unistd::{AccessFlags, access};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    HandlerInput, JudgedAnswer, Setting,
    family::{self, Audience, CommandLimits, Tail},
    kind::HandlerImpl,
    protocol::{envelope, is_verdict, judged, may_parse, parsed, unreadable, verdict, without},
    stub,
};
use crate::{
    config::{CommandConfig, Config},
    engine::{Failure, Work},
    model::{DecodeError, Decoded, decode, mask_cards},
    rules::Shape,
    sandbox,
};

/// All that a command inherits. Whatever else batchq was started with may be a secret.
const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"];
const SHOWN_ERROR_BYTES: usize = 2000;

/// A shorter value is a setting, and would be found everywhere.
const MIN_SECRET_BYTES: usize = 6;

#[async_trait]
impl HandlerImpl for CommandConfig {
    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let found = ResolvedCommand::find(&self.words, setting)?;
        let unset =
            setting.settings.iter().flat_map(|group| &group.pass_env).filter(|name| env::var_os(name).is_none());
        let warnings: String = unset.map(|name| format!("warning: {name} of pass_env is not set. ")).collect();
        let remark = format!("{warnings}runs {}, at least once for each record", found.file.display());
        Ok((remark, Shape::UNKNOWN))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        let command = [self.words.clone(), self.arguments(setting, input)?].concat();
        Ok(json!({ "command": command, "input": parsed(&envelope(input, Some(input.attempt))?) }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let Some(&input) = all.first() else { return Ok(Vec::new()) };
        if let Some(reply) = setting.ask_stub(input, || self.show(setting, input))? {
            let text = stub::written(&reply);
            reply.into_result().map_err(Failure::from)?;
            return Ok(vec![setting.judge(input, JudgedAnswer::new(verdict(&text)?, result(&text)))]);
        }
        let found = ResolvedCommand::find(&self.words, setting)?;
        let mut output = found.run(&self.title, self.arguments(setting, input)?, input, work).await?;
        let bytes = output.take_all(work).await.map_err(|error| unreadable(format_args!("was lost ({error})")))?;
        let Decoded { text, error } = decode(&bytes, None);
        let start = answer_start(&text, &output).ok_or_else(|| unreadable("is too long to be kept whole"))?;
        let text = without(&found.passed_on, text[start..].trim_end());
        let outcome = verdict(&text)?;
        let result = if may_parse(&text, &outcome, setting.needs_result)? { result(&text) } else { text.into() };
        // Its other lines are a log, which nothing reads.
        let is_read = |error: &DecodeError| matches!(error, DecodeError::Malformed { last, .. } if *last >= start);
        let error = error.filter(|error| !result.is_null() && is_read(error));
        Ok(vec![judged(setting, input, JudgedAnswer::new(outcome, result), error)])
    }
}

impl CommandConfig {
    fn arguments(&self, setting: Setting, input: HandlerInput) -> Result<Vec<String>, Failure> {
        let scope = LazyCell::new(|| setting.scope(input));
        Ok(self.args.iter().map(|argument| argument.text(&scope)).collect::<Result<_, _>>()?)
    }
}

struct ResolvedCommand<'a> {
    file: PathBuf,
    arguments: &'a [String],
    config: &'a Config,
    environment: BTreeMap<&'a str, OsString>,
    /// The values of `pass_env`, which are taken out of its answer too.
    passed_on: Vec<String>,
    /// All that is hidden in its output and its errors.
    secrets: Vec<String>,
}

impl<'a> ResolvedCommand<'a> {
    fn find(words: &'a [String], Setting { groups, settings: group, .. }: Setting<'a>) -> Result<Self, Failure> {
        let config = groups.config();
        let passed = group.into_iter().flat_map(|group| &group.pass_env).map(String::as_str);
        let is_long = |value: &String| value.len() >= MIN_SECRET_BYTES;
        let passed_on = Vec::from_iter(passed.clone().filter_map(|name| env::var(name).ok()).filter(is_long));
        let own = group.into_iter().flat_map(|group| group.secrets(&config.folder)).filter(is_long);
        let secrets = passed_on.iter().cloned().chain(own).collect();
        let inherited = passed.chain(INHERITED).filter_map(|name| Some((name, env::var_os(name)?)));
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
        Ok(Self { file, arguments, config, environment, passed_on, secrets })
    }

    /// Each line of each secret, also as JSON has it. Output is masked line by line.
    fn spellings(&self) -> Vec<String> {
        let in_json =
            self.secrets.iter().map(|secret| Value::from(secret.as_str()).to_string().trim_matches('"').into());
        let lines = self.secrets.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= MIN_SECRET_BYTES);
        lines.map(String::from).chain(in_json).collect()
    }

    /// Its standard output, if it succeeds.
    async fn run(
        &self,
        title: &str,
        more: Vec<String>,
        input: HandlerInput<'_>,
        work: &mut Work,
    ) -> Result<Tail, Failure> {
        let limits = CommandLimits { timeout: work.timeout(), node_timeout: self.config.node_timeout };
        sandbox::forbid(|| format!("run {title}")).map_err(|error| Failure::new("command-failed", error))?;
        let mut command = Command::new(&self.file);
        command.args(self.arguments).args(more).current_dir(&self.config.folder).env_clear().envs(&self.environment);
        let audience = Audience { transcript: work.transcript(input.id), title, secrets: &self.spellings() };
        let envelope = envelope(input, Some(input.attempt))?;
        let ending = family::run(command, envelope, limits, audience, work.stragglers.token()).await;
        let ending = ending.map_err(|error| {
            Failure::on_the_way("command-failed", format!("cannot run {}: {error}", self.file.display()))
        })?;
        let (cause, what) = match ending.status {
            Some(status) if status.success() => return Ok(ending.output),
            Some(status) => ("command-failed", status.to_string()),
            None => ("command-timeout", format!("ended after {}", format_duration(limits.timeout))),
        };
        // Masked before it is cut, since half a card number would not be recognised.
        let errors = without(&self.secrets, &decode(&ending.errors.bytes, None).text);
        let errors = mask_cards(errors.trim());
        let end = &errors[errors.ceil_char_boundary(errors.len().saturating_sub(SHOWN_ERROR_BYTES))..];
        Err(Failure::new(cause, if end.is_empty() { what } else { format!("{what}: {end}") }))
    }
}

/// Where the last line starts or, if that closes JSON of several lines, the JSON. `None` if its start was not kept.
fn answer_start(text: &str, output: &Tail) -> Option<usize> {
    let text = text.trim_end();
    let line_starts = || text.rmatch_indices('\n').map(|(at, _)| at + 1).chain([0]);
    let last = line_starts().next().unwrap_or(0);
    let opener = if text.ends_with(']') { '[' } else { '{' };
    let is_json = |at: usize| serde_json::from_str::<IgnoredAny>(&text[at..]).is_ok();
    match line_starts().find(|at| text[*at..].starts_with(opener)) {
        _ if last == 0 && output.starts_midway => None,
        Some(opening) if &text[last..] == "}" || is_json(opening) => Some(opening),
        None if &text[last..] == "}" && output.is_cut => None,
        _ => Some(last),
    }
}

/// The answer's `result` if it has one, and otherwise all but its verdict. A line that is not JSON is the end of a log.
fn result(answer: &str) -> Value {
    let mut fields = match serde_json::from_str(answer) {
        Ok(Value::Object(fields)) => fields,
        other => return other.unwrap_or_default(),
    };
    if let Some(result) = fields.shift_remove("result") {
        return result;
    }
    let is_status = |name: &str| name.eq_ignore_ascii_case("status");
    if !fields.iter().any(|(name, value)| is_status(name) && value.as_str().is_some_and(is_verdict)) {
        return fields.into();
    }
    fields.retain(|name, _| !is_status(name) && !name.eq_ignore_ascii_case("note"));
    if fields.is_empty() { Value::Null } else { fields.into() }
}
