//! A JMS broker, over AMQP 1.0.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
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
    },
};
use serde_amqp::{described::Described, descriptor::Descriptor};

use super::{
    filled,
    socket::{Cord, connect, within},
};
use crate::config::{Auth, BrokerConfig, Certificates, Config, JmsDestination, JmsSource};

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
pub struct Link<T> {
    /// It is dropped first. The library would close the link, and that deletes a durable subscription.
    _cord: Cord,
    pub end: T,
    _session: SessionHandle<()>,
    connection: ConnectionHandle<()>,
}

impl<T> Link<T> {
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

    pub fn timeout(&self) -> Duration {
        self.config.timeout
    }

    /// With a `subscription`, what is sent to a topic while it is away is kept. Without `credit`, it takes nothing.
    pub async fn receiver(
        &self,
        source: &JmsSource,
        subscription: Option<&str>,
        credit: u32,
    ) -> Result<Link<Receiver>> {
        let mut from =
            Source::builder().address(source.from.address()).capabilities(vec![Symbol::from(source.from.noun())]);
        if subscription.is_some() {
            from = from.durable(TerminusDurability::UnsettledState).expiry_policy(TerminusExpiryPolicy::Never);
        }
        if let Some(selector) = &source.selector {
            from = from.add_to_filter(
                SELECTOR,
                Described { descriptor: Descriptor::Code(SELECTOR_FILTER), value: selector.as_str().into() },
            );
        }
        let builder =
            Receiver::builder().name(subscription.unwrap_or("batchq")).source(from.build()).auto_accept(false);
        let builder = builder.credit_mode(if credit > 0 { CreditMode::Auto(credit) } else { CreditMode::Manual });
        let builder = builder.sender_settle_mode(SenderSettleMode::Unsettled).verify_incoming_source(false);
        let link = self.link(subscription, &source.from, async |session| Ok(builder.attach(session).await?)).await?;
        // A broker that cannot select says so only by leaving the filter out, and would then send everything.
        let filters = link.end.source().as_ref().and_then(|source| source.filter.as_ref());
        ensure!(
            source.selector.is_none() || filters.is_some_and(|filters| !filters.is_empty()),
            "{} does not support selectors",
            self.config.url
        );
        Ok(link)
    }

    pub async fn sender(&self, to: &JmsDestination) -> Result<Link<Sender>> {
        let target = Target::builder().address(to.address()).capabilities(vec![Symbol::from(to.noun())]).build();
        let builder = Sender::builder().name("batchq").target(target).sender_settle_mode(SenderSettleMode::Unsettled);
        self.link(None, to, async |session| Ok(builder.attach(session).await?)).await
    }

    async fn link<T>(
        &self,
        subscription: Option<&str>,
        destination: &JmsDestination,
        attach: impl AsyncFnOnce(&mut SessionHandle<()>) -> Result<T>,
    ) -> Result<Link<T>> {
        let BrokerConfig { url, auth, client_id, timeout, .. } = &self.config;
        let container =
            format!("{client_id}.{}", subscription.map_or_else(|| format!("{:016x}", fastrand::u64(..)), Into::into));
        let open = async {
            let profile = match auth {
                Some(Auth::Basic(user, password)) => {
                    SaslProfile::Plain { username: user.clone(), password: filled(password, &self.folder)? }
                }
                _ => SaslProfile::Anonymous,
            };
            let (stream, cord) = connect(url, &self.certificates).await?;
            let host = if url.path.is_empty() { url.host.clone() } else { format!("vhost:{}", url.path) };
            let builder = Connection::builder().container_id(container).hostname(host.as_str()).sasl_profile(profile);
            let opened = builder
                .idle_time_out(u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX))
                .open_with_stream(stream)
                .await;
            let mut connection = opened.map_err(|error| match error {
                OpenError::SaslError { .. } => anyhow!("the user or the password is refused"),
                other => anyhow!("the connection is refused: {other}"),
            })?;
            let mut session =
                Session::begin(&mut connection).await.map_err(|error| anyhow!("the connection is refused: {error}"))?;
            let end = attach(&mut session).await.map_err(|error| anyhow!("{destination} is refused: {error}"))?;
            Ok(Link { _cord: cord, end, _session: session, connection })
        };
        within(*timeout, open).await.with_context(|| url.to_string())
    }
}
