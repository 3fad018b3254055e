//! What every command does in the same way: confirming and acting.

use anyhow::{Result, ensure};

use super::{
    confirm::confirm,
    options::Options,
    output::{Output, progress},
};
use crate::{
    model::{Intent, printable},
    service::Service,
};

pub struct Cli<'a> {
    pub service: &'a Service,
    pub options: &'a Options,
    pub out: Output,
}

impl Cli<'_> {
    pub fn reason(&self) -> Option<&str> {
        self.options.reason.as_deref()
    }

    pub async fn act(&self, intent: Intent) -> Result<()> {
        self.act_because(intent, self.reason()).await
    }

    pub async fn act_because(&self, intent: Intent, reason: Option<&str>) -> Result<()> {
        let plan = self.service.prepare(intent).await?;
        confirm(&plan, self.options.yes, self.service.session.environment.as_deref())?;
        let bar = progress(&printable(&plan.title));
        let done = self.service.perform(plan, reason, &|count| bar.set_position(count)).await?;
        drop(bar);
        match done.case {
            Some(case) if self.out.json => {
                let mut case = serde_json::to_value(self.service.case(case).await?)?;
                done.already_open.inspect(|was| case["already_open"] = (*was).into());
                self.out.object(&case)
            }
            _ => self.out.either(&done, done.message.lines().map(Into::into)),
        }?;
        ensure!(!done.is_refused(), "not every node has reloaded");
        Ok(())
    }
}
