//! A few ranges of ids that together contain a set of records.
//!
//! While anything holds a snapshot, PostgreSQL keeps each dead version of a ticket in its indexes. A search that stays
//! within such ranges does not walk over them.

use std::{fmt, num::ParseIntError, str::FromStr};

use crate::{model::RecordId, store::stored_as_text};

/// Walking over a gap of this many ids costs less than another search.
const MAX_GAP: i64 = 1000;
const MAX_RANGES: usize = 16;

/// In rising order, each with its first and its last id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdRanges(Vec<(i64, i64)>);

stored_as_text!(IdRanges);

impl IdRanges {
    pub fn all() -> Self {
        Self(vec![(0, i64::MAX)])
    }

    pub fn of(ids: impl IntoIterator<Item = RecordId>) -> Self {
        Self::from_iter(ids.into_iter().map(|id| (id.0, id.0)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: RecordId) -> bool {
        self.iter().any(|(first, last)| (first..=last).contains(&id.0))
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().copied()
    }

    /// The lowest id and the highest.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.iter().chain(other.iter()).collect();
    }

    /// Unlike adding, this is exact.
    pub fn remove(&mut self, from: i64, to: i64) {
        let parts = self.iter().flat_map(|(first, last)| {
            let after = to.checked_add(1).map(|next| (first.max(next), last));
            [Some((first, last.min(from - 1))), after]
        });
        self.0 = parts.flatten().filter(|(first, last)| first <= last).collect();
    }
}

/// It may come to contain more than these.
impl FromIterator<(i64, i64)> for IdRanges {
    fn from_iter<I: IntoIterator<Item = (i64, i64)>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable();
        let mut gap = MAX_GAP;
        loop {
            ranges.dedup_by(|next, kept| {
                let is_near = next.0 - kept.1 <= gap;
                if is_near {
                    kept.1 = kept.1.max(next.1);
                }
                is_near
            });
            if ranges.len() <= MAX_RANGES {
                return Self(ranges);
            }
            gap = gap.saturating_mul(2);
        }
    }
}

/// `1:3e8,7d0:7d0,`. Such texts can be joined. They are hexadecimal, so that no long id is taken for a card number.
impl fmt::Display for IdRanges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter().try_for_each(|(first, last)| write!(f, "{first:x}:{last:x},"))
    }
}

impl FromStr for IdRanges {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |text: &str| {
            let (first, last) = text.split_once(':').unwrap_or_default();
            Ok((i64::from_str_radix(first, 16)?, i64::from_str_radix(last, 16)?))
        };
        text.split_terminator(',').map(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_is_lost_by_joining_or_storing_and_only_those_named_are_removed() {
        let mut random = fastrand::Rng::with_seed(31);
        for _ in 0..200 {
            let spread = 10_i64.pow(random.u32(1..9));
            let mut draw = || Vec::from_iter((0..random.usize(1..60)).map(|_| RecordId(random.i64(1..spread))));
            let (ids, more) = (draw(), draw());
            let text = format!("{}{}", IdRanges::of(ids.clone()), IdRanges::of(more.clone()));
            let mut ranges: IdRanges = text.parse().unwrap();
            assert!(ranges.0.len() <= MAX_RANGES);
            let removed = ids[0].0.min(more[0].0)..=ids[0].0.max(more[0].0);
            ranges.remove(*removed.start(), *removed.end());
            assert!(ids.iter().chain(&more).all(|id| ranges.contains(*id) != removed.contains(&id.0)), "{text}");
        }
    }

    #[test]
    fn a_straggler_has_a_range_of_its_own() {
        let ranges = IdRanges::of([900_002, 7, 900_000].map(RecordId));
        assert_eq!(ranges.0, [(7, 7), (900_000, 900_002)]);
    }
}
