//! The names that an expression sees, and the zone and calendars that its dates go by.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::value::{ObjectValue, Operand};
use crate::{
    model::{Time, Zone, nearest},
    rules::Calendars,
};

const PAYLOAD: &str = "payload";

pub struct Scope<'a> {
    /// The first that has a name gives it.
    layers: Vec<Layer<'a>>,
    pub(super) zone: Zone,
    pub(super) calendars: &'a Calendars,
    pub(super) now: Option<Time>,
}

enum Layer<'a> {
    /// Its fields by name, and the whole as `payload`.
    Payload(Cow<'a, Value>),
    /// The same, for a flow.
    Row(&'a Map<String, Value>),
    Fields(Cow<'a, Map<String, Value>>),
    Name(&'static str, Cow<'a, Value>),
}

impl Layer<'_> {
    fn fields(&self) -> Option<&Map<String, Value>> {
        match self {
            Self::Payload(payload) => payload.as_object(),
            Self::Row(fields) => Some(fields),
            Self::Fields(fields) => Some(fields),
            Self::Name(..) => None,
        }
    }

    fn whole(&self) -> Option<&'static str> {
        match self {
            Self::Payload(_) | Self::Row(_) => Some(PAYLOAD),
            Self::Name(name, _) => Some(name),
            Self::Fields(_) => None,
        }
    }

    fn get(&self, name: &str) -> Option<Operand<'_>> {
        match self {
            Self::Payload(value) | Self::Name(_, value) if self.whole() == Some(name) => Some(Operand::of(value)),
            Self::Row(fields) if name == PAYLOAD => Some(Operand::Object(ObjectValue::Json(fields))),
            _ => self.fields()?.get(name).map(Operand::of),
        }
    }
}

impl<'a> Scope<'a> {
    /// The payload's fields by name, and the whole as `payload`. Dates without an offset are in `zone`.
    pub fn of(payload: &'a Value, zone: Zone, calendars: &'a Calendars) -> Self {
        Self::new(Layer::Payload(Cow::Borrowed(payload)), zone, calendars)
    }

    pub fn owning(payload: Value, zone: Zone, calendars: &'a Calendars) -> Self {
        Self::new(Layer::Payload(Cow::Owned(payload)), zone, calendars)
    }

    pub fn of_row(row: &'a Map<String, Value>, zone: Zone, calendars: &'a Calendars) -> Self {
        Self::new(Layer::Row(row), zone, calendars)
    }

    fn new(layer: Layer<'a>, zone: Zone, calendars: &'a Calendars) -> Self {
        let mut layers = Vec::with_capacity(4);
        layers.push(layer);
        Self { layers, zone, calendars, now: None }
    }

    /// Adds a name, which hides a field of that name.
    pub fn with(mut self, name: &'static str, value: Cow<'a, Value>) -> Self {
        self.layers.insert(0, Layer::Name(name, value));
        self
    }

    /// Adds a name, unless it is taken.
    pub fn or(mut self, name: &'static str, value: Cow<'a, Value>) -> Self {
        self.layers.push(Layer::Name(name, value));
        self
    }

    /// Adds those fields whose names are not taken.
    pub fn or_fields(mut self, fields: Cow<'a, Map<String, Value>>) -> Self {
        self.layers.push(Layer::Fields(fields));
        self
    }

    /// What `d()` gives, in place of this machine's time.
    pub fn at(self, now: Time) -> Self {
        Self { now: Some(now), ..self }
    }

    pub(super) fn get(&self, name: &str) -> Option<Operand<'_>> {
        self.layers.iter().find_map(|layer| layer.get(name))
    }

    pub(super) fn names(&self) -> Vec<&str> {
        let fields = self.layers.iter().filter_map(Layer::fields).flat_map(Map::keys).map(String::as_str);
        fields.chain(self.layers.iter().filter_map(|layer| -> Option<&str> { layer.whole() })).collect()
    }
}

/// What to say of a name that `parent` lacks, which has `names`. Without a parent, it is the payload's.
pub fn suggestion(parent: Option<&str>, name: &str, names: &[&str]) -> String {
    const MAX_LISTED: usize = 12;
    let is_cut_at_hyphen = |own: &&str| own.strip_prefix(name).is_some_and(|rest| rest.starts_with('-'));
    let is_word = |own: &str| {
        own.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !own.starts_with(|first: char| first.is_ascii_digit())
    };
    match (names.iter().copied().find(is_cut_at_hyphen).or_else(|| nearest(name, names.iter().copied())), parent) {
        (Some(near), None) if is_word(near) => format!("did you mean `{near}`?"),
        (Some(near), Some(parent)) if is_word(near) => format!("did you mean `{parent}.{near}`?"),
        (Some(near), _) => format!("did you mean `{}['{near}']`?", parent.unwrap_or(PAYLOAD)),
        (None, _) if names.is_empty() => "there are no fields.".into(),
        (None, _) if names.len() > MAX_LISTED => format!("there is {} and more.", names[..MAX_LISTED].join(", ")),
        (None, _) => format!("there is {}.", names.join(", ")),
    }
}
