//! Cases. Each kind of case has its own columns and details, in a file here.

mod flow;
mod ingestion;
mod job;
mod read;
mod users;

use strum::IntoEnumIterator;

pub use self::{job::tracker_card, read::LatestReads};
use super::{record::records_of, *};
use crate::{
    engine::cases,
    widgets::charts::{bar, share},
};

/// How many of a case's fields every kind has. They come first.
const COMMON_FIELDS: usize = 9;

impl Query for CaseFilter {
    fn info(&self) -> QueryInfo {
        let shape = match (&self.name, self.kind) {
            (Some(_), None | Some(CaseKind::User)) => ListStyle::OneType,
            (_, Some(_)) => ListStyle::OneKind,
            (None, None) => ListStyle::Full,
        };
        QueryInfo { length: ListLength::Paged, order: Direction::Descending, shape, ..QueryInfo::new("cases") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let paging = paging.keyed(|id| if let RowId::Subject(Subject::Case(id)) = id { Some(id) } else { None });
            items(service.cases(self, paging).await?, Item::Case)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        counted_by(service, cases::count(self))
    }

    fn containing(&self, text: &str) -> Option<Listing> {
        Some(Self { search: Some(text.into()), ..self.clone() }.into())
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        let part = |name: &dyn ToString, filter: Self| (name.to_string(), filter.into());
        let kinds = CaseKind::iter().filter(|_| self.kind.is_none());
        let statuses = CaseStatus::iter().filter(|status| !(self.open && status.is_resolved()));
        std::iter::once(part(&"Not resolved", Self { open: true, ..self.clone() }))
            .chain(kinds.map(|kind| part(&kind.facts().title, Self { kind: Some(kind), ..self.clone() })))
            .chain(statuses.map(|status| part(&status, Self { status: Some(status), ..self.clone() })))
            .collect()
    }

    fn csv_columns(&self, fields: Vec<String>, _: &Service) -> Vec<String> {
        fields.into_iter().take(COMMON_FIELDS).collect()
    }
}

impl RowKind for Case {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn title(&self) -> String {
        look(self).title(self)
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Case(self.id))
    }

    fn cells(&self, shape: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        if shape != ListStyle::Full {
            let mut cells = look(self).columns(self, clock);
            let own = self.users().map(|detail| users::own_columns(detail, shape)).unwrap_or_default();
            let place = cells.len().min(users::OWN_COLUMNS_AT);
            cells.splice(place..place, own);
            return cells;
        }
        vec![
            id(self),
            column("Name").text(&self.name).clips_to(20),
            started(self, clock),
            column("Items").count(look(self).size()).spare(1),
            state(self).clips_to(14),
            column("By").text(&self.created_by).spare(10),
            error(self).spare(0).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        notes(sheet, &self.notes, clock);
        let common = |sheet: &mut DetailSheet| {
            sheet
                .field_line("Status", Some(status(self.status)))
                .field("Opened", format_args!("{} by {}", clock.exact(self.created_at), self.created_by))
                .maybe("Resolved", self.resolved_at.map(|at| clock.exact(at)))
                .maybe("Took", self.resolved_at.map(|at| fine_span(at.since(self.created_at))));
        };
        // On the screen the list has the status, and a small pane shows only the first lines.
        if sheet.is_printed {
            common(sheet);
            look(self).describe(sheet, self, clock);
        } else {
            look(self).describe(sheet, self, clock);
            common(sheet);
        }
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match look(self).has_records() {
            true => records_of(self, RecordFilter { case: Some(self.id), ..RecordFilter::default() }),
            false => ("open", RowLink::Page(self.more()?)),
        })
    }

    fn further_links(&self) -> Vec<(String, RowLink)> {
        let (rejected, has_records) = match &self.detail {
            CaseDetail::Ingest(file) => (file.stages.iter().any(|run| run.rejected > 0), file.records.is_some()),
            CaseDetail::Flow(run) => (run.rejected > 0, run.destinations.iter().any(|to| to.is_a_queue())),
            CaseDetail::User(_) => (false, true),
            CaseDetail::Visa(_) | CaseDetail::Job(_) => (false, false),
        };
        let (_, records) = records_of(self, RecordFilter { case: Some(self.queuer()), ..RecordFilter::default() });
        let links = [
            has_records.then_some(("Its records", records)),
            rejected.then(|| ("Its rejected rows", rejected_rows(self.id))),
        ];
        links.into_iter().flatten().map(|(name, link)| (name.into(), link)).collect()
    }

    fn part(&self) -> Option<PartName> {
        Some(Case::part(self))
    }

    fn is_quiet(&self, clock: ScreenClock) -> bool {
        self.status == CaseStatus::Completed && (look(self).size() == 0 || clock.now.since(self.updated_at) > HOUR)
    }

    fn parts(&self) -> Vec<Item> {
        vec![Item::Case(self.clone())]
    }
}

fn look(case: &Case) -> &dyn CaseLook {
    match &case.detail {
        CaseDetail::Visa(read) => read,
        CaseDetail::Job(job) => &**job,
        CaseDetail::Ingest(ingestion) => &**ingestion,
        CaseDetail::Flow(flow) => &**flow,
        CaseDetail::User(users) => &**users,
    }
}

trait CaseLook {
    /// How many items it has, for a list of every kind.
    fn size(&self) -> i64;

    /// For a list of its own kind.
    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell>;

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, clock: ScreenClock);

    fn title(&self, case: &Case) -> String {
        format!("{} {}", case.id, case.name)
    }

    /// Whether `Enter` leads to its records, and not to its details.
    fn has_records(&self) -> bool {
        false
    }
}

fn id(case: &Case) -> GridCell {
    column("Case").text(case.id)
}

fn started(case: &Case, clock: ScreenClock) -> GridCell {
    time("Started", case.created_at, clock).spare(2)
}

fn state(case: &Case) -> GridCell {
    column("Status").line(brief_status(case.status)).printed(case.status)
}

fn error(case: &Case) -> GridCell {
    column("Error").error(case.error.as_ref()).clips_to(20).spare(9)
}

fn gauge((done, total): (i64, i64), status: CaseStatus) -> GridCell {
    let percent = share(done, total, 100);
    let line = join([bar(done, total, status.into(), 10), plain(format_args!(" {percent:>3}%")).into()]);
    column("Progress").line(line).printed(format_args!("{percent}%"))
}
