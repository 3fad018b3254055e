//! The key that seals card numbers, as a node starts and in `check`.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    model::counted,
    service::{Service, actions::OnProgress},
    store::reseal,
};

const LOGGED_EVERY: Duration = Duration::from_secs(2);

impl Service {
    /// Refuses another database's key, and seals what an earlier release has stored.
    pub async fn prepare_key(&self, progress: OnProgress<'_>) -> Result<()> {
        self.db.claim_key().await?;
        // A rotation goes on beside the work.
        if self.db.read().await?.key_state().await?.is_some_and(|state| state.previous.is_some()) {
            return Ok(());
        }
        let mut rows = 0;
        let mut logged = None::<Instant>;
        while let Some(count) = reseal::step(&self.db).await? {
            rows += count;
            progress(rows as u64);
            if logged.is_none_or(|at| at.elapsed() >= LOGGED_EVERY) {
                tracing::info!("upgrade: sealing card numbers, {} so far", counted(rows as i64, "row"));
                logged = Some(Instant::now());
            }
        }
        logged.inspect(|_| tracing::info!("upgrade: the card numbers are sealed. {}", self.key_advice()));
        Ok(())
    }

    pub fn key_advice(&self) -> String {
        format!(
            "Card numbers cannot be read without the key file {}. Keep a copy of it safe, and apart from the database and its backups.",
            self.db.key_file().path().display()
        )
    }

    pub(super) async fn check_key(&self) -> Result<String> {
        let Some(state) = self.db.read().await?.key_state().await? else {
            if self.db.key_file().path().exists() {
                self.db.key_file().read()?;
            }
            return Ok(format!("the first node takes it from its file, or makes it. {}", self.key_advice()));
        };
        self.db.key_file().require(&state.needed())?;
        let since = state.since.local(self.config.timezone).date_naive();
        let rotation =
            state.previous.map(|old| format!("; what {old} has sealed is being resealed")).unwrap_or_default();
        Ok(format!("{}, since {since}{rotation}. {}", state.current, self.key_advice()))
    }
}
