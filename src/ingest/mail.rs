//! The queue that sends e-mail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use lettre::message::header::ContentType;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::{Deserialize, Serialize};

use crate::config::{Address, Config, SmtpConfig, SmtpTls};
use crate::engine::{Claimed, Failure, Handler, Lane, NewRecord, Outcome, Policy, QueueSpec, Work};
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

pub fn queue(config: &Arc<Config>) -> Option<QueueSpec> {
    let (smtp, settings) = (config.smtp.clone()?, config.queue(&QueueName::mail()));
    let mailer = Arc::new(Mailer { config: config.clone(), smtp });
    Some(QueueSpec::new(
        Lane::whole(QueueName::mail(), POLICY.with(&settings, config.timezone), mailer),
        settings.threads.unwrap_or(1),
    ))
}

struct Mailer {
    config: Arc<Config>,
    smtp: SmtpConfig,
}

#[async_trait]
impl Handler for Mailer {
    async fn handle(&self, _: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let Letter { to, subject, body } = serde_json::from_str(&records.first().context("no letter")?.payload)?;
        let send = async {
            let message =
                Message::builder().from(self.smtp.from.0.clone()).to(to.parse()?).subject(subject).message_id(None);
            transport(&self.config, &self.smtp)?.send(message.header(ContentType::TEXT_PLAIN).body(body)?).await?;
            anyhow::Ok(vec![Outcome::COMPLETED])
        };
        Ok(send.await.map_err(|error| Failure::new("mail-not-sent", format!("{}: {error}", self.smtp.host)))?)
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
    let mut builder =
        AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&smtp.host).port(smtp.port.unwrap_or(port)).tls(tls);
    if let Some(user) = &smtp.user {
        builder = builder
            .credentials((user, config.password(smtp.password_env.as_deref(), smtp.password_file.as_deref())?).into());
    }
    Ok(builder.build())
}
