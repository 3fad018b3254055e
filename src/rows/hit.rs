//! What a search finds.

use super::*;

/// Whatever has this text in something that a caller could read out.
#[derive(Debug, PartialEq)]
pub struct SearchFor(pub String);

impl Query for SearchFor {
    fn info(&self) -> QueryInfo {
        QueryInfo { is_heavy: true, is_a_way_in: true, ..QueryInfo::new("matches") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { items(service.search(&self.0, &service.story(&self.0).await?).await?, Item::Hit) })
    }
}

impl RowKind for Hit {
    fn name(&self) -> String {
        self.subject.id()
    }

    fn subject(&self) -> Option<Subject> {
        Some(self.subject)
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Kind").text(self.subject.kind()),
            column("Id").text(self.subject.id()),
            column("Status").text(&self.status).clips_to(14),
            column("By its").text(&self.matched).spare(1),
            column("What").text(&self.summary).clips_to(24).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.text(plain(&self.summary));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match &self.story {
            Some(number) => ("story", RowLink::page(StoryOf(number.clone()))),
            None => ("open", RowLink::page(self.subject)),
        })
    }
}
