//! A JMS message as a payload. Its kind is known only by its body.

use fe2o3_amqp::types::{
    messaging::{Body, Message, MessageId, Properties},
    primitives::Value as Amqp,
};
use serde_json::{Map, Value, json};

use super::encoded::{Encoded, decode};
use crate::{
    engine::Failure,
    listeners::source::{Parcel, digest, raw, too_large, unreadable},
    model::{Time, charset_of, decode as decode_text, is_charset},
};

/// A failed record keeps this much of a message, and otherwise only its start.
const MOST_KEPT: usize = 16 << 20;
const START: usize = 64 << 10;
/// The properties that a broker sets anew whenever it delivers a message.
const PER_DELIVERY: [&str; 6] =
    ["JMSXDeliveryCount", "JMSXRcvTimestamp", "JMSXConsumerTXID", "JMSXState", "x-delivery-count", "x-acquired-count"];
const JAVA_OBJECT: &str = "application/x-java-serialized-object";

pub struct Read {
    pub parcel: Parcel,
    pub bytes: usize,
    /// Its record holds all of it.
    pub is_whole: bool,
}

pub fn undecodable(error: &serde_amqp::Error) -> Read {
    let failure = unreadable(format!(
        "it is not an AMQP message ({error}), and was rejected; see the broker's dead-letter queue"
    ));
    Read {
        parcel: Parcel {
            identity: Some(fresh_identity()),
            payloads: vec![payload(Properties::default(), Map::new())],
            failure: Some(failure),
            ..Parcel::default()
        },
        bytes: 0,
        is_whole: false,
    }
}

pub fn read(message: Message<Body<Encoded>>) -> Read {
    let head = message.properties.unwrap_or_default();
    let parts: Vec<&[u8]> = match &message.body {
        Body::Value(value) => vec![value.0.0.as_slice()],
        Body::Data(parts) => parts.iter().map(|part| part.0.as_slice()).collect(),
        Body::Sequence(lists) => lists.iter().flat_map(|list| &list.0).map(|item| item.0.as_slice()).collect(),
        Body::Empty => Vec::new(),
    };
    let (bytes, is_object) =
        (parts.concat(), head.content_type.as_ref().is_some_and(|kind| kind.as_str() == JAVA_OBJECT));
    let (mut kept, is_whole) = (bytes.as_slice(), bytes.len() <= MOST_KEPT);
    // Spring and others give the charset as the content encoding.
    let as_encoding = head.content_encoding.as_ref().map(|label| label.as_str()).filter(|label| is_charset(label));
    let charset = head.content_type.as_ref().and_then(|kind| charset_of(kind.as_str())).or(as_encoding);
    let inner;
    let body = match &message.body {
        _ if !is_whole => {
            kept = &bytes[..START];
            Err(too_large("it is over 16 MiB, and was rejected; see the broker's dead-letter queue"))
        }
        _ if is_object => Err(unreadable("it is a Java object, which batchq never decodes; send text or a map")),
        Body::Value(_) => match decode(&bytes).map_err(unreadable) {
            Ok(Amqp::String(text)) => Ok(parsed(&text)),
            Ok(Amqp::Binary(binary)) => {
                inner = binary;
                kept = &inner;
                text(kept, charset)
            }
            other => other.map(json),
        },
        Body::Sequence(_) => {
            parts.iter().map(|part| decode(part).map(json)).collect::<Result<_, _>>().map_err(unreadable)
        }
        Body::Data(_) => text(&bytes, charset),
        Body::Empty => Ok(Value::Null),
    };
    let own = message.application_properties.into_iter().flat_map(|properties| properties.0);
    let mut payload = payload(head, own.map(|(name, value)| (name, json(value.into()))).collect());
    // A careless sender may give two messages one id, so the body counts too.
    let identity =
        Some(payload["message_id"].as_str().map_or_else(fresh_identity, |id| digest([id.as_bytes(), &bytes])));
    let failure = body.map(|body| payload["body"] = body).inspect_err(|_| payload["raw"] = raw(kept)).err();
    let key = [&payload["group_id"], &payload["properties"]["JMSXGroupID"]]
        .into_iter()
        .find_map(|key| key.as_str().filter(|key| !key.is_empty()).map(Into::into));
    let variant = Some(variant(&payload));
    let parcel = Parcel { identity, variant, payloads: vec![payload], key, failure, ..Parcel::default() };
    Read { parcel, bytes: bytes.len(), is_whole }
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
    let advice = "the sender must name its charset in the content type";
    let text =
        decode_text(bytes, charset).exact().map_err(|error| unreadable(format!("its body {error}; {advice}")))?;
    Ok(parsed(&text))
}

/// A payload has all its fields, whatever the message lacks.
fn payload(head: Properties, properties: Map<String, Value>) -> Value {
    json!({
        "body": null,
        "properties": properties,
        "message_id": head.message_id.map(id).filter(|id| !id.is_empty()),
        "correlation_id": head.correlation_id.map(id),
        "type": head.subject,
        "group_id": head.group_id,
        "reply_to": head.reply_to,
        "sent_at": head.creation_time.map(|time| Time(time.milliseconds())),
    })
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_else(|_| text.into())
}

fn id(id: MessageId) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    match id {
        MessageId::String(text) => text,
        MessageId::Ulong(number) => number.to_string(),
        MessageId::Uuid(uuid) => hex(uuid.as_inner()),
        MessageId::Binary(bytes) => hex(&bytes),
    }
}

fn json(value: Amqp) -> Value {
    match value {
        Amqp::Null => Value::Null,
        Amqp::Described(described) => json(described.value),
        Amqp::Bool(truth) => truth.into(),
        Amqp::Ubyte(number) => number.into(),
        Amqp::Ushort(number) => number.into(),
        Amqp::Uint(number) => number.into(),
        Amqp::Ulong(number) => number.into(),
        Amqp::Byte(number) => number.into(),
        Amqp::Short(number) => number.into(),
        Amqp::Int(number) => number.into(),
        Amqp::Long(number) => number.into(),
        Amqp::Float(number) if number.0.is_finite() => number.0.into(),
        Amqp::Double(number) if number.0.is_finite() => number.0.into(),
        Amqp::Float(number) => number.0.to_string().into(),
        Amqp::Double(number) => number.0.to_string().into(),
        Amqp::Decimal32(number) => raw(&number.into_inner()),
        Amqp::Decimal64(number) => raw(&number.into_inner()),
        Amqp::Decimal128(number) => raw(&number.into_inner()),
        Amqp::Char(letter) => letter.to_string().into(),
        Amqp::Timestamp(time) => json!(Time(time.milliseconds())),
        Amqp::Uuid(uuid) => id(MessageId::Uuid(uuid)).into(),
        Amqp::Binary(bytes) => raw(&bytes),
        Amqp::String(text) => text.into(),
        Amqp::Symbol(symbol) => symbol.0.into(),
        Amqp::List(items) => items.into_iter().map(json).collect(),
        Amqp::Array(items) => items.into_iter().map(json).collect(),
        Amqp::Map(entries) => {
            let name = |key: Value| key.as_str().map_or_else(|| key.to_string(), Into::into);
            entries.into_iter().map(|(key, value)| (name(json(key)), json(value))).collect()
        }
    }
}
