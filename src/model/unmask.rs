//! Putting back the card numbers that an operator has seen masked, and has left so in an edit.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{card_numbers, first_card, last_four, mask_json};

#[derive(Debug, thiserror::Error)]
#[error("{0} could stand for more than one card number there; leave it in its place, or type the number whole")]
pub struct AmbiguousMask(String);

#[derive(Debug, thiserror::Error)]
#[error("{0} stands for no card number in what is being edited; type the whole number")]
pub struct StrayMask(String);

/// For each mask, the different values that were shown as it.
type Originals = BTreeMap<String, Vec<Value>>;

pub fn unmask(edited: &mut Value, old: &Value) -> Result<(), AmbiguousMask> {
    let mut originals = Originals::new();
    collect(old, &mut originals);
    restore(edited, old, &originals)
}

/// A mask that is left after unmasking, and was not there as text before, would take the place of a card number.
pub fn refuse_stray_masks(edited: &Value, old: &Value) -> Result<(), StrayMask> {
    let [edited, old] = [edited, old].map(Value::to_string);
    let known = BTreeSet::from_iter(masks(&old));
    masks(&edited).find(|mask| !known.contains(mask)).map_or(Ok(()), |mask| Err(StrayMask(mask.into())))
}

fn masks(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices('*').filter_map(|(at, _)| text.get(at..at + 8));
    starts.filter(|mask| mask.strip_prefix("****").is_some_and(|end| end.bytes().all(|byte| byte.is_ascii_digit())))
}

fn collect(old: &Value, originals: &mut Originals) {
    let text = match old {
        Value::Array(items) => return items.iter().for_each(|item| collect(item, originals)),
        Value::Object(fields) => {
            fields.keys().for_each(|name| collect(&name.as_str().into(), originals));
            return fields.values().for_each(|field| collect(field, originals));
        }
        Value::String(text) => text.as_str(),
        Value::Number(number) => number.as_str(),
        Value::Null | Value::Bool(_) => return,
    };
    for card in card_numbers(text) {
        let original = if card.len() == text.len() { old.clone() } else { text[card.clone()].into() };
        let known = originals.entry(last_four(first_card(&text[card]))).or_default();
        // A second one is enough to make it ambiguous.
        if known.len() < 2 && !known.iter().any(|other| as_text(other) == as_text(&original)) {
            known.push(original);
        }
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// `old` is what stood in the same place.
fn restore(edited: &mut Value, old: &Value, originals: &Originals) -> Result<(), AmbiguousMask> {
    match edited {
        Value::Object(fields) => {
            for (name, mut value) in std::mem::take(fields) {
                let name = if old.get(&name).is_some() { name } else { restored(&name, originals)? };
                restore(&mut value, &old[&name], originals)?;
                fields.insert(name, value);
            }
        }
        Value::Array(items) => {
            // Once an item is added or removed, a place says nothing.
            let is_alike = old.as_array().is_some_and(|old| old.len() == items.len());
            for (at, item) in items.iter_mut().enumerate() {
                restore(item, if is_alike { &old[at] } else { &Value::Null }, originals)?;
            }
        }
        Value::String(text) => {
            let mut shown = old.clone();
            mask_json(&mut shown);
            *edited = match originals.get(text).map(Vec::as_slice) {
                _ if shown == *text => old.clone(),
                Some([only]) => only.clone(),
                _ => restored(text, originals)?.into(),
            };
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
    Ok(())
}

fn restored(text: &str, originals: &Originals) -> Result<String, AmbiguousMask> {
    let mut whole = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices("****") {
        let Some((mask, known)) = text.get(at..at + 8).and_then(|mask| originals.get_key_value(mask)) else { continue };
        let [only] = &known[..] else { return Err(AmbiguousMask(mask.clone())) };
        whole.extend([&text[copied..at], &as_text(only)]);
        copied = at + mask.len();
    }
    Ok(whole + &text[copied..])
}
