//! Actions that wait for a second operator.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalId, Time};

/// What `[access] approve` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(transform = with_finalize)]
pub enum Guarded {
    Retry,
    Hold,
    Dismiss,
    /// Of records or of a case.
    Cancel,
    #[serde(alias = "finalize")]
    Finalise,
    /// A move that closes a dispute.
    Resolve,
    /// Of a move on a dispute, or of an action on a case.
    Undo,
    Erase,
    Migrate,
    /// Of a case's data, or of a record's payload.
    Edit,
    Goto,
    Replay,
}

/// The schema does not learn of an alias by itself.
fn with_finalize(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Array(choices)) = schema.get_mut("oneOf") {
        choices.push(serde_json::json!({"const": "finalize"}));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub status: ApprovalStatus,
    pub proposed_by: String,
    pub proposed_at: Time,
    pub expires_at: Time,
    pub reason: Option<String>,
    /// The plan's title, with its count.
    pub what: String,
    pub decided_by: Option<String>,
    pub decided_at: Option<Time>,
    /// Its plan's warnings and details. A list leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<String>>,
}
