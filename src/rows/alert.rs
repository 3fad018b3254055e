//! What needs attention.

use super::*;

pub const ALERTS: ShortList = ShortList {
    noun: "alerts",
    fetch: |service| Box::pin(async move { items(service.watched_health().await?.attention, Item::Attention) }),
};

impl RowKind for Attention {
    fn name(&self) -> String {
        self.message.clone()
    }

    fn id(&self) -> RowId {
        RowId::Name(self.id.to_string())
    }

    fn title(&self) -> String {
        self.rule.to_string()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Id").text(&self.id).print_only(),
            column("Severity").text(self.severity),
            column("Rule").text(self.rule),
            time("Since", self.standing.since, clock).print_only(),
            column("Owner").maybe(self.standing.owner.as_ref()).print_only(),
            time("Snoozed until", self.standing.snoozed_until, clock).print_only(),
            column("Message").text(&self.message),
            column("Note").maybe(self.standing.note.as_ref()).print_only(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet
            .remark(self.severity.into(), Some(&self.message))
            .field("Remedy", remedy(self))
            .field("Id", &self.id)
            .field("Since", clock.full(self.standing.since))
            .maybe("Standing", self.standing.in_words(clock.now, clock.zone));
    }

    fn part(&self) -> Option<PartName> {
        match &self.target {
            Target::Queue(name) => Some(PartName::of_queue(name)),
            Target::Schedule(name) => Some(PartKind::Schedule.named(name)),
            Target::Listener(name) => Some(PartKind::Listener.named(name)),
            _ => None,
        }
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        let row = |list: ShortList, name: Option<String>| RowLink::Row(list.into(), name.map(RowId::Name));
        let link = match &self.target {
            Target::Failures(cause) => row(FAILURES, cause.as_ref().map(Cause::to_string)),
            Target::Case(case) => RowLink::page(Subject::Case(*case)),
            Target::Queue(name) => row(QUEUES, Some(name.to_string())),
            Target::Schedule(name) => row(SCHEDULES, Some(name.to_string())),
            Target::Listener(name) => row(LISTENERS, Some(name.clone())),
            Target::Disputes(filter) => RowLink::Lists(vec![disputes(filter.clone())]),
            Target::Nodes => row(NODES, None),
            Target::Forecast => RowLink::Row(Forecasts::TONIGHT.into(), None),
            Target::Rejects(case) => rejected_rows(*case),
            Target::Elsewhere => return None,
        };
        Some(("go to", link))
    }
}

/// An item's remedy, with the console's keys where the service names a command that they stand for.
pub fn remedy(attention: &Attention) -> &str {
    attention.keys.unwrap_or(&attention.remedy)
}
