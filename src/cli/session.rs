//! What every command does in the same way: confirming and acting.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};

use super::{
    options::Options,
    output::{Output, progress, report},
};
use crate::{
    model::{Intent, Plan, printable},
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
        self.confirm(&plan)?;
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

    /// A change by filter, or one that deletes, is asked about. Any other only has its warnings shown.
    fn confirm(&self, plan: &Plan) -> Result<()> {
        let yes = self.options.yes;
        if (plan.asks && !yes) || matches!(plan.intent, Intent::Approve(_)) {
            report(&format!("{}.", plan.title));
            plan.details.iter().for_each(|detail| report(detail));
        }
        // An erasure ends by saying what it has left.
        if !(yes && matches!(plan.intent, Intent::Erase(_))) {
            plan.warnings.iter().for_each(|warning| report(&format!("Warning: {warning}")));
        }
        if !plan.asks || yes {
            return Ok(());
        }
        ensure!(stdin().is_terminal(), "nothing was changed: there is no terminal to ask on; add --yes to go ahead");
        let place = self.service.session.environment.as_ref().map(|name| format!(" in {name}"));
        report(&format!("Go ahead{}? [y/N]", place.unwrap_or_default()));
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
