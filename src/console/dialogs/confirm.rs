//! The confirmation of a change. The service's plan says what will be touched, and only the plan that is on the screen
//! can be confirmed. Text goes into a field as it is typed, whatever letter it starts with.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};

use super::{DialogOutcome, Panel, consent::Consent};
use crate::console::feed::{Answer, Feed, PendingRequests, RequestId};
use crate::console::panes::{Motion, Scroll};
use crate::console::request::{Reply, Request};
use crate::model::*;
use crate::widgets::form::{Form, FormField, pairs};
use crate::widgets::text::{Line, muted, plain, strong, toned};
use crate::widgets::theme::Tone;
use crate::widgets::{grid::column, sheet::DetailSheet};

/// How many of a dry run's records are listed.
const FORECASTS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum ConfirmField {
    Reason,
    /// One of [`Intent::inputs`].
    Input(usize),
    Anyway,
    Delete(Status),
}

pub struct Confirm {
    intent: Intent,
    form: Form<ConfirmField>,
    plan: Option<Plan>,
    plan_feed: Feed,
    /// The plan has been drawn, so a `y` typed ahead confirms nothing.
    seen: bool,
    pub consent: Consent,
    pub is_typed_in: bool,
    /// `Some` while a dry run is asked for.
    dry_run: Option<(Feed, Option<DryRun>)>,
    /// For a job that is to begin: how many records it would take. The plan does not wait for that.
    selected: Option<(Feed, Option<i64>)>,
    pub performing: Option<RequestId>,
    failure: Option<Refusal>,
    scroll: Scroll,
}

impl Confirm {
    pub fn new(mut intent: Intent) -> Self {
        let is_note = matches!(
            intent,
            Intent::Hold(_) | Intent::Note(_) | Intent::ShiftNote | Intent::Acknowledge(_) | Intent::Snooze(..)
        );
        let is_a_form = intent.form_title().is_some();
        let selects = matches!(intent, Intent::CreateJob { .. } | Intent::Case(_, CaseAction::Activate));
        let label = if is_note { "Note" } else { "Reason" };
        let mut fields = vec![FormField::text(ConfirmField::Reason, label, None::<&str>)];
        for (at, (label, hint, input)) in intent.inputs().into_iter().enumerate() {
            fields.push(field(ConfirmField::Input(at), label, input).hint(hint));
        }
        match intent {
            _ if is_a_form => fields.rotate_left(1),
            Intent::Case(case, CaseAction::Retry) if let Some(hint) = case.kind.facts().anyway => {
                fields.push(FormField::tick(ConfirmField::Anyway, "Anyway", false).hint(hint));
            }
            _ => {}
        }
        let focus = (is_note || is_a_form || matches!(intent, Intent::Dismiss(_))).then_some(0);
        Self {
            intent,
            form: Form::new(fields, focus),
            plan: None,
            plan_feed: Feed::default(),
            seen: false,
            consent: Consent::default(),
            is_typed_in: false,
            dry_run: None,
            selected: selects.then(Default::default),
            performing: None,
            failure: None,
            scroll: Scroll::default(),
        }
    }

    pub fn finalise(case: &Case) -> Self {
        let tracker = case.job().map(|job| job.tracker).unwrap_or_default();
        let counts = [tracker.completed, tracker.skipped, tracker.failed, tracker.investigate, tracker.queued];
        let tick = |(status, count): (Status, i64)| {
            let field = FormField::tick(ConfirmField::Delete(status), &format!("Delete {status}"), false);
            field.hint(counted(count, "row"))
        };
        let reason = FormField::text(ConfirmField::Reason, "Reason", None::<&str>);
        let fields = DELETABLE.into_iter().zip(counts).map(tick).chain([reason]).collect();
        let intent = Intent::FinaliseJob { case: case.id, delete: Vec::new() };
        Self { form: Form::new(fields, Some(0)), ..Self::new(intent) }
    }

    /// Takes the fields into the intent. If that changes it, it is prepared again.
    fn read_form(&mut self) {
        self.form.forget_errors();
        let mut intent = self.intent.clone();
        for (at, (_, _, input)) in intent.inputs().into_iter().enumerate() {
            read(&mut self.form, ConfirmField::Input(at), input);
        }
        match &mut intent {
            &mut (Intent::Case(case, CaseAction::Retry) | Intent::RetryAnyway(case)) => {
                let anyway = self.form.is_ticked(ConfirmField::Anyway);
                intent = if anyway { Intent::RetryAnyway(case) } else { Intent::Case(case, CaseAction::Retry) };
            }
            Intent::FinaliseJob { delete, .. } => {
                *delete =
                    DELETABLE.into_iter().filter(|status| self.form.is_ticked(ConfirmField::Delete(*status))).collect();
            }
            _ => {}
        }
        if !self.form.has_errors() {
            self.intent = intent;
        }
    }

    fn current_plan(&self) -> Option<&Plan> {
        let current = self.plan_feed.has_answered(&Request::Prepare(self.intent.clone()));
        self.plan.as_ref().filter(|_| current && self.plan_feed.refusal.is_none())
    }

    /// A field may overcome a refusal, so the dialog stays open to show it.
    fn has_override(&self) -> bool {
        matches!(self.intent, Intent::Retry(..) | Intent::Replay(..) | Intent::ChangeCases(_, CaseChange::Migrate(_)))
            || self.form.has(ConfirmField::Anyway)
            || self.intent.form_title().is_some()
    }

    pub fn hide(&mut self) {
        self.seen = false;
        self.consent.withdraw();
    }

    pub fn on_input(&mut self, event: &Event, key: Option<KeyCode>, uptime: Duration) -> DialogOutcome {
        let typing = self.form.is_typing();
        // Any key but these two settles what the held ones were.
        let mut held = std::mem::take(&mut self.consent);
        let letters = held.letters(uptime);
        self.is_typed_in |= matches!(key, Some(KeyCode::Char(_)));
        match key {
            Some(KeyCode::Esc) => return DialogOutcome::Close,
            _ if self.performing.is_some() => {}
            Some(KeyCode::Enter) if held.is_given() => return self.confirm(),
            Some(KeyCode::Enter) => {
                self.form.focus = None;
                self.read_form();
            }
            Some(KeyCode::Char('y')) if !typing => {
                let is_shown = self.seen && self.current_plan().is_some();
                held.hold_y(uptime, is_shown, self.form.text(ConfirmField::Reason).is_some());
                self.consent = held;
            }
            Some(KeyCode::Char('d')) if !typing && self.intent.has_dry_run() => {
                held.hold_d(uptime);
                self.consent = held;
                self.toggle_dry_run();
            }
            Some(KeyCode::Char(letter)) if !typing && (letter != ' ' || !letters.is_empty()) => {
                self.form.focus_on(ConfirmField::Reason);
                for letter in letters.chars() {
                    self.form.on_event(&Event::Key(KeyCode::Char(letter).into()));
                    if letter == 'd' {
                        self.toggle_dry_run();
                    }
                }
                self.form.on_event(event);
            }
            Some(key)
                if let Some(step) = Motion::of(key)
                    && (self.form.focus.is_none() || matches!(key, KeyCode::PageUp | KeyCode::PageDown)) =>
            {
                self.scroll.step(step);
            }
            _ => {
                let before = self.form.focus;
                self.form.on_event(event);
                if !typing || self.form.focus != before {
                    self.read_form();
                }
            }
        }
        DialogOutcome::Stay
    }

    fn toggle_dry_run(&mut self) {
        self.dry_run = self.dry_run.is_none().then(Default::default);
    }

    pub fn confirm(&mut self) -> DialogOutcome {
        self.consent = Consent::default();
        let reason = self.form.text(ConfirmField::Reason);
        let Some(plan) = self.current_plan().filter(|_| self.seen) else { return DialogOutcome::Stay };
        if let Some(why) = wants_text(plan).filter(|_| reason.is_none()) {
            self.form.refuse(ConfirmField::Reason, why);
            return DialogOutcome::Stay;
        }
        DialogOutcome::Perform(plan.clone().into(), reason)
    }

    pub fn ask(&mut self, outbox: &mut PendingRequests) {
        self.plan_feed.want(Request::Prepare(self.intent.clone()), outbox);
        if let Some((feed, _)) = &mut self.dry_run {
            feed.want(Request::DryRun(self.intent.clone()), outbox);
        }
        if let Some((feed, _)) = self.selected.as_mut().filter(|_| self.plan.is_some()) {
            feed.want(Request::CountSelected(self.intent.clone()), outbox);
        }
    }

    pub fn on_answer(&mut self, ticket: RequestId, answer: Answer, uptime: Duration) -> DialogOutcome {
        if let Some((feed, result)) = self.dry_run.as_mut().filter(|(feed, _)| feed.awaits(ticket)) {
            *result = feed.accept(answer, uptime).and_then(Reply::try_as_dry_run);
        } else if let Some((feed, count)) = self.selected.as_mut().filter(|(feed, _)| feed.awaits(ticket)) {
            *count = feed.accept(answer, uptime).and_then(Reply::try_as_count);
        } else if !self.plan_feed.awaits(ticket) {
            return DialogOutcome::Stay;
        } else if let Some(Reply::Plan(plan)) = self.plan_feed.accept(answer, uptime) {
            if plan.is_final && self.plan.is_none() && !self.is_typed_in {
                self.form.focus_on(ConfirmField::Reason);
            }
            self.plan = Some(plan);
            self.hide();
        } else if let Some(refusal) =
            self.plan_feed.refusal.clone().filter(|_| self.plan.is_none() && !self.has_override())
        {
            return DialogOutcome::Refused(refusal);
        }
        DialogOutcome::Stay
    }

    pub fn on_failure(&mut self, refusal: Refusal) {
        self.performing = None;
        self.failure = Some(refusal);
    }

    pub fn panel(&mut self, width: usize, height: usize) -> Panel {
        // The title and the fields stay in sight; what lies between them scrolls.
        let mut head = DetailSheet::new(width);
        match &self.plan {
            _ if let Some(title) = self.intent.form_title().filter(|_| self.current_plan().is_none()) => {
                head.text(strong(title))
            }
            Some(plan) => head.text(strong(&plan.title)),
            None if self.plan_feed.refusal.is_some()
                && matches!(self.intent, Intent::ChangeCases(..) | Intent::Replay(..)) =>
            {
                head.text(strong("It cannot be done as it stands"))
            }
            None if self.plan_feed.refusal.is_some() => head.text(strong("It cannot be retried as it stands")),
            None => head.text(muted("Working out what this would touch…")),
        };
        let head = head.finish();
        let mut foot = DetailSheet::new(width);
        foot.lines([Line::default()]).lines(self.form.lines(width));
        // A form that is still empty is no mistake.
        let tone = if self.intent.form_title().is_some() && !self.is_typed_in { Tone::Idle } else { Tone::Bad };
        foot.remark(tone, self.plan_feed.refusal.as_ref().or(self.failure.as_ref()));
        let advice = self.consent.needs_enter().then_some("Press Enter to go ahead, or type on for a reason.");
        foot.remark(Tone::Warning, advice);
        let foot = foot.finish();
        let body = self.scroll.show(self.body(width), height.saturating_sub(head.len() + foot.len()));
        self.seen = head.len() <= height;
        let title = if self.performing.is_some() { "Working…" } else { "Confirm" };
        Panel {
            title: title.into(),
            lines: [head, body, foot].concat(),
            hints: self.hints(),
            position: self.scroll.position(),
        }
    }

    fn body(&self, width: usize) -> Vec<Line> {
        let mut sheet = DetailSheet::new(width);
        let plan = if self.intent.form_title().is_some() { self.current_plan() } else { self.plan.as_ref() };
        for warning in plan.iter().flat_map(|plan| &plan.warnings) {
            sheet.remark(Tone::Warning, Some(warning));
        }
        match self.selected.as_ref().filter(|_| plan.is_some()).map(|(feed, count)| (&feed.refusal, count)) {
            Some((_, Some(count))) => {
                sheet.text(strong(format_args!("It has {} to do now.", counted(*count, "record"))))
            }
            Some((Some(why), _)) => sheet.remark(Tone::Warning, Some(format!("Its records cannot be counted: {why}"))),
            Some(_) => sheet.text(muted("Counting its records…")),
            None => &mut sheet,
        };
        for detail in plan.iter().flat_map(|plan| &plan.details) {
            sheet.text(plain(detail));
        }
        if let Some((feed, result)) = &self.dry_run {
            sheet.heading("Dry run: nothing has been changed").remark(Tone::Bad, feed.refusal.as_ref());
            match result {
                Some(run) => forecasts(&mut sheet, run),
                None if feed.refusal.is_none() => drop(sheet.text(muted("Running…"))),
                None => {}
            }
        }
        sheet.finish()
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        if self.performing.is_some() {
            return vec![("Esc", "close; it goes on")];
        } else if self.consent.is_given() {
            return vec![("Enter", "go ahead"), ("Esc", "cancel")];
        } else if self.form.is_typing() {
            return vec![("Enter", "done typing"), ("Tab", "next field"), ("Esc", "cancel")];
        }
        let fields = match self.intent {
            Intent::Retry(..) => ("Tab", "reason, trial, pace"),
            Intent::RunSchedule(ref name, _) if !name.is_batchqs_own() => ("Tab", "reason, another day"),
            _ if self.form.has(ConfirmField::Anyway) => ("Tab", "reason, anyway"),
            Intent::TakeAction(_) => ("Tab", "reason, data"),
            Intent::RunFlow { .. } => ("Tab", "reason, parameters"),
            Intent::Hold(_) | Intent::Note(_) | Intent::Acknowledge(_) | Intent::Snooze(..) | Intent::ShiftNote => {
                ("Tab", "edit")
            }
            Intent::FinaliseJob { .. } => ("Tab", "next field"),
            _ if self.form.has(ConfirmField::Input(0)) => ("Tab", "next field"),
            _ => ("Tab", "give a reason"),
        };
        let offered = [
            self.current_plan().map(|_| ("y", "confirm")),
            Some(("Esc", "cancel")),
            self.intent.has_dry_run().then_some(("d", "dry run")),
            self.form.focus.map(|_| ("Space", "tick")),
            Some(fields),
        ];
        offered.into_iter().flatten().collect()
    }
}

fn field(key: ConfirmField, label: &str, input: IntentInput) -> FormField<ConfirmField> {
    match input {
        IntentInput::Text(text) => FormField::text(key, label, Some(text)),
        IntentInput::OptionalText(text) => FormField::text(key, label, text.as_ref()),
        IntentInput::Pairs(pairs) => FormField::text(key, label, Some(pairs.join("; "))),
        IntentInput::Whole(number) => FormField::text(key, label, *number),
        IntentInput::Decimal(number) => FormField::text(key, label, *number),
        IntentInput::Tick(is_ticked) => FormField::tick(key, label, *is_ticked),
    }
}

fn read(form: &mut Form<ConfirmField>, key: ConfirmField, input: IntentInput) {
    match input {
        IntentInput::Text(text) => *text = form.text(key).unwrap_or_default(),
        IntentInput::OptionalText(text) => *text = form.text(key),
        IntentInput::Pairs(set) => *set = pairs(form.text(key)),
        IntentInput::Whole(number) => *number = form.whole(key),
        IntentInput::Decimal(number) => *number = form.decimal(key),
        IntentInput::Tick(is_ticked) => *is_ticked = form.is_ticked(key),
    }
}

/// Why it cannot be confirmed without a reason, if it cannot.
fn wants_text(plan: &Plan) -> Option<&'static str> {
    match plan.intent {
        Intent::Dismiss(_) => Some("Dismissing needs a reason."),
        Intent::Erase(_) => Some("Erasing needs a reason."),
        Intent::Note(_) | Intent::ShiftNote => Some("The note is empty."),
        _ => plan.is_final.then_some("A final move needs a reason."),
    }
}

const DELETABLE: [Status; 5] =
    [Status::Completed, Status::Skipped, Status::Failed, Status::Investigate, Status::Queued];

fn forecasts(sheet: &mut DetailSheet, run: &DryRun) {
    let row = |forecast: &Forecast| {
        let tone = forecast.succeeds.map_or(Tone::Idle, |succeeds| if succeeds { Tone::Good } else { Tone::Bad });
        vec![
            column("Record").maybe(forecast.id).right().spare(1),
            column("Key").maybe(forecast.key.as_ref()).clips_to(12),
            column("Outcome").line(toned(tone, &forecast.outcome)).clips_to(40),
        ]
    };
    for sentence in &run.summary {
        sheet.text(plain(sentence));
    }
    sheet.table(run.records.iter().take(FORECASTS).map(row));
}
