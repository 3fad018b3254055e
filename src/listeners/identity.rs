//! Knowing a source by what it is, so that what was taken from it still counts after its listener is renamed or moved.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};

use crate::{
    config::{Config, ListenerConfig, SourceConfig},
    engine::cluster::nodes,
    model::{Node, SourceId, Switch},
    outside::repository::Folder,
    store::{self, Db, Lock, Tx, from_row, rows, sql, stored_as_text},
};

stored_as_text!(SourceId);

#[derive(Clone, PartialEq)]
struct SourceRow {
    id: SourceId,
    listener: String,
    has_files: bool,
    /// Where it listens. `None` for a source that only release 0.1 has used.
    place: Option<String>,
    /// What it takes there, and what for. It tells apart the listeners that share a place.
    purpose: Option<String>,
}

from_row!(SourceRow { id, listener, has_files, place, purpose });

impl SourceRow {
    /// With the id that it gets if it is new.
    fn configured(config: &Config, name: &str, ListenerConfig { common, own }: &ListenerConfig) -> Self {
        let (place, selection) = match own {
            SourceConfig::Folder(own) => {
                let place = match &own.repository {
                    Some(repository) => Folder::root(config, Some(repository)).join(&own.folder).to_string(),
                    None => {
                        let path = config.path(&own.folder);
                        let path = std::path::absolute(&path).unwrap_or(path);
                        PathBuf::from_iter(path.components()).display().to_string()
                    }
                };
                (place, vec![own.pattern.as_ref().map(ToString::to_string), own.flow.clone()])
            }
            SourceConfig::Table(own) => {
                (format!("table {} in {}", own.table, config.database_in(own.access_group.as_deref())), Vec::new())
            }
            SourceConfig::Http(own) => (format!("http://{}{}", own.listen, own.path), Vec::new()),
            SourceConfig::Email(own) => (
                format!("{} of {} at {}", own.mailbox(), own.auth.user, own.url.host),
                vec![Some(own.flag().to_owned())],
            ),
            SourceConfig::Jms(own) => {
                let broker = config.brokers.get(&own.broker).map(|broker| broker.url.to_string()).unwrap_or_default();
                (format!("{} at {broker}", own.source), vec![own.selector.clone()])
            }
        };
        let purpose = selection.into_iter().flatten().chain(common.queue.as_ref().map(ToString::to_string));
        Self {
            id: name.into(),
            listener: name.into(),
            has_files: matches!(own, SourceConfig::Folder(_)),
            place: Some(place),
            purpose: Some(Vec::from_iter(purpose).join(" ")),
        }
    }
}

/// The source of each configured listener. It is the same before and after a node has stored it.
pub struct Sources {
    by_listener: BTreeMap<String, SourceRow>,
    stored: Vec<SourceRow>,
}

impl Sources {
    pub async fn read(tx: &mut Tx, config: &Config) -> store::Result<Self> {
        let stored = tx.all(sql!("SELECT id, listener, has_files, place, purpose FROM bq_sources ORDER BY id")).await?;
        let configured = config.listeners.iter().map(|(name, listener)| SourceRow::configured(config, name, listener));
        Ok(Self::pair(configured.collect(), stored, &nodes::list(tx).await?))
    }

    /// Gives each listener the stored source that is most like it, and no source to two of them.
    fn pair(mut unpaired: Vec<SourceRow>, stored: Vec<SourceRow>, nodes: &[Node]) -> Self {
        let runs_elsewhere = |old: &SourceRow| {
            let listener = Switch::Listener(old.listener.clone());
            nodes.iter().any(|node| node.name != nodes::own_name() && node.runs(&listener))
        };
        // Release 0.1 stored no places, so a name that changes at the upgrade is followed only if it is the only one.
        let only_rename = |has_files: bool| {
            let lacks = |all: &[SourceRow], one: &SourceRow| all.iter().all(|other| other.listener != one.listener);
            let added = unpaired.iter().filter(|new| new.has_files == has_files && lacks(&stored, new));
            let gone = stored.iter().filter(|old| old.has_files == has_files && lacks(&unpaired, old));
            stored.iter().all(|old| old.place.is_none()) && added.count() == 1 && gone.count() == 1
        };
        let is_renamed_at_upgrade = [false, true].map(only_rename);
        type Likeness<'a> = &'a dyn Fn(&SourceRow, &SourceRow) -> bool;
        let likenesses: [Likeness; 5] = [
            &|new, old| new.place == old.place && new.listener == old.listener,
            &|new, old| new.place == old.place && new.purpose == old.purpose,
            &|new, old| new.place == old.place && !runs_elsewhere(old),
            &|new, old| new.listener == old.listener,
            &|new, old| new.has_files == old.has_files && is_renamed_at_upgrade[usize::from(new.has_files)],
        ];
        let mut by_listener = BTreeMap::<String, SourceRow>::new();
        for is_like in likenesses {
            unpaired.retain(|new| {
                let is_free = |old: &&SourceRow| by_listener.values().all(|paired| paired.id != old.id);
                let Some(old) = stored.iter().filter(is_free).find(|old| is_like(new, old)) else { return true };
                by_listener.insert(new.listener.clone(), SourceRow { id: old.id.clone(), ..new.clone() });
                false
            });
        }
        for mut new in unpaired {
            while stored.iter().chain(by_listener.values()).any(|other| other.id == new.id) {
                new.id = format!("{}+", new.id).as_str().into();
            }
            by_listener.insert(new.listener.clone(), new);
        }
        Self { by_listener, stored }
    }

    pub fn of(&self, listener: &str) -> Result<SourceId> {
        let entry = self.by_listener.get(listener).with_context(|| format!("there is no [listeners.{listener}]"))?;
        Ok(entry.id.clone())
    }

    /// The listener that takes from a source now.
    pub fn listener_of(&self, source: &SourceId) -> Option<&str> {
        self.by_listener.values().find(|entry| entry.id == *source).map(|entry| entry.listener.as_str())
    }

    async fn save(&self, tx: &mut Tx) -> store::Result<()> {
        let changed = self.by_listener.values().filter(|entry| !self.stored.contains(entry));
        let rows = rows!(changed, |entry| {
            id: entry.id, listener: entry.listener, has_files: entry.has_files, place: entry.place, purpose: entry.purpose,
        });
        let mut upsert = rows.insert_into("bq_sources");
        upsert.push(
            " ON CONFLICT (id) DO UPDATE SET listener = excluded.listener, has_files = excluded.has_files,
            place = excluded.place, purpose = excluded.purpose",
        );
        tx.execute(upsert).await.map(drop)
    }
}

/// Gives one listener's source, having stored any that are new or have changed.
pub(super) async fn register(db: &Db, config: &Config, listener: &str) -> Result<SourceId> {
    let mut sources = Sources::read(&mut db.read().await?, config).await?;
    if sources.by_listener.values().any(|entry| !sources.stored.contains(entry)) {
        let mut tx = db.write().await?;
        tx.lock("sources", Lock::Exclusive).await?;
        sources = Sources::read(&mut tx, config).await?;
        sources.save(&mut tx).await?;
        tx.commit().await?;
    }
    sources.of(listener)
}
