//! What a key can have the console do.

use super::{
    panes::{Motion, list::List},
    request::Request,
    screen::Pane,
    views::View,
};
use crate::model::{Case, CaseId, Intent, Seen};
use crate::rows::{Listing, RowLink};

#[derive(Clone)]
pub enum Command {
    Show(View),
    Open(RowLink),
    Close,
    Focus(Pane),
    NextPane {
        forwards: bool,
    },
    Step(Motion),
    Zoom,
    OnList(fn(&mut List)),
    Scope(Option<String>, Listing),
    Filter,
    Find,
    Copy(String),
    Export(Request),
    /// Has the page show this instead.
    Ask(Listing),
    Freeze,
    Tell(String),
    Both(Box<[Command; 2]>),
    Choose(String, Vec<(String, Command)>),
    Confirm(Intent),
    Finalise(Box<Case>),
    /// The form for a new Batch Job, or for changing this one.
    EditJob(Option<Box<Case>>),
    /// The editor, with a title and the JSON that it starts from.
    EditJson(String, serde_json::Value, Edited),
    Help,
    Redraw,
    /// Text is being typed where nothing takes it.
    IgnoreTyping,
    AskToQuit,
    Quit,
}

/// What the editor's JSON is for.
#[derive(Clone, Copy)]
pub enum Edited {
    /// Of the record as it was then.
    Payload(Seen),
    /// The rejected row at this line.
    Row(CaseId, i64),
    /// Of a case of a user's own type.
    Data(CaseId),
}

impl Command {
    pub fn moves_selection(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Show(_) | Open(_) | Close | Focus(_) | NextPane { .. } | Step(_) | OnList(_) | Scope(..) | Filter | Find
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Group {
    /// These keys are capitals, and a read-only console has none of them.
    Change,
    Look,
    Move,
    Console,
}

pub struct KeyHelp {
    pub group: Group,
    pub label: &'static str,
    pub help: &'static str,
    /// What it does to the present selection, if it applies.
    pub verb: Option<&'static str>,
}
