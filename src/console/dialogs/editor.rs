//! The editor for a payload, a case's data or a rejected row. What it gives leads to a confirmation, which `Esc` comes back from.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{DialogOutcome, Panel};
use crate::{
    console::command::Edited,
    model::{CaseChange, CaseChoice, Intent, Refusal},
    widgets::{editor::TextEditor, sheet::DetailSheet, theme::Tone},
};

/// Each key copies the text, for its undo.
const MAX_BYTES: usize = 256 << 10;
/// A short text has this much room to grow in.
const MIN_LINES: usize = 10;

pub struct JsonEditor {
    title: String,
    target: Edited,
    opened: Value,
    /// `None` for a text that is too long.
    text: Option<TextEditor>,
    flaw: Option<serde_json::Error>,
    has_changed: bool,
    /// `Esc` has been pressed once.
    is_leaving: bool,
    pub refusal: Option<Refusal>,
}

impl JsonEditor {
    pub fn new(title: String, value: &Value, target: Edited) -> Self {
        let text = Some(format!("{value:#}")).filter(|text| text.len() <= MAX_BYTES).map(|text| TextEditor::new(&text));
        Self {
            title,
            target,
            opened: value.clone(),
            text,
            flaw: None,
            has_changed: false,
            is_leaving: false,
            refusal: None,
        }
    }

    pub fn on_input(&mut self, event: &Event, key: Option<KeyCode>) -> DialogOutcome {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        if key == Some(KeyCode::Esc) {
            self.is_leaving = self.has_changed && !was_leaving;
            return if self.is_leaving { DialogOutcome::Stay } else { DialogOutcome::Close };
        }
        let Some(text) = &mut self.text else { return DialogOutcome::Stay };
        // Some terminals keep Ctrl-S for themselves.
        let saves = event.as_key_event().is_some_and(|key| {
            key.code == KeyCode::F(2)
                || (key.code == KeyCode::Char('s') && key.modifiers.contains(KeyModifiers::CONTROL))
        });
        match (saves, &self.flaw, self.target) {
            (true, Some(flaw), _) => text.go_to(flaw.line(), flaw.column()),
            (true, None, Edited::Payload(seen)) => {
                return DialogOutcome::Propose(Intent::Edit(seen.0, text.text(), Some(seen)));
            }
            (true, None, Edited::Row(case, line)) => {
                return DialogOutcome::Propose(Intent::MendRow(case, line, text.text()));
            }
            (true, None, Edited::Data(case)) => {
                let change = difference(&self.opened, text.text());
                return DialogOutcome::Propose(Intent::ChangeCases(CaseChoice::Id(case), change));
            }
            // A line feed is what some terminals send for Enter.
            _ if text.on_event(&if key == Some(KeyCode::Enter) {
                Event::Key(KeyCode::Enter.into())
            } else {
                event.clone()
            }) =>
            {
                self.flaw = serde_json::from_str::<IgnoredAny>(&text.text()).err();
                self.has_changed = true;
                self.refusal = None;
            }
            _ => {}
        }
        DialogOutcome::Stay
    }

    pub fn panel(&mut self, width: usize, height: usize) -> Panel {
        let mut foot = DetailSheet::new(width);
        match (&self.text, &self.flaw, &self.refusal) {
            (None, ..) => foot.remark(Tone::Warning, Some("It is too long to edit here. Use batchq record edit.")),
            _ if self.is_leaving => foot.remark(Tone::Warning, Some("Esc again drops your changes.")),
            (_, Some(flaw), _) => foot.remark(Tone::Bad, Some(format!("Not JSON: {flaw}"))),
            (.., Some(refusal)) => foot.remark(Tone::Bad, Some(refusal)),
            _ => foot.remark(Tone::Good, Some("It is JSON. A masked number that you leave stays as it was.")),
        };
        let foot = foot.finish();
        let room = height.saturating_sub(foot.len() + 1);
        let faulty = self.flaw.as_ref().map(serde_json::Error::line);
        let mut lines = self.text.as_mut().map(|text| text.lines(faulty, width, room)).unwrap_or_default();
        lines.resize(lines.len().max(MIN_LINES.min(room)) + 1, Default::default());
        Panel {
            title: self.title.clone(),
            lines: [lines, foot].concat(),
            hints: vec![("Ctrl-S", "review"), ("Ctrl-Z", "undo"), ("Esc", "cancel")],
            position: self.text.as_ref().map(TextEditor::position).map(|(line, column)| format!("{line}:{column}")),
        }
    }
}

/// Only what has been changed here, so that it undoes nothing that has happened to the case meanwhile.
fn difference(opened: &Value, text: String) -> CaseChange {
    let Ok(Value::Object(mut fields)) = serde_json::from_str(&text) else { return CaseChange::Edit(text, Vec::new()) };
    let names = opened.as_object().into_iter().flat_map(|opened| opened.keys());
    let removed = names.filter(|name| !fields.contains_key(*name)).cloned().collect();
    fields.retain(|name, value| opened.get(name) != Some(value));
    CaseChange::Edit(Value::Object(fields).to_string(), removed)
}
