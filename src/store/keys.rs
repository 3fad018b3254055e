//! Which key a database seals with.

use futures_util::future::BoxFuture;

use super::{
    Db, KeyFile, Lock, Result, Sealer, StoreError, Tx, Unsealer,
    db::KEY_LOCK,
    seal::{ENDINGS, has_mark, secrets},
    sql,
};
use crate::model::{KeyId, Time};

/// Whoever starts or carries on a rotation or an upgrade holds this.
pub(super) const RESEALING_LOCK: &str = "resealing";

pub struct KeyState {
    pub current: KeyId,
    pub since: Time,
    /// While a rotation goes on, the key that it leaves.
    pub previous: Option<KeyId>,
}

impl KeyState {
    pub fn needed(&self) -> Vec<KeyId> {
        [self.current.clone()].into_iter().chain(self.previous.clone()).collect()
    }
}

impl Tx {
    /// `None` before its first node or card number.
    pub async fn key_state(&mut self) -> Result<Option<KeyState>> {
        let select = "SELECT id, since, (SELECT id FROM bq_keys WHERE number = k.number - 1
            AND EXISTS (SELECT 1 FROM bq_resealing)) FROM bq_keys k ORDER BY number DESC LIMIT 1";
        let found = self.optional(sql!(select).raw()).await?;
        Ok(found.map(|(current, since, previous)| KeyState { current, since, previous }))
    }

    /// For a writer it holds until the transaction ends, and a database that has no key gets one.
    pub fn sealer(&mut self) -> BoxFuture<'_, Result<Sealer>> {
        Box::pin(async move {
            if let Some(sealer) = &self.sealer {
                return Ok(sealer.clone());
            }
            if self.is_write {
                self.lock(KEY_LOCK, Lock::Shared).await?;
            }
            let mut sealer = self.read_sealer().await?;
            if self.is_write && sealer.keys.is_empty() {
                self.lock("first key", Lock::Exclusive).await?;
                if self.key_state().await?.is_none() {
                    let id = sealer.file.unused_key(&[])?;
                    self.add_key(&id, ENDINGS).await?;
                }
                sealer = self.read_sealer().await?;
            }
            Ok(self.sealer.insert(sealer).clone())
        })
    }

    async fn read_sealer(&mut self) -> Result<Sealer> {
        let select = sql!("SELECT id, boundary FROM bq_keys ORDER BY number DESC LIMIT 2").raw();
        let (keys, boundaries): (_, Vec<_>) = self.all::<(KeyId, u32)>(select).await?.into_iter().unzip();
        Ok(Sealer { file: self.db().key_file.clone(), keys, boundary: boundaries.first().copied().unwrap_or(ENDINGS) })
    }

    async fn add_key(&mut self, id: &KeyId, boundary: u32) -> Result<()> {
        let insert = "INSERT INTO bq_keys (number, id, boundary, since) SELECT count(*) + 1, $1, $2, $3 FROM bq_keys";
        self.sealer = None;
        self.execute(sql!(insert, id, boundary, self.now()).raw()).await.map(drop)
    }

    /// A key that this database has never had. It is added to the file, unless the file ends with one.
    pub async fn next_key(&mut self) -> Result<KeyId> {
        self.lock(RESEALING_LOCK, Lock::Exclusive).await?;
        let used: Vec<KeyId> = self.all(sql!("SELECT id FROM bq_keys")).await?;
        self.db().key_file.unused_key(&used)
    }

    /// [`reseal::step`](super::reseal::step) does the rest.
    pub async fn begin_rotation(&mut self, to: &KeyId) -> Result<()> {
        self.lock(RESEALING_LOCK, Lock::Exclusive).await?;
        if self.exists(sql!("SELECT 1 FROM bq_keys WHERE id = $1 OR EXISTS (SELECT 1 FROM bq_resealing)", to)).await? {
            return Err(StoreError::Refused("somebody else has just rotated the key".into()));
        }
        self.add_key(to, 0).await?;
        self.execute(sql!("INSERT INTO bq_resealing (is_upgrade, at_table) VALUES (0, '')")).await.map(drop)
    }
}

impl Db {
    pub fn key_file(&self) -> &KeyFile {
        &self.key_file
    }

    /// For text that has not come through a [`Tx`].
    pub fn opener(&self) -> Unsealer {
        Unsealer { file: self.key_file.clone(), is_lenient: false }
    }

    /// For text that is kept in another database.
    pub async fn seal_all(&self, texts: Vec<String>) -> Result<Vec<String>> {
        if texts.iter().all(|text| secrets(text).is_empty() && !has_mark(text)) {
            return Ok(texts);
        }
        let sealer = self.read().await?.sealer().await?;
        texts.iter().map(|text| Ok(sealer.seal(text)?.into_owned())).collect()
    }

    /// What a node does first. It fails unless the key file is this database's, and the first node makes one.
    pub async fn claim_key(&self) -> Result<()> {
        let mut tx = self.write().await?;
        tx.sealer().await?;
        self.key_file.require(&tx.key_state().await?.map(|state| state.needed()).unwrap_or_default())?;
        tx.commit().await
    }
}
