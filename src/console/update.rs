//! How keys change the console.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;

use super::{
    app::{App, Prompt, StrayText},
    command::{Command, Group},
    dialogs::{Choose, Confirm, Dialog, DialogOutcome, Help, JobEditor, JsonEditor},
    feed::Feed,
    keys::{self, CTRL_C, CTRL_L},
    palette::suggestions,
    panes::{detail::Detail, list::List},
    request::Request,
    screen::{Pane, Screen},
    views::View,
};
use crate::model::Intent;
use crate::rows::RowLink;
use crate::widgets::{form::edit, theme::Tone};

/// How many opened screens `Esc` can go back through.
const TRAIL: usize = 32;
/// After a refused change, these letters are still taken for keys. Any other that is no change starts a reason.
const KEYS_AFTER_REFUSAL: &str = "jkgGwq";

impl App {
    pub fn on_event(&mut self, event: Event) {
        match event {
            Event::Resize(..) => {
                self.effects.afresh = true;
                self.dialogs.iter_mut().for_each(Dialog::hide);
            }
            // Over a slow link, Esc and the key after it arrive together, which reads as that key with Alt.
            Event::Key(key) if key.modifiers.contains(KeyModifiers::ALT) => {
                self.on_event(Event::Key(KeyCode::Esc.into()));
                self.on_event(Event::Key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT)));
            }
            Event::Key(_) | Event::Paste(_) => self.on_input(&event),
            Event::FocusGained | Event::FocusLost | Event::Mouse(_) => {}
        }
    }

    fn on_input(&mut self, event: &Event) {
        self.notice = None;
        let key = event.as_key_event().map(|key| match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c'), true) => CTRL_C,
            (KeyCode::Char('l'), true) => CTRL_L,
            // A line feed is what some terminals send for Enter.
            (KeyCode::Char('j'), true) => KeyCode::Enter,
            (_, true) => KeyCode::Null,
            (code, false) => code,
        });
        match (key, self.dialogs.last_mut()) {
            (Some(key @ (CTRL_C | CTRL_L)), _) => self.press(key),
            (_, Some(dialog)) => {
                let outcome = dialog.on_input(event, key, self.outbox.uptime);
                self.settle(outcome);
            }
            _ if self.prompt.is_some() => self.type_in_prompt(event, key),
            (Some(key), None) => self.press_unless_text(key),
            (None, None) => self.tell(Tone::Idle, "Pasted text is never taken as keys. Press : or / first."),
        }
    }

    fn press_unless_text(&mut self, key: KeyCode) {
        let starts_text =
            |letter: char| letter.is_alphabetic() && !KEYS_AFTER_REFUSAL.contains(letter) && !is_change(key);
        match (std::mem::replace(&mut self.stray_text, StrayText::Unlikely), key) {
            (StrayText::Expected, KeyCode::Char(letter)) if starts_text(letter) => self.obey(Command::IgnoreTyping),
            (StrayText::Ignored, KeyCode::Char(_) | KeyCode::Backspace) => self.obey(Command::IgnoreTyping),
            (StrayText::Ignored, KeyCode::Enter | KeyCode::Esc) => {}
            _ => self.press(key),
        }
    }

    fn press(&mut self, key: KeyCode) {
        let was_widened = std::mem::take(&mut self.widened);
        match keys::binding(key).map(|binding| binding.offer(self, key)) {
            Some(Ok((_, Command::Confirm(intent)))) if was_widened && intent.is_by_filter() => {
                self.stray_text = StrayText::Expected;
                let text = format!("Esc has widened the selection. Look at what is selected, then press {key} again.");
                self.tell(Tone::Warning, text);
            }
            Some(Ok((_, command))) => {
                self.widened = key == KeyCode::Esc && !matches!(command, Command::Zoom | Command::Focus(_));
                self.obey(command);
            }
            Some(Err(why)) => {
                if is_change(key) {
                    self.stray_text = StrayText::Expected;
                }
                self.tell(Tone::Warning, why);
            }
            None if key == KeyCode::Null => {}
            None => self.tell(Tone::Idle, format!("{key} does nothing here. ? lists the keys.")),
        }
    }

    /// Does what a dialog has asked for.
    pub fn settle(&mut self, outcome: DialogOutcome) {
        match outcome {
            DialogOutcome::Stay => {}
            DialogOutcome::Close => drop(self.dialogs.pop()),
            DialogOutcome::CloseAndPress(key) => {
                self.dialogs.pop();
                self.stray_text = StrayText::Expected;
                self.press_unless_text(key);
            }
            DialogOutcome::CloseAndObey(command) => {
                self.dialogs.pop();
                self.obey(command);
            }
            DialogOutcome::Propose(intent) => self.obey(Command::Confirm(intent)),
            DialogOutcome::Perform(plan, reason) => {
                // A note, or taking work, leaves the cursor on its row.
                if !matches!(plan.intent, Intent::Note(_) | Intent::ShiftNote | Intent::Take(_) | Intent::GiveBack(_)) {
                    self.last_change = Some(plan.intent.clone());
                }
                let ticket = self.start(Request::Perform { plan, reason });
                if let Some(confirm) = self.confirmation() {
                    confirm.performing = Some(ticket);
                }
            }
            DialogOutcome::Refused(refusal) => {
                let was_typed_in = matches!(self.dialogs.pop(), Some(Dialog::Confirm(confirm)) if confirm.is_typed_in);
                match self.dialogs.last_mut() {
                    Some(Dialog::Job(editor)) => editor.on_refusal(refusal),
                    Some(Dialog::Editor(editor)) => editor.refusal = Some(refusal),
                    _ => {
                        self.stray_text = if was_typed_in { StrayText::Ignored } else { StrayText::Expected };
                        self.tell(Tone::Warning, refusal.message);
                    }
                }
            }
        }
    }

    fn type_in_prompt(&mut self, event: &Event, key: Option<KeyCode>) {
        let Some((prompt, mut input)) = self.prompt.take() else { return };
        match (key, prompt) {
            (Some(KeyCode::Esc), Prompt::Filter(before)) => self.on_list(|list| list.set_filter(&before)),
            (Some(KeyCode::Enter), Prompt::Find(chosen)) if chosen.is_some() || !input.value().trim().is_empty() => {
                if let Some(suggestion) = suggestions(&self.session, input.value()).into_iter().nth(chosen.unwrap_or(0))
                {
                    self.obey(suggestion.command);
                }
            }
            (Some(key @ (KeyCode::Down | KeyCode::Up | KeyCode::Tab | KeyCode::BackTab)), Prompt::Find(chosen)) => {
                let count = suggestions(&self.session, input.value()).len().max(1);
                let from = chosen.or((!input.value().trim().is_empty()).then_some(0));
                let next = match key {
                    KeyCode::Down | KeyCode::Tab => from.map_or(0, |at| at + 1),
                    _ => from.unwrap_or(0) + count - 1,
                };
                self.prompt = Some((Prompt::Find(Some(next % count)), input));
            }
            (Some(KeyCode::Esc | KeyCode::Enter), _) => {}
            (_, mut prompt) => {
                edit(&mut input, event);
                match &mut prompt {
                    Prompt::Filter(_) => self.on_list(|list| list.set_filter(input.value())),
                    Prompt::Find(chosen) => *chosen = None,
                }
                self.prompt = Some((prompt, input));
            }
        }
    }

    /// The pane at hand, and what its view is for.
    fn here(&self) -> (String, Option<&'static str>) {
        let screen = self.screen();
        let pane = screen.list().map_or_else(|| screen.detail.title(), |list| list.title.clone());
        (pane, self.trail.is_empty().then(|| self.view.about()))
    }

    fn show(&mut self, view: View) {
        self.view = view;
        self.trail.clear();
        self.refresh_screen();
    }

    fn refresh_screen(&mut self) {
        if self.frozen.is_none() {
            self.screen_mut().feeds_mut().for_each(Feed::expire);
        }
    }

    pub fn open(&mut self, link: RowLink) {
        match link {
            RowLink::Row(listing, row) => {
                let Some((view, list)) = self.view_with(&listing) else { return };
                self.show(view);
                self.screen_mut().focus_on(Pane::List(list));
                self.on_list(|list| row.map_or((), |row| list.go_to(row)));
            }
            RowLink::Lists(lists) => self.trail.push(Screen::of_lists(lists.into_iter().map(List::linked).collect())),
            RowLink::Page(listing) => self.trail.push(Screen::page(listing)),
        }
        self.trail.drain(..self.trail.len().saturating_sub(TRAIL));
    }

    fn obey(&mut self, command: Command) {
        if command.moves_selection() {
            self.last_change = None;
        }
        match command {
            Command::Show(view) => self.show(view),
            Command::Open(link) => self.open(link),
            Command::Close => {
                self.trail.pop();
                self.refresh_screen();
            }
            Command::Focus(pane) => self.screen_mut().focus_on(pane),
            Command::NextPane { forwards } => self.screen_mut().focus_next(forwards),
            Command::Step(step) => self.screen_mut().step(step),
            Command::Zoom => self.screen_mut().zoomed ^= true,
            Command::OnList(change) => self.on_list(change),
            Command::Scope(name, listing) => self.on_list(|list| list.set_scope(name, listing)),
            Command::Filter => {
                let filter = self.screen().list().map(|list| list.filter().to_owned()).unwrap_or_default();
                self.prompt = Some((Prompt::Filter(filter.clone()), Input::new(filter)));
            }
            Command::Find => self.prompt = Some((Prompt::Find(None), Input::default())),
            Command::Copy(text) => {
                self.tell(Tone::Good, format!("Sent to your terminal's clipboard: {text}"));
                self.effects.copy = Some(crate::model::printable(&text).into_owned());
            }
            Command::Ask(listing) => self.screen_mut().detail = Detail::of(listing),
            Command::Export(request) => {
                self.start(request);
                self.tell(Tone::Busy, "Exporting…");
            }
            Command::Freeze => {
                self.frozen = self.frozen.is_none().then(|| self.clock().now);
                self.each_feed(if self.frozen.is_some() { Feed::freeze } else { Feed::expire });
            }
            Command::Tell(text) => self.tell(Tone::Idle, text),
            Command::Both(commands) => commands.into_iter().for_each(|command| self.obey(command)),
            Command::Choose(title, options) => self.dialogs.push(Dialog::Choose(Choose::new(title, options))),
            Command::Confirm(intent) => self.dialogs.push(Dialog::Confirm(Confirm::new(intent).into())),
            Command::Finalise(case) => self.dialogs.push(Dialog::Confirm(Confirm::finalise(&case).into())),
            Command::EditJob(case) => self.dialogs.push(Dialog::Job(JobEditor::new(case, self.session.zone).into())),
            Command::EditJson(title, value, target) => {
                self.dialogs.push(Dialog::Editor(JsonEditor::new(title, &value, target).into()))
            }
            Command::Help => self.dialogs.push(Dialog::Help(Help::new(keys::listed(self), self.here()).into())),
            Command::Redraw => self.effects.afresh = true,
            Command::IgnoreTyping => {
                self.stray_text = StrayText::Ignored;
                self.tell(Tone::Warning, "Nothing is open to type in, so letters are ignored until Esc or Enter.");
            }
            Command::AskToQuit => self.dialogs.push(Dialog::Quit),
            Command::Quit => self.quit = true,
        }
    }
}

fn is_change(key: KeyCode) -> bool {
    keys::binding(key).is_some_and(|binding| binding.group == Group::Change)
}
