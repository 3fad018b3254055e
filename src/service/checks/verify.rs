//! `verify`: whether the books balance.

use anyhow::Result;
use serde::Serialize;

use crate::{
    engine::maintenance::verify::{self, Imbalance, MAX_LISTED},
    listeners::deliveries,
    service::{Service, approvals},
};

#[derive(Serialize)]
pub struct Verdict {
    pub ok: bool,
    pub repaired: usize,
    pub problems: Vec<Imbalance>,
}

impl Service {
    pub async fn verify(&self, repair: bool, reason: Option<&str>) -> Result<Verdict> {
        if repair {
            self.permit()?;
        }
        let look = || {
            verify::imbalances(
                &self.db,
                self.case_types
                    .0
                    .iter()
                    .flat_map(|case_type| case_type.books())
                    .chain([deliveries::books(), approvals::books()])
                    .collect(),
            )
        };
        let (mut problems, mut repaired) = (look().await?, 0);
        while repair && problems.iter().any(|problem| problem.repairable) {
            let before = problems.len();
            repaired += self.repair(&problems, reason).await?;
            problems = look().await?;
            if problems.len() >= before && before < MAX_LISTED {
                break;
            }
        }
        Ok(Verdict { ok: problems.is_empty(), repaired, problems })
    }
}
