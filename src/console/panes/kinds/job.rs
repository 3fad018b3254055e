//! A Batch Job case.

use super::{Look, Usual};
use crate::console::panes::{
    cells::{brief_status, gauge, time},
    item::Item,
};
use crate::console::theme;
use crate::console::theme::Tone;
use crate::console::widgets::grid::{Cell, column};
use crate::console::widgets::{
    charts::progress,
    text::{Line, apart, join, muted, plain, spaces, strong, styled},
};
use crate::console::widgets::{clock::Clock, sheet::Sheet};
use crate::model::*;

impl Look for JobDetail {
    fn size(&self) -> i64 {
        job_progress(self).1
    }

    fn columns(&self, case: &Case, clock: Clock) -> Vec<Cell> {
        let Usual { id, started, status, .. } = Usual::of(case, clock);
        vec![
            id,
            column("Job").text(&case.name).clips_to(14),
            status,
            gauge(job_progress(self), case.status).spare(1),
            column("Queued").count(self.tracker.queued).spare(4),
            column("Completed").count(self.tracker.completed).spare(3),
            column("Skipped").count(self.tracker.skipped).spare(6),
            column("Failed").trouble(self.tracker.failed),
            column("Investigate").count(self.tracker.investigate).spare(5),
            time("Ends", self.forecast, clock).spare(7),
            started.spare(8),
        ]
    }

    fn describe(&self, sheet: &mut Sheet, case: &Case, clock: Clock) {
        job(sheet, case, self, clock);
    }
}

/// The rows that are no longer Queued, and all that the job will have.
fn job_progress(job: &JobDetail) -> (i64, i64) {
    (job.tracker.done(), job.tracker.done() + job.tracker.queued + job.remaining)
}

/// `Queued 100  Completed 133,800 …`, on as many lines as that takes. Where only the first may be seen, `brief` puts
/// trouble first and leaves out the zeros.
fn tracker_counts(tracker: &Tracker, width: usize, brief: bool) -> Vec<Line> {
    let always = [
        (Status::Queued, tracker.queued),
        (Status::Completed, tracker.completed),
        (Status::Skipped, tracker.skipped),
        (Status::Failed, tracker.failed),
        (Status::Investigate, tracker.investigate),
    ];
    let rare =
        [(Status::Held, tracker.held), (Status::Dismissed, tracker.dismissed), (Status::Cancelled, tracker.cancelled)];
    let mut lines: Vec<Line> = Vec::new();
    let mut counts: Vec<_> = always.into_iter().chain(rare.into_iter().filter(|(_, count)| *count > 0)).collect();
    if brief {
        counts.retain(|(_, count)| *count > 0);
        counts.sort_by_key(|(status, _)| !matches!(status, Status::Failed | Status::Investigate));
    }
    for (status, count) in counts {
        let style = if count > 0 { Tone::from(status).words() } else { theme::MUTED };
        let part = [muted(format_args!("{status} ")), styled(thousands(count), style)];
        match lines.last_mut() {
            Some(line) if line.width() + 2 + part[0].width() + part[1].width() <= width => {
                line.extend([spaces(2)].into_iter().chain(part));
            }
            _ => lines.push(part.to_vec().into()),
        }
    }
    lines
}

fn tracker(case: &Case, job: &JobDetail, width: usize, brief: bool) -> Vec<Line> {
    let (done, total) = job_progress(job);
    if total == 0 {
        return vec![muted("No keys have been selected.").into()];
    }
    [vec![progress(done, total, case.status.into(), width)], tracker_counts(&job.tracker, width, brief)].concat()
}

/// A Batch Job case in a few lines.
pub fn tracker_card(item: &Item, width: usize, clock: Clock) -> Vec<Line> {
    let Item::Case(case @ Case { detail: CaseDetail::Job(job), .. }) = item else { return Vec::new() };
    let name = Line::from(vec![strong(case.id), plain(format_args!(" {}", case.name))]);
    let state = brief_status(case.status);
    let ends = job.forecast.map(|at| Line::from(muted(format_args!("ends about {}  ", clock.brief(at)))));
    let ends = ends.filter(|ends| name.width() + ends.width() + state.width() < width).unwrap_or_default();
    [vec![apart(name, join([ends, state]), width)], tracker(case, job, width, width < 50)].concat()
}

fn job(sheet: &mut Sheet, case: &Case, job: &JobDetail, clock: Clock) {
    let (parameters, width) = (&job.parameters, sheet.width);
    let auto_complete = match parameters.auto_complete {
        None => "never".into(),
        Some(AutoComplete::WhenDone) => "when done".into(),
        Some(AutoComplete::At(at)) => clock.full(at),
    };
    sheet
        .lines(tracker(case, job, width, false))
        .remark(Tone::Bad, case.error.as_ref())
        .remark(Tone::Warning, job.note.as_ref())
        .gap()
        .maybe("Ends about", job.forecast.map(|at| clock.full(at)))
        .field("Records", format_args!("{} Queued at once", thousands(parameters.records.into())))
        .field("Processing", if parameters.immediate { "immediate" } else { "through the jobs queue" })
        .maybe("Parameters", (!parameters.set.is_empty()).then(|| parameters.written()))
        .maybe("Source", parameters.source.as_ref())
        .maybe("Access group", parameters.access_group.as_ref())
        .maybe("Off hours", parameters.off_hours)
        .maybe("Rate limit", parameters.rate.map(|rate| format!("{rate} a second")))
        .maybe("Stops at", parameters.max_failures.map(|most| counted(most.into(), "failure")))
        .field("Auto-complete", auto_complete)
        .field("Keeps rows", counted(parameters.keep_days.into(), "day"));
}
