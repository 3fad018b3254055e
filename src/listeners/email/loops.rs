//! Keeping a mailbox out of a mail loop (RFC 3834). A message that would feed one is kept as a failed record.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use mail_parser::MessageParser;
use serde_json::Value;

use super::survey::MAX_HEADER_BYTES;
use crate::{
    config::{Config, HandlerKind},
    engine::Failure,
    model::QueueName,
};

/// From one sender within `WINDOW`.
const MAX_REPLIES: usize = 5;
const WINDOW: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED: usize = 1000;

#[derive(Clone, Debug)]
pub struct LoopGuard {
    own_address: String,
    /// The senders of the latest automatic replies, oldest first.
    replies: VecDeque<(Duration, String)>,
}

impl LoopGuard {
    /// `None` if no record of this queue can cause a mail.
    pub fn for_queue(config: &Config, queue: &QueueName) -> Option<Self> {
        let smtp = config.smtp.as_ref().filter(|_| can_send_mail(config, queue))?;
        Some(Self { own_address: smtp.from.0.email.to_string().to_lowercase(), replies: VecDeque::new() })
    }

    /// Why a new message must not be handled. One that `is_generated` answers no other. `now` is the uptime.
    pub fn judge(&mut self, mail: &Value, is_generated: bool, now: Duration) -> Option<Failure> {
        let sender = mail["from"].as_str().filter(|_| mail["auto_reply"] == true)?.to_lowercase();
        let why = if sender == self.own_address {
            "it is batchq's own mail".to_owned()
        } else if !is_generated && self.count_reply(sender, now) > MAX_REPLIES {
            format!("its sender has sent over {MAX_REPLIES} automatic replies in an hour")
        } else {
            return None;
        };
        let error = format!("{why}, and handling it could feed a mail loop; dismiss it, unless it is wanted");
        Some(Failure::new("delivery-loop", error).for_good())
    }

    fn count_reply(&mut self, sender: String, now: Duration) -> usize {
        self.replies.retain(|(at, _)| now.saturating_sub(*at) < WINDOW);
        if self.replies.len() == MAX_REMEMBERED {
            self.replies.pop_front();
        }
        let earlier = self.replies.iter().filter(|(_, other)| *other == sender).count();
        self.replies.push_back((now, sender));
        earlier + 1
    }
}

/// Whether a message says that a program sent it of its own accord, as a daily statement does.
pub fn is_generated(message: &[u8]) -> bool {
    let start = &message[..message.len().min(MAX_HEADER_BYTES)];
    let Some(head) = MessageParser::default().parse_headers(start) else { return false };
    let says_so = head.header_raw("Auto-Submitted").is_some_and(|how| how.to_lowercase().contains("auto-generated"));
    says_so && head.header_raw("In-Reply-To").is_none()
}

/// A case or a flow is taken to reach every queue.
fn can_send_mail(config: &Config, first: &QueueName) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![first];
    while let Some(name) = next.pop() {
        let Some(queue) = config.queues.get(name).filter(|_| seen.insert(name)) else { continue };
        match queue.handler.as_ref().map(|handler| &handler.kind) {
            Some(HandlerKind::Mail(_)) => return true,
            Some(HandlerKind::Case(_) | HandlerKind::Flow(_)) => next.extend(config.queues.keys()),
            _ => {}
        }
        next.extend(queue.on_completed.iter().chain(&queue.on_failed));
    }
    false
}
