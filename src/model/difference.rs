//! What an edit changes in a JSON object, in words.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{mask_json, storable};

/// `amount: 5 -> 6` for each field that differs, masked.
pub fn old_and_new(old: &Value, new: &Value) -> Vec<String> {
    const MAX_LISTED: usize = 30;
    let [shown_old, shown_new] = [old, new].map(|value| {
        let mut value = value.clone();
        mask_json(&mut value);
        value
    });
    let names =
        BTreeSet::from_iter([old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()));
    let line = |name: &String| {
        let [old, new] = [&shown_old, &shown_new].map(|all| all.get(name).map_or("nothing".into(), Value::to_string));
        storable(&format!("{name}: {old:.80} -> {new:.80}"))
    };
    names.into_iter().filter(|name| old.get(name) != new.get(name)).take(MAX_LISTED).map(line).collect()
}
