//! A scenario's message, put on the wire as a JMS client would.

use anyhow::{Context, Result};
use async_trait::async_trait;
use fe2o3_amqp::types::{
    messaging::{ApplicationProperties, Message, Properties, message::__private::Serializable},
    primitives::Timestamp,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::message;
use crate::{
    engine::Work,
    listeners::source::{Fetched, Simulation},
    outside::amqp::value::simple,
    sandbox::SimulatedDelivery,
};

pub struct SimulatedBroker;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenMessage {
    body: Value,
    #[serde(default)]
    properties: Map<String, Value>,
    message_id: Option<String>,
    correlation_id: Option<String>,
    r#type: Option<String>,
    group_id: Option<String>,
    reply_to: Option<String>,
}

#[async_trait]
impl Simulation for SimulatedBroker {
    async fn read(
        &mut self,
        SimulatedDelivery { number, content, .. }: &SimulatedDelivery,
        work: &Work,
    ) -> Result<Fetched> {
        let whole = if content.get("body").is_some() { content.clone() } else { json!({ "body": content }) };
        let written: WrittenMessage = serde_json::from_str(&whole.to_string())?;
        let mut own = ApplicationProperties::default();
        for (name, value) in &written.properties {
            own.insert(name.clone(), simple(value).context("a property is text, a number or a truth value")?);
        }
        let head = Properties {
            message_id: Some(written.message_id.unwrap_or_else(|| format!("ID:test-{number}")).into()),
            correlation_id: written.correlation_id.map(Into::into),
            subject: written.r#type,
            group_id: written.group_id,
            reply_to: written.reply_to,
            creation_time: Some(Timestamp::from_milliseconds(work.db().now().0)),
            ..Properties::default()
        };
        let text = written.body.as_str().map_or_else(|| written.body.to_string(), String::from);
        let sent = Message::builder().properties(head).application_properties(own).value(text).build();
        Ok(Fetched {
            messages: vec![message::read(&serde_amqp::to_vec(&Serializable(sent))?, false)],
            ..Fetched::default()
        })
    }
}
