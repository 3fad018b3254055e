//! `migrate`: moving an installation from SQLite to PostgreSQL.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Service, actions::OnProgress};
use crate::{
    config::{Config, DatabaseUrl},
    engine::cluster::nodes,
    model::counted,
    store::{
        Upgrade,
        copy::{self, Copied},
    },
};

impl Service {
    /// Gives the same installation in the database that `config` names.
    pub async fn migrate(
        &self,
        config: Config,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<(Arc<Self>, Copied)> {
        let old = &self.config.database;
        let new = config.database.clone();
        ensure!(
            matches!((old, &new), (DatabaseUrl::Sqlite(_), DatabaseUrl::Postgres(_))),
            "migrate copies SQLite into PostgreSQL, and not {old} into {new}"
        );
        self.permit()?;
        // The writer's lock keeps nodes and operators out until the copy is whole.
        let mut from = self.db.write().await?;
        if let Some(node) = nodes::list(&mut from).await?.into_iter().find(|node| node.alive) {
            bail!("node {} is running; stop it first. One that was killed counts until its node_timeout", node.name);
        }
        let moved = Self::open(config, false, Upgrade::Refused).await?;
        moved.permit()?;
        let mut to = moved.db.write().await?;
        let copied =
            copy::all(&mut from, &mut to, progress).await.with_context(|| format!("nothing was copied to {new}"))?;
        let result = format!("Copied {}", counted(copied.rows as i64, "row"));
        to.audit(&self.session.user, "migrate", &old.to_string(), reason, &result).await?;
        to.commit().await?;
        from.roll_back().await?;
        Ok((moved, copied))
    }
}
