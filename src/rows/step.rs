//! The steps of users' own case types.

use super::*;

pub const STEPS: ShortList = ShortList {
    noun: "steps",
    fetch: |service| {
        Box::pin(async move { items(service.user_cases.steps(&mut service.db.read().await?).await?, Item::Step) })
    },
};

impl RowKind for StepCount {
    fn name(&self) -> String {
        format!("{} at {}", self.name, self.step)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Type").text(&self.name),
            column("Step").text(&self.step),
            column("Cases").count(self.cases),
            column("Old steps").trouble(self.outdated).spare(2),
            age("Oldest", self.oldest, clock),
            column("Does").text(&self.does).clips_to(16).spare(1),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet
            .field("Does", &self.does)
            .field("Cases", thousands(self.cases))
            .maybe("With old steps", (self.outdated > 0).then(|| thousands(self.outdated)))
            .maybe("Oldest came", self.oldest.map(|at| clock.full(at)));
    }

    fn part(&self) -> Option<PartName> {
        Some(PartKind::Case.named(&self.name))
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        let here = CaseFilter { name: Some(self.name.clone()), step: Some(self.step.clone()), ..CaseFilter::default() };
        Some(("cases", RowLink::list(self.name(), here, "No case stands here now.")))
    }
}
