//! The queue that sends e-mail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use lettre::message::SinglePart;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::{Deserialize, Serialize};

use crate::config::{Address, Config, SmtpConfig, SmtpTls};
use crate::engine::{Claimed, Failure, Handler, Lane, NewRecord, Outcome, Policy, QueueSpec, Work, nodes};
use crate::handlers::serves;
use crate::model::{QueueName, mask_cards, printable};

/// With its doubling delay, this tries for over eight hours.
pub const POLICY: Policy = Policy { max_attempts: 10, timeout: Duration::from_secs(30), ..Policy::USERS };

#[derive(Serialize, Deserialize)]
struct Letter {
    to: String,
    subject: String,
    body: String,
}

pub fn letter(to: &Address, subject: &str, body: &str) -> Result<NewRecord> {
    let letter =
        Letter { to: to.0.to_string(), subject: printable(&mask_cards(subject)).into(), body: mask_cards(body).into() };
    Ok(NewRecord::new(None, serde_json::to_string(&letter)?))
}

pub fn queue(config: &Arc<Config>, node_types: &[String]) -> Option<QueueSpec> {
    let (smtp, settings) = (config.smtp.clone()?, config.queue(&QueueName::mail()));
    let mailer = Arc::new(Mailer { config: config.clone(), smtp });
    let threads = if serves(node_types, &settings.node_types) { settings.threads.unwrap_or(1) } else { 0 };
    Some(QueueSpec::new(Lane::whole(QueueName::mail(), POLICY.with(&settings, config.timezone), mailer), threads))
}

struct Mailer {
    config: Arc<Config>,
    smtp: SmtpConfig,
}

#[async_trait]
impl Handler for Mailer {
    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let record = records.first().context("no letter")?;
        let Letter { to, subject, body } = serde_json::from_str(&record.payload)?;
        // The same at every attempt, so that a letter which is sent twice is known for one.
        let installation = work.db().installation().await?;
        let id = format!("<{}.{installation}@{}>", record.ticket.id, self.smtp.from.0.email.domain());
        let send = async {
            let message = Message::builder().from(self.smtp.from.0.clone()).to(to.parse()?).subject(subject);
            let message = message.message_id(Some(id)).singlepart(SinglePart::plain(body))?;
            transport(&self.config, &self.smtp)?.send(message).await?;
            anyhow::Ok(vec![Outcome::COMPLETED])
        };
        Ok(send.await.map_err(|error| {
            let is_final = error.downcast_ref().is_some_and(lettre::transport::smtp::Error::is_permanent);
            Failure { is_final, ..Failure::on_the_way("mail-not-sent", format!("{}: {error}", self.smtp.host)) }
        })?)
    }
}

/// Built for each use, so that a changed password or certificate needs no restart.
pub fn transport(config: &Config, smtp: &SmtpConfig) -> Result<AsyncSmtpTransport<Tokio1Executor>> {
    let parameters = || {
        let mut tls = TlsParameters::builder(smtp.host.clone());
        if let Some(file) = &smtp.ca_cert {
            let pem = std::fs::read(config.path(file))
                .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", file.display()))?;
            tls = tls.certificate_store(CertificateStore::None).add_root_certificate(Certificate::from_pem(&pem)?);
        }
        anyhow::Ok(tls.build()?)
    };
    let (tls, port) = match smtp.tls {
        SmtpTls::Starttls => (Tls::Required(parameters()?), 587),
        SmtpTls::Implicit => (Tls::Wrapper(parameters()?), 465),
        SmtpTls::None => (Tls::None, 25),
    };
    let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&smtp.host)
        .port(smtp.port.unwrap_or(port))
        .tls(tls)
        .hello_name(ClientId::Domain(nodes::host()));
    if let Some(user) = &smtp.user {
        builder = builder
            .credentials((user, config.password(smtp.password_env.as_deref(), smtp.password_file.as_deref())?).into());
    }
    Ok(builder.build())
}
