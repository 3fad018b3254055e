//! The sections of an AMQP message (AMQP 1.0, 3.2).

use std::borrow::Cow;

use fe2o3_amqp::types::messaging::Properties;
use serde_json::{Map, Value};

use crate::outside::amqp::value::{Decoder, DescribedValue, ValueFlaw, binary, items, string};

const PROPERTIES: (u64, &str) = (0x73, "amqp:properties:list");
const APPLICATION_PROPERTIES: (u64, &str) = (0x74, "amqp:application-properties:map");
const DATA: (u64, &str) = (0x75, "amqp:data:binary");
const SEQUENCE: (u64, &str) = (0x76, "amqp:amqp-sequence:list");
const VALUE: (u64, &str) = (0x77, "amqp:amqp-value:*");
/// Nothing in these reaches the payload.
const ANNOTATIONS: [(u64, &str); 4] = [
    (0x70, "amqp:header:list"),
    (0x71, "amqp:delivery-annotations:map"),
    (0x72, "amqp:message-annotations:map"),
    (0x78, "amqp:footer:map"),
];

#[derive(Default)]
pub struct Sections<'a> {
    pub head: Properties,
    pub properties: Map<String, Value>,
    pub body: AmqpBody<'a>,
    /// The body as it came.
    pub bytes: Cow<'a, [u8]>,
    /// The first, outside the body, with the words for where it is.
    pub flaw: Option<(&'static str, ValueFlaw)>,
}

#[derive(Default)]
pub enum AmqpBody<'a> {
    #[default]
    Empty,
    Data,
    /// A value that is only bytes.
    Binary(&'a [u8]),
    Text(&'a str),
    Values(Result<Value, ValueFlaw>),
}

impl<'a> Sections<'a> {
    /// It reads as much as it can.
    pub fn read(mut bytes: &'a [u8]) -> Self {
        let mut sections = Self::default();
        let mut decoder = Decoder::default();
        while !bytes.is_empty() {
            let Ok(section) = DescribedValue::take(&mut bytes) else {
                sections.flaw.get_or_insert(("it", ValueFlaw::Malformed));
                break;
            };
            let flaw = sections.add(&section, &mut decoder).err();
            sections.flaw = sections.flaw.or(flaw);
        }
        sections
    }

    fn add(&mut self, section: &DescribedValue<'a>, decoder: &mut Decoder) -> Result<(), (&'static str, ValueFlaw)> {
        let is_first = matches!(self.body, AmqpBody::Empty);
        let of_property = |flaw| ("one of its properties", flaw);
        if ANNOTATIONS.into_iter().any(|kind| section.is(kind)) {
            decoder.decode(section.value).map_err(|flaw| ("one of its annotations", flaw))?;
        } else if section.is(PROPERTIES) {
            decoder.decode(section.value).map_err(of_property)?;
            self.head = serde_amqp::from_slice(section.whole).map_err(|_| of_property(ValueFlaw::Malformed))?;
        } else if section.is(APPLICATION_PROPERTIES) {
            if let Value::Object(properties) = decoder.decode(section.value).map_err(of_property)? {
                self.properties = properties;
            }
        } else if section.is(DATA)
            && (is_first || matches!(self.body, AmqpBody::Data))
            && let Some(bytes) = binary(section.value)
        {
            self.body = AmqpBody::Data;
            self.append(bytes);
        } else if section.is(VALUE) && is_first {
            self.append(section.value);
            let plain =
                binary(section.value).map(AmqpBody::Binary).or_else(|| string(section.value).map(AmqpBody::Text));
            self.body = plain.unwrap_or_else(|| AmqpBody::Values(decoder.decode(section.value)));
        } else if section.is(SEQUENCE) {
            self.append(items(section.value));
            match (&mut self.body, decoder.decode(section.value)) {
                (AmqpBody::Values(Ok(Value::Array(earlier))), Ok(Value::Array(more))) => earlier.extend(more),
                (AmqpBody::Empty, list) | (_, list @ Err(_)) => self.body = AmqpBody::Values(list),
                _ => return Err(("it", ValueFlaw::Malformed)),
            }
        } else {
            return Err(("it", ValueFlaw::Malformed));
        }
        Ok(())
    }

    fn append(&mut self, bytes: &'a [u8]) {
        if self.bytes.is_empty() {
            self.bytes = bytes.into();
        } else {
            self.bytes.to_mut().extend_from_slice(bytes);
        }
    }
}
