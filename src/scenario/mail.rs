//! A scenario's mail, as its sender would send it.

use std::{collections::BTreeMap, fs, path::PathBuf, time::SystemTime};

use anyhow::{Context, Result};
use lettre::{
    Message,
    message::{
        Attachment, MultiPart, SinglePart,
        header::{ContentType, HeaderName, HeaderValue},
    },
};
use serde::Deserialize;
use serde_json::Value;

use crate::{config::lists::one_or_more, model::Time};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenMail {
    from: Option<String>,
    #[serde(deserialize_with = "one_or_more")]
    to: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    cc: Vec<String>,
    subject: String,
    text: String,
    message_id: Option<String>,
    in_reply_to: Option<String>,
    #[serde(deserialize_with = "one_or_more")]
    attachments: Vec<PathBuf>,
}

pub fn compose(fields: &Value, headers: &BTreeMap<String, String>, number: i64, now: Time) -> Result<Vec<u8>> {
    let mail = WrittenMail::deserialize(fields)?;
    let address = |text: &str| text.parse().with_context(|| format!("'{text}' is not an e-mail address"));
    let bracketed = |id: String| format!("<{}>", id.trim_matches(['<', '>']));
    let mut message = Message::builder()
        .from(address(mail.from.as_deref().unwrap_or("sender@example.com"))?)
        .subject(mail.subject)
        .date(SystemTime::from(now.utc()))
        .message_id(Some(bracketed(mail.message_id.unwrap_or_else(|| format!("{number}@example.com")))));
    for to in mail.to.iter().map(String::as_str).chain(mail.to.is_empty().then_some("batchq@example.com")) {
        message = message.to(address(to)?);
    }
    for cc in &mail.cc {
        message = message.cc(address(cc)?);
    }
    if let Some(id) = mail.in_reply_to {
        message = message.in_reply_to(bracketed(id));
    }
    for (name, value) in headers {
        message = message.raw_header(HeaderValue::new(HeaderName::new_from_ascii(name.clone())?, value.clone()));
    }
    // The boundary is fixed, because a mail is known by its bytes.
    let mut parts = MultiPart::mixed().boundary("=_batchq_test").singlepart(SinglePart::plain(mail.text));
    for file in &mail.attachments {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let body =
            lettre::message::Body::new_with_encoding(bytes, lettre::message::header::ContentTransferEncoding::Base64);
        let body = body.ok().context("cannot encode an attachment")?;
        parts =
            parts.singlepart(Attachment::new(name.into()).body(body, ContentType::parse("application/octet-stream")?));
    }
    Ok(message.multipart(parts)?.formatted())
}
