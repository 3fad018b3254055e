//! The `jms` handler: one persistent text message for each record, which completes when the broker has accepted it.

use std::{sync::Mutex, time::Duration};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use fe2o3_amqp::{
    Sender,
    types::messaging::{AmqpValue, ApplicationProperties, Header, Message, Outcome as Verdict, Properties},
};
use serde_json::{Value, json};

use super::{HandlerInput, JudgedAnswer, Setting, kind::HandlerImpl, naming::EffectName};
use crate::{
    config::JmsHandler,
    engine::{Failure, Outcome, Work},
    model::{EXPRESSION_ERROR, locked},
    outside::{
        amqp::{AmqpLink, Broker, value::simple},
        logins,
        socket::within,
    },
    rules::{Expression, Shape},
};

const AT_ONCE: usize = 100;
const REJECTED: &str = "jms-rejected";

type TextMessage = Message<AmqpValue<String>>;

pub struct Producer {
    config: JmsHandler,
    /// Those that no thread is using.
    links: Mutex<Vec<AmqpLink<Sender>>>,
}

#[async_trait]
impl HandlerImpl for Producer {
    fn batch_size(&self) -> usize {
        AT_ONCE
    }

    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let broker = Broker::named(setting.groups.config(), &self.config.broker)?;
        broker.sender(&self.config.to).await?;
        let remark = format!("sends to {} at {}, at least once for each record", self.config.to, broker.config.url);
        Ok((remark, Shape::of(["message_id"])))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        let (body, properties) = self.content(setting, input)?;
        Ok(json!({ "to": self.config.to.name, "group_id": input.key, "properties": properties, "body": body }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let broker = Broker::named(setting.groups.config(), &self.config.broker)?;
        let mut ids = Vec::new();
        for input in all {
            let EffectName { local, installation, .. } = setting.names.of(work.db(), *input).await?;
            ids.push(format!("ID:batchq-{installation}-{local}"));
        }
        let messages =
            all.iter().zip(&ids).map(|(input, id)| self.message(setting, *input, id)).collect::<Result<Vec<_>, _>>()?;
        if let Some((&input, id)) = all.iter().zip(&ids).next()
            && let Some(reply) = setting.ask_stub(input, || self.show(setting, input))?
        {
            return Ok(vec![setting.judge_reply(input, reply, json!({ "message_id": id }))]);
        }
        let verdicts = match self.send(&broker, messages, broker.config.timeout.min(work.timeout())).await {
            Ok(verdicts) => verdicts,
            // Only the first is charged, so that an outage fails records slowly.
            Err(error) => return Ok(vec![logins::failure("jms-unreachable", format!("{error:#}"), &error).into()]),
        };
        let to = &self.config.to;
        let answer = |((input, id), verdict): ((&HandlerInput, String), Verdict)| match verdict {
            Verdict::Accepted(_) => {
                setting.judge(*input, JudgedAnswer::new(Outcome::COMPLETED, json!({ "message_id": id })))
            }
            Verdict::Rejected(rejected) => {
                let why = rejected.error.and_then(|error| error.description).unwrap_or("no reason is given".into());
                Failure::new(REJECTED, format!("{to} rejected the message: {why}")).into()
            }
            _ => Failure::new(REJECTED, format!("the broker gave the message back, so nothing takes it from {to}"))
                .into(),
        };
        Ok(all.iter().zip(ids).zip(verdicts).map(answer).collect())
    }
}

impl Producer {
    pub fn new(config: JmsHandler) -> Self {
        Self { config, links: Mutex::default() }
    }

    /// All are on their way before the first is waited for.
    async fn send(&self, broker: &Broker, messages: Vec<TextMessage>, limit: Duration) -> Result<Vec<Verdict>> {
        let idle = std::iter::from_fn(|| locked(&self.links).pop()).find(|link| !link.is_closed());
        let mut link = match idle {
            Some(link) => link,
            None => broker.sender(&self.config.to).await?,
        };
        let send = async {
            let mut waiting = Vec::new();
            for message in messages {
                waiting.push(link.end.send_batchable(message).await?);
            }
            Ok(futures_util::future::try_join_all(waiting).await?)
        };
        let verdicts = within(limit, send).await.map_err(|error| anyhow!("{}: {error}", broker.config.url))?;
        locked(&self.links).push(link);
        Ok(verdicts)
    }

    /// The body and the properties.
    fn content(&self, setting: Setting, input: HandlerInput) -> Result<(Value, Value), Failure> {
        let value =
            |expression: &Option<Expression>| expression.as_ref().map(|it| it.value(&setting.scope(input))).transpose();
        let body = value(&self.config.json)?.unwrap_or_else(|| input.parsed());
        Ok((body, value(&self.config.properties)?.unwrap_or(json!({}))))
    }

    fn message(&self, setting: Setting, input: HandlerInput, id: &str) -> Result<TextMessage, Failure> {
        let refused = || {
            Failure::new(EXPRESSION_ERROR, "properties must be an object of text, numbers and truth values").for_good()
        };
        let (body, properties) = self.content(setting, input)?;
        let mut own = ApplicationProperties::default();
        for (name, value) in properties.as_object().ok_or_else(refused)? {
            own.insert(name.clone(), simple(value).ok_or_else(refused)?);
        }
        let properties = Properties {
            message_id: Some(id.to_owned().into()),
            group_id: input.key.map(Into::into),
            ..Properties::default()
        };
        let message = Message::builder().header(Header { durable: true, ..Header::default() }).properties(properties);
        // Text is sent as it is, so that a body need not be JSON.
        let text = body.as_str().map_or_else(|| body.to_string(), String::from);
        Ok(message.application_properties(own).value(text).build())
    }
}
