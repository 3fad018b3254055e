//! An e-mail as a payload.

use std::path::Path;

use mail_parser::{Address, Message, MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::attachments::{self, File};
use crate::listeners::source::{Parcel, digest, raw, too_large, unreadable};

/// What a payload keeps of a text. The mailbox has the rest.
const MOST_TEXT: usize = 128 << 10;
const MOST_ATTACHMENTS: usize = 1000;

/// With `oversize`, the bytes are only its header. The files are those to be saved in `folder`.
pub fn read(bytes: &[u8], arrived: &str, oversize: Option<u32>, folder: Option<&Path>) -> (Parcel, Vec<File>) {
    let has_head = |mail: &Message| {
        mail.from().is_some() || mail.subject().is_some() || mail.message_id().is_some() || mail.to().is_some()
    };
    let mail = MessageParser::default().parse(bytes).filter(has_head);
    // Two messages without an id can be alike, byte for byte.
    let moment = if mail.as_ref().is_some_and(|mail| mail.message_id().is_some()) { "" } else { arrived };
    let identity = digest([bytes, moment.as_bytes(), &oversize.unwrap_or(0).to_be_bytes()]);
    let (mut payload, mut files) = (mail.as_ref().map_or(json!({}), head), Vec::new());
    let failure = match (&mail, oversize) {
        (_, Some(size)) => {
            Some(too_large(format!("it has {} MiB, and the limit is 50; it is still on the mail server", size >> 20)))
        }
        (None, _) => {
            payload["raw"] = raw(&bytes[..bytes.len().min(MOST_TEXT)]);
            Some(unreadable("it has no sender, recipient, subject or id, so it is not an e-mail"))
        }
        (Some(mail), _) if mail.attachment_count() > MOST_ATTACHMENTS => {
            Some(too_large(format!("it has over {MOST_ATTACHMENTS} attachments; it is still on the mail server")))
        }
        (Some(mail), _) => {
            let text = Vec::from_iter((0..mail.text_body_count()).filter_map(|at| mail.body_text(at)))
                .join("\n")
                .replace("\r\n", "\n");
            payload["text"] = text[..text.floor_char_boundary(MOST_TEXT)].into();
            payload["text_is_cut"] = (text.len() > MOST_TEXT).into();
            let listed = mail.attachments().zip(1..).map(|(part, number)| {
                let kind = part.content_type().map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()).to_lowercase());
                let path = folder.map(|folder| folder.join(attachments::safe_name(part.attachment_name(), &identity, number)));
                files.extend(path.clone().map(|path| File { path, bytes: part.contents().into() }));
                json!({ "name": part.attachment_name(), "path": path.map(|path| path.display().to_string()), "size": part.contents().len(), "type": kind })
            });
            payload["attachments"] = listed.collect();
            None
        }
    };
    (Parcel { identity: Some(identity), payloads: vec![payload], key: None, failure }, files)
}

fn head(mail: &Message) -> Value {
    let addresses = |list: Option<&Address>| {
        Vec::from_iter(list.into_iter().flat_map(Address::iter).filter_map(|one| one.address().map(String::from)))
    };
    let header = |name: &'static str| mail.header_raw(name).map(|value| value.trim().to_lowercase());
    let (from, kind) = (mail.from().and_then(Address::first), mail.content_type());
    let sender = from.and_then(|from| from.address());
    let is_report = kind
        .and_then(|kind| kind.attribute("report-type"))
        .is_some_and(|kind| kind.to_lowercase().contains("delivery-status"));
    let bounce = is_report
        || header("X-Failed-Recipients").is_some()
        || sender.is_some_and(|from| from.to_lowercase().starts_with("mailer-daemon"));
    // RFC 3834, and what older programs write in its place.
    let is_automatic = header("Auto-Submitted").is_some_and(|how| !how.starts_with("no"))
        || header("X-Autoreply").or(header("X-Autorespond")).is_some()
        || header("Precedence").is_some_and(|how| how == "auto_reply");
    json!({
        "from": sender,
        "from_name": from.and_then(|from| from.name()),
        "to": addresses(mail.to()),
        "cc": addresses(mail.cc()),
        "subject": mail.subject(),
        "date": mail.date().filter(|date| date.is_valid()).map(|date| date.to_rfc3339()),
        "message_id": mail.message_id(),
        "in_reply_to": mail.in_reply_to().as_text(),
        "auto_reply": is_automatic && !bounce,
        "bounce": bounce,
    })
}
