//! The `jms` listener: a broker's queue, or a durable subscription to one of its topics.

mod message;
mod sections;
mod simulated;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use fe2o3_amqp::{
    Receiver,
    link::{RecvError, delivery::DeliveryInfo},
    types::{messaging::Body, primitives::Value},
};
use tokio::time::{Duration, timeout};

use super::source::{FETCH_BYTES, Fetched, Message, Simulation, Source, SourceSession, Taken, WAIT};
use crate::{
    config::{BrokerConfig, Config, SubscriptionConfig},
    engine::{BATCH, Work},
    model::SourceId,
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
    broker: Broker,
    config: SubscriptionConfig,
}

struct Receiving {
    link: AmqpLink<Receiver>,
    broker: BrokerConfig,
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
    messages: Vec<Message>,
    /// One for each message, as in `unsettled`.
    deliveries: Vec<(DeliveryInfo, bool)>,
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
        let read = message::read(&message.bytes, message.is_cut);
        self.next.bytes += read.payloads.iter().map(String::len).sum::<usize>();
        self.next.sent_bytes += message.bytes.len();
        self.next.messages.push(read);
        self.next.deliveries.push((info, !message.is_cut));
    }
}

impl Subscription {
    pub fn new(config: &Config, own: &SubscriptionConfig) -> Result<Self> {
        Ok(Self { broker: Broker::named(config, &own.broker)?, config: own.clone() })
    }
}

#[async_trait]
impl Source for Subscription {
    fn place(&self) -> String {
        format!("{} at {}", self.config.source, self.broker.config.url)
    }

    fn definition(&self) -> Option<String> {
        Some(format!("{:?} {:?}", self.broker, self.config))
    }

    /// It leaves the durable subscription alone, which a node may be using.
    async fn check(&self) -> Result<String> {
        self.broker.receiver(&self.config, None, 0).await.map(|_| format!("{} can be read", self.place()))
    }

    async fn open(&self, id: &SourceId) -> Result<Box<dyn SourceSession>> {
        // A durable subscription is named after the source, so that a renamed listener keeps it.
        let id = id.to_string();
        let subscription = self.config.source.is_topic.then_some(id.as_str());
        let link = self.broker.receiver(&self.config, subscription, FIRST_CREDIT).await?;
        Ok(Box::new(Receiving {
            link,
            broker: self.broker.config.clone(),
            unsettled: Vec::new(),
            unsettled_bytes: 0,
            next: Received::default(),
            credit: FIRST_CREDIT,
            ended: None,
        }))
    }

    fn simulation(&self, _: &SourceId) -> Option<Box<dyn Simulation>> {
        Some(Box::new(simulated::SimulatedBroker))
    }
}

#[async_trait]
impl SourceSession for Receiving {
    async fn fetch(&mut self, _: &mut Work) -> Result<Fetched> {
        let wait = |next: &Received| if next.deliveries.is_empty() { WAIT } else { LINGER };
        while self.has_room() && timeout(wait(&self.next), self.receive()).await.is_ok() {}
        if let Some(error) = &self.ended {
            bail!("{}: the connection has ended: {error}", self.broker.url);
        }
        let Received { messages, deliveries, bytes, sent_bytes } = std::mem::take(&mut self.next);
        let credit = (FETCH_BYTES * deliveries.len() / bytes.max(1)).clamp(8, AT_ONCE).next_power_of_two() as u32 * 2;
        if !deliveries.is_empty() && std::mem::replace(&mut self.credit, credit) != credit {
            self.link.end.set_credit(credit).await.map_err(|error| anyhow!("{}: {error}", self.broker.url))?;
        }
        self.unsettled_bytes += sent_bytes;
        self.unsettled.extend(deliveries);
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
        within(self.broker.timeout, settle)
            .await
            .map_err(|error| anyhow!("{}: cannot acknowledge: {error}", self.broker.url))
    }
}
