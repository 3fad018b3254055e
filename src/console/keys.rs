//! The one table of keys. It feeds the key handler, the footer and the help.

use crossterm::event::KeyCode::{self, *};
use strum::IntoEnumIterator;

use super::{
    app::App,
    command::{Command, Group, KeyHelp},
    offers::{self, Offered, changes, desk, looks, repairs},
    panes::Motion,
    views::View,
};
use crate::model::Intent;

pub const CTRL_C: KeyCode = Char('\x03');
pub const CTRL_L: KeyCode = Char('\x0c');

pub struct Binding {
    pub group: Group,
    pub label: &'static str,
    pub help: &'static str,
    keys: &'static [KeyCode],
    offer: fn(&App, KeyCode) -> Offered,
}

impl Binding {
    /// What the key would do now, or why it does not apply.
    pub fn offer(&self, app: &App, key: KeyCode) -> Offered {
        match &app.session.read_only {
            Some(why) if self.group == Group::Change => Err(format!("This console is read-only: {why}")),
            _ => (self.offer)(app, key),
        }
    }

    /// Its word in the footer, if it applies now and has one.
    pub fn verb(&self, app: &App) -> Option<&'static str> {
        self.offer(app, *self.keys.first()?).ok().map(|(verb, _)| verb).filter(|verb| !verb.is_empty())
    }
}

pub fn binding(key: KeyCode) -> Option<&'static Binding> {
    BINDINGS.iter().find(|binding| binding.keys.contains(&key))
}

/// The keys that this console has.
pub fn listed(app: &App) -> Vec<KeyHelp> {
    let own = BINDINGS.iter().filter(|binding| binding.group != Group::Change || app.session.read_only.is_none());
    own.map(|binding| KeyHelp {
        group: binding.group,
        label: binding.label,
        help: binding.help,
        verb: binding.verb(app),
    })
    .collect()
}

/// A command that is in the help and not in the footer.
fn quietly(command: Option<Command>) -> Offered {
    command.map(|command| ("", command)).ok_or_else(String::new)
}

fn moves(_: &App, key: KeyCode) -> Offered {
    quietly(Motion::of(key).map(Command::Step))
}

fn shows_view(_: &App, key: KeyCode) -> Offered {
    quietly(View::iter().zip(DIGITS).find(|(_, digit)| **digit == key).map(|(view, _)| Command::Show(view)))
}

const DIGITS: &[KeyCode] =
    &[Char('1'), Char('2'), Char('3'), Char('4'), Char('5'), Char('6'), Char('7'), Char('8'), Char('9')];

macro_rules! bindings {
    ($($group:ident $label:literal $keys:expr, $help:literal, $offer:expr;)*) => {
        &[$(Binding { group: Group::$group, label: $label, help: $help, keys: $keys, offer: $offer }),*]
    };
}

/// In the footer's order: what does not fit is left off its end.
pub static BINDINGS: &[Binding] = bindings! {
    Change  "R"         &[Char('R')], "Retry, requeue, run now", |app, _| changes::retry(app);
    Change  "S"         &[Char('S')], "Stop", |app, _| changes::stop(app);
    Change  "A"         &[Char('A')], "(Re)activate; act; approve", |app, _| changes::activate(app);
    Change  "F"         &[Char('F')], "Finalise a Batch Job", |app, _| changes::finalise(app);
    Change  "N"         &[Char('N')], "New Batch Job", |app, _| changes::new_job(app);
    Change  "C"         &[Char('C')], "Tune; change a Batch Job", |app, _| changes::change(app);
    Change  "X"         &[Char('X')], "Cancel; reject a proposal", |app, _| changes::cancel(app);
    Change  "H"         &[Char('H')], "Hold records", |app, _| changes::hold(app);
    Change  "D"         &[Char('D')], "Dismiss records", |app, _| changes::dismiss(app);
    Change  "E"         &[Char('E')], "Edit payload, data or row", |app, _| desk::edit(app);
    Change  "B"         &[Char('B')], "Migrate, go to; replay", |app, _| repairs::repair(app);
    Change  "K"         &[Char('K')], "Acknowledge an alert", |app, _| desk::acknowledge(app);
    Change  "Z"         &[Char('Z')], "Snooze an alert", |app, _| desk::snooze(app);
    Change  "T"         &[Char('T')], "Take work, or give it back", |app, _| desk::take(app);
    Change  "M"         &[Char('M')], "Make a note", |app, _| desk::note(app);
    Change  "U"         &[Char('U')], "Undo a move or an action", |app, _| desk::undo(app);
    Change  "W"         &[Char('W')], "Stop all, or undo that", |app, _| changes::all_at_once(app);
    Change  "L"         &[Char('L')], "Reload the configuration", |_, _| Ok(("", Command::Confirm(Intent::Reload)));
    Change  "P"         &[Char('P')], "Erase the customer found", |app, _| desk::erase(app);
    Change  "I"         &[Char('I')], "Import disputes", |app, _| desk::import(app);
    Change  "O"         &[Char('O')], "Rotate the sealing key", |_, _| Ok(("", Command::Confirm(Intent::RotateKey)));
    Move    "Enter"     &[Enter], "Open", |app, _| offers::open(app);
    Look    "l"         &[Char('l')], "Output; a node's log", |app, _| looks::log(app);
    Look    "t"         &[Char('t')], "Trace", |app, _| looks::trace(app);
    Move    "r"         &[Char('r')], "What is running", |app, _| looks::running(app);
    Move    "w"         &[Char('w')], "What waits for a person", |app, _| offers::work(app);
    Move    "Esc"       &[Esc], "Back; it never quits", |app, _| offers::back(app);
    Look    "Space"     &[Char(' ')], "Mark a row", |app, _| offers::mark(app);
    Look    "a"         &[Char('a')], "Mark all that match", |app, _| offers::mark_all(app);
    Look    "m"         &[Char('m')], "Mark a range", |app, _| offers::mark_range(app);
    Move    "Tab"       &[Tab, BackTab, Right, Left], "Next pane", offers::next_pane;
    Look    "/"         &[Char('/')], "Filter this list", |app, _| offers::filter(app);
    Look    "f"         &[Char('f')], "Show one part or period", |app, _| offers::scope(app);
    Move    ":"         &[Char(':')], "Find anything, or a view", |_, _| Ok(("find", Command::Find));
    Look    "v"         &[Char('v')], "Show its definition", |app, _| looks::definition(app);
    Look    "s o"       &[Char('s'), Char('o')], "Sort by a column; reverse", offers::sort;
    Look    "z"         &[Char('z')], "Zoom this pane", |app, _| offers::zoom(app);
    Look    "e"         &[Char('e')], "Export this list", |app, _| offers::export(app);
    Look    "y"         &[Char('y')], "Copy the id", |app, _| offers::copy(app);
    Move    "1-9"       DIGITS, "Views", shows_view;
    Move    "↑ ↓ j k"   &[Up, Down, Char('j'), Char('k')], "Up, down", moves;
    Move    "PgUp PgDn" &[PageUp, PageDown], "By a page", moves;
    Move    "g G"       &[Char('g'), Char('G'), Home, End], "First, last", moves;
    Console "p"         &[Char('p')], "Freeze the display", |app, _| offers::freeze(app);
    Console "?"         &[Char('?')], "This help", |_, _| Ok(("help", Command::Help));
    Console "q"         &[Char('q')], "Quit", |app, _| offers::quit(app);
    Console "Ctrl-C"    &[CTRL_C], "Quit at once, from anywhere", |_, _| quietly(Some(Command::Quit));
    Console "Ctrl-L"    &[CTRL_L], "Redraw", |_, _| quietly(Some(Command::Redraw));
};
