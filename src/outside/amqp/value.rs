//! AMQP values as JSON. The library's decoder has no limit of depth or of size, so it is given only scalars.

use fe2o3_amqp::types::primitives::SimpleValue;
use serde_amqp::Value as Amqp;
use serde_json::{Map, Value, json};

use crate::model::{Time, raw};

const MAX_DEPTH: usize = 50;
/// More would not fit in a record.
const MAX_VALUES: usize = 1 << 19;
const DESCRIBED: u8 = 0;

/// It continues a sentence about the value.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ValueFlaw {
    #[error("is nested over {MAX_DEPTH} deep")]
    TooDeep,
    #[error("has over {MAX_VALUES} values")]
    TooMany,
    #[error("is not valid AMQP")]
    Malformed,
}

/// A frame's performative, or a section of a message.
pub struct DescribedValue<'a> {
    /// A number or a name.
    descriptor: Value,
    pub value: &'a [u8],
    /// With the descriptor.
    pub whole: &'a [u8],
}

impl<'a> DescribedValue<'a> {
    /// Takes it from the front of `bytes`, without looking into its value.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self, ValueFlaw> {
        let start = *bytes;
        if take(bytes, 1)? != [DESCRIBED] {
            return Err(ValueFlaw::Malformed);
        }
        let descriptor = scalar(skip(bytes)?)?;
        let value = skip(bytes)?;
        Ok(Self { descriptor, value, whole: &start[..start.len() - bytes.len()] })
    }

    pub fn is(&self, (code, name): (u64, &str)) -> bool {
        self.descriptor == code || self.descriptor == name
    }
}

/// Its limit of size holds for all that it decodes together.
#[derive(Default)]
pub struct Decoder {
    values: usize,
}

impl Decoder {
    pub fn decode(&mut self, mut bytes: &[u8]) -> Result<Value, ValueFlaw> {
        self.value(&mut bytes, 0)
    }

    fn value(&mut self, bytes: &mut &[u8], depth: usize) -> Result<Value, ValueFlaw> {
        let code = self.constructor(bytes, depth)?;
        self.data(code, bytes, depth)
    }

    /// Descriptors are dropped. Each counts as a level, since the library would descend for it.
    fn constructor(&mut self, bytes: &mut &[u8], depth: usize) -> Result<u8, ValueFlaw> {
        match take(bytes, 1)?[0] {
            _ if depth > MAX_DEPTH => Err(ValueFlaw::TooDeep),
            DESCRIBED => self.value(bytes, depth + 1).and_then(|_| self.constructor(bytes, depth + 1)),
            code => Ok(code),
        }
    }

    fn data(&mut self, code: u8, bytes: &mut &[u8], depth: usize) -> Result<Value, ValueFlaw> {
        let start = *bytes;
        let mut inside = data(code, bytes)?;
        if code < 0xc0 {
            return scalar(&[&[code], &start[..start.len() - bytes.len()]].concat());
        }
        let count = number(take(&mut inside, size_width(code))?);
        if count > MAX_VALUES - self.values {
            return Err(ValueFlaw::TooMany);
        }
        self.values += count;
        let is_array = code >= 0xe0 && !inside.is_empty();
        let shared = is_array.then(|| self.constructor(&mut inside, depth + 1)).transpose()?;
        let mut item = || match shared {
            Some(code) => self.data(code, &mut inside, depth + 1),
            None => self.value(&mut inside, depth + 1),
        };
        let value = if matches!(code, 0xc1 | 0xd1) {
            let mut map = Map::with_capacity(count / 2);
            for _ in 0..count / 2 {
                let key = item()?;
                map.insert(key.as_str().map_or_else(|| key.to_string(), Into::into), item()?);
            }
            Value::Object(map)
        } else {
            let mut list = Vec::with_capacity(count);
            for _ in 0..count {
                list.push(item()?);
            }
            Value::Array(list)
        };
        if inside.is_empty() { Ok(value) } else { Err(ValueFlaw::Malformed) }
    }
}

/// What a binary value holds.
pub fn binary(value: &[u8]) -> Option<&[u8]> {
    contents(value, 0xa0)
}

pub fn string(value: &[u8]) -> Option<&str> {
    str::from_utf8(contents(value, 0xa1)?).ok()
}

/// A list's items, as they came.
pub fn items(value: &[u8]) -> &[u8] {
    contents(value, 0xc0).and_then(|inside| inside.get(size_width(value[0])..)).unwrap_or_default()
}

/// `short` is the type's constructor with a size of one byte.
fn contents(value: &[u8], short: u8) -> Option<&[u8]> {
    let (&code, mut rest) = value.split_first().filter(|(code, _)| [short, short + 0x10].contains(code))?;
    data(code, &mut rest).ok()
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], ValueFlaw> {
    bytes.split_off(..count).ok_or(ValueFlaw::Malformed)
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn size_width(code: u8) -> usize {
    if code & 0x10 == 0 { 1 } else { 4 }
}

/// Takes what follows a constructor, whose upper half gives its width, or that of its size (AMQP 1.0, 1.2).
fn data<'a>(code: u8, bytes: &mut &'a [u8]) -> Result<&'a [u8], ValueFlaw> {
    let size = match code >> 4 {
        ..4 => return Err(ValueFlaw::Malformed),
        4 => 0,
        fixed @ 5..=9 => 1 << (fixed - 5),
        _ => number(take(bytes, size_width(code))?),
    };
    take(bytes, size)
}

/// Takes one value, however deep it is.
fn skip<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], ValueFlaw> {
    let start = *bytes;
    let mut left = 1_usize;
    while left > 0 {
        left = match take(bytes, 1)?[0] {
            DESCRIBED => left + 1,
            code => data(code, bytes).map(|_| left - 1)?,
        };
    }
    Ok(&start[..start.len() - bytes.len()])
}

fn scalar(bytes: &[u8]) -> Result<Value, ValueFlaw> {
    if !matches!(bytes.first(), Some(0x40..0xc0)) {
        return Err(ValueFlaw::Malformed);
    }
    Ok(match serde_amqp::from_slice(bytes).map_err(|_| ValueFlaw::Malformed)? {
        Amqp::Null => Value::Null,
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
        Amqp::Uuid(uuid) => hex(uuid.as_inner()).into(),
        Amqp::Binary(bytes) => raw(&bytes),
        Amqp::String(text) => text.into(),
        Amqp::Symbol(symbol) => symbol.0.into(),
        // Only an empty list has the constructor of a scalar.
        Amqp::List(_) => json!([]),
        Amqp::Described(_) | Amqp::Array(_) | Amqp::Map(_) => return Err(ValueFlaw::Malformed),
    })
}

/// As a message's property. `None` for a list or an object.
pub fn simple(value: &Value) -> Option<SimpleValue> {
    match value {
        Value::Null => Some(SimpleValue::Null),
        Value::Bool(truth) => Some((*truth).into()),
        Value::String(text) => Some(text.as_str().into()),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into)),
        _ => None,
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
