//! The help: what the keys do in the pane at hand, then all keys, the views and the words. It can be searched.

use crossterm::event::{Event, KeyCode};
use strum::IntoEnumIterator;
use tui_input::Input;

use super::{DialogOutcome, Panel};
use crate::console::{
    command::{Group, KeyHelp},
    panes::{Motion, Scroll},
    views::View,
};
use crate::widgets::{
    form::{edit, typing},
    sheet::DetailSheet,
    text::{Line, hang, hint, join, muted, pad, plain, spaces, strong, styled, toned},
    theme::{self, Tone},
};

/// The narrowest column that holds a key and its meaning.
const COLUMN: usize = 37;
const TERM: usize = 12;

const WORDS: &[(&str, &str)] = &[
    ("ARN", "Acquirer reference number. It names a card transaction from end to end."),
    ("Attempt", "One try at a record. A record that runs out of attempts has failed for good."),
    ("Batch Job", "A tracked run of one handler over many keys. Its case's id starts with BJ."),
    ("BatchQ case", "One read of a Visa queue: count, read, mark and queue. Its id starts with BQ."),
    ("Breaker", "Pauses a queue after a run of failures, and tries one record now and then."),
    ("Case", "Work with stages and a status: a read, a job, a file, a flow's run, or one of your own."),
    ("Cause", "A short, stable code for why records failed, such as http-503."),
    ("Dismiss", "Give up on a record, with a reason. Nothing is deleted."),
    ("Drains", "How long until the records that are due are done."),
    ("Dup, Ign", "A page's items that were read before, and those that a rule ignores."),
    ("Finalise", "End a Batch Job for good. Its failed records cannot be retried afterwards."),
    ("Flow", "Steps that take rows from a file or a select to tables, queues, cases or files."),
    ("Forecast", "When work should end, by its pace so far. :tonight draws them all."),
    ("Handover", "One page of what the next shift inherits. :handover opens it."),
    ("Hold", "Keep a record from running until someone retries it."),
    ("Ingestion", "The case that takes one file or manifest. Its id starts with IN."),
    ("Investigate", "The handler wants a person to look at this record."),
    ("Key", "Records with the same key run one at a time, oldest first."),
    ("Marked", "Visa has been told that we have an item, and will not send it again."),
    ("Node", "One running engine, named by its host and process id."),
    ("Off hours", "The hours of the day in which a queue, job or listener starts no work."),
    ("p95", "The time that 95 of 100 records stay within."),
    ("Record", "One piece of work on a queue, with a payload."),
    ("Requeue", "A retry of failed records. Its receipt shows what became of them."),
    ("RRN", "Retrieval reference number. It names a transaction's authorisation."),
    ("SID", "Visa's id for one item on a batch queue. A dispute's items apply in the order of their SIDs."),
    ("Slot", "A time at which a schedule is to run."),
    ("Tracker", "A Batch Job's records, counted by their status."),
    ("Tune", "Change threads or a rate for a while. It goes back by itself."),
    ("VROL", "Visa Resolve Online, where disputes are filed and answered."),
];

pub struct Help {
    keys: Vec<KeyHelp>,
    /// The pane at hand, and what its view is for.
    here: (String, Option<&'static str>),
    search: Option<Input>,
    scroll: Scroll,
}

impl Help {
    pub fn new(keys: Vec<KeyHelp>, here: (String, Option<&'static str>)) -> Self {
        Self { keys, here, search: None, scroll: Scroll::default() }
    }

    pub fn on_input(&mut self, event: &Event, key: Option<KeyCode>) -> DialogOutcome {
        let is_text = matches!(key, None | Some(KeyCode::Char(_)));
        match (key, key.and_then(Motion::of), &mut self.search) {
            (Some(KeyCode::Esc), _, Some(_)) => self.search = None,
            (_, Some(step), search) if search.is_none() || !is_text => self.scroll.step(step),
            (_, _, Some(input)) => {
                edit(input, event);
                self.scroll = Scroll::default();
            }
            (Some(KeyCode::Char('/')), _, None) => self.search = Some(Input::default()),
            (Some(_), _, None) => return DialogOutcome::Close,
            (None, _, None) => {}
        }
        DialogOutcome::Stay
    }

    fn group(&self, group: Group) -> Vec<Line> {
        let own = Vec::from_iter(self.keys.iter().filter(|key| key.group == group));
        let labels = own.iter().map(|key| key.label.chars().count() + 2).max().unwrap_or(0);
        let line = |key: &&KeyHelp| join([pad(styled(key.label, theme::KEY).into(), labels), plain(key.help).into()]);
        let none = own.is_empty().then(|| muted("This console is read-only.").into());
        std::iter::once(strong(group).into()).chain(own.iter().map(line)).chain(none).collect()
    }

    fn whole(&self, sheet: &mut DetailSheet) {
        let width = sheet.width;
        let (pane, about) = &self.here;
        let about = about.map(|about| muted(format_args!("  {about}"))).unwrap_or_default();
        sheet.text(vec![strong(format_args!("Here: {pane}")), about]);
        let mut lines: Vec<Line> = Vec::new();
        for hint in self
            .keys
            .iter()
            .filter(|key| key.group != Group::Console)
            .filter_map(|key| Some(hint(key.label, key.verb?)))
        {
            match lines.pop_if(|line| line.width() + 3 + hint.width() <= width) {
                Some(line) => lines.push(join([line, spaces(3).into(), hint])),
                None => lines.push(hint),
            }
        }
        sheet.lines(lines).gap();

        let legend = [
            [(Tone::Good, "done"), (Tone::Busy, "active"), (Tone::Idle, "at rest")],
            [(Tone::Bad, "failed"), (Tone::Warning, "warning"), (Tone::Stopped, "stopped")],
        ];
        let legend = legend.map(|row| join(row.map(|(tone, meaning)| pad(toned(tone, meaning), 11))));
        let left = [self.group(Group::Change), vec![Line::default()], legend.into()].concat();
        let right = [Group::Move, Group::Look, Group::Console].map(|group| self.group(group)).concat();
        if width >= 2 * COLUMN {
            let side = |lines: &[Line], at: usize| lines.get(at).cloned().unwrap_or_default();
            sheet.lines(
                (0..left.len().max(right.len()))
                    .map(|at| join([pad(side(&left, at), width / 2 - 1), side(&right, at)])),
            );
        } else {
            sheet.lines([right, left].join(&Line::default()));
        }
        terms(sheet, "Views", views());
        terms(sheet, "Words", words());
    }

    fn found(&self, sheet: &mut DetailSheet, text: &str) {
        let text = text.trim().to_lowercase();
        let keys = self.keys.iter().map(|key| (key.label.to_owned(), key.help)).collect();
        for (heading, mut all) in [("Words", words()), ("Keys", keys), ("Views", views())] {
            all.retain(|(term, meaning)| format!("{term} {meaning}").to_lowercase().contains(&text));
            all.sort_by_key(|(term, _)| !term.to_lowercase().contains(&text));
            terms(sheet, heading, all);
        }
    }

    pub fn panel(&mut self, width: usize, height: usize) -> Panel {
        let mut sheet = DetailSheet::new(width);
        match &self.search {
            Some(input) => self.found(&mut sheet, input.value()),
            None => self.whole(&mut sheet),
        }
        let prompt = self
            .search
            .as_ref()
            .map(|input| join([styled("/ ", theme::KEY).into(), typing(input, width.saturating_sub(2))]));
        let mut lines = self.scroll.show(sheet.finish(), height.saturating_sub(prompt.iter().len()));
        if lines.is_empty() {
            lines.push(muted("Nothing in the help has that.").into());
        }
        let hints =
            if prompt.is_some() { vec![("Esc", "all the help")] } else { vec![("/", "search"), ("Esc", "close")] };
        Panel {
            title: "Help".into(),
            lines: prompt.into_iter().chain(lines).collect(),
            hints,
            position: self.scroll.position(),
        }
    }
}

fn views() -> Vec<(String, &'static str)> {
    View::iter().map(|view| (format!(":{view}").to_lowercase(), view.about())).collect()
}

fn words() -> Vec<(String, &'static str)> {
    WORDS.iter().map(|(word, meaning)| (word.to_string(), *meaning)).collect()
}

fn terms(sheet: &mut DetailSheet, heading: &str, all: Vec<(String, &'static str)>) {
    let width = sheet.width;
    if !all.is_empty() {
        sheet.gap().text(strong(heading));
    }
    for (term, meaning) in all {
        sheet.lines(hang(pad(styled(term, theme::KEY).into(), TERM + 1), plain(meaning).into(), width));
    }
}
