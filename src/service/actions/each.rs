//! One action on several things, each in a transaction of its own.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    model::{Done, Intent, counted},
    service::Service,
};

/// How many of the plans, and of the refusals, are spelt out.
const SPELT_OUT: usize = 20;

pub struct Each(pub Vec<Intent>);

impl Action for Each {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let mut parts = Vec::new();
        for intent in &self.0 {
            parts.push(service.plan(intent.clone()).await?);
        }
        let more = (parts.len() > SPELT_OUT).then(|| format!("… and {} more", parts.len() - SPELT_OUT));
        let details = parts.iter().take(SPELT_OUT).map(|part| part.title.clone()).chain(more);
        let warnings = BTreeSet::from_iter(parts.iter().flat_map(|part| part.warnings.clone())).into_iter().collect();
        let proposal = Proposal::new(format!("Take {}", counted(parts.len() as i64, "action")), details);
        Ok(Proposal { warnings, is_final: parts.iter().any(|part| part.is_final), parts, ..proposal })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (parts, mut refusals) = (&deed.proposal.parts, Vec::new());
        for (part, number) in parts.iter().zip(1..) {
            if let Err(error) = service.carry_out(part.clone(), Deed { progress: &|_| (), ..*deed }).await {
                refusals.push(format!("{error:#}"));
            }
            (deed.progress)(number);
        }
        let done = (parts.len() - refusals.len()) as i64;
        refusals.truncate(SPELT_OUT);
        ensure!(refusals.is_empty(), "only {done} of {} were done: {}", parts.len(), refusals.join("; "));
        Ok(Done { changed: Some(done), ..Done::saying(format!("Took {}", counted(done, "action"))) })
    }
}
