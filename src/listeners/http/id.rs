//! What a request is known by when it comes again.

use std::{borrow::Cow, collections::HashMap};

use hyper::{HeaderMap, header::AUTHORIZATION};
use serde_json::Value;

use crate::{
    config::HookConfig,
    listeners::source::{Parcel, digest},
    model::{Zone, decode, key_text},
    rules::{Calendars, Expression, Scope},
};

/// The request has passed its listener's checks. The error is for its sender.
pub fn identify(
    config: &HookConfig,
    zone: Zone,
    headers: &HeaderMap,
    body: &[u8],
    payloads: Vec<Value>,
) -> Result<Parcel, String> {
    let is_signed = config.hmac.is_some();
    // A signature never expires.
    let mut parcel = Parcel { payloads, is_permanent: is_signed, ..Parcel::default() };
    let Some(id) = &config.id else {
        let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
        // The body stands for its signature, which has several spellings and changes with the secret.
        parcel.identity = key.map(|key| digest([key])).or_else(|| is_signed.then(|| digest([&b"signed"[..], body])));
        return Ok(parcel);
    };
    let headers = headers.iter().filter(|(name, _)| **name != AUTHORIZATION);
    let headers = Value::from_iter(headers.map(|(name, value)| (name.as_str(), decode(value.as_bytes(), None).text)));
    let identity = |payload: &Value| {
        evaluate(id, &Scope::of(payload, zone, &Calendars::new()).with("headers", Cow::Borrowed(&headers)))
    };
    if id.names().iter().all(|name| name == "headers") {
        parcel.identity = Some(identity(&Value::Null)?);
        return Ok(parcel);
    }
    let mut numbers = HashMap::new();
    for (payload, number) in parcel.payloads.iter().zip(1..) {
        let of_item = |why: String| if parcel.payloads.len() > 1 { format!("item {number}: {why}") } else { why };
        let own = identity(payload).map_err(of_item)?;
        if let Some(first) = numbers.insert(own.clone(), number) {
            return Err(format!("item {number} has the id of item {first}"));
        }
        parcel.item_identities.push(own);
    }
    Ok(parcel)
}

fn evaluate(id: &Expression, scope: &Scope) -> Result<String, String> {
    let none = || format!("it has no text or number in `{id}`, which is its id");
    let value = id.value(scope).map_err(|error| format!("{}; {error}", none()))?;
    key_text(&value).map(|text| digest([text])).ok_or_else(none)
}
