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
        self.topic.id()
    }

    fn topic(&self) -> Option<Topic> {
        Some(self.topic)
    }

    fn cells(&self, _: Shape, _: Clock) -> Vec<Cell> {
        vec![
            column("Kind").text(self.topic.kind()),
            column("Id").text(self.topic.id()),
            column("Status").text(&self.status).clips_to(14),
            column("By its").text(&self.matched).spare(1),
            column("What").text(&self.summary).clips_to(24).explains(),
        ]
    }

    fn describe(&self, sheet: &mut Sheet, _: Clock) {
        sheet.text(plain(&self.summary));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match &self.story {
            Some(number) => ("story", RowLink::page(StoryOf(number.clone()))),
            None => ("open", RowLink::page(self.topic)),
        })
    }
}
