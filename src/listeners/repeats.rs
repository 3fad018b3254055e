//! Sorting one fetch into what is new and what has come before, be it earlier or in the same fetch.

use std::collections::HashMap;

use super::{
    deliveries::{self, Deliveries, Records, Remembered},
    source::{Message, Taken, digest},
};
use crate::{
    engine::{Failure, NewRecord},
    model::{RecordId, SourceId},
    store::{Result, Tx},
};

/// The payloads of a message that share an identity: as a rule, all of them.
pub(super) struct MessagePart {
    identity: Option<String>,
    /// Tells it from another that has been given the same identity.
    content: Option<String>,
    payloads: usize,
}

impl MessagePart {
    /// With `is_chosen`, the identities are the sender's choice, and one could come with another content.
    pub fn all_of(message: &Message, is_chosen: bool) -> Vec<Self> {
        let part = |identity: Option<&String>, payloads: &[String]| Self {
            identity: identity.cloned(),
            content: match identity {
                Some(_) if is_chosen && !message.may_differ => Some(digest(payloads)),
                _ => message.variant.clone(),
            },
            payloads: payloads.len(),
        };
        if message.item_identities.is_empty() {
            return vec![part(message.identity.as_ref(), &message.payloads)];
        }
        let items = message.item_identities.iter().zip(message.payloads.chunks(1));
        items.map(|(identity, payload)| part(Some(identity), payload)).collect()
    }
}

/// What becomes of a message, before the new records have their ids.
pub(super) enum RepeatVerdict {
    Queued(Vec<Records>),
    Differs(Records),
    Refused(Failure),
}

impl RepeatVerdict {
    pub fn with_ids(self, new: &[RecordId]) -> Taken {
        match self {
            Self::Queued(parts) => Taken::Queued(parts.iter().flat_map(|part| part.ids(new)).copied().collect()),
            Self::Differs(first) => Taken::Differs(first.ids(new).into()),
            Self::Refused(failure) => Taken::Refused(failure),
        }
    }
}

#[derive(Default)]
pub(super) struct Sorter {
    pub by_identity: Deliveries,
    /// The new ones.
    pub records: Vec<NewRecord>,
}

impl Sorter {
    /// Reads what is remembered of these. Without it, all are taken for new.
    pub async fn recall(&mut self, tx: &mut Tx, source: &SourceId, parts: &[&MessagePart]) -> Result<()> {
        let identities = parts.iter().filter_map(|part| part.identity.as_ref());
        self.by_identity.extend(deliveries::find(tx, source, identities.collect()).await?);
        Ok(())
    }

    /// Gives an identity of its own to each part that is not the first variant with its identity, and returns those.
    pub fn separate_variants<'a>(&self, parts: impl Iterator<Item = &'a mut MessagePart>) -> Vec<&'a MessagePart> {
        let mut firsts = HashMap::new();
        let mut separated = Vec::new();
        for part in parts {
            let (Some(identity), Some(variant)) = (&part.identity, &part.content) else { continue };
            let first = match self.by_identity.get(identity) {
                Some(earlier) => earlier.content.as_ref(),
                None => Some(&*firsts.entry(identity.clone()).or_insert_with(|| variant.clone())),
            };
            if first.is_some_and(|first| first != variant) {
                part.identity = Some(digest([identity, variant]));
                separated.push(&*part);
            }
        }
        separated
    }

    /// `build` gives a record for each of the message's payloads. It is called only if some are new.
    pub fn add(
        &mut self,
        message: &Message,
        parts: Vec<MessagePart>,
        build: impl FnOnce() -> std::result::Result<Vec<NewRecord>, Failure>,
    ) -> RepeatVerdict {
        let mut repeats = Vec::new();
        for part in &parts {
            let earlier = part.identity.as_ref().and_then(|identity| self.by_identity.get(identity));
            if let Some(other) = earlier.filter(|earlier| earlier.content.is_some() && earlier.content != part.content)
            {
                return RepeatVerdict::Differs(other.records.clone());
            }
            repeats.push(earlier.map(|earlier| earlier.records.clone()));
        }
        if repeats.iter().all(Option::is_some) {
            return RepeatVerdict::Queued(repeats.into_iter().flatten().collect());
        }
        let mut built = match build() {
            Ok(records) => records.into_iter(),
            Err(failure) => return RepeatVerdict::Refused(failure),
        };
        let place = |(MessagePart { identity, content, payloads }, repeat): (MessagePart, Option<Records>)| {
            let own = Vec::from_iter(built.by_ref().take(payloads));
            repeat.unwrap_or_else(|| {
                let records = Records::New(self.records.len()..self.records.len() + own.len());
                self.records.extend(own);
                let delivery = Remembered { content, records: records.clone(), is_permanent: message.is_permanent };
                self.by_identity.extend(identity.map(|identity| (identity, delivery)));
                records
            })
        };
        RepeatVerdict::Queued(parts.into_iter().zip(repeats).map(place).collect())
    }
}
