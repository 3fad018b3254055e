//! What needs attention.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{AlertId, CaseId, Cause, DisputeFilter, Fingerprint, Intent, Node, QueueName, ScheduleName, Time, Zone};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attention {
    pub severity: Severity,
    pub rule: Rule,
    /// What the item is about.
    pub subject: String,
    pub message: String,
    pub remedy: String,
    /// It stays the same while the message changes.
    pub id: AlertId,
    #[serde(flatten)]
    pub standing: Standing,
    #[serde(skip)]
    pub extent: Extent,
    #[serde(skip)]
    pub target: Target,
    /// The remedy in the console's keys, where they stand for its commands.
    #[serde(skip)]
    pub keys: Option<&'static str>,
    /// The change that the remedy asks for.
    #[serde(skip)]
    pub offer: Option<Intent>,
}

impl Rule {
    pub fn warning(
        self,
        subject: impl ToString,
        message: String,
        remedy: impl Into<String>,
        target: Target,
    ) -> Attention {
        let subject = subject.to_string();
        Attention {
            severity: Severity::Warning,
            rule: self,
            id: Fingerprint::of(&(self, &subject)).as_str()[..6].into(),
            subject,
            message,
            remedy: remedy.into(),
            standing: Standing::default(),
            extent: Extent::default(),
            target,
            keys: None,
            offer: None,
        }
    }
}

impl Attention {
    /// For an item that is one and the same whatever it is about at the moment.
    pub fn about(self, subject: String, parts: impl IntoIterator<Item = String>) -> Self {
        Self { subject, extent: Extent { parts: parts.into_iter().collect(), ..self.extent }, ..self }
    }

    pub fn of_size(self, size: i64) -> Self {
        Self { extent: Extent { size, ..self.extent }, ..self }
    }

    pub fn critical_if(self, critical: bool) -> Self {
        Self { severity: if critical { Severity::Critical } else { self.severity }, ..self }
    }

    pub fn in_console(self, keys: &'static str) -> Self {
        Self { keys: Some(keys), ..self }
    }

    pub fn offering(self, intent: Intent) -> Self {
        Self { offer: Some(intent), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    FailedRecords,
    VisaUnread,
    DisputeDeadline,
    ServiceLevel,
    StrandedRecords,
    CaseFailed,
    CaseStuck,
    JobLeftFailures,
    FileChanged,
    FileRecordsFailed,
    CaseStopped,
    VisaHeld,
    DefinitionDiffers,
    DatabaseLocked,
    DatabaseOutage,
    OldSnapshot,
    VacuumBehind,
    UnservedBacklog,
    LateFinish,
    BacklogAge,
    SlowQueue,
    NodeTrouble,
    DeadNode,
    NoNode,
    ConfigRefused,
    ConfigEdited,
    NodesDisagree,
    MissedSlot,
    QueueStopped,
    ScheduleStopped,
    ListenerStopped,
    ListenerFailing,
    ListenerSilent,
    BreakerOpen,
    QueuePaused,
    HeldRecords,
    CertificateExpiry,
    KeyExpiry,
    DecisionTable,
}

/// How far an item reaches. It is worse when it gains a part, such as a cause or a dispute, or doubles in size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub size: i64,
    pub parts: BTreeSet<String>,
}

/// Since when an item has stood, and who is seeing to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub since: Time,
    /// Who acknowledged or snoozed it.
    pub owner: Option<String>,
    pub note: Option<String>,
    pub snoozed_until: Option<Time>,
}

impl Standing {
    pub fn is_new(&self) -> bool {
        self.owner.is_none()
    }

    /// `acknowledged by ops1: INC-7`.
    pub fn in_words(&self, now: Time, zone: Zone) -> Option<String> {
        let what =
            self.snoozed_until.map_or("acknowledged".into(), |at| format!("snoozed until {}", at.brief(now, zone)));
        let note = self.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        Some(format!("{what} by {}{note}", self.owner.as_ref()?))
    }
}

/// Where to go to deal with an item.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Failures(Option<Cause>),
    Case(CaseId),
    Queue(QueueName),
    Schedule(ScheduleName),
    Listener(String),
    Disputes(DisputeFilter),
    Nodes,
    Forecast,
    /// The rows that this ingestion has rejected.
    Rejects(CaseId),
    /// The remedy is outside batchq.
    Elsewhere,
}

/// What every screen shows in its header.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Health {
    pub now: Time,
    /// Worst first.
    pub attention: Vec<Attention>,
    pub nodes: Vec<Node>,
}
