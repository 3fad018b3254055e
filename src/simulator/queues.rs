//! The batch queues, and the ledger of what became of each item.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::Value;

use super::stories::SimRole;

#[derive(Serialize)]
pub struct SimItem {
    sid: Option<String>,
    role: SimRole,
    queues: Vec<String>,
    #[serde(flatten)]
    expectation: Option<Expectation>,
    state: SimItemState,
    /// How many pages have listed it.
    served: u32,
    /// How many marks have named it.
    marks: u32,
    /// Written once, so that serving a page costs a benchmark next to nothing.
    #[serde(skip)]
    json: Box<str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum SimItemState {
    Unread,
    Marked,
    Withdrawn,
}

impl SimItem {
    pub fn new(role: SimRole, queues: Vec<String>, body: &Value, expectation: Option<Expectation>) -> Self {
        let sid = sid_text(&body["BatchQueueItemSID"]);
        let json = body.to_string().into();
        Self { sid, role, queues, expectation, state: SimItemState::Unread, served: 0, marks: 0, json }
    }
}

/// A SID may be a number or a string.
pub fn sid_text(sid: &Value) -> Option<String> {
    match sid {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Some(text.clone()),
        _ => None,
    }
}

#[derive(Default)]
pub struct Queues {
    ledger: Vec<SimItem>,
    /// Places in the ledger, rising, so that one can be found by halving.
    unread: HashMap<(SimRole, String), VecDeque<usize>>,
    by_sid: HashMap<String, Vec<usize>>,
}

impl Queues {
    pub fn offer(&mut self, item: SimItem) {
        let place = self.ledger.len();
        for queue in &item.queues {
            self.unread.entry((item.role, queue.clone())).or_default().push_back(place);
        }
        if let Some(sid) = &item.sid {
            self.by_sid.entry(sid.clone()).or_default().push(place);
        }
        self.ledger.push(item);
    }

    /// The items on one page, counted from 1, and the number of pages.
    pub fn page(&mut self, role: SimRole, queue: &str, page: usize, size: usize) -> (Vec<&str>, usize) {
        let Some(unread) = self.unread.get(&(role, queue.to_owned())) else { return (Vec::new(), 0) };
        let places = unread.range(unread.len().min((page - 1) * size)..unread.len().min(page * size));
        for &place in places.clone() {
            self.ledger[place].served += 1;
        }
        (places.map(|&place| &*self.ledger[place].json).collect(), unread.len().div_ceil(size))
    }

    pub fn is_unread(&self, role: SimRole, sid: &str) -> bool {
        let mut items = self.places_of(sid).into_iter().map(|place| &self.ledger[place]);
        items.any(|item| item.role == role && item.state == SimItemState::Unread)
    }

    /// Takes the item off every queue of that role.
    pub fn mark(&mut self, role: SimRole, sid: &str) {
        for place in self.places_of(sid) {
            if self.ledger[place].role == role {
                self.ledger[place].marks += 1;
                self.remove(place, SimItemState::Marked);
            }
        }
    }

    pub fn withdraw(&mut self, sid: &str) {
        for place in self.places_of(sid) {
            self.remove(place, SimItemState::Withdrawn);
        }
    }

    pub fn ledger(&self) -> &[SimItem] {
        &self.ledger
    }

    pub fn unread_count(&self) -> usize {
        self.ledger.iter().filter(|item| item.state == SimItemState::Unread).count()
    }

    fn places_of(&self, sid: &str) -> Vec<usize> {
        self.by_sid.get(sid).cloned().unwrap_or_default()
    }

    fn remove(&mut self, place: usize, state: SimItemState) {
        let item = &mut self.ledger[place];
        if item.state != SimItemState::Unread {
            return;
        }
        item.state = state;
        for queue in &item.queues {
            if let Some(unread) = self.unread.get_mut(&(item.role, queue.clone()))
                && let Ok(position) = unread.binary_search(&place)
            {
                unread.remove(position);
            }
        }
    }
}

/// What a correct reader makes of an item, given the dispute file.
#[derive(Serialize)]
pub struct Expectation {
    pub visa_case_number: String,
    pub fate: SimFate,
    pub action: &'static str,
    pub from: &'static str,
    pub to: &'static str,
    pub secrets: [String; 2],
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SimFate {
    Completed,
    DisputeNotFound,
    NoResumeRule,
    MalformedItem,
}
