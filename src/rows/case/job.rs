//! A Batch Job case.

use super::*;
use crate::widgets::{charts::progress, theme};

const NO_KEYS: &str = "No keys have been selected.";

impl CaseLook for JobDetail {
    fn size(&self) -> i64 {
        job_progress(self).1
    }

    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            id(case),
            column("Job").text(&case.name).clips_to(14),
            state(case).line(status(case.status)),
            gauge(job_progress(self), case.status).spare(1),
            column("Queued").count(self.tracker.queued).spare(4),
            column("Completed").count(self.tracker.completed).spare(3),
            column("Skipped").count(self.tracker.skipped).spare(6),
            column("Failed").trouble(self.tracker.failed),
            column("Investigate").count(self.tracker.investigate).spare(5),
            time("Ends", self.forecast, clock).spare(7),
            started(case, clock).spare(8),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, clock: ScreenClock) {
        let parameters = &self.parameters;
        let auto_complete = match parameters.auto_complete {
            None => "never".into(),
            Some(AutoComplete::WhenDone) => "when done".into(),
            Some(AutoComplete::At(at)) => clock.full(at),
        };
        let is_tuned = self.tuning.as_ref().is_some_and(|tuning| tuning.rate.is_some());
        let unless_tuned = if is_tuned { ", after the tuning" } else { "" };
        let (done, total) = job_progress(self);
        if total == 0 {
            sheet.text(muted(NO_KEYS));
        } else {
            let counts = tracker_counts(&self.tracker, sheet.width, false);
            sheet.progress(done, total, case.status.into()).lines(counts);
        }
        sheet
            .remark(Tone::Bad, case.error.as_ref())
            .remark(Tone::Warning, self.note.as_ref())
            .remark(
                Tone::Warning,
                self.halt
                    .as_ref()
                    .filter(|_| case.status == CaseStatus::Active && self.left > 0)
                    .map(|halt| format!("It stands still: {halt}")),
            )
            .remark(Tone::Busy, tuned(self.tuning.as_ref(), clock))
            .gap()
            .maybe("To be queued", (self.remaining > 0).then(|| thousands(self.remaining)))
            .maybe("Ends about", self.forecast.map(|at| clock.full(at)))
            .field("Records", format_args!("{} Queued at once", thousands(parameters.records.into())))
            .field("Processing", if parameters.immediate { "immediate" } else { "through the jobs queue" })
            .maybe("Parameters", (!parameters.set.is_empty()).then(|| parameters.written()))
            .maybe("Source", parameters.source.as_ref())
            .maybe("Access group", parameters.access_group.as_ref())
            .maybe("Off hours", parameters.off_hours)
            .maybe("Rate limit", parameters.rate.map(|rate| format!("{rate} a second{unless_tuned}")))
            .maybe("Stops at", parameters.max_failures.map(|max| counted(max.into(), "failure")))
            .field("Auto-complete", auto_complete)
            .field("Keeps rows", counted(parameters.keep_days.into(), "day"));
    }

    fn has_records(&self) -> bool {
        true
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

/// A Batch Job case in a few lines.
pub fn tracker_card(item: &Item, width: usize, clock: ScreenClock) -> Vec<Line> {
    let Item::Case(case @ Case { detail: CaseDetail::Job(job), .. }) = item else { return Vec::new() };
    let name = Line::from(vec![strong(case.id), plain(format_args!(" {}", case.name))]);
    let state = brief_status(case.status);
    let ends = job.forecast.map(|at| Line::from(muted(format_args!("ends about {}  ", clock.brief(at)))));
    let ends = ends.filter(|ends| name.width() + ends.width() + state.width() < width).unwrap_or_default();
    let heading = apart(name, join([ends, state]), width);
    let (done, total) = job_progress(job);
    if total == 0 {
        return vec![heading, muted(NO_KEYS).into()];
    }
    [vec![heading, progress(done, total, case.status.into(), width)], tracker_counts(&job.tracker, width, width < 50)]
        .concat()
}
