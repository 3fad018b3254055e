//! What a kind of listener is. It fetches and acknowledges; the intake does the rest for every kind.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::{
    engine::{Failure, Work},
    model::{Excess, Provenance, RecordId, SourceId, key_text},
    outside::folder::{FileName, Version},
    rules::{Expression, Scope},
    sandbox::SimulatedDelivery,
};

/// How long a fetch waits where deliveries come by themselves.
pub const WAIT: Duration = Duration::from_millis(400);
/// A fetch takes no more once it has this much.
pub const FETCH_BYTES: usize = 8 << 20;

#[async_trait]
pub trait Source: Send + Sync {
    /// Where it listens, as operators are shown it.
    fn place(&self) -> String;

    fn mode(&self) -> ListenerMode {
        ListenerMode::Takes
    }

    /// Its session is kept for as long as this stays the same, through reloads too. Without it, none is kept.
    fn definition(&self) -> Option<String> {
        None
    }

    /// For `batchq check`: reaches the source, and takes nothing.
    async fn check(&self) -> Result<String>;

    async fn open(&self, id: &SourceId) -> Result<Box<dyn SourceSession>>;

    /// For a scenario. `None` if the source itself lies inside the sandbox, and can be opened.
    fn simulation(&self, _id: &SourceId) -> Option<Box<dyn Simulation>> {
        None
    }
}

/// What reads a scenario's deliveries as one kind of listener would.
#[async_trait]
pub trait Simulation: Send {
    /// The error is for a delivery that such a source could not have had.
    async fn read(&mut self, delivery: &SimulatedDelivery, work: &Work) -> Result<Fetched>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListenerMode {
    /// Every node looks, and each delivery opens a case.
    Files,
    /// One node takes the deliveries, which keeps their order, and the others stand by.
    Takes,
    /// One node of each host listens. A sender waits for its answer, so it can be refused.
    Answers,
}

/// Dropping it gives back whatever it has fetched and not acknowledged.
#[async_trait]
pub trait SourceSession: Send {
    /// What waits there, oldest first. It may include what has been fetched before. What it does in the work's
    /// transaction commits with the records.
    async fn fetch(&mut self, work: &mut Work) -> Result<Fetched>;

    /// Whether the source counts how often it has sent a delivery, and drops it at a limit, as a broker does. What
    /// cannot be committed is then held, with the session, and never given back to be fetched again.
    fn counts_redeliveries(&self) -> bool {
        false
    }

    /// Runs while a fetch is being committed, and is then dropped. What it has got is part of the next fetch.
    async fn read_ahead(&mut self) {}

    /// The last thing before the commit. It fails if someone else may have been given the deliveries meanwhile.
    async fn confirm(&mut self) -> Result<()> {
        Ok(())
    }

    /// One for each message of the last fetch, once they are committed. A crash may come first, and they then come again.
    async fn acknowledge(&mut self, _taken: Vec<Taken>) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Fetched {
    /// Each opens a case, unless it has one.
    pub files: Vec<(Version, FileName)>,
    pub messages: Vec<Message>,
    /// Once acknowledged they cannot come again, and a new one may have the identity of one of them.
    pub are_fleeting: bool,
    /// Something there that needs a person, and holds nothing else up.
    pub fault: Option<String>,
    /// Why each request since the last fetch was turned away at the door: how many, and the last reason.
    pub refused: Option<(i64, String)>,
}

/// A delivery that becomes records: all of them or none.
#[derive(Default)]
pub struct Message {
    /// A [`digest`] that is the same whenever it comes again. Without one, a repeat cannot be known.
    pub identity: Option<String>,
    /// In place of that, one for each payload, where those can come again by themselves.
    pub item_identities: Vec<String>,
    /// A digest of what the identity leaves out. One that differs in it is another delivery.
    pub variant: Option<String>,
    /// It can come again at any time, so it is never forgotten.
    pub is_permanent: bool,
    /// Its sender may change it when it sends it again, so its identity alone tells a repeat.
    pub may_differ: bool,
    /// As JSON text, which takes a fraction of the memory of its values.
    pub payloads: Vec<String>,
    /// For a listener that has no `key`.
    pub key: Option<String>,
    /// Its record is then kept as failed.
    pub failure: Option<Failure>,
    pub provenance: Option<Provenance>,
}

/// What became of a message.
pub enum Taken {
    /// Now, or when it came before.
    Queued(Vec<RecordId>),
    /// The rest are for a source that answers. Here, another content has come with this identity.
    Differs(Vec<RecordId>),
    Refused(Failure),
    NotNow(String),
}

pub fn unreadable(why: impl ToString) -> Failure {
    Failure::new("delivery-unreadable", why).for_good()
}

pub const TOO_LARGE: &str = "delivery-too-large";

pub fn too_large(why: impl ToString) -> Failure {
    Failure::new(TOO_LARGE, why).for_good()
}

pub fn without_key(why: impl ToString) -> Failure {
    Failure::new("delivery-without-key", why).for_good()
}

pub fn over_limit(excess: Excess) -> Failure {
    match excess {
        Excess::Key | Excess::KeyCards => without_key(excess),
        Excess::Depth => unreadable(excess),
        Excess::Bytes | Excess::Values | Excess::Containers => too_large(excess),
    }
}

/// A delivery's key or its id, as `role` calls it. The error is for its sender.
pub fn evaluate(expression: &Expression, scope: &Scope, role: &str) -> Result<String, String> {
    let none = || format!("it has no text or number in `{expression}`, which is its {role}");
    let value = expression.value(scope).map_err(|error| format!("{}; {error}", none()))?;
    key_text(&value).ok_or_else(none)
}

pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let add =
        |digest: Sha256, part: T| digest.chain_update((part.as_ref().len() as u64).to_be_bytes()).chain_update(part);
    BASE64_URL_SAFE_NO_PAD.encode(&parts.into_iter().fold(Sha256::new(), add).finalize()[..18])
}
