//! The Stage and Load stages of a case whose files go through a flow.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::progress::Commit;
use super::run::{Interruption, Run, engine};
use crate::config::{DatabaseUrl, Operation};
use crate::engine::cases;
use crate::files::Input;
use crate::flows::{
    PATIENCE,
    load::{Changes, Delivery, Load, Meter, Source},
};
use crate::model::IngestStage;
use crate::store::{Hold, is_outage};

/// Each file comes with the count that its manifest gives it.
pub async fn load(run: &mut Run<'_>, process_type: &str, files: Vec<(Input, Option<i64>)>) -> Result<()> {
    let (listener, config) = (run.listener, &run.listener.config);
    let flow = listener.flow(process_type)?;
    let (parts, url) = (config.flows_of(flow), config.database_of(flow));
    let source =
        |(input, expected): (Input, _)| Ok(Source { flow: config.flow_for(flow, &input.name)?, input, expected });
    let mut sources = files.into_iter().map(source).collect::<Result<Vec<_>, String>>().map_err(anyhow::Error::msg)?;
    sources.sort_by_key(|source| source.flow);
    let delivery = Delivery { sources, expected: run.case.progress.expected, tolerance: flow.tolerance };

    if !flow.is_plain() {
        return super::flow::load(run, process_type, flow, delivery).await;
    }
    run.clear_rejects().await?;
    run.enter(if flow.staging { IngestStage::Stage } else { IngestStage::Load }).await?;
    let formats =
        parts.iter().map(|part| (*part, run.flows.format(process_type, part, &listener.settings.format))).collect();
    let mut load =
        Load::of_flows(url, config.zone_of(config.group_of(flow)), config.node_timeout.max(PATIENCE), formats).await?;
    let with_case = *url == config.database && load.can_include().await?;
    let would_repeat = parts.iter().any(|part| part.operation == Operation::Insert && part.key.is_empty());
    let is_known = with_case || run.case.progress.commit != Commit::Perhaps;
    ensure!(
        is_known || !would_repeat,
        "without a key its rows could be inserted twice; look at the table, and retry only if they are missing"
    );
    let meter = Arc::new(Meter::default());
    let mut unstaged = Some(delivery);
    if let Some(delivery) = unstaged.take_if(|_| flow.staging) {
        run.reporting(&meter, load.read(delivery, meter.clone(), false)).await?;
    }

    let staged = meter.rejected();
    let before = std::mem::replace(&mut run.case.progress.commit, Commit::Perhaps);
    run.enter(IngestStage::Load).await?;
    let _announced = (*url == config.database).then(|| run.work.db().announce(Hold::Busy, run.now()));
    let written = write(run, &mut load, url, unstaged, &meter).await;
    load.refusals.rows.iter().for_each(|refusal| meter.reject(refusal));
    if let Some(stage) = run.case.progress.stages.last_mut() {
        (stage.read, stage.rejected) = (if flow.staging { 0 } else { meter.read() }, meter.rejected() - staged);
    }
    let changes = match written {
        Ok(changes) => changes,
        Err(error) => {
            drop(load);
            run.case.progress.commit = before;
            if !error.is::<Interruption>() {
                run.save_rejects(&meter).await?;
            }
            return Err(error);
        }
    };
    if with_case {
        let mut loaded = run.case.progress.clone();
        loaded.committed(changes, run.now());
        load.include(cases::SET_PROGRESS, &[&serde_json::to_string(&loaded)?, &run.case.id.to_string()]).await?;
        load.include_rejects(run.case.id, &meter.take_rejects()).await?;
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
    load.judge()?;
    run.confirm_reading().await?;
    // A node that has taken the case over cannot get the tables' lock before the commit, so this check holds until then.
    run.confirm_claim().await?;
    Ok(changes)
}
