//! Reading Visa's replies. Where the real service's habits are unknown, either form is accepted.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::item::{VisaItem, text};
use crate::model::{Decoded, decode};

pub(super) const SUCCESS: &str = "I-300000000";
const EMPTY_QUEUE: &str = "I-300600000";
/// The fields that a reply without items may fill: they describe the call, and hold no items.
const HARMLESS: [&str; 5] = ["ResponseHeader", "RequestHeader", "PageInfo", "BatchQueueType", "PageNum"];
/// From the reply down to the parts of an item's fields.
const SALVAGED_LEVELS: u32 = 8;

pub struct VisaReply {
    /// Code and message.
    statuses: Vec<(String, String)>,
    data: Value,
    /// Whatever it has besides those two.
    rest: Value,
}

/// One page of a queue.
pub struct QueuePage {
    /// `None` if it has items and does not say.
    pub total_pages: Option<i64>,
    pub items: Vec<VisaItem>,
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

impl VisaReply {
    /// The error completes "Visa's reply …".
    pub fn parse(bytes: &[u8], charset: Option<&str>) -> Result<Self, &'static str> {
        let Decoded { text: json, error } = decode(bytes, charset);
        // To refuse the page for one name would block its queue.
        if let Some(error) = error {
            tracing::warn!("Visa's reply {error}; each byte that does not decode is kept, as in <0xE9>");
        }
        let reply = serde_json::from_str(&json)
            .or_else(|_| serde_json::from_str(&json).map(|raw| salvage(raw, SALVAGED_LEVELS)));
        let mut reply: Value = reply.map_err(|error| match json.trim_start().bytes().next() {
            None => "is empty",
            Some(b'<') => "is an HTML page and not JSON; a proxy may be answering in its place",
            Some(_) if error.is_eof() => "was cut short: its JSON is truncated",
            Some(_) => "is not valid JSON",
        })?;
        let status =
            |status: Value| Some((text(&status["Code"])?.into(), text(&status["Message"]).unwrap_or_default().into()));
        let statuses: Vec<_> = list(take(&mut reply, "Status")).into_iter().filter_map(status).collect();
        if [&reply, &reply["ResponseData"]].iter().any(|part| part.get("encryptedData").is_some()) {
            return Err("is encrypted, and batchq does not do message-level encryption; ask Visa to turn it off");
        }
        if statuses.is_empty() {
            return Err("has no Status, so it may not be from Visa; check the url");
        }
        Ok(Self { statuses, data: take(&mut reply, "ResponseData"), rest: reply })
    }

    /// Only what informs or warns is no error.
    pub fn error(&self) -> Option<String> {
        let error = self.statuses.iter().find(|(code, _)| !code.starts_with("I-") && !code.starts_with("W-"));
        error.map(|(code, message)| format!("{code} {message}"))
    }

    pub fn is_empty_queue(&self) -> bool {
        self.statuses.iter().any(|(code, _)| code == EMPTY_QUEUE)
    }

    /// The error completes "Visa's reply …". Only a reply that is known to mean an empty page is one.
    pub fn into_listing(mut self, page: i64) -> Result<QueuePage, String> {
        let mut items = Vec::new();
        let mut unknown = Vec::new();
        for mut queue in list(take(&mut self.data, "Queue")) {
            for (format, listed) in queue.as_object_mut().into_iter().flatten() {
                if listed.is_array() || listed.is_object() {
                    items.extend(list(listed.take()).into_iter().map(|item| VisaItem::receive(format, item)));
                }
            }
            unknown.extend(unexplained("Queue", &queue));
        }
        let total = text(&self.data["PageInfo"]["TotalPages"]).and_then(|total| total.parse::<i64>().ok());
        if !items.is_empty() {
            return Ok(QueuePage { total_pages: total.filter(|total| *total >= page), items });
        }
        unknown.extend(unexplained("ResponseData", &self.data).chain(unexplained("the reply", &self.rest)));
        let says_empty = self.is_empty_queue();
        let odd = self.statuses.iter().find(|(code, _)| code != SUCCESS && !says_empty);
        // Beside a plain word that the queue is empty, a reference or a time stamp is no cause for doubt.
        let doubtful = unknown.iter().find(|(_, is_scalar)| !(says_empty && *is_scalar));
        match (doubtful, odd, total.filter(|total| *total > page)) {
            (Some((name, _)), ..) => Err(format!("has no items where they belong, and something unknown in {name}")),
            (_, Some((code, _)), _) => Err(format!("has no items, and its status {code} is not known to mean that")),
            (.., Some(total)) => Err(format!("has no items on page {page}, and yet counts {total} pages")),
            _ => Ok(QueuePage { total_pages: Some(total.unwrap_or(0)), items }),
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(elements) => elements.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => text(value).is_none(),
    }
}

/// The names of the fields that hold something which may be items, and whether each is a single value.
fn unexplained<'a>(name: &'a str, value: &'a Value) -> impl Iterator<Item = (String, bool)> + 'a {
    let fields = value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
    let whole = (!value.is_object()).then_some((name, value));
    let filled = fields.chain(whole).filter(|(name, value)| !HARMLESS.contains(name) && !is_blank(value));
    filled.map(|(name, value)| (name.to_owned(), text(value).is_some()))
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
        let listing = VisaReply::parse(PAGE.as_bytes(), None).unwrap().into_listing(1).unwrap();
        assert_eq!((listing.total_pages, listing.items.len()), (Some(3), 1));
        assert_eq!(listing.items[0].sid, Some(crate::model::Sid(501)));
    }

    #[test]
    fn text_that_cannot_be_decoded_spoils_no_page() {
        for (name, charset, kept) in [
            (&br#""Caf\ud83d""#[..], None, r"Caf\ud83d"),
            (b"\"Caf\xe9\"", None, "Caf<0xE9>"),
            (b"\"Caf\xe9\"", Some("ISO-8859-1"), "Café"),
        ] {
            let (before, after) = PAGE.split_once(r#""DaysToAct""#).unwrap();
            let page = [before.as_bytes(), br#""MerchantName":"#, name, br#","DaysToAct""#, after.as_bytes()].concat();
            let item = VisaReply::parse(&page, charset).unwrap().into_listing(1).unwrap().items.remove(0);
            assert_eq!(item.facts().unwrap().merchant.unwrap(), kept);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_bytes_panic_or_leak_a_card_number(at in 0..PAGE.len(), cut in 0..12_usize, bytes in prop::collection::vec(any::<u8>(), 0..4), json in r#"[-\[\]{}",:0-9e.a-z]{0,6}"#) {
            for noise in [&bytes, json.as_bytes()] {
                let mut damaged = PAGE.as_bytes().to_vec();
                damaged.splice(at..(at + cut).min(PAGE.len()), noise.iter().copied());
                for item in VisaReply::parse(&damaged, None).ok().and_then(|reply| reply.into_listing(1).ok()).into_iter().flat_map(|listing| listing.items) {
                    item.facts().ok().map(|facts| facts.deadline(crate::model::Time(0)));
                    prop_assert!(!item.body.to_string().contains(r#""4111111111111111""#));
                }
            }
        }
    }
}
