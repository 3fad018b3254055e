//! Card numbers as they are stored: `<sealed KEY LAST-FOUR CIPHERTEXT>`, in the place of each.
//!
//! [`Tx`](super::Tx) seals every text that it binds to a statement on our tables, and opens every text that it reads
//! from them. So nothing above it sees a seal, or can forget one.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use memchr::memmem::Finder;
use regex::{Captures, Regex};

use super::{KeyFile, Result, StoreError};
use crate::model::{KeyId, card_numbers, first_card};

pub(super) const MARK: &str = "<sealed ";
/// How text that happens to have the mark is stored.
const ESCAPED_MARK: &str = "<sealed >";
/// Put this before a digest of what may be a card number, and it is sealed as one is. The digest is 16 bytes in base64.
pub const SECRET: &str = "secret#";
/// A rotation goes over to the new key by the numbers' last two digits.
pub(super) const ENDINGS: u32 = 100;

static MARKS: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
static SECRETS: LazyLock<Finder> = LazyLock::new(|| Finder::new(SECRET));

tokio::task_local! {
    static IS_WATCHING: bool;
}

/// Runs work that only looks. Without the key it reads card numbers masked, where any other work is refused.
pub async fn watching<T>(work: impl Future<Output = T>) -> T {
    IS_WATCHING.scope(true, work).await
}

/// Undoes [`watching`], for work that acts on what it reads.
pub async fn acting<T>(work: impl Future<Output = T>) -> T {
    IS_WATCHING.scope(false, work).await
}

pub(super) fn is_watching() -> bool {
    IS_WATCHING.try_with(|is_watching| *is_watching).unwrap_or(false)
}

/// The parts of the text that are to be sealed, in order.
pub(super) fn secrets(text: &str) -> Vec<Range<usize>> {
    const DIGEST_LENGTH: usize = 22;
    let mut found = card_numbers(text);
    if text.len() < SECRET.len() + DIGEST_LENGTH {
        return found;
    }
    let is_digest = |digest: &str| digest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    let digests = SECRETS.find_iter(text.as_bytes()).map(|at| at + SECRET.len()..at + SECRET.len() + DIGEST_LENGTH);
    found.extend(digests.filter(|digest| text.get(digest.clone()).is_some_and(is_digest)));
    found.sort_by_key(|secret| secret.start);
    found.dedup_by(|next, first| {
        let overlaps = next.start < first.end;
        first.end = if overlaps { first.end.max(next.end) } else { first.end };
        overlaps
    });
    found
}

pub(super) fn has_mark(text: &str) -> bool {
    text.len() >= MARK.len() && MARKS.find(text.as_bytes()).is_some()
}

pub(super) fn escaped(text: &str) -> Cow<'_, str> {
    if has_mark(text) { text.replace(MARK, ESCAPED_MARK).into() } else { text.into() }
}

/// The keys that a database seals with now, which is none before its first node or card number.
#[derive(Clone)]
pub struct Sealer {
    pub(super) file: Arc<KeyFile>,
    /// The current one first.
    pub(super) keys: Vec<KeyId>,
    /// The numbers whose last two digits are below this have the current key, and the rest the one before.
    pub(super) boundary: u32,
}

impl Sealer {
    pub fn seal<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        self.seal_at(text, &secrets(text))
    }

    pub(super) fn seal_at<'a>(&self, text: &'a str, secrets: &[Range<usize>]) -> Result<Cow<'a, str>> {
        if secrets.is_empty() {
            return Ok(escaped(text));
        }
        let mut sealed = String::with_capacity(text.len() + 64 * secrets.len());
        let mut copied = 0;
        for secret in secrets {
            sealed.push_str(&escaped(&text[copied..secret.start]));
            self.seal_number(&text[secret.clone()], &mut sealed)?;
            copied = secret.end;
        }
        Ok((sealed + &escaped(&text[copied..])).into())
    }

    fn seal_number(&self, number: &str, sealed: &mut String) -> Result<()> {
        let mut last_four = [b'0'; 4];
        last_four
            .iter_mut()
            .rev()
            .zip(first_card(number).bytes().rev().filter(u8::is_ascii_digit))
            .for_each(|(to, digit)| *to = digit);
        let ending = u32::from((last_four[2] - b'0') * 10 + last_four[3] - b'0');
        let Some(id) = self.keys.get(usize::from(ending >= self.boundary)) else {
            // Only a reader has no key, and what it looks for cannot be there.
            sealed.push_str(number);
            return Ok(());
        };
        let encrypted = self.file.key(id.as_str())?.encrypt(number);
        let encrypted = encrypted.ok_or_else(|| StoreError::Refused("a card number cannot be sealed".into()))?;
        sealed.extend([MARK, id.as_str(), " "]);
        sealed.extend(last_four.map(char::from));
        sealed.push(' ');
        BASE64_STANDARD_NO_PAD.encode_string(encrypted, sealed);
        sealed.push('>');
        Ok(())
    }
}

/// A sealed number in stored text.
pub(super) struct Seal<'a> {
    pub key: &'a str,
    last_four: &'a str,
    ciphertext: &'a str,
}

impl<'a> Seal<'a> {
    /// Reads one from just after its mark, and gives the text that follows it.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (inside, rest) = text.split_at(text.find(['>', '<'])?);
        let (key, inside) = inside.split_once(' ').filter(|(key, _)| key.len() == 6)?;
        let (last_four, ciphertext) = inside.split_once(' ').filter(|(last_four, _)| last_four.len() == 4)?;
        Some((Self { key, last_four, ciphertext }, rest.strip_prefix('>')?))
    }

    pub fn open(&self, file: &KeyFile) -> Result<String> {
        let key = file.key(self.key)?;
        let number = BASE64_STANDARD_NO_PAD.decode(self.ciphertext).ok().and_then(|encrypted| key.decrypt(&encrypted));
        number.ok_or_else(|| StoreError::Unexpected("a sealed card number that has been altered".into()))
    }
}

/// The text without its escapes, and with what `replace` gives for each seal.
pub(super) fn replace_seals(text: &str, mut replace: impl FnMut(Seal) -> Result<String>) -> Result<String> {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = MARKS.find(rest.as_bytes()) {
        let after = &rest[at + MARK.len()..];
        plain.push_str(&rest[..at]);
        rest = if let Some((seal, after)) = Seal::parse(after) {
            plain.push_str(&replace(seal)?);
            after
        } else {
            plain.push_str(MARK);
            after.strip_prefix('>').unwrap_or(after)
        };
    }
    Ok(plain + rest)
}

/// Opens stored text.
#[derive(Clone)]
pub struct Unsealer {
    pub(super) file: Arc<KeyFile>,
    /// It masks what it has no key for.
    pub(super) is_lenient: bool,
}

impl Unsealer {
    pub fn open(&self, text: String) -> Result<String> {
        if !has_mark(&text) {
            return Ok(text);
        }
        match replace_seals(&text, |seal| seal.open(&self.file)) {
            Err(_) if self.is_lenient => masked(&text),
            opened => opened,
        }
    }
}

/// In JSON, a number that is masked becomes a string.
fn masked(text: &str) -> Result<String> {
    static STRING_OR_MASKED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|([-0-9.]*\*[-+*0-9.eE]*)"#).ok());
    let masked = replace_seals(text, |seal| Ok(format!("****{}", seal.last_four)))?;
    let Some(pattern) = STRING_OR_MASKED.as_ref().filter(|_| masked.starts_with(['{', '['])) else { return Ok(masked) };
    let quoted = |found: &Captures| if found.get(1).is_some() { format!("\"{}\"", &found[0]) } else { found[0].into() };
    Ok(pattern.replace_all(&masked, quoted).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_exactly_and_is_stored_without_its_numbers() {
        let folder = tempfile::tempdir().unwrap();
        let file = Arc::new(KeyFile::new(vec![folder.path().join("key")]));
        let sealer = Sealer { keys: vec![file.unused_key(&[]).unwrap()], file: file.clone(), boundary: ENDINGS };
        let opener = Unsealer { file, is_lenient: false };
        let seal = sealer.seal("4111111111111111").unwrap();
        let parts =
            ["4111111111111111 ", " 4012 8888 8888 1881,", MARK, ESCAPED_MARK, &seal, ">", "<", "é", "\"", "abcdef "];
        let mut random = fastrand::Rng::with_seed(26);
        for _ in 0..2000 {
            let text = String::from_iter((0..random.usize(..8)).map(|_| parts[random.usize(..parts.len())]));
            let sealed = sealer.seal(&text).unwrap();
            assert!(!sealed.contains("41111111") && !sealed.contains("4012 8888"), "{sealed}");
            assert_eq!(opener.open(sealed.into()).unwrap(), text);
        }
        let json = sealer.seal(r#"{"a":"\" 4111111111111111 *","b":[-4111111111111111.5,2]}"#).unwrap();
        let keyless = Unsealer { file: Arc::default(), is_lenient: true };
        assert_eq!(keyless.open(json.into()).unwrap(), r#"{"a":"\" ****1111 *","b":["-****1111.5",2]}"#);
    }
}
