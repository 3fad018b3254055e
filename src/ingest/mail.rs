//! The queue that sends e-mail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use lettre::message::SinglePart;
use lettre::{AsyncTransport, Message};
use serde::{Deserialize, Serialize};

use crate::config::{Address, Config, SmtpConfig};
use crate::engine::{Claimed, Failure, Handler, NewRecord, Outcome, Policy, QueueSpec, Work};
use crate::model::{QueueName, mask_cards, printable};
use crate::outside::mail::transport;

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
    let mailer = Arc::new(Mailer { config: config.clone(), smtp: config.smtp.clone()? });
    Some(QueueSpec::configured(QueueName::mail(), POLICY, config, mailer))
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
