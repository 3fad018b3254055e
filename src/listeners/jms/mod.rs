//! The `jms` listener: a broker's queue, or a durable subscription to one of its topics.

mod message;
mod sections;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use fe2o3_amqp::{
    Receiver,
    link::{RecvError, delivery::DeliveryInfo},
    types::{messaging::Body, primitives::Value},
};
use tokio::time::{Duration, timeout};

use super::{
    identity::Registration,
    source::{FETCH_BYTES, Fetched, ListenerMode, Source, SourceSession, Taken, WAIT},
};
use crate::{
    config::{Config, ServerAddress, SubscriptionConfig},
    engine::{BATCH, Work},
    outside::{
        amqp::{AmqpLink, Broker},
        socket::within,
    },
};

/// The most that one transaction takes.
const AT_ONCE: usize = 8 * BATCH;
/// The broker may send this many before their size is known. After that, two fetches' worth.
const FIRST_CREDIT: u32 = BATCH as u32;
/// How long a fetch that has a message waits for another.
const LINGER: Duration = Duration::from_millis(1);

pub struct Subscription {
    registration: Registration,
    broker: Broker,
    config: SubscriptionConfig,
}

struct Receiving {
    link: AmqpLink<Receiver>,
    url: ServerAddress,
    timeout: Duration,
    /// Each with whether its record holds all of it.
    unsettled: Vec<(DeliveryInfo, bool)>,
    unsettled_bytes: usize,
    next: Received,
    credit: u32,
    /// Why the connection has ended.
    ended: Option<String>,
}

#[derive(Default)]
struct Received {
    deliveries: Vec<(DeliveryInfo, message::ReadMessage)>,
    /// Of their payloads.
    bytes: usize,
    sent_bytes: usize,
}

impl Receiving {
    fn has_room(&self) -> bool {
        self.next.deliveries.len() < AT_ONCE && self.next.bytes < FETCH_BYTES && self.ended.is_none()
    }

    /// It loses nothing if it is dropped.
    async fn receive(&mut self) {
        let info = match self.link.end.recv::<Body<Value>>().await {
            Ok(delivery) => delivery.into_parts().0,
            Err(RecvError::MessageDecode(error)) => error.info,
            Err(error) => return self.ended = Some(self.link.inbound.cause(error)),
        };
        let Some(message) = self.link.inbound.message(info.delivery_id()) else {
            return self.ended = Some("a delivery came without its message".into());
        };
        let read = message::read(&message);
        self.next.bytes += read.message.payloads.iter().map(String::len).sum::<usize>();
        self.next.sent_bytes += message.bytes.len();
        self.next.deliveries.push((info, read));
    }
}

impl Subscription {
    pub(super) fn new(config: &Config, registration: &Registration, own: &SubscriptionConfig) -> Result<Self> {
        Ok(Self {
            registration: registration.clone(),
            broker: Broker::named(config, &own.broker)?,
            config: own.clone(),
        })
    }
}

#[async_trait]
impl Source for Subscription {
    fn place(&self) -> String {
        format!("{} at {}", self.config.source, self.broker.config.url)
    }

    fn mode(&self) -> ListenerMode {
        ListenerMode::Takes
    }

    fn definition(&self) -> Option<String> {
        Some(format!("{:?} {:?}", self.broker, self.config))
    }

    /// It leaves the durable subscription alone, which a node may be using.
    async fn check(&self) -> Result<String> {
        self.broker.receiver(&self.config, None, 0).await.map(|_| format!("{} can be read", self.place()))
    }

    async fn open(&self) -> Result<Box<dyn SourceSession>> {
        // A durable subscription is named after the source, so that a renamed listener keeps it.
        let id = self.registration.id().await?.to_string();
        let subscription = self.config.source.is_topic.then_some(id.as_str());
        let link = self.broker.receiver(&self.config, subscription, FIRST_CREDIT).await?;
        Ok(Box::new(Receiving {
            link,
            url: self.broker.config.url.clone(),
            timeout: self.broker.timeout(),
            unsettled: Vec::new(),
            unsettled_bytes: 0,
            next: Received::default(),
            credit: FIRST_CREDIT,
            ended: None,
        }))
    }
}

#[async_trait]
impl SourceSession for Receiving {
    async fn fetch(&mut self, _: &mut Work) -> Result<Fetched> {
        while self.has_room()
            && timeout(if self.next.deliveries.is_empty() { WAIT } else { LINGER }, self.receive()).await.is_ok()
        {
        }
        if let Some(error) = &self.ended {
            bail!("{}: the connection has ended: {error}", self.url);
        }
        let Received { deliveries, bytes, sent_bytes } = std::mem::take(&mut self.next);
        let mut messages = Vec::new();
        let credit = (FETCH_BYTES * deliveries.len() / bytes.max(1)).clamp(8, AT_ONCE).next_power_of_two() as u32 * 2;
        if !deliveries.is_empty() && std::mem::replace(&mut self.credit, credit) != credit {
            self.link.end.set_credit(credit).await.map_err(|error| anyhow!("{}: {error}", self.url))?;
        }
        self.unsettled_bytes += sent_bytes;
        for (info, read) in deliveries {
            self.unsettled.push((info, read.is_whole));
            messages.push(read.message);
        }
        Ok(Fetched { messages, ..Fetched::default() })
    }

    fn counts_redeliveries(&self) -> bool {
        true
    }

    async fn read_ahead(&mut self) {
        while self.has_room() {
            self.receive().await;
        }
    }

    /// One that its record does not hold is rejected, which sends it to the broker's dead-letter queue.
    async fn acknowledge(&mut self, _: Vec<Taken>) -> Result<()> {
        let (whole, rest): (Vec<_>, Vec<_>) = self.unsettled.drain(..).partition(|(_, is_whole)| *is_whole);
        self.link.inbound.release(std::mem::take(&mut self.unsettled_bytes));
        let settle = async {
            self.link.end.accept_all(whole.into_iter().map(|(info, _)| info)).await?;
            for (info, _) in rest {
                self.link.end.reject(info, None).await?;
            }
            Ok(())
        };
        within(self.timeout, settle).await.map_err(|error| anyhow!("{}: cannot acknowledge: {error}", self.url))
    }
}
