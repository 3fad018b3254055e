//! Logins that have been refused. A server locks an account after a few, so one is not soon tried again.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use crate::{
    engine::Failure,
    model::{Backoff, locked, span},
};

/// Between refusals in a row: 5 minutes, 30 minutes, and then an hour.
const BACKOFF: Backoff = Backoff { first: Duration::from_mins(5), factor: 6.0, max: Duration::from_hours(1) };

/// By account, so that all who use one share its wait.
static ACCOUNTS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Account>>>> = Mutex::new(BTreeMap::new());

/// What a login fails with when the server has said no to its credentials.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{why}; so that the account is not locked, a node tries again after {}, or when the secret changes, or after `batchq reload`",
    span(*wait)
)]
pub struct Refused {
    why: String,
    wait: Duration,
    /// The server was not asked this time.
    is_remembered: bool,
}

#[derive(Default)]
struct Account {
    /// A hash of the secret that the rest is about.
    secret: u64,
    is_accepted: bool,
    refusals: u32,
    last: Option<(Instant, Refused)>,
}

/// An operator has asked, so each login is tried at its next use.
pub fn forget_refusals() {
    locked(&ACCOUNTS).clear();
}

/// Runs `login`, unless the account has lately refused this secret. Until it has accepted it, one runs at a time.
pub async fn attempt<T>(account: String, secret: impl Hash, login: impl Future<Output = Result<T>>) -> Result<T> {
    let mut hasher = DefaultHasher::new();
    secret.hash(&mut hasher);
    let secret = hasher.finish();
    let shared = locked(&ACCOUNTS).entry(account).or_default().clone();
    let mut account = shared.lock().await;
    if account.secret != secret {
        *account = Account { secret, ..Account::default() };
    }
    if let Some((_, refused)) = account.last.as_ref().filter(|(at, refused)| at.elapsed() < refused.wait) {
        bail!(Refused { is_remembered: true, ..refused.clone() });
    }
    let alone = (!account.is_accepted).then_some(account);
    let outcome = login.await;
    let mut account = match alone {
        Some(account) => account,
        None => shared.lock().await,
    };
    match outcome.map_err(anyhow::Error::downcast::<Denied>) {
        Ok(done) => {
            *account = Account { secret, is_accepted: true, ..Account::default() };
            Ok(done)
        }
        Err(Ok(Denied(why))) => {
            let refused = Refused { why, wait: BACKOFF.after_failures(account.refusals + 1), is_remembered: false };
            let last = Some((Instant::now(), refused.clone()));
            *account = Account { secret, is_accepted: false, refusals: account.refusals + 1, last };
            bail!(refused)
        }
        Err(Err(other)) => Err(other),
    }
}

/// A handler's failure. No attempt is charged to a record for which nothing was tried.
pub fn failure(cause: &str, words: String, error: &anyhow::Error) -> Failure {
    let failure = Failure::on_the_way(cause, words);
    match error.downcast_ref::<Refused>() {
        Some(refused) if refused.is_remembered => failure.excused(),
        _ => failure,
    }
}
