//! Asking before a change that reaches further than what was named.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};

use super::output::report;
use crate::model::{Intent, Plan};

/// A change by filter, or one that deletes, is asked about. Any other only has its warnings shown.
pub fn confirm(plan: &Plan, yes: bool, environment: Option<&str>) -> Result<()> {
    let asks = plan.asks;
    if (asks && !yes) || matches!(plan.intent, Intent::Approve(_)) {
        report(&format!("{}.", plan.title));
        plan.details.iter().for_each(|detail| report(detail));
    }
    // An erasure ends by saying what it has left.
    if !(yes && matches!(plan.intent, Intent::Erase(_))) {
        plan.warnings.iter().for_each(|warning| report(&format!("Warning: {warning}")));
    }
    if !asks || yes {
        return Ok(());
    }
    ensure!(stdin().is_terminal(), "nothing was changed: there is no terminal to ask on; add --yes to go ahead");
    report(&format!("Go ahead{}? [y/N]", environment.map(|name| format!(" in {name}")).unwrap_or_default()));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}
