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

    fn scopes(&self, _: ScreenClock, session: &Session) -> Vec<(String, Listing)> {
        let mut scopes = Vec::new();
        for (basket, columns) in &session.baskets {
            let all = WorkFilter { basket: Some(basket.clone()), ..WorkFilter::default() };
            scopes.push((basket.clone(), all.clone().into()));
            for (column, (reverse, first)) in
                columns.iter().flat_map(|column| [(column, (true, "greatest")), (column, (false, "least"))])
            {
                let sorted = WorkFilter { sort: Some(column.clone()), reverse, ..all.clone() };
                scopes.push((format!("{basket}, by {column}, {first} first"), sorted.into()));
            }
        }
        scopes
    }

    fn stream<'a>(
        &'a self,
        service: &'a Service,
        limit: usize,
        sink: &'a mut ItemSink<'_>,
    ) -> Option<Fetching<'a, ()>> {
        // A few are fetched through the indexes, without ranking all.
        (limit > PAGE).then(|| Box::pin(stream_work(service, WorkFilter::default(), limit, sink)) as Fetching<'a, ()>)
    }
}

impl Query for WorkFilter {
    fn info(&self) -> QueryInfo {
        WorkList.info()
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let mut subjects = service.work_subjects(self, PAGE).await?;
            subjects.truncate(paging.limit);
            items(service.work_in_order(&subjects).await?, Item::Work)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        Box::pin(
            async move { Ok(service.work_subjects(&Self { sort: None, ..self.clone() }, PAGE).await?.len() as i64) },
        )
    }

    fn stream<'a>(
        &'a self,
        service: &'a Service,
        limit: usize,
        sink: &'a mut ItemSink<'_>,
    ) -> Option<Fetching<'a, ()>> {
        Some(Box::pin(stream_work(service, self.clone(), limit, sink)))
    }
}

async fn stream_work(service: &Service, filter: WorkFilter, limit: usize, sink: &mut ItemSink<'_>) -> Result<()> {
    let mut subjects = service.work_subjects(&filter, PAGE).await?;
    subjects.truncate(limit);
    for page in subjects.chunks(PAGE) {
        sink(&items(service.work_in_order(page).await?, Item::Work)?)?;
    }
    Ok(())
}

impl RowKind for WorkItem {
    fn name(&self) -> String {
        self.subject.id()
    }

    fn subject(&self) -> Option<Subject> {
        Some(self.subject)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let due = match (self.subject, self.due) {
            (Subject::Dispute(_), _) | (_, None) => due(self.due, clock),
            (_, Some(time)) if time <= clock.now => {
                due(self.due, clock).line(toned(Tone::Bad, format_args!("{} late", clock.age(time))))
            }
            (_, Some(time)) => due(self.due, clock).text(span(time.since(clock.now))),
        };
        let day = |time: Time| match self.subject {
            Subject::Dispute(_) => time.utc().date_naive().to_string(),
            _ => clock.exact(time),
        };
        vec![
            due,
            column("Due").maybe(self.due.map(day)).print_only(),
            column("Kind").text(self.subject.kind()).spare(3),
            column("Id").text(self.subject.id()),
            amount(&self.amount, &self.currency).spare(1),
            age("Age", Some(self.since), clock).spare(2),
            column("Owner").maybe(self.owner.as_ref()).clips_to(8),
            column("Why").text(&self.why).clips_to(28).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.text(plain(&self.why));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match self.subject {
            Subject::Dispute(_) => ("story", RowLink::page(StoryOf(self.name()))),
            subject => ("open", RowLink::page(subject)),
        })
    }
}
