//! A JMS message as a payload. Its kind is known only by its body.

use base64::{Engine, prelude::BASE64_STANDARD};
use fe2o3_amqp::types::messaging::{MessageId, Properties};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::sections::{AmqpBody, Sections};
use crate::{
    engine::Failure,
    listeners::source::{Message, digest, over_limit, too_large, unreadable},
    model::{
        Excess, MAX_PAYLOAD_BYTES, Provenance, Time, TraceKind, charset_of, check_structure, decode, is_charset, raw,
    },
    outside::amqp::value::{ValueFlaw, hex},
};

/// The largest message takes this much in base64. Text with many control characters would take six times its size.
const MAX_KEPT_BYTES: usize = 22 << 20;
/// In no charset could more fit in a record.
const MAX_DECODED_BYTES: usize = 4 * MAX_PAYLOAD_BYTES;
/// The properties that a broker sets anew whenever it delivers a message.
const PER_DELIVERY: [&str; 6] =
    ["JMSXDeliveryCount", "JMSXRcvTimestamp", "JMSXConsumerTXID", "JMSXState", "x-delivery-count", "x-acquired-count"];
const JAVA_OBJECT: &str = "application/x-java-serialized-object";

/// Of one that `is_cut`, these bytes are only the start.
pub fn read(message: &[u8], is_cut: bool) -> Message {
    let Sections { head, properties, body, bytes, flaw } = Sections::read(message);
    let is_object = head.content_type.as_ref().is_some_and(|kind| kind.as_str() == JAVA_OBJECT);
    // Spring and others give the charset as the content encoding.
    let as_encoding = head.content_encoding.as_ref().map(|label| label.as_str()).filter(|label| is_charset(label));
    let charset = head.content_type.as_ref().and_then(|kind| charset_of(kind.as_str())).or(as_encoding);
    let is_damaged = is_cut || flaw.is_some();
    let kept = match body {
        _ if is_damaged => message,
        AmqpBody::Binary(binary) => binary,
        AmqpBody::Text(text) => text.as_bytes(),
        _ => &*bytes,
    };
    let body = match body {
        _ if is_object => Err(unreadable("it is a Java object, which batchq never decodes; send text or a map")),
        AmqpBody::Empty => Ok(Value::Null),
        AmqpBody::Data => text(&bytes, charset),
        AmqpBody::Binary(binary) => text(binary, charset),
        AmqpBody::Text(text) => parsed(text),
        AmqpBody::Values(values) => values.map_err(|flaw| flawed("its body", flaw)),
    };
    let mut payload = payload(head, properties);
    // A careless sender may give two messages one id, so the body counts too.
    let identity = payload["message_id"].as_str().map_or_else(fresh_identity, |id| digest([id.as_bytes(), &bytes]));
    let of_body = body.map(|body| payload["body"] = body).err();
    let failure = match is_cut {
        true => Some(too_large("it is over 16 MiB, and was rejected; see the broker's dead-letter queue")),
        false => flaw.map(|(place, flaw)| flawed(place, flaw)).or(of_body),
    };
    if failure.is_some() {
        payload["raw"] = raw(kept);
    }
    let key = [&payload["group_id"], &payload["properties"]["JMSXGroupID"]]
        .into_iter()
        .find_map(|key| key.as_str().filter(|key| !key.is_empty()).map(Into::into));
    let variant = Some(variant(&payload));
    let provenance =
        Some(Provenance::new(TraceKind::Message, payload["message_id"].as_str().unwrap_or("without an id")));
    let payloads = vec![written(payload, message)];
    Message { identity: Some(identity), variant, payloads, key, failure, provenance, ..Message::default() }
}

fn flawed(place: &str, flaw: ValueFlaw) -> Failure {
    let why = format!("{place} {flaw}");
    if flaw == ValueFlaw::TooMany { too_large(why) } else { unreadable(why) }
}

/// One that would grow too much as JSON is kept as it came.
fn written(mut payload: Value, message: &[u8]) -> String {
    if message.len() > MAX_PAYLOAD_BYTES && serde_json::to_writer(Size(0), &payload).is_err() {
        payload = self::payload(Properties::default(), Map::new());
        payload["raw"] = json!({ "base64": BASE64_STANDARD.encode(message) });
    }
    payload.to_string()
}

/// It counts what is written, and fails past the limit.
struct Size(usize);

impl std::io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        if self.0 > MAX_KEPT_BYTES { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// For a message without an id. It keeps a commit whose answer was lost from being made twice.
fn fresh_identity() -> String {
    digest([rand::random::<[u8; 16]>()])
}

/// What a sender has said beside the id and the body. The time is left out, as it changes when a message is sent again.
fn variant(payload: &Value) -> String {
    let properties = payload["properties"].as_object().into_iter().flatten();
    let mut properties = Vec::from_iter(properties.filter(|(name, _)| !PER_DELIVERY.contains(&name.as_str())));
    properties.sort_unstable_by_key(|(name, _)| *name);
    let head = ["correlation_id", "type", "group_id", "reply_to"].map(|field| &payload[field]);
    if properties.is_empty() && head.iter().all(|field| field.is_null()) {
        return String::new();
    }
    digest([json!([head, properties]).to_string()])
}

fn text(bytes: &[u8], charset: Option<&str>) -> Result<Value, Failure> {
    if bytes.len() > MAX_DECODED_BYTES {
        return Err(over_limit(Excess::Bytes));
    }
    let advice = "the sender must name its charset in the content type";
    let text = decode(bytes, charset).exact().map_err(|error| unreadable(format!("its body {error}; {advice}")))?;
    parsed(&text)
}

/// A payload has all its fields, whatever the message lacks.
fn payload(head: Properties, properties: Map<String, Value>) -> Value {
    let mut payload = json!({
        "body": null,
        "properties": null,
        "message_id": head.message_id.map(id).filter(|id| !id.is_empty()),
        "correlation_id": head.correlation_id.map(id),
        "type": head.subject,
        "group_id": head.group_id,
        "reply_to": head.reply_to,
        "sent_at": head.creation_time.map(|time| Time(time.milliseconds())),
    });
    payload["properties"] = properties.into();
    payload
}

/// As JSON if it is that, and otherwise as text.
fn parsed(text: &str) -> Result<Value, Failure> {
    let json = text.trim_start_matches('\u{feff}');
    match check_structure(json) {
        Ok(()) => Ok(serde_json::from_str(json).unwrap_or_else(|_| text.into())),
        Err(excess) if serde_json::from_str::<IgnoredAny>(json).is_ok() => Err(over_limit(excess)),
        Err(_) => Ok(text.into()),
    }
}

fn id(id: MessageId) -> String {
    match id {
        MessageId::String(text) => text,
        MessageId::Ulong(number) => number.to_string(),
        MessageId::Uuid(uuid) => hex(uuid.as_inner()),
        MessageId::Binary(bytes) => hex(&bytes),
    }
}
