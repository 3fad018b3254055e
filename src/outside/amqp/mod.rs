//! A JMS broker, over AMQP 1.0.

mod frames;
pub mod value;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::{ConnectionHandle, OpenError},
    link::CreditMode,
    sasl_profile::SaslProfile,
    session::SessionHandle,
    types::{
        definitions::SenderSettleMode,
        messaging::{Source, Target, TerminusDurability, TerminusExpiryPolicy},
        primitives::Symbol,
        sasl::SaslCode,
    },
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_amqp::{described::Described, descriptor::Descriptor};

pub use self::frames::Inbound;
use super::{
    filled,
    logins::{self, Denied},
    socket::{Cord, connect, within},
};
use crate::config::{Auth, BrokerConfig, Certificates, Config, JmsDestination, SubscriptionConfig};

const SELECTOR: &str = "jms-selector";
/// Apache's `selector-filter:string`.
const SELECTOR_FILTER: u64 = 0x0000_468C_0000_0004;

#[derive(Clone, Debug)]
pub struct Broker {
    pub config: BrokerConfig,
    certificates: Certificates,
    folder: PathBuf,
}

/// A sender or a receiver, on a connection of its own.
pub struct AmqpLink<T> {
    /// It is dropped first. The library would close the link, and that deletes a durable subscription.
    _cord: Cord,
    pub end: T,
    /// A receiver is given empty messages. The real ones are here.
    pub inbound: Inbound,
    _session: SessionHandle<()>,
    connection: ConnectionHandle<()>,
}

impl<T> AmqpLink<T> {
    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }
}

impl Broker {
    pub fn named(config: &Config, name: &str) -> Result<Self> {
        let own = config.brokers.get(name).with_context(|| format!("there is no [brokers.{name}]"))?;
        let certificates = config.certificates([&own.client_cert, &own.client_key, &own.ca_cert]);
        Ok(Self { config: own.clone(), certificates, folder: config.folder.clone() })
    }

    /// With a `subscription`, what is sent to a topic while it is away is kept. Without `credit`, it takes nothing.
    pub async fn receiver(
        &self,
        SubscriptionConfig { source, selector, .. }: &SubscriptionConfig,
        subscription: Option<&str>,
        credit: u32,
    ) -> Result<AmqpLink<Receiver>> {
        let mut from = Source::builder().capabilities(vec![Symbol::from(source.noun())]);
        if subscription.is_some() {
            from = from.durable(TerminusDurability::UnsettledState).expiry_policy(TerminusExpiryPolicy::Never);
        }
        if let Some(selector) = selector {
            let filter = Described { descriptor: Descriptor::Code(SELECTOR_FILTER), value: selector.as_str().into() };
            from = from.add_to_filter(SELECTOR, filter);
        }
        let builder = Receiver::builder().name(subscription.unwrap_or("batchq")).auto_accept(false);
        let builder = builder.credit_mode(if credit > 0 { CreditMode::Auto(credit) } else { CreditMode::Manual });
        let builder = builder.sender_settle_mode(SenderSettleMode::Unsettled).verify_incoming_source(false);
        let attach = async |session: &mut _, inbound: &Inbound| {
            if source.is_bare_topic() && is_rabbitmq(inbound) {
                bail!("RabbitMQ keeps a topic's messages only in a queue; bind one to it, and name that as `queue`");
            }
            Ok(builder.source(from.address(address(source, inbound)).build()).attach(session).await?)
        };
        let link = self.link(subscription, source, attach).await?;
        // A broker that cannot select says so only by leaving the filter out, and would then send everything.
        let filters = link.end.source().as_ref().and_then(|source| source.filter.as_ref());
        let selects = filters.is_some_and(|filters| !filters.is_empty());
        ensure!(selector.is_none() || selects, "{} does not support selectors", self.config.url);
        Ok(link)
    }

    pub async fn sender(&self, to: &JmsDestination) -> Result<AmqpLink<Sender>> {
        let target = Target::builder().capabilities(vec![Symbol::from(to.noun())]);
        let builder = Sender::builder().name("batchq").sender_settle_mode(SenderSettleMode::Unsettled);
        let attach = async |session: &mut _, inbound: &Inbound| {
            Ok(builder.target(target.address(address(to, inbound)).build()).attach(session).await?)
        };
        self.link(None, to, attach).await
    }

    async fn link<T>(
        &self,
        subscription: Option<&str>,
        destination: &JmsDestination,
        attach: impl AsyncFnOnce(&mut SessionHandle<()>, &Inbound) -> Result<T>,
    ) -> Result<AmqpLink<T>> {
        let BrokerConfig { url, auth, client_id, timeout, .. } = &self.config;
        let container =
            format!("{client_id}.{}", subscription.map_or_else(|| format!("{:016x}", fastrand::u64(..)), Into::into));
        let open = async {
            let inbound = Inbound::default();
            let (mut connection, cord) = match auth {
                Some(Auth::Basic(user, password)) => {
                    let password = filled(password, &self.folder)?;
                    let profile = SaslProfile::Plain { username: user.clone(), password: password.clone() };
                    let account = format!("amqp://{user}@{}:{}", url.host, url.port);
                    logins::attempt(account, password, self.connect(container, profile, &inbound)).await?
                }
                _ => self.connect(container, SaslProfile::Anonymous, &inbound).await?,
            };
            let mut session =
                Session::begin(&mut connection).await.map_err(|error| anyhow!("the connection is refused: {error}"))?;
            let end = attach(&mut session, &inbound).await;
            let end = end.map_err(|error| anyhow!("{destination} is refused: {error}"))?;
            Ok(AmqpLink { _cord: cord, end, inbound, _session: session, connection })
        };
        within(*timeout, open).await.with_context(|| url.to_string())
    }

    async fn connect(
        &self,
        container: String,
        profile: SaslProfile,
        inbound: &Inbound,
    ) -> Result<(ConnectionHandle<()>, Cord)> {
        let BrokerConfig { url, timeout, .. } = &self.config;
        let (stream, cord) = connect(url, &self.certificates).await?;
        let host = if url.path.is_empty() { url.host.clone() } else { format!("vhost:{}", url.path) };
        let builder = Connection::builder().container_id(container).hostname(host.as_str()).sasl_profile(profile);
        let builder = builder.idle_time_out(u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX));
        match builder.open_with_stream(frames::filter(stream, inbound.clone(), *timeout)).await {
            Ok(connection) => Ok((connection, cord)),
            Err(OpenError::SaslError { code, .. }) if !matches!(code, SaslCode::SysTemp) => {
                bail!(Denied("the user or the password is refused".into()))
            }
            Err(other) => bail!("the connection is refused: {}", inbound.cause(other)),
        }
    }
}

/// A bare topic gets the prefix that its broker asks for. ActiveMQ Classic would take it for a queue without one, and
/// Artemis would take one for a part of its name.
fn address(destination: &JmsDestination, inbound: &Inbound) -> String {
    let name = &destination.name;
    match inbound.property("topic-prefix") {
        _ if !destination.is_bare_topic() => name.clone(),
        Some(prefix) => prefix + name,
        None if is_rabbitmq(inbound) => format!("/exchanges/amq.topic/{}", utf8_percent_encode(name, NON_ALPHANUMERIC)),
        None => name.clone(),
    }
}

fn is_rabbitmq(inbound: &Inbound) -> bool {
    inbound.property("product").is_some_and(|product| product.contains("RabbitMQ"))
}
