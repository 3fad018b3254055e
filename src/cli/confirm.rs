//! Asking before a change that reaches further than what was named.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};

use super::output::report;
use crate::model::Plan;

/// A change by filter, or one that deletes, is asked about. Any other only has its warnings shown.
pub fn confirm(plan: &Plan, yes: bool) -> Result<()> {
    let asks = plan.asks;
    if asks && !yes {
        report(&format!("{}.", plan.title));
        plan.details.iter().for_each(|detail| report(detail));
    }
    plan.warnings.iter().for_each(|warning| report(&format!("Warning: {warning}")));
    if !asks || yes {
        return Ok(());
    }
    ensure!(stdin().is_terminal(), "nothing was changed: there is no terminal to ask on; add --yes to go ahead");
    report("Go ahead? [y/N]");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}
