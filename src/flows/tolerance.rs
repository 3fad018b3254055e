//! Comparing a run's counts with its `tolerance`, for each file and in total.

use anyhow::{Result, bail};

use super::{
    case::{FileCount, RunProgress},
    plan::FlowPlan,
};
use crate::{
    config::Tolerance,
    model::{counted, thousands},
};

/// Reading stops this many rejected rows after the run is lost: enough to show what is wrong.
const SPARE_REJECTS: i64 = 1000;
/// How far the rejects may run ahead of their share while it is not known how many rows there are.
const UNCOUNTED_REJECTS: i64 = 100_000;

/// How many rows may be rejected, as far as that is known yet.
pub fn allowed(plan: &FlowPlan, progress: &RunProgress) -> i64 {
    match (plan.root().config.tolerance, progress.expected) {
        (share @ Tolerance::Percent(_), None) => share.of(progress.counts.read) + UNCOUNTED_REJECTS,
        (tolerance, expected) => tolerance.of(expected.unwrap_or(0)),
    }
}

/// For a run that has done nothing yet, and so can read on to list its rejects.
pub fn check_reading(plan: &FlowPlan, progress: &RunProgress) -> Result<()> {
    let count = total(progress);
    if count.rejected > allowed(plan, progress) + SPARE_REJECTS {
        let allowed = plan.root().config.tolerance.of(count.expected);
        bail!("reading stopped after {}", too_many(&count, allowed));
    }
    Ok(())
}

/// For a run that must stop as soon as it is lost.
pub fn check_rejects(plan: &FlowPlan, progress: &RunProgress) -> Result<()> {
    let allowed = allowed(plan, progress);
    if progress.counts.rejected > allowed { bail!(too_many(&total(progress), allowed)) } else { Ok(()) }
}

/// For a run that has read all of its rows.
pub fn check(plan: &FlowPlan, progress: &RunProgress) -> Result<()> {
    let tolerance = plan.root().config.tolerance;
    for (name, count) in &progress.counts.files {
        compare(&format!("{name} holds"), count, tolerance)?;
    }
    compare("in total the files hold", &total(progress), tolerance)
}

fn total(RunProgress { counts, expected, .. }: &RunProgress) -> FileCount {
    let expected = expected.unwrap_or(counts.read);
    FileCount { expected, read: counts.read, rejected: counts.rejected, first_reject: counts.first_reject.clone() }
}

/// A rejected row is missing from the table, whether or not the manifest counted it.
fn compare(what: &str, count: &FileCount, tolerance: Tolerance) -> Result<()> {
    let &FileCount { expected, read, rejected, .. } = count;
    let allowed = tolerance.of(expected);
    let mismatch =
        || format!("count mismatch: {what} {}, the manifest says {}", counted(read, "record"), thousands(expected));
    if (read - expected).abs() + rejected <= allowed {
        Ok(())
    } else if rejected == 0 {
        bail!("{}, and the tolerance is {}; mend the file or the manifest", mismatch(), thousands(allowed))
    } else if read == expected {
        bail!(too_many(count, allowed))
    } else {
        bail!("{}; {}", mismatch(), too_many(count, allowed))
    }
}

fn too_many(count: &FileCount, allowed: i64) -> String {
    let first = count.first_reject.as_ref().map(|first| format!("; first {first}")).unwrap_or_default();
    format!("{} rejected, and the tolerance is {}{first}", counted(count.rejected, "row"), thousands(allowed))
}
