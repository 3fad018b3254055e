//! What an attempt is doing, and what its commands write, while it runs.
//!
//! Bytes are kept as they came, and masked only when someone is to see them. So a command may write any amount. Text is
//! never masked in pieces that could split a card number or a secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock, Mutex, Weak},
};

use regex::Regex;

use crate::model::{AttemptOutput, RecordId, Time, decode, locked, mask_cards, storable};

pub const KEPT_BYTES: usize = 64 << 10;
/// No card number, and no line of a secret, is longer.
const MARGIN: usize = 4 << 10;
/// Masking shortens text, so more is held than is kept.
const RAW_BYTES: usize = 2 * KEPT_BYTES;

/// Those of this process whose handlers have said what they are doing.
static LIVE: Mutex<Vec<Weak<Transcript>>> = Mutex::new(Vec::new());
/// Colours and cursor movements.
static STYLING: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").ok());

#[derive(Debug, Default)]
pub struct Transcript {
    pub record: Option<RecordId>,
    claim: i64,
    attempt: i64,
    pub started_at: Time,
    state: Mutex<Option<Box<TranscriptState>>>,
}

#[derive(Debug, Default)]
struct TranscriptState {
    doing: String,
    secrets: BTreeSet<String>,
    /// For each open pipe, what follows its last whole line.
    tails: BTreeMap<usize, Vec<u8>>,
    pipes_opened: usize,
    /// Not masked yet.
    raw: Vec<u8>,
    /// `raw` lacks its start.
    is_cut: bool,
    text: String,
    written: i64,
    has_news: bool,
    is_published: bool,
}

const DONE: &str = "done with ";

impl Transcript {
    pub fn new(record: RecordId, claim: i64, attempt: i64, started_at: Time) -> Self {
        Self { record: Some(record), claim, attempt, started_at, state: Mutex::default() }
    }

    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut TranscriptState) -> T) -> T {
        let mut state = locked(&self.state);
        if state.is_none() && self.record.is_some() {
            locked(&LIVE).push(Arc::downgrade(self));
        }
        let state = state.get_or_insert_default();
        state.has_news = true;
        change(state)
    }

    /// Names the process or the request that is under way.
    pub fn doing(self: &Arc<Self>, what: String) {
        self.change(|state| state.doing = what);
    }

    /// For a call that is over while its record goes on.
    pub fn end_doing(&self) {
        if let Some(state) =
            locked(&self.state).as_mut().filter(|state| !state.doing.is_empty() && !state.doing.starts_with(DONE))
        {
            state.doing.insert_str(0, DONE);
            state.has_news = true;
        }
    }

    /// For one stream of output, in which these are to be hidden.
    pub fn pipe(self: &Arc<Self>, secrets: &[String]) -> TranscriptPipe {
        let number = self.change(|state| {
            state.secrets.extend(secrets.iter().cloned());
            state.pipes_opened += 1;
            state.pipes_opened
        });
        TranscriptPipe { transcript: self.clone(), number }
    }

    /// Those of this process that have changed since they were last asked, and that began before this time.
    pub(in crate::engine) fn news(before: Time) -> Vec<(Arc<Self>, AttemptOutput)> {
        let mut live = locked(&LIVE);
        live.retain(|transcript| transcript.strong_count() > 0);
        let old = Vec::from_iter(live.iter().filter_map(Weak::upgrade).filter(|one| one.started_at <= before));
        drop(live);
        let news = |transcript: Arc<Self>| {
            let mut state = locked(&transcript.state);
            let output = transcript.output(state.as_mut().filter(|state| state.has_news)?);
            drop(state);
            Some((transcript, output))
        };
        old.into_iter().filter_map(news).collect()
    }

    /// Its news could not be stored.
    pub(in crate::engine) fn tell_again(self: &Arc<Self>) {
        self.change(|_| ());
    }

    /// What is to be kept with the attempt, if anything.
    pub(in crate::engine) fn ending(&self) -> Option<AttemptOutput> {
        let mut state = locked(&self.state);
        let state = state.as_mut().filter(|state| state.is_published || state.pipes_opened > 0)?;
        let was_published = state.is_published;
        Some(self.output(state)).filter(|output| was_published || output.written > 0)
    }

    fn output(&self, state: &mut TranscriptState) -> AttemptOutput {
        state.mask();
        (state.has_news, state.is_published) = (false, true);
        let Self { claim, attempt, started_at, .. } = *self;
        let doing = storable(&state.without_secrets(state.doing.clone()));
        AttemptOutput { claim, attempt, started_at, doing, written: state.written, text: state.text.clone() }
    }
}

impl TranscriptState {
    /// Moves the first bytes of a pipe's tail on.
    fn take(&mut self, pipe: usize, length: impl FnOnce(&[u8], &BTreeSet<String>) -> usize) {
        let Some(tail) = self.tails.get_mut(&pipe) else { return };
        let length = length(tail, &self.secrets);
        self.raw.extend(tail.drain(..length));
        if self.raw.len() > 2 * RAW_BYTES {
            let dropped = self.raw.len() - RAW_BYTES;
            self.raw.drain(..dropped);
            self.written += dropped as i64;
            self.is_cut = true;
        }
    }

    fn without_secrets(&self, text: String) -> String {
        // One secret may hold another, which sorts before it.
        self.secrets.iter().rev().fold(text, |text, secret| text.replace(secret, "****"))
    }

    fn mask(&mut self) {
        for pipe in Vec::from_iter(self.tails.keys().copied()) {
            self.take(pipe, safe_length);
        }
        let raw = std::mem::take(&mut self.raw);
        let text = decode(&raw, None).text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\\0");
        let text = STYLING.iter().fold(text, |text, styling| styling.replace_all(&text, "").into_owned());
        let text = self.without_secrets(text);
        let text = mask_cards(&text);
        self.written += text.len() as i64;
        if std::mem::take(&mut self.is_cut) {
            self.text = text[text.ceil_char_boundary(MARGIN.min(text.len()))..].into();
        } else {
            self.text += &text;
        }
        self.text.drain(..self.text.ceil_char_boundary(self.text.len().saturating_sub(KEPT_BYTES)));
    }
}

/// How much of an unfinished line cannot be the start of a card number, a secret or a character.
fn safe_length(tail: &[u8], secrets: &BTreeSet<String>) -> usize {
    let earliest = tail.len().saturating_sub(MARGIN);
    let mut end = tail.len();
    loop {
        let before = end;
        let word =
            tail[earliest..end].iter().rposition(u8::is_ascii_alphabetic).map_or(earliest, |at| earliest + at + 1);
        let is_doubtful = |byte: &u8| byte.is_ascii_digit() || !byte.is_ascii() || byte.is_ascii_control();
        end = tail[word..end].iter().position(is_doubtful).map_or(end, |at| word + at);
        let starts_secret = |at: &usize| {
            let start = &tail[*at..end];
            secrets.iter().any(|secret| secret.len() > start.len() && secret.as_bytes().starts_with(start))
        };
        end = (earliest..end).find(starts_secret).unwrap_or(end);
        if end == before {
            return end;
        }
    }
}

/// One stream of a command's output. Whole lines of several streams keep the order in which they came.
pub struct TranscriptPipe {
    transcript: Arc<Transcript>,
    number: usize,
}

impl TranscriptPipe {
    pub fn write(&self, bytes: &[u8]) {
        self.transcript.change(|state| {
            let tail = state.tails.entry(self.number).or_default();
            let lines = memchr::memrchr(b'\n', bytes).map(|at| tail.len() + at + 1);
            tail.extend_from_slice(bytes);
            match lines {
                Some(length) => state.take(self.number, |_, _| length),
                None if tail.len() > KEPT_BYTES => state.take(self.number, safe_length),
                None => {}
            }
        });
    }
}

impl Drop for TranscriptPipe {
    fn drop(&mut self) {
        self.transcript.change(|state| {
            if let Some(tail) = state.tails.get_mut(&self.number).filter(|tail| !tail.is_empty()) {
                tail.push(b'\n');
            }
            state.take(self.number, |tail, _| tail.len());
            state.tails.remove(&self.number);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_shows_wherever_the_output_is_split_and_looked_at() {
        let text = "é card 4111 1111 1111 1111, key s3cr3t-pa55 and 5555555555554444\n\x1b[31mnext\x1b[0m";
        for size in 1..text.len() {
            let transcript = Arc::new(Transcript::default());
            let pipe = transcript.pipe(&["s3cr3t-pa55".into()]);
            for piece in text.as_bytes().chunks(size) {
                pipe.write(piece);
                transcript.ending();
            }
            drop(pipe);
            let expected = mask_cards("é card 4111 1111 1111 1111, key **** and 5555555555554444\nnext");
            assert_eq!(transcript.ending().unwrap().text.trim_end(), expected, "in pieces of {size}");
        }
    }

    #[test]
    fn the_end_of_long_output_is_kept_and_no_card_is_cut_in_two() {
        for separator in ["\n", ", x "] {
            let transcript = Arc::new(Transcript::default());
            let pipe = transcript.pipe(&[]);
            let text = format!("a line with 4111111111111111 in it{separator}").repeat(30_000) + "the end";
            text.as_bytes().chunks(4099).for_each(|piece| pipe.write(piece));
            drop(pipe);
            let output = transcript.ending().unwrap();
            assert_eq!(output.text.len(), KEPT_BYTES);
            assert!(output.is_cut() && output.text.ends_with("the end\n") && !output.text.contains("11111"));
        }
    }
}
