//! A case of a user's own type.

use super::*;

/// After its key.
pub const OWN_COLUMNS_AT: usize = 3;

/// What its type's `columns` give. Where a list has several types, they share one column.
pub fn own_columns(detail: &UserDetail, shape: ListStyle) -> Vec<GridCell> {
    if shape != ListStyle::OneType {
        return vec![column("Details").maybe(detail.columns_in_words()).clips_to(16).spare(1)];
    }
    let cell = |(name, text): (&str, String)| match exact_amount(&text) {
        Some(number) => column(name.to_owned())
            .text(text)
            .by(number.checked_mul(1000.into()).and_then(|n| i64::try_from(n).ok()))
            .right(),
        None => column(name.to_owned()).text(text).clips_to(12),
    };
    detail.column_texts().map(cell).collect()
}

impl CaseLook for UserDetail {
    fn size(&self) -> i64 {
        1
    }

    fn columns(&self, case: &Case, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            id(case),
            column("Type").text(&case.name).spare(2),
            column("Key").maybe(self.key.as_ref()).clips_to(10).spare(1),
            state(case),
            column("Step").maybe(self.step.as_ref().or(self.outcome.as_ref())).clips_to(10),
            column("For").maybe(self.step.as_ref().map(|_| clock.age(self.since))).right().spare(3),
            column("Waits for").maybe(self.waits_for.as_ref()).clips_to(14).spare(4),
            error(case),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, case: &Case, clock: ScreenClock) {
        let awaited = self.waits_for.as_ref().filter(|_| case.error.is_none());
        sheet
            .remark(Tone::Bad, case.error.as_ref())
            .remark(Tone::Idle, awaited.map(|what| format!("Waiting for {what}")))
            .remark(Tone::Warning, self.whole.as_ref().and_then(|story| story.warning.as_ref()))
            .maybe("Key", self.key.as_ref())
            .maybe("Outcome", self.outcome.as_ref())
            .maybe("Parent", self.parent)
            .maybe("Came from", self.origin.as_ref())
            .list(if self.basket.is_some() { "Actions" } else { "Events" }, &self.actions)
            .list("Need approval", &self.approve)
            .maybe("Goal", self.goal.map(|at| clock.full(at)))
            .maybe("Deadline", self.deadline.map(|at| clock.full(at)))
            .maybe("Priority", self.priority.if_set());
        sheet.maybe("Details", self.columns_in_words());
        // On the screen, the list beside the details has this.
        if sheet.is_printed {
            sheet.maybe("At step since", self.step.as_ref().map(|_| clock.full(self.since)));
        }
        let Some(story) = &self.whole else { return };
        let waypoint = |point: &Waypoint| {
            let is_here = self.step.as_ref() == Some(&point.step);
            let name = match point.reached {
                _ if is_here => toned(if case.error.is_some() { Tone::Bad } else { Tone::Busy }, &point.step),
                true => toned(Tone::Good, &point.step),
                false => muted(format_args!("  {}", point.step)).into(),
            };
            let reached = if is_here { Some("now") } else { point.reached.then_some("yes") };
            vec![
                column("Step").line(name).printed(&point.step),
                column("Reached").maybe(reached).print_only(),
                column("Does").text(&point.does).clips_to(16),
            ]
        };
        let subcase = |one: &Subcase| {
            vec![
                column("Subcase").text(one.id),
                column("Of").text(&one.name),
                column("Status").line(brief_status(one.status)),
            ]
        };
        let event = |one: &CaseEvent| {
            vec![
                column("When").text(clock.exact(one.at)),
                column("At").text(&one.step).spare(2),
                column("What").text(&one.event).clips_to(24),
                column("By").maybe(one.by.as_ref()).clips_to(10).spare(1),
            ]
        };
        sheet.gap().table(story.path.iter().map(waypoint)).gap().table(story.subcases.iter().map(subcase));
        json(sheet, "Data", &story.data, format_args!("case show {}", case.id));
        sheet.gap().table(story.history.iter().map(event)).gap();
    }
}
