//! Schedules and their runs.

use super::{record::records_of, *};

pub const SCHEDULES: ShortList = ShortList {
    noun: "schedules",
    fetch: |service| {
        Box::pin(async move { items(service.schedules(&mut service.db.read().await?).await?, Item::Schedule) })
    },
};

/// One schedule, with its history.
#[derive(Debug, PartialEq)]
pub struct RunsOf(pub ScheduleName);

impl Query for RunsOf {
    fn info(&self) -> QueryInfo {
        QueryInfo::new("runs")
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { Ok(vec![Item::Schedule(service.schedule(&self.0).await?)]) })
    }
}

impl RowKind for Schedule {
    fn name(&self) -> String {
        self.name.to_string()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let last = self.last_run.as_ref();
        vec![
            column("Schedule").text(&self.name).clips_to(32),
            column("Status").line(status(self.status)),
            column("Timing").text(&self.timing).clips_to(18).spare(2),
            time("Last", last.map(|run| run.fired_at), clock),
            column("Result").line(last.map(outcome).unwrap_or_default()).clips_to(11).spare(1),
            column("Missed").maybe(last.map(|run| run.missed)).print_only(),
            took("Took", last.and_then(|run| Some(run.ended_at?.since(run.fired_at)))).spare(4),
            time("Next", self.next_run, clock),
            column("Error").maybe(last.and_then(|run| run.error.as_ref())).clips_to(16).spare(3),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let later: Vec<_> = self.next_runs.iter().skip(1).map(|at| clock.exact(*at)).collect();
        let missed = self.runs.iter().flatten().find(|run| !run.missed_slots.is_empty());
        let missed = missed.map(|run| Vec::from_iter(run.missed_slots.iter().map(|at| clock.exact(*at))));
        let row = |run: &Run| {
            let missed = (run.missed > 0).then(|| toned(Tone::Warning, counted(run.missed, "slot")));
            vec![
                column("Fired").text(clock.exact(run.fired_at)),
                time("Slot", run.slot, clock).spare(3),
                column("Case").maybe(run.case),
                column("Record")
                    .maybe(run.record.map(|id| format!("record {id}")))
                    .printed(listed(run.record.as_slice()))
                    .spare(4),
                column("Result").line(outcome(run)).clips_to(13),
                took("Took", run.ended_at.map(|end| end.since(run.fired_at))),
                column("Missed").line(missed.unwrap_or_default()),
                column("Asked by").maybe(run.requested_by.as_ref()).spare(2),
                column("Error").maybe(run.error.as_ref()).clips_to(16).spare(1),
            ]
        };
        sheet
            .remark(Tone::Stopped, stopped(self.stopped.as_ref(), clock))
            .remark(Tone::Bad, self.last_run.as_ref().and_then(|run| run.error.as_ref()))
            .remark(Tone::Warning, self.warning.as_ref())
            .field("Timing", &self.timing)
            .maybe("In words", Some(&self.in_words).filter(|words| **words != self.timing))
            .maybe("Next run", self.next_run.map(|at| clock.full(at)))
            .maybe("Last missed", missed.map(|slots| listed(&slots)))
            .list("Then", &later)
            .gap()
            .table(self.runs.iter().flatten().map(row));
    }

    fn part(&self) -> Option<PartName> {
        Some(PartKind::Schedule.named(&self.name))
    }

    fn more(&self) -> Option<Listing> {
        Some(RunsOf(self.name.clone()).into())
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match self.last_run.as_ref()?.case {
            // These cases are named after their schedule.
            Some(case) if self.name.is_batchqs_own() => {
                let title = format!("{} cases", case.kind.facts().title);
                let of_kind = CaseFilter { kind: Some(case.kind), ..CaseFilter::default() };
                let list = ListLink::new(title, of_kind, "No cases. Each run of the schedule opens one.");
                ("cases", RowLink::Lists(vec![ListLink { filter: self.name(), ..list }]))
            }
            Some(case) => ("last case", RowLink::page(Subject::Case(case))),
            None => {
                let queue = Some(QueueName::of_schedule(&self.name));
                records_of(self, RecordFilter { queue, ..RecordFilter::default() })
            }
        })
    }
}

/// A run's status is that of a case or of a record.
fn outcome(run: &Run) -> Line {
    let Some(text) = &run.status else { return Line::default() };
    text.parse()
        .map(brief_status)
        .or_else(|_| text.parse::<Status>().map(status))
        .unwrap_or_else(|_| plain(text).into())
}
