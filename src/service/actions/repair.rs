//! `verify --repair`.

use anyhow::Result;

use crate::{
    engine::{EngineTx, maintenance::verify},
    model::counted,
    service::Service,
    store::acting,
};

impl Service {
    pub async fn repair(&self, problems: &[verify::Imbalance], reason: Option<&str>) -> Result<usize> {
        let actor = self.actor(reason)?;
        acting(async {
            let mut tx = EngineTx::begin(&self.db).await?;
            let count = verify::repair(&mut tx, problems).await?;
            let result = format!("Repaired {}", counted(count as i64, "problem"));
            actor.commit(tx, "verify repair", "the books", &result).await.map(|()| count)
        })
        .await
    }
}
