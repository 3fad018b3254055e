//! A flow's batch run.

use super::*;

impl CaseLook for FlowDetail {
    fn size(&self) -> i64 {
        self.expected.unwrap_or(self.read)
    }

    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell> {
        let has_ended = matches!(case.status, CaseStatus::Failed | CaseStatus::Cancelled);
        vec![
            id(case),
            column("Flow").text(&case.name).clips_to(12),
            state(case),
            column("Stage").text(self.stage).spare(4),
            if has_ended { column("Progress") } else { gauge(stage_progress(self), case.status) }.spare(1),
            column("Rows").count(self.read).spare(3),
            column("Rejected").trouble(self.rejected),
            started(case, clock),
            error(case),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, clock: ScreenClock) {
        let (done, all) = stage_progress(self);
        let parameters: Vec<_> = self.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        sheet
            .progress(done, all, case.status.into())
            .remark(Tone::Bad, case.error.as_ref())
            .maybe("Stage ends", self.forecast.map(|at| format!("about {}", clock.brief(at))));
        // On the screen, the list beside the details has these.
        if sheet.is_printed {
            sheet.field("Stage", self.stage).field("Rows", self.read).field("Rejected", self.rejected);
        }
        steps(sheet, &self.steps);
        destinations(sheet, &self.destinations);
        rejects(sheet, &self.rejects);
        sheet
            .gap()
            .maybe("Parameters", (!parameters.is_empty()).then(|| parameters.join("; ")))
            .maybe("Files of", self.ingestion);
    }
}

/// How far its present stage has come.
fn stage_progress(run: &FlowDetail) -> (i64, i64) {
    match run.stage {
        FlowStage::Deliver => {
            run.destinations.iter().fold((0, 0), |(done, all), to| (done + to.delivered, all + to.rows))
        }
        _ => (run.read, run.size()),
    }
}

pub fn steps(sheet: &mut DetailSheet, steps: &[StepTally]) {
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

pub fn destinations(sheet: &mut DetailSheet, all: &[DestinationTally]) {
    let row = |to: &DestinationTally| {
        vec![
            column("Destination").text(&to.to).clips_to(14),
            column("Rows").count(to.rows),
            column("Delivered").count(to.delivered),
        ]
    };
    if !all.is_empty() {
        sheet.gap().table(all.iter().map(row));
    }
}

pub fn rejects(sheet: &mut DetailSheet, rejects: &[Reject]) {
    if sheet.is_printed {
        let row = |reject: &Reject| {
            vec![
                column("File").text(&reject.file),
                column("Line").text(reject.line),
                column("Reason").text(&reject.reason),
            ]
        };
        sheet.gap().table(rejects.iter().map(row));
        return;
    }
    if !rejects.is_empty() {
        sheet.heading("Rejected rows");
    }
    for reject in rejects {
        sheet.remark(Tone::Bad, Some(reject));
    }
}
