//! What a scenario has delivered to a listener or to a Visa queue.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Default)]
pub struct SimulatedDelivery {
    /// Among the scenario's, from 1.
    pub number: i64,
    /// A request's body, or the fields of a message, a row or an item.
    pub content: Value,
    /// Of a request.
    pub headers: BTreeMap<String, String>,
    /// A mail as it is sent, or a request's body that comes from a file.
    pub bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Inbox {
    /// Oldest first. Each stays until it is acknowledged.
    pub waiting: Vec<SimulatedDelivery>,
    /// What the sender of the last request was told.
    pub response: Option<Value>,
}
