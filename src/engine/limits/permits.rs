//! Taking permits, and giving them back.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use super::{NamedLimits, usage::Usage};
use crate::{
    model::{LimitKind, Limits, Time, locked},
    sandbox,
    store::{self, Db, Signal, Tx},
};

/// A busy holder has asked for more by then, which stores its count too.
const STORE_AFTER: Duration = Duration::from_millis(50);
const LAST_WRITES: Duration = Duration::from_secs(2);

static KEEPERS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Waits a moment for this process's counts to be stored, so that nobody has to wait for their leases to end.
pub async fn all_given_back() {
    KEEPERS.close();
    timeout(LAST_WRITES, KEEPERS.wait()).await.ok();
}

/// The permits of one queue, or of one access group's calls, in this process.
pub struct Permits {
    db: Db,
    id: u32,
    asker: String,
    /// After this, those of a process that has died are free again.
    timeout: Duration,
    counts: Mutex<HeldPermits>,
    given_back: Notify,
}

#[derive(Default)]
struct HeldPermits {
    /// Work is counted without a limit too, since one may be set while it runs.
    held: BTreeMap<String, usize>,
    /// For each name that may have a count of ours in the database: that count, and the limit.
    stored: BTreeMap<String, (usize, usize)>,
    has_keeper: bool,
}

/// For one record or call. It is given back when it is dropped.
pub struct Permit {
    from: Arc<Permits>,
    names: Arc<[String]>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = locked(&self.from.counts);
        for name in &*self.names {
            counts.held.get_mut(name).into_iter().for_each(|held| *held -= 1);
        }
        if counts.has_keeper {
            self.from.given_back.notify_waiters();
        }
    }
}

impl std::fmt::Debug for Permit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.names.fmt(f)
    }
}

pub(in crate::engine) enum Allowance {
    /// At most so many.
    Allowed(usize),
    /// Ask again then.
    Refused(LimitKind, Time),
}

/// It has its limits locked until its transaction ends. [`PermitRequest::take`] must follow, whatever the allowance.
pub(in crate::engine) struct PermitRequest<'a> {
    permits: &'a Arc<Permits>,
    all: &'a [NamedLimits],
    /// Those that set any limit, each with its use as it was read and as it is now.
    locked: Vec<(&'a NamedLimits, Usage, Usage)>,
    /// The one of those that refuses.
    refusing: Option<usize>,
    pub allowance: Allowance,
}

impl Permits {
    pub fn new(db: &Db, asker: &str, timeout: Duration) -> Arc<Self> {
        let id = fastrand::u32(..);
        Arc::new(Self {
            db: db.clone(),
            id,
            asker: asker.into(),
            timeout,
            counts: Mutex::default(),
            given_back: Notify::new(),
        })
    }

    /// Everyone gives `all` in one order: a lane's, a queue's, an access group's.
    pub(in crate::engine) async fn request<'a>(
        self: &'a Arc<Self>,
        tx: &mut Tx,
        all: &'a [NamedLimits],
    ) -> store::Result<PermitRequest<'a>> {
        let mut request = PermitRequest {
            permits: self,
            all,
            locked: Vec::new(),
            refusing: None,
            allowance: Allowance::Allowed(usize::MAX),
        };
        for of in all.iter().filter(|of| of.limits != Limits::NONE) {
            let read = Usage::lock(tx, of).await?;
            let now = tx.now();
            let mut usage = read.clone();
            usage.expire(now, self.timeout);
            self.report(&mut usage, of, now);
            if let Allowance::Allowed(so_far) = request.allowance {
                request.allowance = match usage.allowance(self.id, of, now) {
                    Ok(allowed) => Allowance::Allowed(allowed.min(so_far)),
                    Err(refusal) => {
                        usage.refuse(self.id, of, refusal, now);
                        request.refusing = Some(request.locked.len());
                        Allowance::Refused(refusal.0, refusal.1)
                    }
                };
            }
            request.locked.push((of, read, usage));
        }
        Ok(request)
    }

    /// A scenario does one thing at a time, so it stores no counts.
    fn report(&self, usage: &mut Usage, of: &NamedLimits, now: Time) -> usize {
        let is_counted = of.limits.max_running.is_some() && !sandbox::is_on();
        let held = locked(&self.counts).held.get(&of.name).copied().filter(|_| is_counted).unwrap_or(0);
        usage.report(self.id, &self.asker, held, now, self.timeout);
        held
    }

    /// For work that no limit bears on at present.
    pub fn count(self: &Arc<Self>, all: &[NamedLimits], count: usize) -> Vec<Permit> {
        let names: Arc<[String]> = all.iter().map(|of| of.name.clone()).collect();
        let mut counts = locked(&self.counts);
        counts.held.retain(|_, held| *held > 0);
        names.iter().for_each(|name| *counts.held.entry(name.clone()).or_default() += count);
        (0..count).map(|_| Permit { from: self.clone(), names: names.clone() }).collect()
    }

    /// For work that has no claim: up to `wanted`, in a transaction of its own.
    pub async fn try_take(
        self: &Arc<Self>,
        of: &NamedLimits,
        wanted: usize,
    ) -> store::Result<Result<Vec<Permit>, (LimitKind, Time)>> {
        let mut tx = self.db.write().await?;
        let request = self.request(&mut tx, std::slice::from_ref(of)).await?;
        let allowed = match request.allowance {
            Allowance::Allowed(allowed) => Ok(allowed.min(wanted)),
            Allowance::Refused(kind, until) => Err((kind, until)),
        };
        let permits = request.take(&mut tx, allowed.unwrap_or(0)).await?;
        tx.commit().await?;
        Ok(allowed.map(|_| permits))
    }

    /// When one of its own has been, while a `max_running` counts them.
    pub fn given_back(&self) -> tokio::sync::futures::Notified<'_> {
        self.given_back.notified()
    }

    /// Stores the counts that have changed, and renews their leases, until all are 0.
    async fn keep(self: Arc<Self>) {
        let mut renewed = tokio::time::Instant::now();
        loop {
            let given_back = self.given_back();
            if self.unstored(false).is_empty() {
                tokio::time::timeout_at(renewed + self.timeout / 6, given_back).await.ok();
            }
            sleep(STORE_AFTER).await;
            let is_due = renewed.elapsed() >= self.timeout / 6;
            for of in self.unstored(is_due) {
                // The next turn tries again.
                self.store(&of).await.ok();
            }
            if is_due {
                renewed = tokio::time::Instant::now();
            }
            let mut counts = locked(&self.counts);
            counts.has_keeper = !counts.stored.is_empty();
            if !counts.has_keeper {
                return;
            }
        }
    }

    fn unstored(&self, with_the_rest: bool) -> Vec<NamedLimits> {
        let counts = locked(&self.counts);
        let is_behind =
            |name: &String, stored: usize| stored == 0 || counts.held.get(name).copied().unwrap_or(0) != stored;
        let wanted = counts.stored.iter().filter(|(name, (stored, _))| with_the_rest || is_behind(name, *stored));
        let limits = |max| Limits { rate: None, max_running: Some(max) };
        wanted
            .map(|(name, (_, max))| NamedLimits { name: name.clone(), limits: limits(*max), is_shared: true })
            .collect()
    }

    async fn store(self: &Arc<Self>, of: &NamedLimits) -> store::Result<()> {
        let mut tx = self.db.write().await?;
        let read = Usage::lock(&mut tx, of).await?;
        let held = self.save(&mut tx, of, &read, read.clone()).await?;
        tx.commit().await?;
        let mut counts = locked(&self.counts);
        if held == 0 && counts.held.get(&of.name).is_none_or(|held| *held == 0) {
            counts.stored.remove(&of.name);
        }
        Ok(())
    }

    /// Gives the count that it has stored.
    async fn save(
        self: &Arc<Self>,
        tx: &mut Tx,
        of: &NamedLimits,
        read: &Usage,
        mut usage: Usage,
    ) -> store::Result<usize> {
        let now = tx.now();
        let held = self.report(&mut usage, of, now);
        if let Some(max) = of.limits.max_running {
            usage.next_served(self.id, max, now).for_each(|asker| tx.signal(Signal::Ready(asker.into())));
            let mut counts = locked(&self.counts);
            if held > 0 || counts.stored.contains_key(&of.name) {
                counts.stored.insert(of.name.clone(), (held, max));
                if !std::mem::replace(&mut counts.has_keeper, true) {
                    KEEPERS.spawn(self.clone().boxed_keep());
                }
            }
        }
        usage.tidy(now);
        if usage != *read {
            usage.save(tx, &of.name).await?;
        }
        Ok(held)
    }

    /// The keeper saves too, and the compiler cannot prove such a circle `Send`.
    fn boxed_keep(self: Arc<Self>) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(self.keep())
    }
}

impl PermitRequest<'_> {
    /// Takes so many of those allowed, or none.
    pub async fn take(self, tx: &mut Tx, count: usize) -> store::Result<Vec<Permit>> {
        let permits = self.permits.count(self.all, count);
        for (at, (of, read, mut usage)) in self.locked.into_iter().enumerate() {
            if self.refusing != Some(at) {
                usage.take(self.permits.id, of, count, tx.now());
            }
            self.permits.save(tx, of, &read, usage).await?;
        }
        Ok(permits)
    }
}
