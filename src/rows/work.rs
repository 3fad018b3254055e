//! What waits for a person.

use super::{export::PAGE, *};

/// The most urgent first.
#[derive(Debug, PartialEq)]
pub struct WorkList;

impl Query for WorkList {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Capped, is_heavy: true, ..QueryInfo::new("work") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { items(service.work(paging.limit).await?, Item::Work) })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        Box::pin(service.work_count())
    }

    fn stream<'a>(&'a self, service: &'a Service, limit: usize, sink: &'a mut RowSink<'_>) -> Option<Fetching<'a, ()>> {
        // A few are fetched through the indexes, without ranking all.
        if limit <= PAGE {
            return None;
        }
        Some(Box::pin(async move {
            let mut topics = service.work_topics(PAGE).await?;
            topics.truncate(limit);
            for page in topics.chunks(PAGE) {
                let work = service.work_on(&mut service.db.read().await?, page).await?;
                sink(&items(work, Item::Work)?)?;
            }
            Ok(())
        }))
    }
}

impl RowKind for WorkItem {
    fn name(&self) -> String {
        self.topic.id()
    }

    fn topic(&self) -> Option<Topic> {
        Some(self.topic)
    }

    fn cells(&self, _: Shape, clock: Clock) -> Vec<Cell> {
        let due = match (self.topic, self.due) {
            (Topic::Dispute(_), _) | (_, None) => due(self.due, clock),
            (_, Some(time)) if time <= clock.now => {
                due(self.due, clock).line(toned(Tone::Bad, format_args!("{} late", clock.age(time))))
            }
            (_, Some(time)) => due(self.due, clock).text(span(time.since(clock.now))),
        };
        vec![
            due,
            column("Kind").text(self.topic.kind()).spare(3),
            column("Id").text(self.topic.id()),
            amount(&self.amount, &self.currency).spare(1),
            age("Age", Some(self.since), clock).spare(2),
            column("Owner").maybe(self.owner.as_ref()).clips_to(8),
            column("Why").text(&self.why).clips_to(28).explains(),
        ]
    }

    fn describe(&self, sheet: &mut Sheet, _: Clock) {
        sheet.text(plain(&self.why));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match self.topic {
            Topic::Dispute(_) => ("story", RowLink::page(StoryOf(self.name()))),
            topic => ("open", RowLink::page(topic)),
        })
    }
}
