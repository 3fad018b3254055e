//! `verify`: whether the books balance.

use anyhow::Result;
use serde::Serialize;

use crate::{
    engine::{
        EngineTx,
        maintenance::verify::{self, Imbalance, MAX_LISTED},
    },
    listeners::deliveries,
    model::counted,
    service::{Service, approvals},
    store::acting,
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
            let of_cases = self.case_types.0.iter().flat_map(|case_type| case_type.books());
            verify::imbalances(&self.db, of_cases.chain([deliveries::books(), approvals::books()]).collect())
        };
        let mut problems = look().await?;
        let mut repaired = 0;
        while repair && problems.iter().any(|problem| problem.repairable) {
            let before = problems.len();
            repaired += acting(self.repair(&problems, reason)).await?;
            problems = look().await?;
            if problems.len() >= before && before < MAX_LISTED {
                break;
            }
        }
        Ok(Verdict { ok: problems.is_empty(), repaired, problems })
    }

    async fn repair(&self, problems: &[Imbalance], reason: Option<&str>) -> Result<usize> {
        let actor = self.actor(reason)?;
        let mut tx = EngineTx::begin(&self.db).await?;
        let count = verify::repair(&mut tx, problems).await?;
        let result = format!("Repaired {}", counted(count as i64, "problem"));
        actor.commit(tx, "verify repair", "the books", &result).await.map(|()| count)
    }
}
