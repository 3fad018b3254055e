//! The queue that sends e-mail.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::config::{Address, HandlerConfig};
use crate::engine::{NewRecord, Policy, QueueSpec};
use crate::handlers::UsersHandler;
use crate::model::{QueueName, StubName, mask_cards, printable};
use crate::outside::AccessGroups;

const HANDLER: &str = "mail = { to = '{{ to }}', subject = '{{ subject }}', text = '{{ body }}' }";

/// With its doubling delay, this tries for over eight hours.
pub const POLICY: Policy = Policy::with_attempts(10, Duration::from_secs(30));

pub fn letter(to: &Address, subject: &str, body: &str) -> NewRecord {
    let letter =
        json!({ "to": to.0.to_string(), "subject": printable(&mask_cards(subject)), "body": mask_cards(body) });
    NewRecord::new(None, letter.to_string())
}

pub fn queue(groups: &Arc<AccessGroups>) -> Option<QueueSpec> {
    let handler = toml::from_str::<HandlerConfig>(HANDLER).ok().filter(|_| groups.config().smtp.is_some())?;
    let handler = Arc::new(UsersHandler::new(groups, &handler, StubName::of("queues", QueueName::mail())));
    Some(QueueSpec::configured(QueueName::mail(), POLICY, groups.config(), handler))
}
