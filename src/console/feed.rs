//! Keeping a pane supplied, with at most one call outstanding for it.

use std::time::Duration;

use crate::model::{Refusal, Reply, Request};

pub type Answer = Result<Reply, Refusal>;

/// How long an answer may take before the data on the screen is called stale.
const OVERDUE: Duration = Duration::from_secs(2);

/// Tells whose an answer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

/// The requests that wait to be sent.
#[derive(Default)]
pub struct Outbox {
    /// The time since the console started.
    pub uptime: Duration,
    issued: u64,
    requests: Vec<(Ticket, Request)>,
}

impl Outbox {
    pub fn send(&mut self, request: Request) -> Ticket {
        self.issued += 1;
        self.requests.push((Ticket(self.issued), request));
        Ticket(self.issued)
    }

    pub fn take(&mut self) -> Vec<(Ticket, Request)> {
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
    pub refusal: Option<Refusal>,
}

struct Outstanding {
    ticket: Ticket,
    request: Request,
    since: Duration,
}

impl Feed {
    /// Asks, unless a call is outstanding or the answer is already here.
    pub fn want(&mut self, request: Request, outbox: &mut Outbox) {
        if self.outstanding.is_none() && (self.expired || self.answered.as_ref() != Some(&request)) {
            let ticket = outbox.send(request.clone());
            self.outstanding = Some(Outstanding { ticket, request: request.clone(), since: outbox.uptime });
            self.expired = false;
        }
        self.wanted = Some(request);
    }

    pub fn expire(&mut self) {
        self.expired = true;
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

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.outstanding.as_ref().is_some_and(|call| call.ticket == ticket)
    }

    /// Ends the outstanding call. Gives its reply, unless something else has been wanted since.
    pub fn accept(&mut self, answer: Answer, uptime: Duration) -> Option<Reply> {
        let call = self.outstanding.take().filter(|call| Some(&call.request) == self.wanted.as_ref())?;
        self.rests_until = uptime + (uptime.saturating_sub(call.since) * 2).min(Duration::from_secs(10));
        self.answered = Some(call.request);
        self.refusal = answer.as_ref().err().cloned();
        answer.ok()
    }

    pub fn has_answered(&self, request: &Request) -> bool {
        self.answered.as_ref() == Some(request)
    }

    /// For how long an answer has been awaited, once that is too long.
    pub fn overdue(&self, uptime: Duration) -> Option<Duration> {
        self.outstanding.as_ref().map(|call| uptime.saturating_sub(call.since)).filter(|wait| *wait >= OVERDUE)
    }
}
