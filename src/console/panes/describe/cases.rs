//! The details of the three kinds of case.

use std::collections::BTreeMap;

use crate::console::panes::columns::{brief_status, ingest_progress, job_progress, listed};
use crate::console::panes::item::Item;
use crate::console::theme::{self, Tone};
use crate::console::widgets::charts::progress;
use crate::console::widgets::grid::{Cell, column};
use crate::console::widgets::text::{Line, apart, join, muted, plain, remark, spaces, status, strong, styled, toned};
use crate::console::widgets::{clock::Clock, sheet::Sheet};
use crate::model::*;

pub fn case(sheet: &mut Sheet, case: &Case, clock: Clock) {
    match &case.detail {
        CaseDetail::Visa(visa) => read(sheet, case, visa),
        CaseDetail::Job(detail) => job(sheet, case, detail, clock),
        CaseDetail::Ingest(ingest) => ingestion(sheet, case, ingest, clock),
    }
    sheet
        .field_line("Status", Some(status(case.status)))
        .field("Opened", format_args!("{} by {}", clock.exact(case.created_at), case.created_by))
        .maybe("Resolved", case.resolved_at.map(|at| clock.exact(at)));
}

fn page_row(name: String, counts: &PageCounts, sids: &[Sid]) -> Vec<Cell> {
    let marked = column("Marked").count(counts.marked);
    let sids = sids.iter().min().zip(sids.iter().max()).map(|(least, most)| format!("{least}–{most}"));
    vec![
        column("Page").text(name).right(),
        column("Items").count(counts.items),
        column("Saved").count(counts.saved),
        column("Dup").count(counts.duplicates).spare(1),
        column("Ign").count(counts.ignored).spare(2),
        if counts.mark_failed > 0 { marked.line(toned(Tone::Bad, thousands(counts.marked))) } else { marked },
        column("Queued").count(counts.queued),
        column("SIDs").maybe(sids).spare(3),
    ]
}

fn read(sheet: &mut Sheet, case: &Case, visa: &VisaDetail) {
    let pages = visa.pages.as_deref().unwrap_or_default();
    let name = |page: &Page| match page.pass {
        ..=1 => page.page.to_string(),
        pass => format!("{} (pass {pass})", page.page),
    };
    let rows = pages.iter().map(|page| page_row(name(page), &page.counts, &page.sids));
    let total = (pages.len() != 1).then(|| page_row("All".into(), &visa.totals, &[]));
    // The totals lead, because a small pane shows only the first few of up to 999 pages.
    if visa.totals.items > 0 {
        sheet.table(total.into_iter().chain(rows));
    } else if case.status == CaseStatus::Completed {
        sheet.text(muted("The queue was empty."));
    }
    sheet.remark(Tone::Bad, case.error.as_ref()).gap();

    let mut ignored = BTreeMap::<&str, i64>::new();
    for (reason, count) in pages.iter().flat_map(|page| &page.ignored_reasons) {
        *ignored.entry(reason).or_default() += count;
    }
    for (reason, count) in ignored {
        sheet.field("Ignored", format_args!("{}: {reason}", thousands(count)));
    }
    sheet
        .field("Connection", format_args!("{} ({})", visa.connection, visa.role))
        .field("Queue type", &visa.queue_type)
        .field("Stage", visa.stage);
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
        .maybe("Source", parameters.source.as_ref())
        .maybe("Access group", parameters.access_group.as_ref())
        .maybe("Off hours", parameters.off_hours)
        .maybe("Rate limit", parameters.rate.map(|rate| format!("{rate} a second")))
        .maybe("Stops at", parameters.max_failures.map(|most| counted(most.into(), "failure")))
        .field("Auto-complete", auto_complete)
        .field("Keeps rows", counted(parameters.keep_days.into(), "day"));
}

fn ingestion(sheet: &mut Sheet, case: &Case, ingest: &IngestDetail, clock: Clock) {
    let stage = |run: &StageRun| {
        let took = run.ended_at.unwrap_or(clock.now).since(run.started_at);
        let took = if took.as_secs() < 10 { format!("{:.1}s", took.as_secs_f64()) } else { span(took) };
        let running = run.ended_at.is_none() && !case.status.is_resolved();
        vec![
            column("Stage").line(if running { toned(Tone::Busy, run.stage) } else { plain(run.stage).into() }),
            column("Started").text(clock.exact(run.started_at)).spare(2),
            column("Took").maybe((running || run.ended_at.is_some()).then_some(took)).right().spare(1),
            column("Read").count(run.read),
            column("Rejected").trouble(run.rejected),
            column("Inserted").count(run.inserted),
            column("Updated").count(run.updated),
            column("Deleted").count(run.deleted),
        ]
    };
    let ((read, expected), width) = (ingest_progress(ingest), sheet.width);
    sheet
        .lines((expected > 0).then(|| progress(read, expected, case.status.into(), width)))
        .remark(Tone::Bad, case.error.as_ref())
        .maybe("Files are in", ingest.files_in.as_ref())
        .remark(Tone::Idle, (!ingest.awaited.is_empty()).then(|| format!("Waiting for {}", listed(&ingest.awaited))))
        .table(ingest.stages.iter().map(stage));
    if !ingest.rejects.is_empty() {
        sheet.heading("Rejected rows");
    }
    for reject in &ingest.rejects {
        sheet.lines(remark(Tone::Bad, format_args!("{}, line {}: {}", reject.file, reject.line, reject.reason), width));
    }
    sheet.gap().field("Listener", &ingest.listener).maybe("Process type", ingest.process_type.as_ref());
}
