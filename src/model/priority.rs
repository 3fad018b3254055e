//! How urgent a record or an assignment is.

use std::{fmt, str::FromStr};

use rust_decimal::{Decimal, prelude::ToPrimitive};
use serde::{Deserialize, Serialize};

use super::Misspelt;

const MAX: i64 = 1_000_000_000_000;

/// The higher goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Priority(pub i64);

impl Priority {
    pub const EXPECTED: &str = "a whole number of at most 12 digits";

    /// Of a record whose own could not be worked out. It goes first, so that its failure is seen at once.
    pub const UNKNOWN: Self = Self(MAX);

    /// What it has from then on, and is shown with.
    pub fn or_usual(self) -> Self {
        if self == Self::UNKNOWN { Self::default() } else { self }
    }

    pub fn is_usual(&self) -> bool {
        self.0 == 0
    }

    /// For showing it only where it matters.
    pub fn if_set(self) -> Option<Self> {
        (!self.is_usual()).then_some(self)
    }
}

impl FromStr for Priority {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let whole = text.parse::<Decimal>().ok().filter(Decimal::is_integer).and_then(|number| number.to_i64());
        whole.filter(|number| (1 - MAX..MAX).contains(number)).map(Self).ok_or(Misspelt::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
