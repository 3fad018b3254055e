//! A message's body as it came, so that one which cannot be decoded still has its bytes.

use std::fmt;

use serde::{Deserialize, Deserializer, de::Visitor};
use serde_amqp::Value;

const MOST_DEPTH: usize = 50;

/// The library's `LazyValue` is this, but fails on a message of more than one frame.
pub struct Encoded(pub Vec<u8>);

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("__LAZY_VALUE", Self(Vec::new()))
    }
}

impl Visitor<'_> for Encoded {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an AMQP value")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.into()))
    }
}

pub fn decode(bytes: &[u8]) -> Result<Value, String> {
    skip(bytes, 0).ok_or("its body is cut off, or nested too deeply")?;
    serde_amqp::from_slice(bytes).map_err(|error| format!("its body cannot be decoded: {error}"))
}

/// What follows the first value. The library's decoder has no limit of depth, and would overflow the stack.
/// A constructor's upper half gives its width, or that of its size (AMQP 1.0, 1.2).
fn skip(bytes: &[u8], depth: usize) -> Option<&[u8]> {
    let (code, rest) = bytes.split_first().filter(|_| depth <= MOST_DEPTH)?;
    let width = match code >> 4 {
        0 => return skip(skip(rest, depth + 1)?, depth + 1),
        4 => return Some(rest),
        fixed @ 5..=9 => return rest.get(1 << (fixed - 5)..),
        sized => [1, 4][usize::from(sized % 2)],
    };
    let (size, rest) = rest.split_at_checked(width)?;
    let (inside, rest) = rest.split_at_checked(size.iter().fold(0, |size, byte| size << 8 | usize::from(*byte)))?;
    match (code >> 4, inside.get(width..)) {
        (0xc | 0xd, Some(mut items)) => {
            while !items.is_empty() {
                items = skip(items, depth + 1)?;
            }
        }
        // An array's items share one constructor. No JMS client makes it that of another container.
        (0xe | 0xf, Some([0 | 0xc0.., ..])) => return None,
        _ => {}
    }
    Some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_would_overflow_the_stack_is_refused() {
        let nested = |depth: u32| {
            let level = |inside: u32| [&[0xd0][..], &(inside * 9 + 5).to_be_bytes(), &1_u32.to_be_bytes()].concat();
            Vec::from_iter((0..depth).rev().flat_map(level).chain([0x40]))
        };
        assert_eq!(decode(&nested(2)), Ok(Value::List(vec![Value::List(vec![Value::Null])])));
        assert!(decode(&nested(100_000)).is_err() && decode(&[0; 100_000]).is_err());
    }
}
