//! Waiting for the first of several events, or for a time.

use anyhow::Result;
use serde_json::json;

use super::{
    case::{End, LoadedCase, Undecided},
    coverage,
    session::CaseSession,
};
use crate::{config::AwaitEvents, model::Time};

impl CaseSession<'_> {
    /// An event is taken by its own record, so only the time is looked at here.
    pub async fn look_at_await(
        &mut self,
        case: &mut LoadedCase,
        wait: &AwaitEvents,
        until: Option<Time>,
    ) -> Result<End> {
        if case.is_result_field_taken() {
            let step = &case.row.progress.step;
            let why =
                format!("its event would replace the case's own field {step}; rename the step, and migrate the case");
            return Err(Undecided(why).into());
        }
        let Some(until) = until.filter(|until| *until <= self.now) else { return Ok(End::Waits) };
        if self.waits_for_answer(case, until).await? {
            return Ok(End::Waits);
        }
        case.keep_result(json!({ "event": null, "payload": null }), self.now)?;
        coverage::reach(&case.row.name, &case.row.progress.step, || coverage::followed("until"));
        Ok(End::Done("no event came in time".into(), wait.on_timeout.clone()))
    }
}
