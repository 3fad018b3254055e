//! Access groups, and the use of their limits.

use super::*;

pub const GROUPS: ShortList = ShortList {
    noun: "access groups",
    fetch: |service| {
        Box::pin(async move { items(service.group_uses(&mut service.db.read().await?).await?, Item::Group) })
    },
};

impl RowKind for GroupUse {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Access group").text(&self.name),
            column("Running").maybe(self.running).right(),
            column("Max running").maybe(self.limits.max_running).right(),
            column("Rate limit").maybe(self.limits.rate).right(),
            time("Tuned until", self.tuned_until, clock).spare(1),
            column("Holds back").text(self.waiting.join(", ")).clips_to(16).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet
            .remark(Tone::Busy, tuned(self.tuning.as_ref(), clock))
            .maybe("Running", self.running)
            .field("Max running", at_once_in_words(self.limits.max_running))
            .field("Rate limit", limit_in_words(self.limits.rate))
            .maybe("Holds back", (!self.waiting.is_empty()).then(|| self.waiting.join(", ")));
    }
}
