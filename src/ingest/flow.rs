//! The Stage and Load stages of a case whose files go through a flow. They are those of a flow run, which this case's
//! step does.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{
    run::{IngestRunner, Interruption, engine},
    upgrade,
};
use crate::{
    flows::{self, Files, RunOutcome, SourceFile},
    model::IngestStage,
};

pub async fn load(run: &mut IngestRunner<'_>, name: &str, sources: Vec<SourceFile>) -> Result<()> {
    let listener = run.listener;
    let id = run.case.id;
    let earlier = run.case.progress.flow_run;
    let flow = listener.flow(name)?;
    upgrade::allow_reload(run, flow).await?;
    let date = run.now().local(listener.config.zone_of(listener.config.group_of(flow))).date_naive().to_string();
    run.clear_rejects().await?;
    let flow_run = flows::resume(run.begin().await?, id, earlier, name, date).await.map_err(engine)?;
    run.case.progress.flow_run = Some(flow_run);
    run.enter(if flow.staging { IngestStage::Stage } else { IngestStage::Load }).await?;

    let names = HashSet::<_>::from_iter(sources.iter().map(|source| source.input.name.as_str()));
    let read = run.case.progress.files.iter().filter(|file| names.contains(file.name.as_str()));
    let case_files = run.files();
    let files = Files {
        versions: read.map(|file| (case_files.folder(file.set_aside), file.name.clone(), file.version)).collect(),
        sources,
        expected: run.case.progress.expected,
        format: listener.settings.format.clone(),
        outage: listener.settings.outage,
        poll: listener.common.poll(),
    };
    let standing = run.flows.run_on_files(run.work, flow_run, files).await.map_err(engine)?;
    if let Some(ended) = run.flow_run().await? {
        run.case.progress.follow(&ended);
    }
    match standing {
        RunOutcome::Completed(changes) => {
            let now = run.now();
            run.case.progress.enter(IngestStage::Load, now);
            run.case.progress.committed(changes, now);
            run.save().await
        }
        RunOutcome::Failed(error) => bail!(error),
        RunOutcome::Waits(until) => Err(Interruption::Later(until).into()),
        RunOutcome::Interrupted => Err(Interruption::Operator.into()),
    }
}
