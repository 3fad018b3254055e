//! The arguments that choose one case, or those that match a filter.

use crate::model::{CaseChoice, CaseId, CaseSelection, CaseStatus};

/// All but `--step` and `--status`, which mean more to some commands.
#[derive(clap::Args)]
#[group(skip)]
pub struct CommonChoiceArgs {
    /// A case's id, in place of a filter
    #[arg(value_name = "ID", required_unless_present = "name")]
    id: Option<CaseId>,
    /// Every open case of this type of your own, in place of an id
    #[arg(long = "type", value_name = "TYPE", conflicts_with = "id")]
    name: Option<String>,
    /// Only the cases that have ended with this outcome
    #[arg(long, conflicts_with = "id")]
    outcome: Option<String>,
    /// Only those with this key
    #[arg(long, conflicts_with = "id")]
    key: Option<String>,
    /// Only those whose data makes this true, such as 'amount > 100'
    #[arg(long = "where", value_name = "EXPRESSION", conflicts_with = "id")]
    condition: Option<String>,
    /// A trial: only the first N cases
    #[arg(long, value_name = "N", conflicts_with = "id")]
    limit: Option<usize>,
}

impl CommonChoiceArgs {
    pub fn choice(self, step: Option<String>, status: Option<CaseStatus>) -> CaseChoice {
        let Self { id, name, outcome, key, condition, limit } = self;
        let filter = CaseSelection { name: name.unwrap_or_default(), step, status, outcome, key, condition, limit };
        id.map_or_else(|| CaseChoice::Filter(filter.into()), CaseChoice::Id)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ChoiceArgs {
    #[command(flatten)]
    common: CommonChoiceArgs,
    /// Only those that stand at this step
    #[arg(long, conflicts_with = "id")]
    step: Option<String>,
    /// Only those with this status, such as Open-Stopped
    #[arg(long, conflicts_with = "id")]
    status: Option<CaseStatus>,
}

impl ChoiceArgs {
    pub fn choice(self) -> CaseChoice {
        self.common.choice(self.step, self.status)
    }
}
