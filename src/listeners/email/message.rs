//! An e-mail as a payload.

use std::path::Path;

use mail_parser::{Address, Message as Mail, MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::{
    attachments::{self, File},
    parts::{self, Attachment, MAX_TEXT_BYTES, MailContents},
    survey::{self, MAX_ATTACHMENTS, MAX_HEADER_BYTES, MailExcess},
};
use crate::model::{Provenance, TraceKind};
use crate::{
    listeners::source::{Message, digest, too_large, unreadable},
    model::raw,
};

/// With its texts, and the parts that hold others.
const MAX_PARTS: usize = 2 * MAX_ATTACHMENTS;

/// With `oversize`, the bytes are only its start. The files are those to be saved in `folder`.
pub fn read(bytes: &[u8], arrived: &str, oversize: Option<u32>, folder: Option<&Path>) -> (Message, Vec<File>) {
    let has_head = |mail: &Mail| {
        mail.from().is_some() || mail.subject().is_some() || mail.message_id().is_some() || mail.to().is_some()
    };
    let parser = MessageParser::default();
    let mut excess = survey::check(bytes).err();
    let mut mail = match excess.is_some() || oversize.is_some() {
        true => parser.parse_headers(&bytes[..bytes.len().min(MAX_HEADER_BYTES)]),
        false => parser.parse(bytes),
    };
    mail.take_if(|mail| !has_head(mail));
    mail.iter_mut().for_each(parts::drop_texts);
    if mail.as_ref().is_some_and(|mail| mail.attachment_count() > MAX_ATTACHMENTS || mail.parts.len() > MAX_PARTS) {
        excess = Some(MailExcess::Parts);
    }
    // Two messages without an id can be alike, byte for byte.
    let moment = if mail.as_ref().is_some_and(|mail| mail.message_id().is_some()) { "" } else { arrived };
    let identity = digest([bytes, moment.as_bytes(), &oversize.unwrap_or(0).to_be_bytes()]);
    let mut payload = head(mail.as_ref().unwrap_or(&Mail { parts: vec![Default::default()], ..Mail::default() }));
    let mut files = Vec::new();
    let failure = match (&mail, oversize) {
        (_, Some(size)) => {
            Some(too_large(format!("it has {} MiB, and the limit is 50; it is still on the mail server", size >> 20)))
        }
        (None, _) => {
            payload["raw"] = raw(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]);
            Some(unreadable("it has no sender, recipient, subject or id, so it is not an e-mail"))
        }
        _ if let Some(excess) = excess => Some(too_large(format!("it {excess}; it is still on the mail server"))),
        (Some(mail), _) => {
            let MailContents { text, is_cut, attachments, mut faults } = parts::contents(mail);
            payload["text"] = text.into();
            payload["text_is_cut"] = is_cut.into();
            // The library decodes the headers, and puts this character for each byte that it cannot.
            let names = attachments.iter().map(|attachment| ("an attachment's name", attachment.name));
            let sender = mail.from().and_then(Address::first).and_then(|from| from.name());
            let mut headers = [("its subject", mail.subject()), ("its sender's name", sender)].into_iter().chain(names);
            let garbled = headers.find(|(_, text)| text.is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)));
            faults.extend(garbled.map(|(header, _)| format!("{header} has bytes that are not valid in its charset")));
            let listed = attachments.into_iter().zip(1..).map(|(Attachment { name, media_type, bytes }, number)| {
                let size = bytes.as_ref().map(Vec::len);
                let file = folder.zip(bytes).map(|(folder, bytes)| File {
                    path: folder.join(attachments::safe_name(name, &identity, number)),
                    bytes,
                });
                let path = file.as_ref().map(|file| file.path.display().to_string());
                files.extend(file);
                json!({ "name": name, "path": path, "size": size, "type": media_type })
            });
            payload["attachments"] = listed.collect();
            let advice = "it is still on the mail server, and a retry handles it as it stands";
            (!faults.is_empty()).then(|| unreadable(format!("{}; {advice}", faults.join("; "))))
        }
    };
    // It stays in the mailbox, and comes again if it loses its flag or is moved back.
    let is_permanent = true;
    let payloads = vec![payload.to_string()];
    let sender = mail.as_ref().and_then(|mail| mail.from()?.first()?.address()).unwrap_or("an unknown sender");
    let subject = mail.as_ref().and_then(Mail::subject).unwrap_or("no subject");
    let provenance = Some(Provenance::new(TraceKind::Mail, &format!("from {sender}: {subject}")));
    (Message { identity: Some(identity), is_permanent, payloads, failure, provenance, ..Message::default() }, files)
}

/// A payload with all its fields, and as yet no body.
fn head(mail: &Mail) -> Value {
    let addresses = |list: Option<&Address>| {
        Vec::from_iter(list.into_iter().flat_map(Address::iter).filter_map(|one| one.address().map(String::from)))
    };
    let header = |name: &'static str| mail.header_raw(name).map(|value| value.trim().to_lowercase());
    let from = mail.from().and_then(Address::first);
    let kind = mail.content_type();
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
        "text": null,
        "text_is_cut": false,
        "attachments": [],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mail(rest: &str) -> (Message, Vec<File>) {
        read(format!("Subject: s\r\n{rest}").as_bytes(), "", None, Some(Path::new("files")))
    }

    fn payload(message: &Message) -> Value {
        message.payloads[0].parse().unwrap()
    }

    #[test]
    fn cells_and_blocks_of_html_stay_apart() {
        let html = "<table><tr><td>4111111111111111</td><td>12</td></tr></table><div>one</div><div>t<b>w</b>o</div>";
        let (message, _) = mail(&format!("Content-Type: text/html\r\n\r\n{html}"));
        assert_eq!(payload(&message)["text"], "4111111111111111 12\none\ntwo\n");
    }

    #[test]
    fn a_text_attachment_keeps_its_bytes() {
        for (encoding, sent, wanted) in [
            ("base64", "R2Vi/GhyDQo=", &b"Geb\xfchr\r\n"[..]),
            ("quoted-printable", "Geb=FC=\r\nhr\r\nx", b"Geb\xfchr\r\nx"),
            ("8bit", "Gebühr\r\n", "Gebühr\r\n".as_bytes()),
        ] {
            let (_, files) = mail(&format!(
                "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: text/csv; charset=iso-8859-1\r\n\
                 Content-Disposition: attachment\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n{sent}\r\n--b--\r\n"
            ));
            assert_eq!(files[0].bytes, wanted, "{encoding}");
        }
    }

    #[test]
    fn messages_nested_without_end_become_a_failed_record() {
        let nested = |depth| mail(&"Content-Type: message/rfc822\r\n\r\n".repeat(depth)).0;
        assert!(nested(MAX_ATTACHMENTS).failure.is_none());
        let message = nested(150_000);
        assert!(message.failure.is_some() && payload(&message)["subject"] == "s");
        let encoded = |inside: String| {
            let inside = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, inside);
            format!("Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\n{inside}\r\n")
        };
        let hidden = |depth| encoded("Content-Type: message/rfc822\r\n\r\n".repeat(depth));
        assert!(mail(&hidden(2)).0.failure.is_none());
        let in_a_part = format!("Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n{}--b--", hidden(50_000));
        let quoted = "Content-Type: message/rfc822\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n".to_owned()
            + &"Content-Type: message/r=66c=\r\n822\r\n\r\n".repeat(50_000);
        for rest in [hidden(50_000), encoded(hidden(50_000)), in_a_part, quoted] {
            assert!(mail(&rest).0.failure.is_some());
        }
    }
}
