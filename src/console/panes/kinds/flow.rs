//! A flow's batch run.

use super::{Look, Usual};
use crate::console::panes::cells::{brief_status, gauge};
use crate::console::theme::Tone;
use crate::console::widgets::grid::{Cell, column};
use crate::console::widgets::{charts::progress, clock::Clock, sheet::Sheet};
use crate::model::*;

impl Look for FlowDetail {
    fn size(&self) -> i64 {
        self.expected.unwrap_or(self.read)
    }

    fn columns(&self, case: &Case, clock: Clock) -> Vec<Cell> {
        let Usual { id, started, error, .. } = Usual::of(case, clock);
        let has_ended = matches!(case.status, CaseStatus::Failed | CaseStatus::Cancelled);
        vec![
            id,
            column("Flow").text(&case.name).clips_to(12),
            column("Status").line(brief_status(case.status)),
            column("Stage").text(self.stage).spare(4),
            if has_ended { column("Progress") } else { gauge(share(self), case.status) }.spare(1),
            column("Rows").count(self.read).spare(3),
            column("Rejected").trouble(self.rejected),
            started,
            error,
        ]
    }

    fn describe(&self, sheet: &mut Sheet, case: &Case, clock: Clock) {
        let ((done, all), width) = (share(self), sheet.width);
        let destination = |to: &DestinationTally| {
            vec![
                column("Destination").text(&to.to).clips_to(14),
                column("Rows").count(to.rows),
                column("Delivered").count(to.delivered),
            ]
        };
        let parameters: Vec<_> = self.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        sheet
            .lines((all > 0).then(|| progress(done, all, case.status.into(), width)))
            .remark(Tone::Bad, case.error.as_ref())
            .maybe("Stage ends", self.forecast.map(|at| format!("about {}", clock.brief(at))));
        steps(sheet, &self.steps);
        sheet.gap().table(self.destinations.iter().map(destination));
        rejects(sheet, &self.rejects);
        sheet
            .gap()
            .maybe("Parameters", (!parameters.is_empty()).then(|| parameters.join("; ")))
            .maybe("Files of", self.ingestion);
    }

    fn has_records(&self) -> bool {
        false
    }
}

/// How far its present stage has come.
fn share(run: &FlowDetail) -> (i64, i64) {
    match run.stage {
        FlowStage::Deliver => {
            run.destinations.iter().fold((0, 0), |(done, all), to| (done + to.delivered, all + to.rows))
        }
        _ => (run.read, run.size()),
    }
}

pub fn steps(sheet: &mut Sheet, steps: &[StepTally]) {
    let row = |step: &StepTally| {
        vec![
            column("Step").text(&step.step).clips_to(14),
            column("In").count(step.came),
            column("Out").count(step.out),
            column("Rejected").trouble(step.rejected),
        ]
    };
    if !steps.is_empty() {
        sheet.gap().table(steps.iter().map(row));
    }
}

pub fn rejects(sheet: &mut Sheet, rejects: &[Reject]) {
    if !rejects.is_empty() {
        sheet.heading("Rejected rows");
    }
    for reject in rejects {
        sheet.remark(Tone::Bad, Some(reject));
    }
}
