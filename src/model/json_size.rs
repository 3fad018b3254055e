//! How large a piece of JSON is, found without parsing it, and how large it may be.

use serde_json::Value;

pub const MAX_KEY_BYTES: usize = 1000;
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// The parser stops at 128, and what holds a payload adds levels of its own.
pub const MAX_DEPTH: usize = 100;
/// No payload has this many. It is for answers and rows, which may be longer.
const MAX_VALUES: usize = 600_000;
/// Without it, 1 MiB of brackets would take 160 MiB.
const MAX_CONTAINERS: usize = 100_000;

/// On its way to or from the database, a text is copied about this often.
const TEXT_COPIES: usize = 6;
const VALUE_BYTES: usize = 96;
/// A list or an object starts with room for four.
const CONTAINER_BYTES: usize = 320;

/// The limit that something is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("it is over a record's limit of 1 MiB")]
    Bytes,
    #[error("it is nested over {MAX_DEPTH} deep")]
    Depth,
    #[error("it has over 600,000 names and values")]
    Values,
    #[error("it has over 100,000 lists and objects")]
    Containers,
    #[error("its key is over the limit of {MAX_KEY_BYTES} bytes")]
    Key,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JsonSize {
    bytes: usize,
    depth: usize,
    /// Names count too.
    values: usize,
    containers: usize,
}

impl JsonSize {
    pub fn of(json: impl AsRef<[u8]>) -> Self {
        let mut rest = json.as_ref();
        let mut size = Self { bytes: rest.len(), values: 1, ..Self::default() };
        let mut depth = 0_usize;
        while let [byte, after @ ..] = rest {
            rest = after;
            match byte {
                b'"' => rest = after_string(rest),
                b',' | b':' => size.values += 1,
                b'[' | b'{' => {
                    depth += 1;
                    size.depth = size.depth.max(depth);
                    size.values += 1;
                    size.containers += 1;
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        size
    }

    /// Of an object that has only texts, with so many bytes in all.
    pub fn of_fields(fields: usize, bytes: usize) -> Self {
        Self { bytes, depth: 1, values: 2 * fields, containers: 1 }
    }

    /// About how much memory it takes while it is worked on, parsed and as text.
    pub fn weight(self) -> usize {
        self.bytes * TEXT_COPIES + self.values * VALUE_BYTES + self.containers * CONTAINER_BYTES
    }

    /// The same for what is parsed already.
    pub fn weight_of(value: &Value) -> usize {
        let field = |(name, value): (&String, &Value)| VALUE_BYTES + name.len() * TEXT_COPIES + Self::weight_of(value);
        VALUE_BYTES
            + match value {
                Value::String(text) => text.len() * TEXT_COPIES,
                Value::Number(number) => number.as_str().len() * TEXT_COPIES,
                Value::Array(items) => CONTAINER_BYTES + items.iter().map(Self::weight_of).sum::<usize>(),
                Value::Object(fields) => CONTAINER_BYTES + fields.iter().map(field).sum::<usize>(),
                Value::Null | Value::Bool(_) => 0,
            }
    }

    /// The weight of JSON of this length, if it is a list of digits.
    pub fn weight_of_length(bytes: usize) -> usize {
        Self { bytes, depth: 1, values: bytes / 2, containers: 1 }.weight()
    }

    /// Whether it may be a payload, or a case's data.
    pub fn check(self) -> Result<(), Excess> {
        if self.bytes > MAX_PAYLOAD_BYTES { Err(Excess::Bytes) } else { self.check_structure() }
    }

    /// Whether it may be parsed, however long its texts are.
    pub fn check_structure(self) -> Result<(), Excess> {
        match self {
            Self { depth, .. } if depth > MAX_DEPTH => Err(Excess::Depth),
            Self { containers, .. } if containers > MAX_CONTAINERS => Err(Excess::Containers),
            Self { values, .. } if values > MAX_VALUES => Err(Excess::Values),
            _ => Ok(()),
        }
    }
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    loop {
        rest = match rest {
            [] => return rest,
            [b'"', after @ ..] => return after,
            [b'\\', _, after @ ..] | [_, after @ ..] => after,
        };
    }
}

/// As [`JsonSize::check_structure`], and quicker for JSON that is short and has few brackets.
pub fn check_structure(json: &str) -> Result<(), Excess> {
    let has_few_brackets = || memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_DEPTH).is_none();
    if json.len() < MAX_VALUES && has_few_brackets() { Ok(()) } else { JsonSize::of(json).check_structure() }
}

pub fn check_key(key: Option<&str>) -> Result<(), Excess> {
    if key.is_some_and(|key| key.len() > MAX_KEY_BYTES) { Err(Excess::Key) } else { Ok(()) }
}

/// For a stored payload. One that may not be parsed is given as text.
pub fn parsed_or_text(json: &str) -> Value {
    check_structure(json).ok().and_then(|()| serde_json::from_str(json).ok()).unwrap_or_else(|| json.into())
}
