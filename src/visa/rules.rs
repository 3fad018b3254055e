//! The three decision tables. In each, the first row that matches wins.

use crate::{
    files::{Columns, FileError, Others, Row, Written, excerpt},
    model::{Assignment, Role},
    rules::{Condition, Fact},
};

pub struct Rules {
    pub accept: Vec<AcceptRule>,
    pub owner: Vec<OwnerRule>,
    pub resume: Vec<ResumeRule>,
}

/// A row of one of the tables.
pub trait Rule: Sized {
    const COLUMNS: Columns<'static>;
    const BUILT_IN: (&str, &str);

    fn read(row: &Row) -> Result<Self, FileError>;
}

/// An item, as far as the tables look at it.
pub struct Offer<'a> {
    role: Fact<'a>,
    queue_type: Fact<'a>,
    status: Fact<'a>,
}

impl<'a> Offer<'a> {
    pub fn new(role: Role, queue_type: &'a str, status: Option<&'a str>) -> Self {
        let status = Fact::name(status.unwrap_or_default());
        Self { role: Fact::name(role.into()), queue_type: Fact::name(queue_type), status }
    }
}

/// A condition on text. It has no range, so it can compare any value.
struct Cell(Condition);

impl Cell {
    fn read(row: &Row, column: &str, read: fn(Written) -> Result<Condition, String>) -> Result<Self, FileError> {
        let text = row.get(column).unwrap_or_default();
        let blame = |why: &str| row.error(format!("{column} `{}` {why}", excerpt(text)));
        match read(Written { text, spelling: row.spelling() }).map_err(|why| blame(&why))? {
            condition if condition.has_range() => Err(blame("is a range, and the column holds names")),
            condition => Ok(Self(condition)),
        }
    }

    /// Of a column that has only these two values.
    fn read_either(row: &Row, column: &str, values: [&str; 2]) -> Result<Self, FileError> {
        let cell = Self::read(row, column, Condition::read)?;
        let is_known = |name: &str| values.iter().any(|value| value.eq_ignore_ascii_case(name));
        if cell.0.values().all(is_known) && values.iter().any(|value| cell.holds(&Fact::name(value))) {
            return Ok(cell);
        }
        let text = row.get(column).unwrap_or_default();
        Err(row.error(format!("{column} is '{text}'; write {} or any", values.join(", "))))
    }

    fn holds(&self, fact: &Fact) -> bool {
        self.0.holds(fact) == Ok(true)
    }

    /// Whether it holds by naming the value, and not by `any` or `not`.
    fn names(&self, fact: &Fact) -> bool {
        !self.0.is_any() && !self.0.is_negated() && self.holds(fact)
    }

    /// Whether it has this very word among its alternatives.
    fn lists(&self, word: &str) -> bool {
        !self.0.is_negated() && self.0.values().any(|value| value == word)
    }
}

fn required<'a>(row: &'a Row, column: &str) -> Result<&'a str, FileError> {
    row.get(column).ok_or_else(|| row.error(format!("{column} is empty; fill it in")))
}

/// The columns that all three tables share.
struct When {
    role: Cell,
    queue: Cell,
    status: Cell,
    unless: Option<Cell>,
}

impl When {
    fn read(row: &Row) -> Result<Self, FileError> {
        Ok(Self {
            role: Cell::read_either(row, "role", [Role::Issuer, Role::Acquirer].map(Into::into))?,
            queue: Cell::read(row, "queue", Condition::read)?,
            status: Cell::read(row, "status", Condition::read_words)?,
            unless: Some(Cell::read(row, "unless", Condition::read_words)?).filter(|cell| !cell.0.is_any()),
        })
    }

    fn matches(&self, offer: &Offer) -> bool {
        self.role.holds(&offer.role)
            && self.queue.holds(&offer.queue_type)
            && self.status.holds(&offer.status)
            && !self.unless.as_ref().is_some_and(|unless| unless.holds(&offer.status))
    }
}

pub struct AcceptRule {
    when: When,
    ignored_because: Option<String>,
}

impl Rule for AcceptRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "queue", "status", "decision"],
        optional: &["unless", "reason", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("accept.csv", include_str!("../../assets/accept.csv"));

    fn read(row: &Row) -> Result<Self, FileError> {
        let ignored_because = match required(row, "decision")?.to_lowercase().as_str() {
            "process" => None,
            "ignore" => {
                Some(row.get("reason").map_or_else(|| format!("line {} of the accept table", row.line()), Into::into))
            }
            other => return Err(row.error(format!("decision is '{other}'; write process or ignore"))),
        };
        Ok(Self { when: When::read(row)?, ignored_because })
    }
}

pub struct OwnerRule {
    when: When,
    /// `None` for the first to bring it.
    owner: Option<String>,
}

impl Rule for OwnerRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "queue", "status", "owner"],
        optional: &["unless", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("owner.csv", include_str!("../../assets/owner.csv"));

    fn read(row: &Row) -> Result<Self, FileError> {
        let owner = Some(required(row, "owner")?).filter(|owner| !owner.eq_ignore_ascii_case("first"));
        if let Some(owner) = owner.filter(|owner| owner.contains([' ', '|', ',', ';', '*'])) {
            return Err(row.error(format!("owner is '{owner}'; write first, or one queue type")));
        }
        Ok(Self { when: When::read(row)?, owner: owner.map(Into::into) })
    }
}

/// Visa's two flows, which the dispute's condition chooses between.
const ALLOCATION: &str = "A";
const COLLABORATION: &str = "C";

fn flow_of(condition: &str) -> Option<&'static str> {
    match condition.split('.').next()? {
        "10" | "11" => Some(ALLOCATION),
        "12" | "13" => Some(COLLABORATION),
        _ => None,
    }
}

pub struct ResumeRule {
    when: When,
    flow: Cell,
    at: Cell,
    pub action: String,
    /// `None` leaves the assignment as it is.
    pub next: Option<Assignment>,
    pub days: Option<u16>,
    /// Whether to raise or lower the flag for a person.
    pub flag: Option<bool>,
}

/// In the `queue` column: the row is a move that a person makes.
const PERSON: &str = "person";
/// In the `at` column: there is no dispute yet.
const NO_DISPUTE: &str = "none";

impl Rule for ResumeRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "flow", "queue", "status", "at", "action", "next"],
        optional: &["unless", "days", "flag", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("resume.csv", include_str!("../../assets/resume.csv"));

    fn read(row: &Row) -> Result<Self, FileError> {
        let next = Some(required(row, "next")?).filter(|next| !next.eq_ignore_ascii_case("unchanged"));
        let at = Cell::read(row, "at", Condition::read)?;
        if at.names(&Fact::name("")) {
            return Err(row.error("at tests for empty; write none for no dispute yet"));
        }
        if at.lists(NO_DISPUTE) && next.is_none() {
            return Err(row.error("next is 'unchanged', but a new dispute has no assignment yet; name one"));
        }
        let flag = match row.get("flag").map(str::to_lowercase).as_deref() {
            None => None,
            Some("yes") => Some(true),
            Some("no") => Some(false),
            Some(other) => return Err(row.error(format!("flag is '{other}'; write yes or no, or leave it empty"))),
        };
        let days =
            |cell: &str| cell.parse().map_err(|_| row.error(format!("days is '{cell}'; write a whole number of days")));
        Ok(Self {
            when: When::read(row)?,
            flow: Cell::read_either(row, "flow", [ALLOCATION, COLLABORATION])?,
            at,
            action: required(row, "action")?.into(),
            next: next.map(Into::into),
            days: row.get("days").filter(|cell| !cell.eq_ignore_ascii_case("any")).map(days).transpose()?,
            flag,
        })
    }
}

impl Rules {
    /// Why the item is left unread at Visa, if it is. An item that no row matches is ours.
    pub fn ignores(&self, offer: &Offer) -> Option<String> {
        let refused =
            self.accept.iter().find(|rule| rule.when.matches(offer)).and_then(|rule| rule.ignored_because.clone());
        refused.or_else(|| {
            let owner = self.owner.iter().find(|rule| rule.when.matches(offer))?.owner.as_ref()?;
            (!owner.eq_ignore_ascii_case(offer.queue_type.as_str())).then(|| format!("left for its owner, {owner}"))
        })
    }

    fn at<'a, 'b>(
        &'a self,
        condition: Option<&str>,
        at: Option<&'b Assignment>,
    ) -> impl Iterator<Item = &'a ResumeRule> + use<'a, 'b> {
        let flow = Fact::name(condition.and_then(flow_of).unwrap_or_default());
        let at = at.map(|at| Fact::name(at.as_str()));
        let is_there = move |rule: &&ResumeRule| {
            at.as_ref().map_or_else(|| rule.at.lists(NO_DISPUTE), |at| rule.at.holds(at)) && rule.flow.holds(&flow)
        };
        self.resume.iter().filter(is_there)
    }

    pub fn resume(&self, offer: &Offer, condition: Option<&str>, at: Option<&Assignment>) -> Option<&ResumeRule> {
        self.at(condition, at).find(|rule| rule.when.matches(offer))
    }

    /// The moves that a person can make.
    pub fn acts(&self, role: Role, condition: Option<&str>, at: &Assignment) -> impl Iterator<Item = &ResumeRule> {
        self.at(condition, Some(at))
            .filter(move |rule| rule.when.queue.lists(PERSON) && rule.when.role.holds(&Fact::name(role.into())))
    }

    /// Whether the next move there is ours, and not the other side's.
    pub fn is_a_persons(&self, at: &Assignment) -> bool {
        let name = Fact::name(at.as_str());
        let moves_it = |rule: &ResumeRule| rule.when.queue.lists(PERSON) && rule.next.is_some() && rule.at.names(&name);
        !at.is_resolved() && (at.is_a_persons() || self.resume.iter().any(moves_it))
    }

    /// The table's own spelling of an assignment, if the table knows it.
    pub fn assignment(&self, name: &str) -> Option<Assignment> {
        let wanted = Assignment::from(name);
        let reached = self.resume.iter().filter_map(|rule| rule.next.as_ref()).find(|next| next.is(&wanted));
        let is_left =
            !name.eq_ignore_ascii_case(NO_DISPUTE) && self.resume.iter().any(|rule| rule.at.names(&Fact::name(name)));
        reached.cloned().or_else(|| is_left.then_some(wanted))
    }
}
