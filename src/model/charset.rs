//! Bytes from outside as text, by their label.

use std::{borrow::Cow, fmt::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use serde_json::{Value, json};

pub struct Decoded<'a> {
    /// A byte that does not decode stands in it as `<0xE9>`.
    pub text: Cow<'a, str>,
    pub error: Option<DecodeError>,
}

/// It continues a sentence about the bytes.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("is labelled with the unknown charset `{0}`")]
    UnknownCharset(String),
    #[error("is not valid {encoding} on line {line}")]
    Malformed {
        encoding: &'static str,
        /// Of the first bad byte.
        line: usize,
        /// Where the last one stands in the text.
        last: usize,
    },
}

/// Bytes in a payload: as text where they are text, so that a card number in them is masked like any other.
pub fn raw(bytes: &[u8]) -> Value {
    str::from_utf8(bytes)
        .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), |text| json!({ "text": text }))
}

/// The `charset` of a `Content-Type`.
pub fn charset_of(content_type: &str) -> Option<&str> {
    let parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let mut charsets = parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    charsets.next().map(|(_, label)| label.trim().trim_matches(['"', '\'']))
}

pub fn is_charset(label: &str) -> bool {
    encoding_of(label).is_some()
}

fn encoding_of(label: &str) -> Option<&'static Encoding> {
    // The library takes ASCII for windows-1252, in which no byte is wrong.
    if ["", "us-ascii", "ascii"].iter().any(|ascii| label.eq_ignore_ascii_case(ascii)) {
        return Some(UTF_8);
    }
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// A byte-order mark decides, then the label. Without either the bytes are UTF-8.
pub fn decode<'a>(bytes: &'a [u8], label: Option<&str>) -> Decoded<'a> {
    let label = label.unwrap_or_default();
    let known = encoding_of(label);
    let (text, encoding, is_malformed) = known.unwrap_or(UTF_8).decode(bytes);
    let decoded = if is_malformed { marked(bytes, encoding) } else { Decoded { text, error: None } };
    let needs_label = || !bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    if known.is_none() && needs_label() {
        return Decoded { error: Some(DecodeError::UnknownCharset(label.into())), ..decoded };
    }
    decoded
}

fn marked(bytes: &[u8], encoding: &'static Encoding) -> Decoded<'static> {
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let mut buffer = "\0".repeat(1024);
    let mut text = String::new();
    let mut first = None;
    let mut last = 0;
    let mut at = 0;
    loop {
        let (result, read, written) = decoder.decode_to_str_without_replacement(&bytes[at..], &mut buffer, true);
        at += read;
        text += &buffer[..written];
        match result {
            DecoderResult::InputEmpty => break,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, read_since) => {
                last = text.len();
                first.get_or_insert(last);
                let end = at.saturating_sub(read_since.into());
                for byte in &bytes[end.saturating_sub(length.into())..end] {
                    write!(text, "<0x{byte:02X}>").ok();
                }
            }
        }
    }
    let line = text[..first.unwrap_or_default()].split('\n').count();
    Decoded { text: text.into(), error: Some(DecodeError::Malformed { encoding: encoding.name(), line, last }) }
}

impl<'a> Decoded<'a> {
    /// The text, if every byte has decoded.
    pub fn exact(self) -> Result<Cow<'a, str>, DecodeError> {
        self.error.map_or(Ok(self.text), Err)
    }
}
