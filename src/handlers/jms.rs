//! The `jms` handler: one persistent text message for each record, which completes when the broker has accepted it.

use std::sync::Mutex;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use fe2o3_amqp::{
    Sender,
    types::{
        messaging::{AmqpValue, ApplicationProperties, Header, Message, Outcome as Verdict, Properties},
        primitives::SimpleValue,
    },
};
use serde_json::{Value, json};

use super::{
    input::HandlerInput,
    judge::JudgedAnswer,
    kind::{HandlerImpl, Setting},
    naming::{EffectName, Names},
};
use crate::{
    config::JmsHandler,
    engine::{Failure, Outcome, Work},
    model::{EXPRESSION_ERROR, locked},
    outside::{
        amqp::{AmqpLink, Broker},
        logins,
        socket::within,
    },
    rules::{Expression, Shape},
};

const AT_ONCE: usize = 100;

type TextMessage = Message<AmqpValue<String>>;

pub struct Producer {
    config: JmsHandler,
    /// Those that no thread is using.
    links: Mutex<Vec<AmqpLink<Sender>>>,
    names: Names,
}

#[async_trait]
impl HandlerImpl for Producer {
    fn batch_size(&self) -> usize {
        AT_ONCE
    }

    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let broker = Broker::named(setting.groups.config(), &self.config.broker)?;
        broker.sender(&self.config.to).await?;
        let names = Shape::nothing().with("result", Shape::of(["message_id"])).with("response", Shape::nothing());
        Ok((format!("sends to {} at {}, at least once for each record", self.config.to, broker.config.url), names))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        let (body, properties) = self.content(setting, input)?;
        Ok(json!({ "to": self.config.to.name, "group_id": input.key, "properties": properties, "body": body }))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let broker = Broker::named(setting.groups.config(), &self.config.broker)?;
        let mut ids = Vec::new();
        for input in all {
            let EffectName { local, installation, .. } = self.names.of(work.db(), *input).await?;
            ids.push(format!("ID:batchq-{installation}-{local}"));
        }
        let messages =
            all.iter().zip(&ids).map(|(input, id)| self.message(setting, *input, id)).collect::<Result<Vec<_>, _>>()?;
        let limit = broker.timeout().min(work.timeout());
        let links = || locked(&self.links);
        let idle = std::iter::from_fn(|| links().pop()).find(|link| !link.is_closed());
        let sent = async {
            let mut link = match idle {
                Some(link) => link,
                None => broker.sender(&self.config.to).await?,
            };
            let verdicts = within(limit, send(&mut link.end, messages))
                .await
                .map_err(|error| anyhow!("{}: {error}", broker.config.url))?;
            links().push(link);
            anyhow::Ok(verdicts)
        };
        let verdicts = match sent.await {
            Ok(verdicts) => verdicts,
            // Only the first is charged, so that an outage fails records slowly.
            Err(error) => return Ok(vec![logins::failure("jms-unreachable", format!("{error:#}"), &error).into()]),
        };
        let answer = |((input, id), verdict): ((&HandlerInput, String), Verdict)| match verdict {
            Verdict::Accepted(_) => {
                setting.judge.judge(*input, JudgedAnswer::new(Outcome::COMPLETED, json!({ "message_id": id })))
            }
            Verdict::Rejected(rejected) => {
                let why = rejected.error.and_then(|error| error.description).unwrap_or("no reason is given".into());
                Failure::new("jms-rejected", format!("{} rejected the message: {why}", self.config.to)).into()
            }
            _ => Failure::new(
                "jms-rejected",
                format!("the broker gave the message back, so nothing takes it from {}", self.config.to),
            )
            .into(),
        };
        Ok(all.iter().zip(ids).zip(verdicts).map(answer).collect())
    }
}

/// All are on their way before the first is waited for.
async fn send(sender: &mut Sender, messages: Vec<TextMessage>) -> Result<Vec<Verdict>> {
    let mut waiting = Vec::new();
    for message in messages {
        waiting.push(sender.send_batchable(message).await?);
    }
    Ok(futures_util::future::try_join_all(waiting).await?)
}

impl Producer {
    pub fn new(config: JmsHandler) -> Self {
        Self { config, links: Mutex::default(), names: Names::default() }
    }

    /// The body and the properties.
    fn content(&self, setting: Setting, input: HandlerInput) -> Result<(Value, Value), Failure> {
        let value =
            |expression: &Option<Expression>| expression.as_ref().map(|it| it.value(&setting.scope(input))).transpose();
        let body = value(&self.config.json)?.unwrap_or_else(|| serde_json::from_str(input.payload).unwrap_or_default());
        Ok((body, value(&self.config.properties)?.unwrap_or(json!({}))))
    }

    fn message(&self, setting: Setting, input: HandlerInput, id: &str) -> Result<TextMessage, Failure> {
        let refused = || {
            Failure::new(EXPRESSION_ERROR, "properties must be an object of text, numbers and truth values").for_good()
        };
        let (body, properties) = self.content(setting, input)?;
        let mut own = ApplicationProperties::default();
        for (name, value) in properties.as_object().ok_or_else(refused)? {
            let value = match value {
                Value::Null => SimpleValue::Null,
                Value::Bool(truth) => (*truth).into(),
                Value::String(text) => text.as_str().into(),
                Value::Number(number) => {
                    number.as_i64().map(Into::into).or(number.as_f64().map(Into::into)).ok_or_else(refused)?
                }
                _ => return Err(refused()),
            };
            own.insert(name.clone(), value);
        }
        let properties = Properties {
            message_id: Some(id.to_owned().into()),
            group_id: input.key.map(Into::into),
            ..Properties::default()
        };
        let message = Message::builder().header(Header { durable: true, ..Header::default() }).properties(properties);
        // Text is sent as it is, so that a body need not be JSON.
        Ok(message
            .application_properties(own)
            .value(body.as_str().map_or_else(|| body.to_string(), Into::into))
            .build())
    }
}
