//! The `mail` handler: one plain-text e-mail for each record.

use anyhow::{Context, Result};
use async_trait::async_trait;
use humantime::format_duration;
use lettre::{
    AsyncTransport, Message,
    message::{Mailbox, SinglePart},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    input::Input,
    judge::Answer,
    kind::{Kind, Setting},
};
use crate::{
    config::MailConfig,
    engine::{Failure, Outcome, Work},
    model::mask_cards,
    outside::mail::transport,
    rules::{Shape, Template},
};

const NOT_SENT: &str = "mail-not-sent";

pub struct Letter(pub MailConfig);

#[derive(Serialize)]
struct Written {
    to: Vec<String>,
    subject: String,
    text: String,
}

#[async_trait]
impl Kind for Letter {
    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        let fixed = self.0.to.iter().filter(|to| to.expressions().next().is_none());
        fixed.map(Template::as_str).try_for_each(|to| mailbox(to).map(drop))?;
        let names = Shape::nothing().with("result", Shape::of(["message_id"])).with("response", Shape::nothing());
        Ok(("sends a mail, at least once for each record".into(), names))
    }

    fn show(&self, setting: Setting<'_>, input: Input<'_>) -> Result<Value, Failure> {
        Ok(json!(self.write(setting, input)?))
    }

    async fn call(
        &self,
        setting: Setting<'_>,
        work: &mut Work,
        input: Input<'_>,
        _: &[Input<'_>],
    ) -> Result<Vec<Answer>> {
        let (Written { to, subject, text }, config) = (self.write(setting, input)?, setting.groups.config());
        let smtp = config.smtp.as_ref().context("there is no [smtp]")?;
        // The same at every attempt, so that a letter which is sent twice is known for one.
        let id = format!(
            "<{}.{}@{}>",
            input.identity(),
            work.db().installation_in_letters().await?,
            smtp.from.0.email.domain()
        );
        let mut message = Message::builder().from(smtp.from.0.clone()).subject(subject).message_id(Some(id.clone()));
        for to in to {
            message = message.to(mailbox(&to)?);
        }
        let send =
            async { anyhow::Ok(transport(config, smtp)?.send(message.singlepart(SinglePart::plain(text))?).await?) };
        let late = |_| {
            Failure::new("timeout", format!("{} did not take it in {}", smtp.host, format_duration(work.timeout())))
        };
        timeout(work.timeout(), send).await.map_err(late)?.map_err(|error| {
            let is_final = error.downcast_ref().is_some_and(lettre::transport::smtp::Error::is_permanent);
            Failure { is_final, ..Failure::on_the_way(NOT_SENT, format!("{}: {error}", smtp.host)) }
        })?;
        Ok(vec![setting.judge.judge(input, Answer::new(Outcome::COMPLETED, json!({ "message_id": id })))])
    }
}

impl Letter {
    fn write(&self, setting: Setting, input: Input) -> Result<Written, Failure> {
        let (MailConfig { to, subject, text }, scope) = (&self.0, setting.scope(input));
        let to: Vec<_> = to.iter().map(|to| to.line(&scope)).collect::<Result<_, _>>()?;
        to.iter().try_for_each(|to| mailbox(to).map(drop))?;
        Ok(Written {
            to,
            subject: mask_cards(&subject.line(&scope)?).into(),
            text: mask_cards(&text.text(&scope)?).into(),
        })
    }
}

fn mailbox(text: &str) -> Result<Mailbox, Failure> {
    text.parse().map_err(|_| Failure::new(NOT_SENT, format!("'{text}' is not one e-mail address")).for_good())
}
