//! Keeping a pane supplied, with at most one call outstanding for it.

use std::time::Duration;

use super::request::{Reply, Request};
use crate::model::{Attention, Refusal};

pub type Answer = Result<Reply, Refusal>;

/// How long an answer may take before the data on the screen is called stale.
const OVERDUE: Duration = Duration::from_secs(2);

/// After this many like replies in a row, a feed is refreshed half as often until something changes.
const QUIET_AFTER: u32 = 5;
const QUIET_REST: Duration = Duration::from_millis(1200);
/// A feed rests this many times as long as its answer took, so consoles give way to a busy database.
const REST_FACTOR: u32 = 25;
const LONGEST_REST: Duration = Duration::from_millis(4500);
/// The same two for a request that is slow by its nature.
const HEAVY_REST: (u32, Duration) = (100, Duration::from_secs(120));

/// Tells whose an answer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(u64);

/// The requests that wait to be sent.
#[derive(Default)]
pub struct PendingRequests {
    /// The time since the console started.
    pub uptime: Duration,
    issued: u64,
    requests: Vec<(RequestId, Request)>,
}

impl PendingRequests {
    pub fn send(&mut self, request: Request) -> RequestId {
        self.issued += 1;
        self.requests.push((RequestId(self.issued), request));
        RequestId(self.issued)
    }

    pub fn take(&mut self) -> Vec<(RequestId, Request)> {
        std::mem::take(&mut self.requests)
    }
}

#[derive(Default)]
pub struct Feed {
    wanted: Option<Request>,
    outstanding: Option<Outstanding>,
    /// The request that was last answered, well or badly.
    answered: Option<Request>,
    expired: bool,
    rests_until: Duration,
    /// The last reply, and how many in a row have been like it.
    repeated: Option<(Reply, u32)>,
    pub refusal: Option<Refusal>,
}

struct Outstanding {
    ticket: RequestId,
    request: Request,
    since: Duration,
}

impl Feed {
    /// Asks, unless a call is outstanding or the answer is already here.
    pub fn want(&mut self, request: Request, outbox: &mut PendingRequests) {
        if self.outstanding.is_none() && (self.expired || self.answered.as_ref() != Some(&request)) {
            let ticket = outbox.send(request.clone());
            self.outstanding = Some(Outstanding { ticket, request: request.clone(), since: outbox.uptime });
            self.expired = false;
        }
        self.wanted = Some(request);
    }

    pub fn expire(&mut self) {
        (self.expired, self.repeated) = (true, None);
    }

    /// Expires the answer at a regular refresh. A slow query is given a rest, so that watching stays cheap.
    pub fn refresh(&mut self, uptime: Duration) {
        self.expired |= self.outstanding.is_none() && uptime >= self.rests_until;
    }

    /// Drops an outstanding refresh, so that what is shown stays as it is.
    pub fn freeze(&mut self) {
        self.outstanding.take_if(|call| Some(&call.request) == self.answered.as_ref());
        self.expired = false;
    }

    pub fn awaits(&self, ticket: RequestId) -> bool {
        self.outstanding.as_ref().is_some_and(|call| call.ticket == ticket)
    }

    /// Ends the outstanding call. Gives its reply, unless something else has been wanted since.
    pub fn accept(&mut self, answer: Answer, uptime: Duration) -> Option<Reply> {
        let call = self.outstanding.take().filter(|call| Some(&call.request) == self.wanted.as_ref())?;
        self.repeated = match (self.repeated.take(), &answer) {
            (Some((last, times)), Ok(reply)) if alike(&last, reply) => Some((last, times.saturating_add(1))),
            (_, answer) => answer.as_ref().ok().map(|reply| (reply.clone(), 1)),
        };
        let quiet = self.repeated.as_ref().is_some_and(|(_, times)| *times >= QUIET_AFTER);
        let min = if quiet { QUIET_REST } else { Duration::ZERO };
        let (factor, longest) = if call.request.is_heavy() { HEAVY_REST } else { (REST_FACTOR, LONGEST_REST) };
        self.rests_until = uptime + (uptime.saturating_sub(call.since) * factor).clamp(min, longest);
        self.answered = Some(call.request);
        self.refusal = answer.as_ref().err().cloned();
        answer.ok()
    }

    pub fn has_answered(&self, request: &Request) -> bool {
        self.answered.as_ref() == Some(request)
    }

    /// For how long an answer has been awaited, once that is too long.
    pub fn overdue(&self, uptime: Duration) -> Option<Duration> {
        let call = self.outstanding.as_ref().filter(|call| !call.request.is_heavy())?;
        Some(uptime.saturating_sub(call.since)).filter(|wait| *wait >= OVERDUE)
    }
}

/// The clock and the heartbeats move even when nothing happens.
fn alike(a: &Reply, b: &Reply) -> bool {
    match (a, b) {
        (Reply::Health(a), Reply::Health(b)) => {
            let said = |item: &Attention| (item.message.clone(), item.standing.owner.clone());
            a.attention.iter().map(said).eq(b.attention.iter().map(said))
                && a.nodes.iter().map(|node| node.alive).eq(b.nodes.iter().map(|node| node.alive))
        }
        _ => a == b,
    }
}
