//! A listener whose deliveries come from a scenario. Its own kind reads each, and the intake is the real one.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;

use super::source::{Fetched, ListenerMode, Simulation, Source, SourceSession, Taken};
use crate::{
    engine::Work,
    model::{SourceId, locked},
    sandbox::{Inbox, Sandbox},
};

pub struct SimulatedSource {
    pub name: String,
    pub real: Box<dyn Source>,
    pub sandbox: Arc<Sandbox>,
}

struct SimulatedSession {
    name: String,
    sandbox: Arc<Sandbox>,
    simulation: Box<dyn Simulation>,
}

#[async_trait]
impl Source for SimulatedSource {
    fn place(&self) -> String {
        self.real.place()
    }

    fn mode(&self) -> ListenerMode {
        self.real.mode()
    }

    fn definition(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn check(&self) -> Result<String> {
        Ok("takes what the scenario delivers".into())
    }

    async fn open(&self, id: &SourceId) -> Result<Box<dyn SourceSession>> {
        let Some(simulation) = self.real.simulation(id) else { return self.real.open(id).await };
        Ok(Box::new(SimulatedSession { name: self.name.clone(), sandbox: self.sandbox.clone(), simulation }))
    }
}

impl SimulatedSession {
    fn inbox<T>(&self, with: impl FnOnce(&mut Inbox) -> T) -> T {
        with(locked(&self.sandbox.inboxes).entry(self.name.clone()).or_default())
    }

    /// Takes the first delivery away.
    fn respond(&self, status: u16, field: &str, value: serde_json::Value) {
        self.inbox(|inbox| {
            inbox.waiting.drain(..inbox.waiting.len().min(1));
            inbox.response = Some(json!({ "status": status, field: value }));
        });
    }
}

#[async_trait]
impl SourceSession for SimulatedSession {
    async fn fetch(&mut self, work: &mut Work) -> Result<Fetched> {
        let Some(delivery) = self.inbox(|inbox| inbox.waiting.first().cloned()) else { return Ok(Fetched::default()) };
        let fetched = self.simulation.read(&delivery, work).await.unwrap_or_else(|error| {
            self.sandbox.fail(format!("listener {} cannot be given this: {error:#}", self.name));
            Fetched::default()
        });
        if fetched.messages.is_empty() {
            let refusal = fetched.refused.as_ref().and_then(|(_, why)| why.split_once(": "));
            let (status, why) = refusal.unwrap_or_default();
            self.respond(status.parse().unwrap_or(400), "error", why.into());
        }
        Ok(fetched)
    }

    async fn acknowledge(&mut self, taken: Vec<Taken>) -> Result<()> {
        for taken in taken {
            let status = super::http::status_of(&taken).as_u16();
            match taken {
                Taken::Queued(records) => self.respond(status, "ids", json!(records)),
                Taken::Differs(_) => self.respond(status, "error", "its id has come with another body".into()),
                Taken::Refused(failure) => self.respond(status, "error", failure.error.into()),
                Taken::NotNow(why) => self.respond(status, "error", why.into()),
            }
        }
        Ok(())
    }
}
