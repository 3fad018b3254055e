//! The rows that a case has rejected.

use super::*;
use crate::flows::rejects;

/// The first thousand.
#[derive(Debug, PartialEq)]
pub struct RejectsOf(pub CaseId);

pub fn rejected_rows(case: CaseId) -> RowLink {
    RowLink::list(format!("Rejected rows of {case}"), RejectsOf(case), "It has rejected none.")
}

impl Query for RejectsOf {
    fn info(&self) -> QueryInfo {
        QueryInfo { is_heavy: true, ..QueryInfo::new("rejected rows") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let holder = service.case(self.0).await?.queuer();
            let mut rows = rejects::whole(&mut service.db.read().await?, holder, None).await?;
            for row in &mut rows {
                row.case = self.0;
                row.fields.iter_mut().for_each(mask_json);
            }
            items(rows, Item::Reject)
        })
    }
}

impl RowKind for RejectedRow {
    fn name(&self) -> String {
        format!("{} line {}", self.reject.file, self.reject.line)
    }

    fn subject(&self) -> Option<Subject> {
        Some(self.mended_as.map_or(Subject::Case(self.case), Subject::Record))
    }

    fn id(&self) -> RowId {
        RowId::Name(self.name())
    }

    fn more(&self) -> Option<Listing> {
        None
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        let mended = self.mended_as.map(|record| toned(Tone::Good, format_args!("record {record}")));
        vec![
            column("File").text(&self.reject.file).clips_to(12).spare(1),
            column("Line").count(self.reject.line),
            column("Mended as").line(mended.unwrap_or_default()),
            column("Reason").text(&self.reject.reason).clips_to(24).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet
            .remark(Tone::Good, self.mended_as.map(|record| format!("Mended, and queued as record {record}")))
            .remark(Tone::Bad, Some(&self.reject.reason))
            .field("Rejected by", self.case)
            .maybe("Exported", self.exported_at.map(|at| clock.full(at)));
        if let Some(fields) = &self.fields {
            json(sheet, "Row", fields, format_args!("case rejected {} --json", self.case));
        }
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(("record", RowLink::page(Subject::Record(self.mended_as?))))
    }
}
