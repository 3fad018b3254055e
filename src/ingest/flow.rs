//! The Stage and Load stages of a case whose flow has steps. They are those of a flow run, which this case's step does.

use anyhow::{Result, bail};

use super::run::{Interruption, Run, engine};
use crate::{
    config::FlowConfig,
    flows::{self, Files, Standing, load::Delivery},
    model::IngestStage,
};

pub async fn load(run: &mut Run<'_>, name: &str, flow: &FlowConfig, delivery: Delivery) -> Result<()> {
    let (listener, id, earlier) = (run.listener, run.case.id, run.case.progress.flow_run);
    let date = run.now().local(listener.config.zone_of(flow.access_group.as_deref())).date_naive().to_string();
    let flow_run = flows::resume(run.begin().await?, id, earlier, name, date).await.map_err(engine)?;
    run.case.progress.flow_run = Some(flow_run);
    run.enter(IngestStage::Stage).await?;

    let read = run
        .case
        .progress
        .files
        .iter()
        .filter(|file| delivery.sources.iter().any(|source| source.input.name == file.name.as_str()));
    let versions = read.map(|file| (file.folder(listener, id), file.name.clone(), file.version)).collect();
    let files = Files { delivery, format: flow.format.or(&listener.settings.format), versions };
    let standing = run.flows.run_on_files(run.work, flow_run, files).await.map_err(engine)?;
    let counts = flows::tallies(&mut run.work.db().read().await.map_err(engine)?, flow_run).await.map_err(engine)?;
    let (now, progress) = (run.now(), &mut run.case.progress);
    if let Some((stage, counts)) = progress.stages.last_mut().zip(counts) {
        (stage.read, stage.rejected) = (counts.read, counts.rejected);
    }
    match standing {
        Standing::Completed(changes) => {
            progress.enter(IngestStage::Load, now);
            progress.committed(changes, now);
            run.save().await
        }
        Standing::Failed(error) => bail!(error),
        Standing::Waits(until) => Err(Interruption::Later(until).into()),
        Standing::Interrupted => Err(Interruption::Operator.into()),
    }
}
