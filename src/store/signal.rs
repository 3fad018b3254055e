//! Waking workers. A signal is only a hint: it can be lost, so whoever listens also polls.

use crate::model::QueueName;

pub(super) const CHANNEL: &str = "batchq";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// This queue has records ready.
    Ready(QueueName),
    /// Something else has changed: look again.
    Changed,
}

impl Signal {
    /// The statement that sends it on PostgreSQL. A name that would need quoting is sent as `Changed`.
    pub(super) fn notify(&self) -> String {
        let plain =
            |name: &str| name.len() < 200 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        match self {
            Self::Ready(queue) if plain(queue.as_str()) => format!("NOTIFY {CHANNEL}, '{queue}';"),
            _ => format!("NOTIFY {CHANNEL};"),
        }
    }
}
