//! The `jms` listener: a broker's queue, or a durable subscription to one of its topics.

mod encoded;
mod message;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use fe2o3_amqp::{
    Receiver,
    link::{RecvError, delivery::DeliveryInfo},
};
use tokio::time::{Duration, timeout};

use super::source::{FETCH_BYTES, Fetched, Manner, Session, Source, Taken, WAIT};
use crate::{
    config::{Config, JmsSource, ServerAddress, SubscriptionConfig},
    engine::{BATCH, Work},
    outside::{
        amqp::{Broker, Link},
        socket::within,
    },
};

/// The broker sends the next ones while these are committed.
const CREDIT: u32 = 3 * BATCH as u32;
/// How long a fetch that has a message waits for another.
const LINGER: Duration = Duration::from_millis(1);

pub struct Subscription {
    name: String,
    broker: Broker,
    source: JmsSource,
}

struct Receiving {
    link: Link<Receiver>,
    url: ServerAddress,
    timeout: Duration,
    /// Each with whether its record holds all of it.
    unsettled: Vec<(DeliveryInfo, bool)>,
}

impl Subscription {
    pub fn new(config: &Config, name: &str, own: &SubscriptionConfig) -> Result<Self> {
        Ok(Self { name: name.into(), broker: Broker::named(config, &own.broker)?, source: own.source() })
    }
}

#[async_trait]
impl Source for Subscription {
    fn place(&self) -> String {
        format!("{} at {}", self.source.from, self.broker.config.url)
    }

    fn manner(&self) -> Manner {
        Manner::Takes
    }

    fn definition(&self) -> Option<String> {
        Some(format!("{:?} {:?}", self.broker, self.source))
    }

    /// It leaves the durable subscription alone, which a node may be using.
    async fn check(&self) -> Result<String> {
        self.broker.receiver(&self.source, None, 0).await.map(|_| format!("{} can be read", self.place()))
    }

    async fn open(&self) -> Result<Box<dyn Session>> {
        let link = self.broker.receiver(&self.source, self.source.from.is_topic.then_some(&self.name), CREDIT).await?;
        Ok(Box::new(Receiving {
            link,
            url: self.broker.config.url.clone(),
            timeout: self.broker.timeout(),
            unsettled: Vec::new(),
        }))
    }
}

#[async_trait]
impl Session for Receiving {
    async fn fetch(&mut self, _: &mut Work) -> Result<Fetched> {
        let (mut parcels, mut bytes) = (Vec::new(), 0);
        while parcels.len() < BATCH
            && bytes < FETCH_BYTES
            && let Ok(received) = timeout(if parcels.is_empty() { WAIT } else { LINGER }, self.link.end.recv()).await
        {
            let (info, read) = match received {
                Ok(delivery) => {
                    let (info, message) = delivery.into_parts();
                    (info, message::read(message))
                }
                Err(RecvError::MessageDecode(error)) => (error.info, message::undecodable(&error.source)),
                Err(error) => return Err(anyhow!("{}: the connection has ended: {error}", self.url)),
            };
            bytes += read.bytes;
            self.unsettled.push((info, read.is_whole));
            parcels.push(read.parcel);
        }
        Ok(Fetched { parcels, ..Fetched::default() })
    }

    /// One that its record does not hold is rejected, which sends it to the broker's dead-letter queue.
    async fn acknowledge(&mut self, _: Vec<Taken>) -> Result<()> {
        let (whole, rest): (Vec<_>, Vec<_>) = self.unsettled.drain(..).partition(|(_, is_whole)| *is_whole);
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
