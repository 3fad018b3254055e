//! The `mail` handler: one plain-text e-mail for each record.

use anyhow::{Context, Result};
use async_trait::async_trait;
use humantime::format_duration;
use lettre::{
    Message,
    message::{
        Mailbox, SinglePart,
        header::{HeaderName, HeaderValue},
    },
    transport::smtp,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{HandlerInput, JudgedAnswer, Setting, chain::MAX_RESULT_BYTES, kind::HandlerImpl, naming::EffectName};
use crate::{
    config::MailConfig,
    engine::{Failure, Outcome, Work},
    model::mask_cards,
    outside::{logins, mail},
    rules::{Shape, Template},
};

const NOT_SENT: &str = "mail-not-sent";

/// The server's refusals of our login (RFC 4954), which are no fault of a letter's.
const LOGIN_REFUSED: [u16; 4] = [530, 534, 535, 538];

#[derive(Serialize)]
struct RenderedMail {
    to: Vec<String>,
    subject: String,
    text: String,
}

#[async_trait]
impl HandlerImpl for MailConfig {
    async fn check(&self, _: Setting<'_>) -> Result<(String, Shape)> {
        let fixed = self.to.iter().filter(|to| to.expressions().next().is_none());
        fixed.map(Template::as_str).try_for_each(|to| mailbox(to).map(drop))?;
        Ok((
            "sends a mail, at least once for each record".into(),
            Shape::of(["message_id", "to", "subject", "text", "is_cut"]),
        ))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        Ok(json!(self.render(setting, input)?))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let Some(&input) = all.first() else { return Ok(Vec::new()) };
        let RenderedMail { to, subject, text } = self.render(setting, input)?;
        let config = setting.groups.config();
        if to.is_empty() {
            let note = Some("an automatic reply or a bounce is not answered".into());
            return Ok(vec![JudgedAnswer::new(Outcome::Skipped { note }, Value::Null)]);
        }
        let smtp = config.smtp.as_ref().context("there is no [smtp]")?;
        let EffectName { local, installation, .. } = setting.names.of(work.db(), input).await?;
        let id = format!("<{local}.{installation}@{}>", smtp.from.0.email.domain());
        let kept = kept(&id, &to, &subject, &text);
        let sent = || {
            Ok(json!({ "from": smtp.from.0.to_string(), "to": to, "subject": subject, "text": text, "message_id": id }))
        };
        if let Some(reply) = setting.ask_stub(input, sent)? {
            return Ok(vec![setting.judge_reply(input, reply, kept)]);
        }
        let mut message = Message::builder().from(smtp.from.0.clone()).subject(subject).message_id(Some(id.clone()));
        // No machine is to answer it (RFC 3834). Exchange goes by a header of its own.
        for (name, value) in [("Auto-Submitted", "auto-generated"), ("X-Auto-Response-Suppress", "OOF, AutoReply")] {
            message = message.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into()));
        }
        for to in to {
            message = message.to(mailbox(&to)?);
        }
        let send = async { mail::send(config, smtp, message.singlepart(SinglePart::plain(text))?).await };
        let late = |_| {
            Failure::new("timeout", format!("{} did not take it in {}", smtp.host, format_duration(work.timeout())))
        };
        timeout(work.timeout(), send).await.map_err(late)?.map_err(|error| {
            let is_final = error.downcast_ref().is_some_and(is_final);
            Failure { is_final, ..logins::failure(NOT_SENT, format!("{}: {error}", smtp.host), &error) }
        })?;
        Ok(vec![setting.judge(input, JudgedAnswer::new(Outcome::COMPLETED, kept))])
    }
}

impl MailConfig {
    fn render(&self, setting: Setting, input: HandlerInput) -> Result<RenderedMail, Failure> {
        let Self { to, subject, text } = self;
        let scope = setting.scope(input);
        let mut to: Vec<_> = to.iter().map(|to| to.line(&scope)).collect::<Result<_, _>>()?;
        to.iter().try_for_each(|to| mailbox(to).map(drop))?;
        if let Some(machine) = automatic_sender(input) {
            to.retain(|to| !mailbox(to).is_ok_and(|to| to.email.to_string().eq_ignore_ascii_case(&machine)));
        }
        let subject = mask_cards(&subject.line(&scope)?).into();
        Ok(RenderedMail { to, subject, text: mask_cards(&text.text(&scope)?).into() })
    }
}

/// The letter as its record keeps it. A case would refuse a result that is too long, so a long one keeps its start.
fn kept(id: &str, to: &[String], subject: &str, text: &str) -> Value {
    let mut room = MAX_RESULT_BYTES;
    loop {
        let [own_subject, own_text] = [subject, text].map(|text| &text[..text.floor_char_boundary(room)]);
        let is_cut = own_subject != subject || own_text != text;
        let letter = json!({ "message_id": id, "to": to, "subject": own_subject, "text": own_text, "is_cut": is_cut });
        if room == 0 || letter.to_string().len() <= MAX_RESULT_BYTES {
            return letter;
        }
        room = room * 7 / 8;
    }
}

/// The sender of the automatic reply or bounce that this record, or one before it in its chain, was made from.
fn automatic_sender(input: HandlerInput) -> Option<String> {
    let payload = input.parsed();
    let mut chain = std::iter::successors(Some(&payload), |payload| payload.get("payload"));
    let mail = chain.find(|mail| mail["auto_reply"] == true || mail["bounce"] == true)?;
    Some(mailbox(mail["from"].as_str()?).ok()?.email.to_string())
}

fn mailbox(text: &str) -> Result<Mailbox, Failure> {
    text.parse().map_err(|_| Failure::new(NOT_SENT, format!("'{text}' is not one e-mail address")).for_good())
}

fn is_final(error: &smtp::Error) -> bool {
    error.is_permanent() && !error.status().is_some_and(|code| LOGIN_REFUSED.contains(&code.into()))
}
