//! Where a record, a case or a dispute came from, and what followed.

use super::{record::records, tree, *};
use crate::widgets::theme;

#[derive(Debug, PartialEq)]
pub struct TraceOf(pub Subject);

pub fn trace_of(subject: Subject) -> RowLink {
    RowLink::list(format!("Trace of {}", subject.in_words()), TraceOf(subject), "")
}

impl Query for TraceOf {
    fn info(&self) -> QueryInfo {
        QueryInfo {
            shape: ListStyle::Drawing,
            is_heavy: true,
            start: Some(RowId::Subject(self.0)),
            ..QueryInfo::new("trace")
        }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let nodes = service.trace(self.0).await?;
            items(tree::draw(nodes.into_iter().map(|node| (node.depth, node, None)).collect()), Item::Trace)
        })
    }
}

impl RowKind for Branch<TraceNode> {
    fn name(&self) -> String {
        self.row.id.clone()
    }

    fn title(&self) -> String {
        if self.row.kind == TraceKind::More { self.name() } else { format!("{} {}", self.row.kind, self.row.id) }
    }

    fn id(&self) -> RowId {
        // A dispute stands under each of its records.
        match self.row.subject.filter(|_| self.row.is_traced && self.row.kind != TraceKind::Dispute) {
            Some(subject) => RowId::Subject(subject),
            None => RowId::Number(self.place),
        }
    }

    fn subject(&self) -> Option<Subject> {
        self.row.subject.filter(|_| self.row.kind != TraceKind::More)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let node = &self.row;
        let title = styled(self.title(), if node.is_traced { theme::KEY } else { theme::PLAIN });
        let is_more = node.kind == TraceKind::More;
        let [at, now] = [node.at, clock.now].map(|time| time.local(clock.zone));
        let is_brief = at.date_naive() == now.date_naive() && !clock.is_printed;
        let at = if is_brief { at.format("%H:%M:%S").to_string() } else { clock.exact(node.at) };
        vec![
            column("Trace").line(vec![muted(&self.lines), title]).clips_to(34),
            column("In").text(&node.name).clips_to(12).spare(3),
            column("Status").line(outcome(node)).clips_to(13),
            column("At").maybe((!is_more).then_some(at)).spare(2),
            took("Took", node.ended_at.map(|end| end.since(node.at))).spare(4),
            column("Details").text(&node.detail).clips_to(16).spare(1),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let node = &self.row;
        sheet
            .field_line("Status", Some(outcome(node)))
            .maybe("In", Some(&node.name).filter(|name| !name.is_empty()))
            .field("At", clock.full(node.at))
            .text(plain(&node.detail));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(match (self.row.kind, self.row.subject?) {
            (TraceKind::More, Subject::Case(case)) => {
                let all = RecordFilter { case: Some(case), ..RecordFilter::default() };
                ("records", RowLink::Lists(vec![records(format!("Records of {case}"), all)]))
            }
            (_, subject) => ("open", RowLink::page(subject)),
        })
    }

    fn part(&self) -> Option<PartName> {
        match (self.row.kind, self.row.name.strip_prefix("listener ")) {
            (_, Some(listener)) => Some(PartKind::Listener.named(listener)),
            (TraceKind::Listener, _) => Some(PartKind::Listener.named(&self.row.id)),
            (TraceKind::Schedule, _) => Some(PartKind::Schedule.named(&self.row.id)),
            (TraceKind::Flow, _) if self.row.subject.is_none() => Some(PartKind::Flow.named(&self.row.id)),
            _ => None,
        }
    }
}

fn outcome(node: &TraceNode) -> Line {
    match &node.status {
        TraceStatus::Record(own) => status(*own),
        TraceStatus::Case(own) => brief_status(*own),
        TraceStatus::Words(words) => muted(words).into(),
    }
}
