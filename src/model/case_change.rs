//! A change to cases of a user's own type: which cases, what is done to them, and what would come of it.

use serde::{Deserialize, Serialize};

use super::{CaseAction, CaseId, CaseStatus, Guarded, Time, mask_cards};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CaseChoice {
    Id(CaseId),
    Filter(Box<CaseSelection>),
}

/// The cases of one type that match. They are open ones, unless the status or the outcome says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CaseSelection {
    pub name: String,
    pub step: Option<String>,
    pub status: Option<CaseStatus>,
    pub outcome: Option<String>,
    pub key: Option<String>,
    /// An expression over their data, as it was typed.
    pub condition: Option<String>,
    /// Only the oldest so many.
    pub limit: Option<usize>,
}

impl CaseChoice {
    pub fn of_type(name: &str, step: Option<&str>) -> Self {
        Self::Filter(CaseSelection { name: name.into(), step: step.map(Into::into), ..CaseSelection::default() }.into())
    }

    pub fn id(&self) -> Option<CaseId> {
        if let Self::Id(id) = self { Some(*id) } else { None }
    }
}

impl CaseSelection {
    /// Completes "20 cases".
    pub fn in_words(&self) -> String {
        let parts = [
            Some(format!("of {}", self.name)),
            self.step.as_ref().map(|step| format!("at {step}")),
            self.status.map(|status| format!("with status {status}")),
            self.outcome.as_ref().map(|outcome| format!("with outcome {outcome}")),
            self.key.as_ref().map(|key| format!("with key {}", mask_cards(key))),
            self.condition.as_ref().map(|condition| format!("where {}", mask_cards(condition))),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CaseChange {
    /// To the current steps. Each is `OLD=NEW`, for a step that has been renamed.
    Migrate(Vec<String>),
    /// Sets the fields of this JSON object, as it was typed, and removes these.
    Edit(String, Vec<String>),
    /// To this step; and whether a filter also takes the cases that were sent there before.
    GoTo(String, bool),
    Undo,
    /// An action or an event, with its data as it was typed.
    Act(String, Option<String>),
    /// Stop, reactivate, run now, cancel or retry; and whether it is done anyway.
    Operate(CaseAction, bool),
}

impl CaseChange {
    /// Its command, after `case`.
    pub fn verb(&self) -> String {
        match self {
            Self::Migrate(_) => "migrate".into(),
            Self::Edit(..) => "edit".into(),
            Self::GoTo(..) => "goto".into(),
            Self::Undo => "undo".into(),
            Self::Act(..) => "act".into(),
            Self::Operate(action, _) => action.to_string(),
        }
    }

    /// What is to be done to `cases`, and what has been.
    pub fn in_words(&self, cases: &str) -> [String; 2] {
        let (verbs, object) = match self {
            Self::Migrate(_) => (["Migrate", "Migrated"], format!("{cases} to the current steps")),
            Self::Edit(..) => (["Edit", "Edited"], format!("the data of {cases}")),
            Self::GoTo(step, _) => (["Send", "Sent"], format!("{cases} to {step}")),
            Self::Undo => (["Undo", "Undid"], format!("the last action on {cases}")),
            Self::Act(action, _) => (["Take", "Took"], format!("{action} on {cases}")),
            Self::Operate(CaseAction::Stop, _) => (["Stop", "Stopped"], cases.into()),
            Self::Operate(CaseAction::Cancel, _) => (["Cancel", "Cancelled"], cases.into()),
            Self::Operate(CaseAction::Retry, _) => (["Retry", "Retried"], cases.into()),
            Self::Operate(CaseAction::RunNow, _) => (["Hurry", "Hurried"], cases.into()),
            Self::Operate(..) => (["Reactivate", "Reactivated"], cases.into()),
        };
        verbs.map(|verb| format!("{verb} {object}"))
    }

    /// It is right wherever a case has got to since it was shown.
    pub fn holds_anywhere(&self) -> bool {
        use CaseAction::{Cancel, Reactivate, Stop};
        matches!(self, Self::Migrate(_) | Self::Operate(Stop | Reactivate | Cancel, _))
    }

    pub(super) fn guarded(&self) -> Option<Guarded> {
        match self {
            Self::Migrate(_) => Some(Guarded::Migrate),
            Self::Edit(..) => Some(Guarded::Edit),
            Self::GoTo(..) => Some(Guarded::Goto),
            Self::Undo => Some(Guarded::Undo),
            Self::Operate(CaseAction::Cancel, _) => Some(Guarded::Cancel),
            Self::Operate(CaseAction::Retry, _) => Some(Guarded::Retry),
            Self::Act(..) | Self::Operate(..) => None,
        }
    }
}

/// A case, with its version at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenCase(pub CaseId, pub i64);

/// What a change would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CaseTrial {
    /// How many cases it would change.
    pub count: usize,
    /// Those cases, by where they stand.
    pub steps: Vec<ChangeAtStep>,
    /// The effects that have happened, and would happen again.
    pub repeats: Vec<TrialRemark>,
    pub warnings: Vec<TrialRemark>,
    pub details: Vec<TrialRemark>,
    /// Why other cases that match cannot be changed.
    pub refused: Vec<TrialRemark>,
    pub needs_second_person: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ChangeAtStep {
    /// `None` for those that have ended.
    pub step: Option<String>,
    /// Where a migration puts them, if that has another name.
    pub to: Option<String>,
    pub cases: usize,
    pub deadlines_moved: usize,
    /// How many deadlines that had not passed would have.
    pub deadlines_passed: usize,
    /// The first few.
    pub deadlines: Vec<MovedDeadline>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MovedDeadline {
    pub case: CaseId,
    pub from: Option<Time>,
    pub to: Option<Time>,
}

/// Something that holds for several cases alike, in the words for the first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrialRemark {
    pub text: String,
    pub count: usize,
    /// The first few.
    pub cases: Vec<CaseId>,
}
