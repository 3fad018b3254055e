//! Disputes and their history.

use iso_currency::Currency;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Assignment, Note, RecordId, Sid, Time, VisaCaseNumber};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Role {
    Issuer,
    Acquirer,
}

/// A bank that is both issuer and acquirer can hold one number in both roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DisputeKey {
    pub visa_case_number: VisaCaseNumber,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dispute {
    #[serde(flatten)]
    pub key: DisputeKey,
    pub condition: Option<String>,
    pub assignment: Assignment,
    pub member_case_number: Option<String>,
    pub amount: Option<String>,
    pub currency: Option<String>,
    pub merchant: Option<String>,
    pub reason: Option<String>,
    pub arn: Option<String>,
    pub retrieval_reference_number: Option<String>,
    /// Visa's last `CaseStatus`.
    pub case_status: Option<String>,
    /// The last day to act, as midnight UTC at its start.
    pub respond_by: Option<Time>,
    /// An item was attached that a person should look at.
    pub flagged: bool,
    /// When it reached its assignment.
    pub assigned_at: Time,
    pub updated_at: Time,
    pub flag_reason: Option<String>,
    /// Of its card or account.
    pub last_four: Option<String>,
    /// What the connection's `fields` have copied from its items.
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DisputeDetail {
    #[serde(flatten)]
    pub dispute: Dispute,
    pub history: Vec<Move>,
    /// What a person can do at this assignment.
    pub actions: Vec<String>,
    /// The service level's goal and deadline at this assignment.
    pub goal: Option<Time>,
    pub deadline: Option<Time>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Move {
    pub sid: Option<Sid>,
    pub record: Option<RecordId>,
    pub action: String,
    pub from: Option<Assignment>,
    pub to: Assignment,
    pub at: Time,
    /// The person, where no queue item made the move.
    pub by: Option<String>,
    pub reason: Option<String>,
}

impl Move {
    pub fn new(action: &str, from: Assignment, to: Assignment, at: Time) -> Self {
        Self { sid: None, record: None, action: action.into(), from: Some(from), to, at, by: None, reason: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct DisputeFilter {
    /// Only disputes held in this role
    #[arg(long)]
    pub role: Option<Role>,
    /// Only disputes at this assignment
    #[arg(long)]
    pub assignment: Option<Assignment>,
    /// Only disputes flagged for a person
    #[arg(long)]
    pub flagged: bool,
    /// Only disputes with a date to respond by, nearest first
    #[arg(long)]
    pub due: bool,
    /// Only disputes with this text in their numbers, assignment, condition or merchant
    #[arg(long)]
    pub search: Option<String>,
    /// In this order: the nearest deadline, the least amount or the longest at its assignment first
    #[arg(long, value_name = "COLUMN")]
    pub sort: Option<DisputeOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DisputeOrder {
    Deadline,
    Amount,
    Age,
}

/// Visa gives currencies by number.
pub fn currency_code(currency: &str) -> Option<&'static str> {
    let known = currency.parse().ok().and_then(Currency::from_numeric).or_else(|| Currency::from_code(currency));
    known.map(|known| known.code())
}

/// A currency that is not known keeps its brackets, apart from the amount.
pub fn money(amount: &Option<String>, currency: &Option<String>) -> Option<String> {
    let amount = amount.as_ref()?;
    let Some(currency) = currency else { return Some(amount.clone()) };
    Some(currency_code(currency).map_or_else(|| format!("{amount} ({currency})"), |code| format!("{amount} {code}")))
}
