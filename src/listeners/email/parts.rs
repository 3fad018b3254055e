//! A message's parts, each of which is either some of its text or a file.
//!
//! The library's own lists of bodies and attachments leave parts out, and its text hides bytes that do not decode.

use std::borrow::Cow;

use mail_parser::{
    Message, MessagePart, MimeHeaders, PartType,
    decoders::{base64::base64_decode, charsets::map::charset_decoder, quoted_printable::quoted_printable_decode},
};

use super::html;
use crate::model::{DecodeError, Decoded, decode, is_charset};

/// What a payload keeps of a text. The mailbox has the rest.
pub const MAX_TEXT_BYTES: usize = 128 << 10;
/// How much of a message's texts is decoded. HTML may have much that is not shown.
const MAX_DECODED_BYTES: usize = 8 << 20;
/// The most that a part of a character takes as text, at `<0xE9>` for each byte.
const AT_THE_CUT: usize = 18;

pub struct MailContents<'a> {
    pub text: String,
    pub is_cut: bool,
    pub attachments: Vec<Attachment<'a>>,
    /// What could not be read, as a sentence about the message.
    pub faults: Vec<String>,
}

pub struct Attachment<'a> {
    pub name: Option<&'a str>,
    pub media_type: Option<String>,
    /// `None` if it is cut off or broken.
    pub bytes: Option<Vec<u8>>,
}

/// The library's texts are not used, and take up to three times the size of their bytes.
pub fn drop_texts(mail: &mut Message) {
    let mut messages = vec![mail];
    while let Some(mail) = messages.pop() {
        for part in &mut mail.parts {
            match &mut part.body {
                PartType::Text(text) | PartType::Html(text) => *text = "".into(),
                PartType::Message(inner) => messages.push(inner),
                _ => {}
            }
        }
    }
}

pub fn contents<'a>(mail: &'a Message) -> MailContents<'a> {
    let mut attachments = Vec::new();
    let mut faults = Vec::new();
    let mut texts = Vec::new();
    let mut bytes_left = MAX_DECODED_BYTES;
    for part in &mail.parts {
        let name = part.attachment_name().filter(|name| !name.trim().is_empty());
        let is_text = name.is_none() && is_body(part);
        texts.push(if is_text { text(part, mail, &mut bytes_left) } else { MailText::default() });
        if !is_text && !part.is_multipart() {
            let bytes = file(part, mail);
            if bytes.is_none() {
                let name = name.unwrap_or("without a name");
                faults.push(format!("its attachment {name} is cut off or wrongly encoded, and was not saved"));
            }
            attachments.push(Attachment { name, media_type: media_type(part), bytes });
        }
    }
    let mut shown = Vec::new();
    let repeats = repeats(mail, &texts);
    let mut has_cut = false;
    for (MailText { words, is_cut, fault }, _) in texts.into_iter().zip(repeats).filter(|(_, is_repeat)| !is_repeat) {
        faults.extend(fault.map(|fault| format!("its text {fault}")));
        has_cut |= is_cut;
        shown.extend(Some(words).filter(|words| !words.trim().is_empty()));
    }
    let mut text = shown.join("\n").replace("\r\n", "\n");
    let is_cut = has_cut || text.len() > MAX_TEXT_BYTES;
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    MailContents { text, is_cut, attachments, faults }
}

#[derive(Default)]
struct MailText {
    words: String,
    is_cut: bool,
    fault: Option<String>,
}

fn media_type(part: &MessagePart) -> Option<String> {
    part.content_type().map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()).to_lowercase())
}

fn is_a(part: &MessagePart, wanted: &str) -> bool {
    media_type(part).as_deref().unwrap_or("text/plain") == wanted
}

/// A multipart whose boundary never comes is one too, since it has no parts to hold its text.
fn is_body(part: &MessagePart) -> bool {
    let is_multipart = part.content_type().is_some_and(|kind| kind.ctype() == "multipart");
    part.is_text()
        && !part.content_disposition().is_some_and(|disposition| disposition.is_attachment())
        && (is_a(part, "text/plain") || is_a(part, "text/html") || is_multipart)
}

/// For each part, whether it is in an alternative that is not taken: plain text is, or else the first that has words.
fn repeats(mail: &Message, texts: &[MailText]) -> Vec<bool> {
    let children = |part: &MessagePart| match &part.body {
        PartType::Multipart(ids) => Vec::from_iter(ids.iter().map(|id| *id as usize).filter(|id| *id < texts.len())),
        _ => Vec::new(),
    };
    // A part comes after its parent, so no walk needs recursion.
    let mut has_words = Vec::from_iter(texts.iter().map(|text| !text.words.trim().is_empty()));
    for (id, part) in mail.parts.iter().enumerate().rev() {
        has_words[id] |= children(part).into_iter().any(|child| has_words[child]);
    }
    let mut is_repeat = vec![false; texts.len()];
    for (id, part) in mail.parts.iter().enumerate() {
        let filled = children(part).into_iter().filter(|child| has_words[*child]);
        let taken = filled.min_by_key(|child| !is_a(&mail.parts[*child], "text/plain"));
        let taken = taken.filter(|_| is_a(part, "multipart/alternative"));
        for child in children(part) {
            is_repeat[child] = is_repeat[id] || taken.is_some_and(|taken| taken != child);
        }
    }
    is_repeat
}

fn as_sent<'a>(part: &MessagePart, mail: &'a Message) -> &'a [u8] {
    mail.raw_message.get(part.offset_body as usize..part.offset_end as usize).unwrap_or_default()
}

/// Without its base64 or quoted-printable. `None` if that is broken.
fn unwrapped<'a>(part: &MessagePart, mail: &'a Message) -> Option<Cow<'a, [u8]>> {
    let sent = as_sent(part, mail);
    match part.content_transfer_encoding().unwrap_or_default().to_lowercase().as_str() {
        "base64" => base64_decode(sent).map(Into::into),
        "quoted-printable" => quoted_printable_decode(sent).map(Into::into),
        _ => Some(sent.into()),
    }
}

/// A file whose end is not marked may be only the start of one.
fn file(part: &MessagePart, mail: &Message) -> Option<Vec<u8>> {
    match part.body {
        // The library turns a text file into UTF-8, which spoils its checksum.
        PartType::Text(_) | PartType::Html(_) => {
            unwrapped(part, mail).filter(|_| !part.is_encoding_problem).map(Into::into)
        }
        _ => Some(part.contents().into()),
    }
}

fn text(part: &MessagePart, mail: &Message, bytes_left: &mut usize) -> MailText {
    let unwrapped = unwrapped(part, mail);
    let whole = unwrapped.as_deref().unwrap_or(as_sent(part, mail));
    let is_html = is_a(part, "text/html");
    let bytes = &whole[..whole.len().min(*bytes_left).min(if is_html { usize::MAX } else { 8 * MAX_TEXT_BYTES })];
    let is_cut = bytes.len() < whole.len();
    *bytes_left -= bytes.len();
    if unwrapped.is_none() {
        let words = decode(bytes, None).text.into();
        return MailText { words, is_cut, fault: Some("is not in its Content-Transfer-Encoding".into()) };
    }
    let label = part.content_type().and_then(|kind| kind.attribute("charset"));
    // Mail has charsets that the web has not, such as the UTF-7 of Exchange's bounces.
    let Decoded { text, error } =
        match label.filter(|label| !is_charset(label)).and_then(|label| charset_decoder(label.as_bytes())) {
            Some(decoder) => Decoded { text: decoder(bytes).into(), error: None },
            None => decode(bytes, label),
        };
    // The cut may go through a character, which is no fault of the message's.
    let start = &text[..text.floor_char_boundary(text.len().saturating_sub(AT_THE_CUT))];
    let error =
        error.filter(|error| !is_cut || matches!(error, DecodeError::UnknownCharset(_)) || start.contains("<0x"));
    let text = if is_cut { start } else { &text };
    let mut words = if is_html { html::to_text(text) } else { text.into() };
    // Twice as much is enough, even once its line ends have become shorter.
    words.truncate(words.floor_char_boundary(2 * MAX_TEXT_BYTES + 8));
    MailText { words, is_cut, fault: error.map(|error| error.to_string()) }
}
