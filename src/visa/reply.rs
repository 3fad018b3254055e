//! Reading Visa's replies. Where the real service's habits are unknown, either form is accepted.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::item::{Item, text};

const EMPTY_QUEUE: &str = "I-300600000";
/// From the reply down to the parts of an item's fields.
const SALVAGED_LEVELS: u32 = 8;

pub struct Reply {
    /// Code and message.
    statuses: Vec<(String, String)>,
    data: Value,
}

/// One page of a queue.
pub struct Listing {
    pub total_pages: i64,
    pub items: Vec<Item>,
}

/// A list, whether or not there is one around a single element.
fn list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(elements) => elements,
        Value::Null => Vec::new(),
        single => vec![single],
    }
}

fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// Keeps as text each part that is JSON in form and cannot be decoded, such as a name cut inside an emoji. One such
/// part would otherwise block its whole queue until Visa purged it.
fn salvage(raw: &RawValue, levels: u32) -> Value {
    let text = raw.get();
    let Some(deeper) = levels.checked_sub(1) else { return text.into() };
    let fields = |fields: BTreeMap<String, &RawValue>| {
        fields.into_iter().map(|(name, raw)| (name, salvage(raw, deeper))).collect()
    };
    let elements = |elements: Vec<&RawValue>| elements.into_iter().map(|raw| salvage(raw, deeper)).collect();
    serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(text).map(fields))
        .or_else(|_| serde_json::from_str(text).map(elements))
        .unwrap_or_else(|_| text.trim_matches('"').into())
}

impl Reply {
    /// The error completes "Visa's reply …".
    pub fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let json = String::from_utf8_lossy(bytes);
        let reply = serde_json::from_str(&json)
            .or_else(|_| serde_json::from_str(&json).map(|raw| salvage(raw, SALVAGED_LEVELS)));
        let mut reply: Value = reply.map_err(|error| match bytes.trim_ascii_start().first() {
            None => "is empty",
            Some(b'<') => "is an HTML page and not JSON; a proxy may be answering in its place",
            Some(_) if error.is_eof() => "was cut short: its JSON is truncated",
            Some(_) => "is not valid JSON",
        })?;
        let status =
            |status: Value| Some((text(&status["Code"])?.into(), text(&status["Message"]).unwrap_or_default().into()));
        let statuses: Vec<_> = list(take(&mut reply, "Status")).into_iter().filter_map(status).collect();
        if statuses.is_empty() {
            return Err("has no Status, so it may not be from Visa; check the url");
        }
        Ok(Self { statuses, data: take(&mut reply, "ResponseData") })
    }

    /// Only what informs or warns is no error.
    pub fn error(&self) -> Option<String> {
        let error = self.statuses.iter().find(|(code, _)| !code.starts_with("I-") && !code.starts_with("W-"));
        error.map(|(code, message)| format!("{code} {message}"))
    }

    pub fn is_empty_queue(&self) -> bool {
        self.statuses.iter().any(|(code, _)| code == EMPTY_QUEUE)
    }

    pub fn into_listing(mut self, page: i64) -> Listing {
        let mut items = Vec::new();
        for queue in list(take(&mut self.data, "Queue")) {
            let Value::Object(formats) = queue else { continue };
            for (format, listed) in formats.into_iter().filter(|(_, listed)| listed.is_array() || listed.is_object()) {
                items.extend(list(listed).into_iter().map(|item| Item::receive(&format, item)));
            }
        }
        let total = text(&self.data["PageInfo"]["TotalPages"]).and_then(|total| total.parse().ok());
        Listing { total_pages: total.unwrap_or(if items.is_empty() { 0 } else { page }), items }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const PAGE: &str = r#"{"Status":[{"Code":"I-300000000"}],"ResponseData":{"PageInfo":{"TotalPages":"3"},"Queue":
        {"FormatDQueueItem":{"BatchQueueItemSID":"501","VisaCaseNumber":1000000001,"AccountNumber":"4111111111111111",
        "DaysToAct":27,"DisputeAmt":{"value":42.50,"currency":"840"},"DateToRespond":"2027-01-21"}}}}"#;

    #[test]
    fn a_bare_item_and_ids_as_text_are_read() {
        let listing = Reply::parse(PAGE.as_bytes()).unwrap().into_listing(1);
        assert_eq!((listing.total_pages, listing.items.len()), (3, 1));
        assert_eq!(listing.items[0].sid, Some(crate::model::Sid(501)));
    }

    #[test]
    fn text_that_cannot_be_decoded_spoils_no_page() {
        for name in [&br#""Caf\ud83d""#[..], b"\"Caf\xe9\""] {
            let (before, after) = PAGE.split_once(r#""DaysToAct""#).unwrap();
            let page = [before.as_bytes(), br#""MerchantName":"#, name, br#","DaysToAct""#, after.as_bytes()].concat();
            let item = Reply::parse(&page).unwrap().into_listing(1).items.remove(0);
            assert!(item.facts().unwrap().merchant.unwrap().starts_with("Caf"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_bytes_panic_or_leak_a_card_number(at in 0..PAGE.len(), cut in 0..12_usize, bytes in prop::collection::vec(any::<u8>(), 0..4), json in r#"[-\[\]{}",:0-9e.a-z]{0,6}"#) {
            for noise in [&bytes, json.as_bytes()] {
                let mut damaged = PAGE.as_bytes().to_vec();
                damaged.splice(at..(at + cut).min(PAGE.len()), noise.iter().copied());
                for item in Reply::parse(&damaged).map(|reply| reply.into_listing(1).items).unwrap_or_default() {
                    item.facts().ok().map(|facts| facts.deadline(crate::model::Time(0)));
                    prop_assert!(!item.body.to_string().contains(r#""4111111111111111""#));
                }
            }
        }
    }
}
