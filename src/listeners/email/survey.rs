//! Whether a message is safe to parse. The library has no limit on headers, parts or nesting, and a small message could
//! take all memory or overflow the stack. So each place where it might read a header is looked at first.

use std::{borrow::Cow, collections::HashSet};

use mail_parser::{HeaderName, HeaderValue, MessageParser, parsers::MessageStream};
use memchr::memmem;

pub const MAX_ATTACHMENTS: usize = 1000;
pub const MAX_HEADER_BYTES: usize = 256 << 10;
const MAX_ALL_HEADER_BYTES: usize = 2 << 20;
/// With those of the messages that it holds.
const MAX_HEADERS: usize = 10 * MAX_ATTACHMENTS;
/// Of attached messages in base64 or quoted-printable, which the library copies several times.
const MAX_ENCODED_BYTES: usize = 24 << 20;
/// Each such byte of a text can become three as the library decodes it.
const MAX_NON_ASCII_BYTES: usize = 16 << 20;
/// Parts overlap only where boundaries are misused, and each is read through.
const MAX_READ_BYTES: usize = 200 << 20;
/// How many encoded messages the library opens, one inside another.
const ENCODED_LEVELS: usize = 3;

/// It continues a sentence about the message.
#[derive(Debug, thiserror::Error)]
pub enum MailExcess {
    #[error("has over {MAX_ATTACHMENTS} attachments")]
    Parts,
    #[error("has a header of over 256 KiB, or over 2 MiB of them")]
    Headers,
    #[error("has over 24 MiB of encoded messages attached")]
    Encoded,
    #[error("has over 16 MiB of text that is not ASCII")]
    Text,
}

#[derive(Default)]
struct MailSurvey {
    parser: MessageParser,
    headers: usize,
    header_bytes: usize,
    messages: usize,
    encoded_bytes: usize,
    non_ascii_bytes: usize,
    read_bytes: usize,
    /// A smaller message cannot have too much text.
    is_large: bool,
}

/// Where a part's header starts.
#[derive(Default)]
struct HeaderStart {
    at: usize,
    boundary: Vec<u8>,
    /// There, a part without a type is a message.
    is_in_digest: bool,
}

pub fn check(bytes: &[u8]) -> Result<(), MailExcess> {
    MailSurvey { is_large: bytes.len() > MAX_NON_ASCII_BYTES / 2, ..MailSurvey::default() }
        .message(bytes, ENCODED_LEVELS)
}

fn add(total: &mut usize, more: usize, limit: usize, excess: MailExcess) -> Result<(), MailExcess> {
    *total += more;
    if *total > limit { Err(excess) } else { Ok(()) }
}

impl MailSurvey {
    fn message(&mut self, bytes: &[u8], levels: usize) -> Result<(), MailExcess> {
        self.count_text(bytes)?;
        let mut starts = vec![HeaderStart::default()];
        let mut boundaries = HashSet::new();
        while let Some(start) = starts.pop() {
            let rest = &bytes[start.at..];
            let mut stream = MessageStream::new(&rest[..rest.len().min(MAX_HEADER_BYTES)]);
            let mut headers = Vec::new();
            if !stream.parse_headers(&self.parser, &mut headers) && rest.len() > MAX_HEADER_BYTES {
                return Err(MailExcess::Headers);
            }
            add(&mut self.header_bytes, stream.offset(), MAX_ALL_HEADER_BYTES, MailExcess::Headers)?;
            let body = start.at + stream.offset();
            let value = |name| headers.iter().rfind(|header| header.name == name).map(|header| &header.value);
            let kind = value(HeaderName::ContentType).and_then(HeaderValue::as_content_type);
            let (major, minor) = kind.map_or(("", None), |kind| (kind.ctype(), kind.subtype()));
            let encoding = value(HeaderName::ContentTransferEncoding).and_then(HeaderValue::as_text);
            if let Some(boundary) = kind.and_then(|kind| kind.attribute("boundary")).filter(|_| major == "multipart") {
                let is_in_digest = minor == Some("digest");
                if !boundary.is_empty() && boundaries.insert((boundary.to_owned(), is_in_digest)) {
                    self.find_parts(bytes, boundary, is_in_digest, &mut starts)?;
                }
            } else if (major == "message" && matches!(minor, Some("rfc822" | "global")))
                || (kind.is_none() && start.is_in_digest)
            {
                add(&mut self.messages, 1, MAX_ATTACHMENTS, MailExcess::Parts)?;
                let Some(decoded) = self.decode(&bytes[body..], encoding, &start.boundary)? else {
                    starts.push(HeaderStart { at: body, is_in_digest: false, ..start });
                    continue;
                };
                add(&mut self.encoded_bytes, decoded.len(), MAX_ENCODED_BYTES, MailExcess::Encoded)?;
                if levels > 0 {
                    self.message(&decoded, levels - 1)?;
                }
            } else if self.is_large
                && matches!(major, "text" | "")
                && let Some(text) = self.decode(&bytes[body..], encoding, &start.boundary)?
            {
                self.count_text(&text)?;
            }
        }
        Ok(())
    }

    /// A part's body, if it is in base64 or quoted-printable.
    fn decode<'a>(
        &mut self,
        rest: &'a [u8],
        encoding: Option<&str>,
        boundary: &[u8],
    ) -> Result<Option<Cow<'a, [u8]>>, MailExcess> {
        let mut stream = MessageStream::new(rest);
        let (end, decoded) = match encoding.unwrap_or_default().to_lowercase().as_str() {
            "base64" => stream.decode_base64_mime(boundary),
            "quoted-printable" => stream.decode_quoted_printable_mime(boundary),
            _ => return Ok(None),
        };
        add(&mut self.read_bytes, end.min(rest.len()), MAX_READ_BYTES, MailExcess::Parts).map(|()| Some(decoded))
    }

    fn count_text(&mut self, bytes: &[u8]) -> Result<(), MailExcess> {
        let count = if bytes.is_ascii() { 0 } else { bytes.iter().filter(|byte| !byte.is_ascii()).count() };
        add(&mut self.non_ascii_bytes, count, MAX_NON_ASCII_BYTES, MailExcess::Text)
    }

    /// Like the library, it finds a boundary in the middle of a line too.
    fn find_parts(
        &mut self,
        bytes: &[u8],
        boundary: &str,
        is_in_digest: bool,
        starts: &mut Vec<HeaderStart>,
    ) -> Result<(), MailExcess> {
        let mark = format!("--{boundary}");
        add(&mut self.headers, 1, MAX_HEADERS, MailExcess::Parts)?;
        for (at, number) in memmem::find_iter(bytes, &mark).map(|at| at + mark.len()).zip(0..) {
            if number > 0 && bytes[at..].starts_with(b"--") {
                continue;
            }
            add(&mut self.headers, 1, MAX_HEADERS, MailExcess::Parts)?;
            let mut stream = MessageStream::new(&bytes[at..]);
            stream.skip_crlf();
            starts.push(HeaderStart { at: at + stream.offset(), boundary: boundary.into(), is_in_digest });
        }
        Ok(())
    }
}
