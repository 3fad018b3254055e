//! What a request is known by when it comes again.

use std::{borrow::Cow, collections::HashMap};

use hyper::{HeaderMap, header::AUTHORIZATION};
use serde_json::Value;

use super::{Hook, signature::WEBHOOK_ID};
use crate::{
    config::{HookConfig, Scheme},
    listeners::source::{Message, digest, evaluate},
    model::{Provenance, TraceKind, decode, key_text, parsed_or_text},
    rules::{Calendars, Scope},
};

fn scheme(config: &HookConfig) -> Option<Scheme> {
    config.hmac.as_ref().map(|hmac| hmac.scheme)
}

/// What its sender calls it.
pub fn name(config: &HookConfig) -> &'static str {
    match scheme(config) {
        _ if config.id.is_some() => "id",
        Some(Scheme::StandardWebhooks) => WEBHOOK_ID,
        _ => "Idempotency-Key",
    }
}

/// The request has passed its listener's checks. The error is for its sender.
pub fn identify(hook: &Hook, headers: &HeaderMap, body: &[u8], payloads: Vec<String>) -> Result<Message, String> {
    let Hook { config, zone, .. } = hook;
    let scheme = scheme(config);
    // Such a signature never expires.
    let mut message = Message { payloads, is_permanent: scheme == Some(Scheme::Body), ..Message::default() };
    let named = ["idempotency-key", WEBHOOK_ID].into_iter().find_map(|name| headers.get(name)?.to_str().ok());
    let name = format!("POST {}{}", config.path, named.map(|id| format!(" with id {id}")).unwrap_or_default());
    message.provenance = Some(Provenance::new(TraceKind::Request, &name));
    let Some(id) = &config.id else {
        let header = |name| headers.get(name).filter(|value| !value.is_empty()).map(|value| digest([value]));
        let own = match scheme {
            Some(Scheme::StandardWebhooks) => header(WEBHOOK_ID),
            Some(Scheme::Stripe) => event_id(&message.payloads),
            Some(Scheme::Body) | None => header("idempotency-key"),
        };
        // An event's `pending_webhooks` changes between two deliveries.
        message.may_differ = scheme == Some(Scheme::Stripe);
        // The body stands for its signature, which has several spellings and changes with the secret.
        message.identity = own.or_else(|| scheme.map(|_| digest([&b"signed"[..], body])));
        return Ok(message);
    };
    let headers = headers.iter().filter(|(name, _)| **name != AUTHORIZATION);
    let headers = Value::from_iter(headers.map(|(name, value)| (name.as_str(), decode(value.as_bytes(), None).text)));
    let identity = |payload: &Value| {
        let calendars = Calendars::new();
        let scope = Scope::of(payload, *zone, &calendars).with("headers", Cow::Borrowed(&headers));
        evaluate(id, &scope, "id").map(|text| digest([text]))
    };
    if id.names().iter().all(|name| name == "headers") {
        message.identity = Some(identity(&Value::Null)?);
        return Ok(message);
    }
    let mut numbers = HashMap::new();
    for (payload, number) in message.payloads.iter().zip(1..) {
        let of_item = |why: String| if message.payloads.len() > 1 { format!("item {number}: {why}") } else { why };
        let own = identity(&parsed_or_text(payload)).map_err(of_item)?;
        if let Some(first) = numbers.insert(own.clone(), number) {
            return Err(format!("item {number} has the id of item {first}"));
        }
        message.item_identities.push(own);
    }
    Ok(message)
}

fn event_id(payloads: &[String]) -> Option<String> {
    let [event] = payloads else { return None };
    key_text(parsed_or_text(event).get("id")?).map(|id| digest([id]))
}
