//! JSON that may be large. As a [`Value`], `[[[0]]]` takes 160 times the memory of its text.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Up to this size, what is wasted does not matter.
const SMALL_BYTES: usize = 16 << 10;
/// The library gives a number that is no plain integer as a map with this key.
const NUMBER: &str = "$serde_json::private::Number";

/// What a JSON text shows without being parsed.
pub struct JsonOutline {
    pub depth: usize,
    /// Its bytes outside strings and white space. It is at least this long however it is written.
    pub bytes: usize,
}

impl JsonOutline {
    pub fn of(text: &str) -> Self {
        let mut outline = Self { depth: 0, bytes: 0 };
        let mut depth = 0_usize;
        let mut rest = text.as_bytes();
        while let Some(byte) = rest.split_off_first() {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'"' => rest = after_string(rest),
                _ => {}
            }
            outline.depth = outline.depth.max(depth);
            outline.bytes += usize::from(!byte.is_ascii_whitespace());
        }
        outline
    }
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// As `serde_json::from_str`, in at most 50 times the memory of [`JsonOutline::bytes`], beside its strings.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    if text.len() <= SMALL_BYTES {
        return serde_json::from_str(text);
    }
    serde_json::from_str(text).map(|Tight(value)| value)
}

/// Its lists and objects have no spare room.
struct Tight(Value);

impl<'de> Deserialize<'de> for Tight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TightVisitor).map(Self)
    }
}

struct TightVisitor;

impl<'de> Visitor<'de> for TightVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::with_capacity(1);
        while let Some(Tight(item)) = items.next_element()? {
            list.reserve_exact(if list.len() == list.capacity() { list.len() } else { 0 });
            list.push(item);
        }
        list.shrink_to_fit();
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((name, Tight(value))) = entries.next_entry::<String, _>()? {
            fields.push((name, value));
        }
        match &fields[..] {
            [(name, Value::String(digits))] if name == NUMBER => {
                digits.parse().map(Value::Number).map_err(Error::custom)
            }
            _ => Ok(Map::from_iter(fields).into()),
        }
    }
}
