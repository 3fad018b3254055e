//! Identifiers. In JSON they are strings, because many readers round a 64-bit number.

use std::{fmt, str::FromStr, sync::Arc};

use serde::Serialize;

use super::{Misspelt, serde_as_text};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = Misspelt;

            fn from_str(text: &str) -> Result<Self, Misspelt> {
                text.trim().parse().ok().filter(|n| *n >= 0).map(Self).ok_or_else(|| Misspelt::new(text, $expected))
            }
        }

        serde_as_text!($name);
    };
}

number!(RecordId, "a record id");
number!(NodeId, "a node id");
number!(RequeueId, "a requeue id");
number!(AuditId, "an audit entry's id");
number!(ApprovalId, "an approval's id");
number!(
    /// Records that came in together, for a workload that keeps track of that. Visa's are its pages.
    BatchId,
    "a batch id"
);
number!(VisaCaseNumber, "a Visa case number");
number!(
    /// Visa's id for one item on a batch queue.
    Sid,
    "a SID"
);

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            #[allow(dead_code, reason = "not every name is needed as text")]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl FromStr for $name {
            type Err = std::convert::Infallible;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Ok(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        serde_as_text!($name);
    };
}

name!(QueueName);
name!(AlertId);
name!(
    /// What a scenario answers for, such as `queues.score` or `flows.Offers.lookup`.
    StubName
);
name!(ScheduleName);
name!(
    /// Names a key that seals card numbers, and tells nothing of it.
    KeyId
);
name!(
    /// A stable code for why records failed, free of ids and times.
    Cause
);
name!(
    /// Where a dispute waits. The resume table chooses the names.
    Assignment
);
name!(
    /// As a rule, the name of the first listener that took from the source.
    #[derive(Default)]
    SourceId
);

name!(
    /// Tells one version of a definition from another.
    #[derive(Default)]
    Fingerprint
);

impl Fingerprint {
    pub fn of(definition: &impl Serialize) -> Self {
        let digest = <sha2::Sha256 as sha2::Digest>::digest(serde_json::to_vec(definition).unwrap_or_default());
        digest.iter().take(6).map(|byte| format!("{byte:02x}")).collect::<String>().as_str().into()
    }
}

impl ScheduleName {
    /// As a Visa queue type's is.
    pub fn is_batchqs_own(&self) -> bool {
        self.as_str().contains('/')
    }
}

impl StubName {
    /// That of a section's own handler, such as `queues.score`.
    pub fn of(kind: &str, name: impl fmt::Display) -> Self {
        format!("{kind}.{name}").as_str().into()
    }

    /// That of a job's or a flow's select.
    pub fn of_select(kind: &str, name: &str) -> Self {
        Self::of(kind, format_args!("{name}.select"))
    }
}

impl QueueName {
    /// The queue that holds every Batch Job's tracker.
    pub fn jobs() -> Self {
        "jobs".into()
    }

    /// The queue of e-mails about failed ingestion cases.
    pub fn mail() -> Self {
        "ingestion-mail".into()
    }

    pub fn visa(connection: &str) -> Self {
        format!("visa-{connection}").as_str().into()
    }

    pub fn of_schedule(name: &ScheduleName) -> Self {
        format!("schedule/{name}").as_str().into()
    }

    pub fn schedule(&self) -> Option<&str> {
        self.0.strip_prefix("schedule/")
    }

    pub fn is_schedule(&self) -> bool {
        self.schedule().is_some()
    }

    /// A queue of the steps that move cases on. Operators see the cases, not these queues.
    pub fn steps(name: &str) -> Self {
        format!("steps/{name}").as_str().into()
    }

    pub fn is_steps(&self) -> bool {
        self.0.starts_with("steps/")
    }
}

impl Assignment {
    /// Whether they are one assignment, which they are in any letter case.
    pub fn is(&self, other: &Self) -> bool {
        self.0.chars().flat_map(char::to_lowercase).eq(other.0.chars().flat_map(char::to_lowercase))
    }

    /// By its name, it waits for a person's review or decision.
    pub fn is_a_persons(&self) -> bool {
        self.starts_with("Review") || self.starts_with("Decide")
    }

    pub fn is_resolved(&self) -> bool {
        self.starts_with("Resolved-")
    }

    fn starts_with(&self, start: &str) -> bool {
        self.0.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
    }
}
