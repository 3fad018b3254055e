//! Flows, as they are configured.

use super::*;

pub const FLOWS: ShortList = ShortList {
    noun: "flows",
    fetch: |service| Box::pin(async move { items(service.flows.library.list(), Item::Flow) }),
};

impl RowKind for Flow {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Flow").text(&self.name),
            column("From").text(listed(&self.sources)).clips_to(10),
            column("Parameters").text(listed(&self.parameters)).print_only(),
            column("Steps").count(self.steps.len() as i64).spare(1),
            column("To").text(listed(&self.to)).clips_to(16),
        ]
    }

    fn part(&self) -> Option<PartName> {
        Some(PartKind::Flow.named(&self.name))
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.field("From", listed(&self.sources)).list("Parameters", &self.parameters);
        for (number, step) in (1..).zip(&self.steps) {
            sheet.field(&format!("Step {number}"), step);
        }
        for to in &self.to {
            sheet.field("To", to);
        }
    }
}
