//! An ingestion case.

use super::*;

impl CaseLook for IngestDetail {
    fn size(&self) -> i64 {
        ingest_progress(self).1
    }

    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell> {
        let has_ended = matches!(case.status, CaseStatus::Failed | CaseStatus::Cancelled);
        vec![
            id(case),
            column("Source").text(&case.name).clips_to(18),
            column("Process type").maybe(self.process_type.as_ref()).spare(5),
            state(case),
            column("Stage").text(self.stage),
            if has_ended { column("Progress") } else { gauge(ingest_progress(self), case.status) }.spare(1),
            column("Rows").count(ingest_progress(self).0).spare(3),
            column("Rejected").trouble(self.stages.iter().map(|run| run.rejected).sum()).spare(1),
            started(case, clock),
            column("Awaits").text(self.awaited.join(", ")).clips_to(12).spare(4),
            error(case),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, clock: ScreenClock) {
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
                column(if self.process_type.is_some() { "Inserted" } else { "Queued" }).count(run.inserted),
                column("Updated").count(run.updated),
                column("Deleted").count(run.deleted),
            ]
        };
        let (read, expected) = ingest_progress(self);
        sheet
            .progress(read, expected, case.status.into())
            .remark(Tone::Bad, case.error.as_ref())
            .remark(Tone::Warning, (!self.warnings.is_empty()).then(|| self.warnings.join("; ")))
            .maybe("Rows", self.rows.map(account))
            .maybe("Records", self.records.as_ref().map(fates))
            .maybe("Files are in", self.files_in.as_ref())
            .remark(Tone::Idle, (!self.awaited.is_empty()).then(|| format!("Waiting for {}", listed(&self.awaited))))
            .table(self.stages.iter().map(stage));
        flow::steps(sheet, &self.steps);
        flow::destinations(sheet, &self.destinations);
        flow::rejects(sheet, &self.rejects);
        sheet
            .gap()
            .field("Listener", &self.listener)
            .maybe("Process type", self.process_type.as_ref())
            .maybe("Flow run", self.flow_run);
    }
}

/// The rows that the latest stage to read any has read, and the manifest's total.
fn ingest_progress(ingest: &IngestDetail) -> (i64, i64) {
    let read = ingest.stages.iter().rev().map(|run| run.read).find(|read| *read > 0).unwrap_or(0);
    (read, ingest.expected.unwrap_or(read))
}

/// `1,000 read: 980 taken, 12 left out, 8 rejected`.
fn account(RowAccount { read, taken, left_out, rejected, mended, undelivered }: RowAccount) -> String {
    let parts = [
        (taken, "taken"),
        (left_out, "left out"),
        (rejected, "rejected"),
        (mended, "mended"),
        (undelivered, "not delivered"),
    ];
    let parts =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!("{} {fate}", thousands(*count)));
    format!("{} read: {}", thousands(read), Vec::from_iter(parts).join(", "))
}

fn fates(fates: &Fates) -> String {
    let &Fates { waiting, completed, skipped, failed, set_aside, dismissed, pruned, of_the_first } = fates;
    let counts = [
        (failed, "failed"),
        (waiting, "waiting"),
        (completed, "completed"),
        (skipped, "skipped"),
        (set_aside, "set aside"),
        (dismissed, "dismissed"),
        (pruned, "pruned or erased"),
    ];
    let counts =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!("{} {fate}", thousands(*count)));
    Vec::from_iter(counts.chain(of_the_first.map(|first| format!("of the first {}", thousands(first))))).join(", ")
}
