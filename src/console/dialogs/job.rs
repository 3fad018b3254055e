//! The form for a new Batch Job case, and for changing one.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};

use super::{DialogOutcome, Panel};
use crate::console::feed::{Answer, Feed};
use crate::console::request::Reply;
use crate::model::*;
use crate::widgets::form::{Form, FormField, pairs};
use crate::widgets::theme::Tone;
use crate::widgets::{sheet::DetailSheet, text::muted};

/// The access group that the job's definition names, if it names one.
const JOBS_OWN: &str = "(the job's own)";
const STARTS: [(&str, CaseStatus); 3] = [
    ("wait for activation", CaseStatus::PendingActivation),
    ("activate now", CaseStatus::Active),
    ("save as a draft", CaseStatus::Draft),
];

#[derive(Clone, Copy, PartialEq)]
enum JobFormField {
    /// A field that the service can blame.
    Job(JobField),
    Immediate,
    KeepDays,
    MaxFailures,
    Start,
}

pub struct JobEditor {
    case: Option<Box<Case>>,
    zone: Zone,
    /// Made when the choices have arrived.
    form: Option<Form<JobFormField>>,
    /// What the form said at first; a change sends only what differs.
    original: JobForm,
    refusal: Option<Refusal>,
    pub feed: Feed,
}

impl JobEditor {
    pub fn new(case: Option<Box<Case>>, zone: Zone) -> Self {
        Self { case, zone, form: None, original: JobForm::default(), refusal: None, feed: Feed::default() }
    }

    pub fn is_new(&self) -> bool {
        self.case.is_none()
    }

    pub fn on_answer(&mut self, answer: Answer, uptime: Duration) -> DialogOutcome {
        let message = "No job is defined. Add a [jobs.NAME] section to the configuration.".into();
        match self.feed.accept(answer, uptime) {
            Some(Reply::JobChoices(choices)) if !choices.jobs.is_empty() => {
                let mut form = Form::new(self.fields(choices), Some(0));
                self.original = read(&mut form);
                self.form = Some(form);
                DialogOutcome::Stay
            }
            _ => DialogOutcome::Refused(self.feed.refusal.clone().unwrap_or(Refusal { message, field: None })),
        }
    }

    fn fields(&self, choices: JobChoices) -> Vec<FormField<JobFormField>> {
        use JobField::{AccessGroup, Job, OffHours, Rate, Records, Set, Source};
        let case = self.case.as_deref();
        let set = case.and_then(|case| Some(&case.job()?.parameters));
        let selection_is_open = case.is_none_or(|case| case.status == CaseStatus::Draft);
        let group = set.and_then(|set| set.access_group.as_deref());
        let groups = group.is_none().then(|| JOBS_OWN.to_owned()).into_iter().chain(choices.access_groups).collect();
        let auto_complete = set.and_then(|set| set.auto_complete).map(|when| match when {
            AutoComplete::WhenDone => when.to_string(),
            AutoComplete::At(at) => at.local(self.zone).format("%Y-%m-%d %H:%M").to_string(),
        });
        let wanted = choices.parameters.iter().map(|(job, names)| format!("{job}: {}=…", names.join("=…; ")));
        let own = FormField::text(JobFormField::Job(Set), "Parameters", set.map(JobParameters::written))
            .hint(Vec::from_iter(wanted).join(", "));
        let own = (!choices.parameters.is_empty()).then_some(own);
        let job = FormField::choice(JobFormField::Job(Job), "Job", choices.jobs, case.map(|case| case.name.as_str()));
        let source = FormField::text(JobFormField::Job(Source), "Source file", set.and_then(|set| set.source.as_ref()));
        let selection = [job.hint("from the configuration"), source.hint("keys; empty for the job's select")];
        let parameters = [
            FormField::text(JobFormField::Job(Records), "Records", set.map(|set| set.records))
                .hint("Queued at once; 100 if empty"),
            FormField::tick(JobFormField::Immediate, "Immediate", set.is_some_and(|set| set.immediate))
                .hint("in the job's own run, not through the queue"),
            FormField::choice(JobFormField::Job(AccessGroup), "Access group", groups, group)
                .hint("its database and environment"),
            FormField::text(JobFormField::Job(OffHours), "Off hours", set.and_then(|set| set.off_hours))
                .hint("such as 06:00-22:00"),
            FormField::text(JobFormField::Job(JobField::AutoComplete), "Auto-complete", auto_complete)
                .hint("when-done, or a time"),
            FormField::text(JobFormField::KeepDays, "Keep days", set.map(|set| set.keep_days))
                .hint("for Completed tracker rows"),
            FormField::text(JobFormField::Job(Rate), "Per second", set.and_then(|set| set.rate))
                .hint("no limit if empty"),
            FormField::text(JobFormField::MaxFailures, "Max failures", set.and_then(|set| set.max_failures))
                .hint("it stops itself at this many"),
        ];
        let starts = STARTS.map(|(name, _)| name.to_owned()).into();
        let start = case
            .is_none()
            .then(|| FormField::choice(JobFormField::Start, "Then", starts, None).hint("A activates it later"));
        selection.into_iter().filter(|_| selection_is_open).chain(own).chain(parameters).chain(start).collect()
    }

    pub fn on_input(&mut self, event: &Event, key: Option<KeyCode>) -> DialogOutcome {
        match (key, &mut self.form) {
            (Some(KeyCode::Esc), _) => return DialogOutcome::Close,
            (Some(KeyCode::Enter), _) => return self.intent().map_or(DialogOutcome::Stay, DialogOutcome::Propose),
            (_, Some(form)) => form.on_event(event),
            (_, None) => {}
        }
        DialogOutcome::Stay
    }

    fn intent(&mut self) -> Option<Intent> {
        self.refusal = None;
        let fields = self.form.as_mut()?;
        let form = changes(&self.original, read(fields));
        if fields.has_errors() {
            return None;
        }
        let job = fields.text(JobFormField::Job(JobField::Job));
        if let Some(case) = &self.case {
            return Some(Intent::ChangeJob { case: case.id, job: job.filter(|job| *job != case.name), form });
        }
        let chosen = fields.text(JobFormField::Start)?;
        let (_, start) = STARTS.into_iter().find(|(name, _)| *name == chosen)?;
        Some(Intent::CreateJob { job: job?, form, start })
    }

    pub fn on_refusal(&mut self, refusal: Refusal) {
        match (&mut self.form, refusal.field.map(JobFormField::Job)) {
            (Some(form), Some(field)) if form.has(field) => form.refuse(field, &refusal.message),
            _ => self.refusal = Some(refusal),
        }
    }

    pub fn panel(&self, width: usize, height: usize) -> Panel {
        let mut sheet = DetailSheet::new(width);
        sheet.remark(Tone::Bad, self.refusal.as_ref());
        sheet.lines(self.form.as_ref().map_or_else(|| vec![muted("Loading…").into()], |form| form.lines(width)));
        let focus = self.form.as_ref().and_then(|form| form.focus).unwrap_or(0);
        let changing = self.case.as_ref().map(|case| format!("Change {} {}", case.id, case.name));
        Panel {
            title: changing.unwrap_or_else(|| "New Batch Job".into()),
            lines: sheet.finish().into_iter().skip((focus + 2).saturating_sub(height)).collect(),
            hints: vec![("Enter", "review"), ("Tab", "next field"), ("Space", "choose or tick"), ("Esc", "cancel")],
            position: None,
        }
    }
}

fn read(form: &mut Form<JobFormField>) -> JobForm {
    use JobField::*;
    form.forget_errors();
    JobForm {
        max_failures: form.whole(JobFormField::MaxFailures),
        rate: form.decimal(JobFormField::Job(Rate)),
        keep_days: form.whole(JobFormField::KeepDays),
        records: form.whole(JobFormField::Job(Records)),
        set: pairs(form.text(JobFormField::Job(Set))),
        source: form.text(JobFormField::Job(Source)).map(Into::into),
        immediate: Some(form.is_ticked(JobFormField::Immediate)),
        access_group: form.text(JobFormField::Job(AccessGroup)).filter(|group| group != JOBS_OWN),
        off_hours: form.text(JobFormField::Job(OffHours)),
        auto_complete: form.text(JobFormField::Job(AutoComplete)),
        format: FileFormat::default(),
    }
}

/// What differs from `old`. An emptied field becomes the value that switches its setting off.
fn changes(old: &JobForm, new: JobForm) -> JobForm {
    fn changed<T: PartialEq>(old: &Option<T>, new: Option<T>, off: Option<T>) -> Option<T> {
        if *old == new { None } else { new.or(off) }
    }
    JobForm {
        records: changed(&old.records, new.records, None),
        set: if old.set == new.set { Vec::new() } else { new.set },
        source: changed(&old.source, new.source, Some("".into())),
        immediate: changed(&old.immediate, new.immediate, None),
        access_group: changed(&old.access_group, new.access_group, None),
        off_hours: changed(&old.off_hours, new.off_hours, Some("none".into())),
        auto_complete: changed(&old.auto_complete, new.auto_complete, Some("never".into())),
        keep_days: changed(&old.keep_days, new.keep_days, None),
        rate: changed(&old.rate, new.rate, Some(0.0)),
        max_failures: changed(&old.max_failures, new.max_failures, Some(0)),
        format: new.format,
    }
}
