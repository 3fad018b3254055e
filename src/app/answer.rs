//! The service's end of the console's channel.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    console::{Reply, Request},
    model::{JobChoices, Refusal, storable},
    rows::export,
    service::Service,
    store,
};

pub async fn answer(service: Arc<Service>, request: Request) -> Result<Reply, Refusal> {
    store::watching(Box::pin(reply(&service, request))).await.map_err(|error| {
        let field = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.field);
        Refusal { message: storable(&format!("{error:#}")), field }
    })
}

async fn reply(service: &Service, request: Request) -> Result<Reply> {
    Ok(match request {
        Request::Health => Reply::Health(service.watched_health().await?),
        Request::Rows(listing, paging) => Reply::Rows(listing.rows(service, paging).await?),
        Request::Count(listing) => Reply::Count(listing.count(service).await?),
        Request::Export(listing, format, rows) => Reply::Done(export::to_file(service, &listing, format, rows).await?),
        Request::JobChoices => {
            let jobs = &service.config.jobs;
            let with_parameters = jobs.iter().filter(|(_, job)| !job.parameters.is_empty());
            Reply::JobChoices(JobChoices {
                jobs: jobs.keys().cloned().collect(),
                parameters: with_parameters.map(|(name, job)| (name.clone(), job.parameters.clone())).collect(),
                access_groups: service.config.access_groups.keys().cloned().collect(),
            })
        }
        Request::Prepare(intent) => Reply::Plan(service.prepare(intent).await?),
        Request::CountSelected(intent) => Reply::Count(service.count_selected(intent).await?),
        Request::DryRun(intent) => Reply::DryRun(service.dry_run(intent).await?),
        Request::Perform { plan, reason } => Reply::Done(service.perform(*plan, reason.as_deref(), &|_| ()).await?),
    })
}
