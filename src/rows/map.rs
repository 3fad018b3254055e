//! How the parts of the configuration feed one another.

use std::collections::{BTreeMap, BTreeSet};

use super::{definition::DefinitionOf, flow::FLOWS, listener::LISTENERS, queue::QUEUES, schedule::SCHEDULES, tree, *};
use crate::widgets::theme;

#[derive(Debug, PartialEq)]
pub enum Map {
    /// Each part once.
    Parts,
    /// From each source on. A part that several feed stands under each, and has its own branches under the first.
    Tree,
}

impl Query for Map {
    fn info(&self) -> QueryInfo {
        QueryInfo { shape: ListStyle::Drawing, ..QueryInfo::new("parts") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { Ok(self.rows(service.map().await?)) })
    }
}

impl Map {
    pub fn rows(&self, parts: Vec<MapPart>) -> Vec<Item> {
        let rows = match self {
            Self::Parts => parts.into_iter().map(|part| (0, part, None)).collect(),
            Self::Tree => as_tree(&parts),
        };
        tree::draw(rows).into_iter().map(Item::Part).collect()
    }
}

fn as_tree(parts: &[MapPart]) -> Vec<(usize, MapPart, Option<String>)> {
    let by_name = BTreeMap::from_iter(parts.iter().map(|part| (&part.part, part)));
    let fed = BTreeSet::from_iter(parts.iter().flat_map(|part| &part.to).map(|edge| &edge.to));
    let mut drawn = BTreeSet::new();
    let mut rows = Vec::new();
    // What is left after the sources are parts that feed one another in a circle.
    for root in parts.iter().filter(|part| !fed.contains(&part.part)).chain(parts) {
        let mut stack = Vec::from_iter((!drawn.contains(&root.part)).then_some((0, root, None)));
        while let Some((depth, part, label)) = stack.pop() {
            let is_first = drawn.insert(&part.part);
            let labels = [label, (!is_first && !part.to.is_empty()).then_some("see above")];
            let label = Vec::from_iter(labels.into_iter().flatten()).join("; ");
            rows.push((depth, part.clone(), Some(label).filter(|label| !label.is_empty())));
            let next = part.to.iter().rev().filter(|_| is_first);
            stack.extend(next.filter_map(|edge| Some((depth + 1, *by_name.get(&edge.to)?, edge.label))));
        }
    }
    rows
}

/// Where a part is seen to, and acted on.
pub fn link_to(part: &PartName) -> Option<RowLink> {
    let name = &part.name;
    let row = |list: ShortList| RowLink::Row(list.into(), Some(RowId::Name(name.clone())));
    let cases = |filter: CaseFilter, text: &str| {
        let list = ListLink::new(format!("Cases of {name}"), filter, "It has no cases.");
        RowLink::Lists(vec![ListLink { filter: text.into(), ..list }])
    };
    let of_kind = |kind| CaseFilter { kind: Some(kind), ..CaseFilter::default() };
    Some(match part.kind {
        PartKind::Queue => row(QUEUES),
        PartKind::Schedule => row(SCHEDULES),
        PartKind::Listener => row(LISTENERS),
        PartKind::Flow => row(FLOWS),
        PartKind::Visa => cases(of_kind(CaseKind::Visa), &format!("{name}/")),
        PartKind::Job => cases(of_kind(CaseKind::Job), name),
        PartKind::Case => cases(CaseFilter { name: Some(name.clone()), ..CaseFilter::default() }, ""),
        PartKind::Table | PartKind::File => return None,
    })
}

impl RowKind for Branch<MapPart> {
    fn name(&self) -> String {
        self.row.part.name.clone()
    }

    fn title(&self) -> String {
        self.row.part.to_string()
    }

    fn id(&self) -> RowId {
        RowId::Number(self.place)
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        let MapPart { part, waiting, failed, status: activity, is_worst, .. } = &self.row;
        let name = if *is_worst { styled(format_args!(" {} ", part.name), theme::ALARM) } else { strong(&part.name) };
        let label = self.label.as_ref().map(|label| muted(format_args!(" ({label})"))).unwrap_or_default();
        let drawn = vec![muted(&self.lines), plain(format_args!("{} ", part.kind)), name, label];
        let is_counted = part.section().is_some();
        let count = |cell: GridCell| if is_counted { cell } else { column(cell.title).right() };
        let halted = activity.filter(|activity| *activity != Activity::Active).map(status);
        let worst = is_worst.then(|| toned(Tone::Bad, "the worst"));
        vec![
            column("Part").line(drawn).clips_to(40),
            count(column("Waiting").count(*waiting)),
            count(column("Failed").trouble(*failed)),
            column("Status").line(halted.or(worst).unwrap_or_default()),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.list("Feeds", &Vec::from_iter(self.row.to.iter().map(|edge| edge.to.to_string())));
    }

    fn more(&self) -> Option<Listing> {
        Some(DefinitionOf(self.row.part.section()?).into())
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(("go to", link_to(&self.row.part)?))
    }

    fn part(&self) -> Option<PartName> {
        Some(self.row.part.clone())
    }
}
