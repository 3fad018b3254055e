//! The Stage and Load stages of a manifest's case.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::inventory::Inventory;
use super::manifest::{Entry, Manifest};
use super::progress::Commit;
use super::run::{Interruption, Run, engine};
use crate::config::{DatabaseUrl, FlowConfig};
use crate::engine::cases;
use crate::flows::{
    PATIENCE,
    load::{Changes, Delivery, Load, Meter, Source},
};
use crate::model::IngestStage;
use crate::store::{Hold, is_outage};

pub async fn load(run: &mut Run<'_>, manifest: &Manifest, inventory: &Inventory) -> Result<()> {
    let (listener, config) = (run.listener, &run.listener.config);
    let flow = listener.flow(&manifest.process_type)?;
    let (parts, url) = (config.flows_of(flow), config.database_of(flow));
    let delivery = Delivery {
        sources: sources(run, manifest, inventory, &parts)?,
        expected: manifest.total_record_count.into(),
        tolerance: flow.tolerance,
    };

    if !flow.is_plain() {
        return super::flow::load(run, &manifest.process_type, flow, delivery).await;
    }
    run.clear_rejects().await?;
    run.enter(if flow.staging { IngestStage::Stage } else { IngestStage::Load }).await?;
    let formats = parts.iter().map(|part| (*part, part.format(listener.settings.encoding.as_ref()))).collect();
    let mut load =
        Load::of_flows(url, config.zone_of(config.group_of(flow)), config.node_timeout.max(PATIENCE), formats).await?;
    let with_case = *url == config.database && load.can_include().await?;
    let meter = Arc::new(Meter::default());
    let mut unstaged = Some(delivery);
    if let Some(delivery) = unstaged.take_if(|_| flow.staging) {
        run.reporting(&meter, load.read(delivery, meter.clone(), false)).await?;
    }

    let before = std::mem::replace(&mut run.case.progress.commit, Commit::Perhaps);
    run.enter(IngestStage::Load).await?;
    let _announced = (*url == config.database).then(|| run.work.db().announce(Hold::Busy, run.now()));
    let changes = match write(run, &mut load, url, unstaged, &meter).await {
        Ok(changes) => changes,
        Err(error) => {
            drop(load);
            run.case.progress.commit = before;
            if !flow.staging && !error.is::<Interruption>() {
                run.report(&meter).await?;
            }
            return Err(error);
        }
    };
    if !flow.staging {
        run.case.progress.note(&meter);
    }
    if with_case {
        let mut loaded = run.case.progress.clone();
        loaded.committed(changes, run.now());
        load.include(cases::SET_PROGRESS, &[&serde_json::to_string(&loaded)?, &run.case.id.to_string()]).await?;
    }
    match load.commit().await {
        // Whether it committed is then in the case, which the next run reads.
        Err(error) if is_outage(&error) && with_case => return Err(engine(error)),
        Err(error) if !is_outage(&error) => {
            run.case.progress.commit = before;
            return Err(error);
        }
        other => other?,
    }
    run.case.progress.committed(changes, run.work.db().now());
    run.save_rejects(&meter).await
}

/// Writes the rows, and leaves only the commit to do.
async fn write(
    run: &mut Run<'_>,
    load: &mut Load,
    url: &DatabaseUrl,
    unstaged: Option<Delivery>,
    meter: &Arc<Meter>,
) -> Result<Changes> {
    // SQLite has one writer, so the case cannot be saved while the load holds that same database.
    let can_save = !matches!(url, DatabaseUrl::Sqlite(_)) || *url != run.listener.config.database;
    load.lock().await?;
    let changes = match unstaged {
        None => load.apply().await?,
        Some(delivery) if can_save => run.reporting(meter, load.read(delivery, meter.clone(), true)).await?,
        Some(delivery) => load.read(delivery, meter.clone(), true).await?,
    };
    run.confirm_files().await?;
    // A node that has taken the case over cannot get the tables' lock before the commit, so this check holds until then.
    run.confirm_claim().await?;
    Ok(changes)
}

fn sources(run: &Run, manifest: &Manifest, inventory: &Inventory, flows: &[&FlowConfig]) -> Result<Vec<Source>> {
    let paths: HashMap<_, _> =
        inventory.files.iter().map(|file| (&file.name, file.path(run.listener, run.case.id))).collect();
    let source = |Entry { name, record_count, .. }: &Entry| {
        let base = name.as_str().rsplit('/').next().unwrap_or_default();
        let takes = |flow: &&FlowConfig| {
            flow.files.as_ref().is_none_or(|files| files.matches(name.as_str()) || files.matches(base))
        };
        let flow =
            flows.iter().position(takes).with_context(|| format!("no flow takes {name}; check the flows' `files`"))?;
        let path = paths.get(name).with_context(|| format!("{name} is missing"))?.clone();
        Ok(Source { name: name.clone(), path, flow, expected: (*record_count).into() })
    };
    let mut sources = manifest.files().iter().map(source).collect::<Result<Vec<_>>>()?;
    sources.sort_by_key(|source| source.flow);
    Ok(sources)
}
