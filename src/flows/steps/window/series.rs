//! One key's running totals, and what a chunk of rows adds to them.
//!
//! Each instant holds the key's totals before and after it. A window is the difference of two of them, so it costs the
//! same however many rows are in it, and old instants can simply be deleted. Only differences count, so a row can
//! either raise every later total or lower every earlier one. It does whichever changes fewer.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
};

use rust_decimal::Decimal;

use crate::{
    engine::Failure,
    flows::row::rejected,
    model::{Time, thousands},
};

/// The most stored instants that a row may change.
pub const MAX_CHANGED: usize = 10_000;

pub struct Instant {
    pub before: Vec<Decimal>,
    pub after: Vec<Decimal>,
    pub expires_at: Time,
}

/// The two ends of a key's stored instants, within which rows are counted.
#[derive(Clone, Copy)]
pub struct Ends {
    /// A row from this time on raises the later totals.
    pub tail: Time,
    /// Any other that is before this time lowers the earlier ones.
    pub head: Time,
}

impl Ends {
    pub const ALL_TAIL: Self = Self { tail: Time(i64::MIN), head: Time(i64::MIN) };

    pub fn reach(self, at: Time) -> bool {
        at >= self.tail || at < self.head
    }

    /// Of these times in order, the last in the head and the first in the tail.
    pub fn innermost<'a>(self, times: impl Iterator<Item = &'a Time> + Clone) -> (Option<Time>, Option<Time>) {
        let last_in_head = times.clone().take_while(|at| **at < self.tail.min(self.head)).last();
        (last_in_head.copied(), times.copied().find(|at| *at >= self.tail))
    }
}

pub struct Series {
    ends: Ends,
    /// The instants that the chunk may change, the one next to them, and the first in each row's window.
    stored: BTreeMap<Time, Instant>,
    /// The times of the chunk's rows, in order.
    times: Vec<Time>,
    /// A Fenwick tree over those, of what has been counted.
    added: Vec<Vec<Decimal>>,
    counted: BTreeSet<Time>,
    /// No total is further from zero, so no difference overflows while twice this fits.
    bound: Decimal,
    zero: Vec<Decimal>,
}

fn plus(mut totals: Vec<Decimal>, adds: &[Decimal]) -> Vec<Decimal> {
    totals.iter_mut().zip(adds).for_each(|(total, add)| *total = total.saturating_add(*add));
    totals
}

fn minus(mut totals: Vec<Decimal>, others: &[Decimal]) -> Vec<Decimal> {
    totals.iter_mut().zip(others).for_each(|(total, other)| *total = total.saturating_sub(*other));
    totals
}

fn largest<'a>(numbers: impl IntoIterator<Item = &'a Decimal>) -> Decimal {
    numbers.into_iter().map(Decimal::abs).max().unwrap_or_default()
}

impl Series {
    /// `width` is the number of totals.
    pub fn new(ends: Ends, stored: BTreeMap<Time, Instant>, times: BTreeSet<Time>, width: usize) -> Self {
        let zero = vec![Decimal::ZERO; width];
        Self {
            ends,
            bound: largest(stored.values().flat_map(|instant| instant.before.iter().chain(&instant.after))),
            stored,
            added: vec![zero.clone(); times.len()],
            times: Vec::from_iter(times),
            counted: BTreeSet::new(),
            zero,
        }
    }

    pub fn has(&self, at: Time) -> bool {
        self.stored.contains_key(&at) || self.counted.contains(&at)
    }

    /// Gives the totals of the rows after `since` and up to its own time, or else changes nothing.
    pub fn count(&mut self, at: Time, adds: &[Decimal], since: Time) -> Result<Vec<Decimal>, Failure> {
        if !self.ends.reach(at) {
            let max = thousands(MAX_CHANGED as i64);
            return Err(rejected(format!(
                "it is too late for its window: its key has had over {max} later times, and as many earlier ones; \
                 sort the rows by time"
            )));
        }
        let bound = self.bound.checked_add(largest(adds)).filter(|bound| bound.checked_mul(Decimal::TWO).is_some());
        self.bound = bound.ok_or_else(|| rejected("a window's sum would have over 28 digits"))?;
        self.counted.insert(at);
        let mut node = self.times.partition_point(|time| *time < at);
        while let Some(totals) = self.added.get_mut(node) {
            *totals = plus(std::mem::take(totals), adds);
            node |= node + 1;
        }
        let added = minus(self.added_by(at), &self.added_by(since));
        Ok(match self.stored.range((Excluded(since), Unbounded)).next().filter(|(first, _)| **first <= at) {
            Some((_, first)) => plus(minus(self.stored_by(at).to_vec(), &first.before), &added),
            None => added,
        })
    }

    /// What the chunk has counted up to this time.
    fn added_by(&self, at: Time) -> Vec<Decimal> {
        let mut totals = self.zero.clone();
        let mut end = self.times.partition_point(|time| *time <= at);
        while end > 0 {
            totals = plus(totals, &self.added[end - 1]);
            end &= end - 1;
        }
        totals
    }

    fn stored_by(&self, at: Time) -> &[Decimal] {
        match (self.stored.range(..=at).next_back(), self.stored.first_key_value()) {
            (Some((_, earlier)), _) => &earlier.after,
            (None, Some((_, first))) => &first.before,
            (None, None) => &self.zero,
        }
    }

    /// The instants to store, in order. None outlasts a later one, since a gap would put the totals out.
    pub fn changes(&self, expiry: impl Fn(Time) -> Time) -> Vec<(Time, Instant)> {
        let (head, tail) = self.ends.innermost(self.counted.iter());
        let in_head = |at: Time| head.is_some_and(|last| at <= last);
        let lowered_by = head.map_or_else(|| self.zero.clone(), |last| self.added_by(last));
        let after_head = head.and_then(|last| self.stored.range((Excluded(last), Unbounded)).next());
        let changed = |at: &&Time| in_head(**at) || tail.is_some_and(|first| **at >= first);
        let times = BTreeSet::from_iter(self.stored.keys().chain(&self.counted).filter(changed).copied());
        let instant = |at: Time| {
            let total = |stored: &[Decimal], by: Time| plus(minus(self.added_by(by), &lowered_by), stored);
            let after = self.stored_by(at);
            let before = self.stored.get(&at).map_or(after, |same| &same.before);
            let next = after_head.filter(|_| in_head(at));
            let expires_at = next.map_or(expiry(at), |(_, next)| next.expires_at.min(expiry(at)));
            (at, Instant { before: total(before, Time(at.0 - 1)), after: total(after, at), expires_at })
        };
        times.into_iter().map(instant).collect()
    }
}
