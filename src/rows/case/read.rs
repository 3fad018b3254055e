//! A BatchQ case.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// How many of the newest reads the first screen chooses from.
const LATEST: usize = 60;

/// The newest reads, worst first: those that have failed last, those under way, and those that brought something.
#[derive(Debug, PartialEq)]
pub struct LatestReads;

impl Query for LatestReads {
    fn info(&self) -> QueryInfo {
        QueryInfo { shape: ListStyle::OneKind, ..QueryInfo::new("cases") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let reads = CaseFilter { kind: Some(CaseKind::Visa), ..CaseFilter::default() };
            let mut cases = service.cases(&reads, Paging::first(LATEST, Direction::Descending)).await?;
            let mut ended = BTreeSet::new();
            cases.sort_by_cached_key(|case| {
                let is_last = case.status.is_resolved() && ended.insert(case.name.clone());
                let is_empty = case.status == CaseStatus::Completed && look(case).size() == 0;
                (!(is_last && case.status == CaseStatus::Failed), case.status.is_resolved(), is_empty)
            });
            items(cases, Item::Case)
        })
    }
}

impl CaseLook for VisaDetail {
    fn size(&self) -> i64 {
        self.totals.items
    }

    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell> {
        let shown = match case.status {
            CaseStatus::Failed if self.totals.mark_failed > 0 => toned(Tone::Bad, "Mark failed"),
            CaseStatus::Active => toned(Tone::Busy, format_args!("Stage: {}", self.stage)),
            status => brief_status(status),
        };
        vec![
            id(case),
            column("Role").text(self.role).spare(1),
            column("Connection").text(&self.connection).print_only(),
            column("Queue type")
                .text(self.queue_type.rsplit("_BQ_").next().unwrap_or_default())
                .printed(&self.queue_type)
                .clips_to(10),
            started(case, clock),
            column("Items").count(self.totals.items),
            state(case).line(shown),
            column("Queued").count(self.totals.queued).spare(3),
            error(case),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, _: ScreenClock) {
        let pages = self.pages.as_deref().unwrap_or_default();
        let name = |page: &Page| match page.pass {
            ..=1 => page.page.to_string(),
            pass => format!("{} (pass {pass})", page.page),
        };
        let rows = pages.iter().map(|page| page_row(name(page), &page.counts, &page.sids));
        let total = (pages.len() != 1).then(|| page_row("All".into(), &self.totals, &[]));
        // The totals lead, because a small pane shows only the first few of up to 999 pages.
        if self.totals.items > 0 {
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
            .field("Connection", format_args!("{} ({})", self.connection, self.role))
            .field("Queue type", &self.queue_type)
            .field("Stage", self.stage);
    }

    fn title(&self, case: &Case) -> String {
        format!("{} execution details", case.id)
    }

    fn has_records(&self) -> bool {
        true
    }
}

fn page_row(name: String, counts: &PageCounts, sids: &[Sid]) -> Vec<GridCell> {
    let marked = column("Marked").count(counts.marked);
    let sids = sids.iter().min().zip(sids.iter().max()).map(|(min, max)| format!("{min}–{max}"));
    vec![
        column("Page").text(name).right(),
        column("Items").count(counts.items),
        column("Saved").count(counts.saved),
        column("Dup").count(counts.duplicates).spare(1),
        column("Ign").count(counts.ignored).spare(2),
        if counts.mark_failed > 0 { marked.line(toned(Tone::Bad, thousands(counts.marked))) } else { marked },
        column("Mark failed").count(counts.mark_failed).print_only(),
        column("Queued").count(counts.queued),
        column("SIDs").maybe(sids).spare(3),
    ]
}
