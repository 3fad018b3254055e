//! What needs attention, and the audit log.

use serde::Serialize;

use super::{AuditId, CaseId, Cause, DisputeFilter, Intent, Node, QueueName, ScheduleName, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attention {
    pub severity: Severity,
    pub rule: Rule,
    /// What the item is about. With the rule it identifies the item while the message changes.
    pub subject: String,
    pub message: String,
    pub remedy: String,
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
        let (severity, subject, remedy) = (Severity::Warning, subject.to_string(), remedy.into());
        Attention { severity, rule: self, subject, message, remedy, target, keys: None, offer: None }
    }
}

impl Attention {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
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
    FileRecordsFailed,
    CaseStopped,
    VisaHeld,
    DefinitionDiffers,
    DatabaseLocked,
    UnservedBacklog,
    BacklogAge,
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
    HeldRecords,
    CertificateExpiry,
    KeyExpiry,
    DecisionTable,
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditEntry {
    pub id: AuditId,
    pub at: Time,
    pub user: String,
    pub action: String,
    pub target: String,
    pub reason: Option<String>,
    pub result: String,
}
