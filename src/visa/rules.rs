//! The three decision tables. In each, the first row that matches wins.

use std::str::FromStr;

use crate::{
    files::{Columns, FileError, Others, Row},
    model::{Assignment, Role},
    rules::Choices,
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

/// An item, as far as the tables look at it. Its texts are in lower case.
pub struct Offer {
    role: Role,
    queue_type: String,
    status: String,
}

impl Offer {
    pub fn new(role: Role, queue_type: &str, status: Option<&str>) -> Self {
        Self { role, queue_type: queue_type.to_lowercase(), status: status.unwrap_or_default().to_lowercase() }
    }
}

fn choices(row: &Row, column: &str) -> Choices {
    Choices::read(row.get(column).unwrap_or_default())
}

fn parsed<T: FromStr>(row: &Row, column: &str, expected: &str) -> Result<Option<T>, FileError> {
    let cell = row.get(column).filter(|cell| !cell.eq_ignore_ascii_case("any"));
    cell.map(|cell| cell.parse().map_err(|_| row.error(format!("{column} is '{cell}'; write {expected}")))).transpose()
}

fn required<'a>(row: &'a Row, column: &str) -> Result<&'a str, FileError> {
    row.get(column).ok_or_else(|| row.error(format!("{column} is empty; fill it in")))
}

/// The columns that all three tables share.
struct Condition {
    role: Option<Role>,
    queue: Choices,
    status: Choices,
    unless: Choices,
}

impl Condition {
    fn read(row: &Row) -> Result<Self, FileError> {
        let [queue, status, unless] = ["queue", "status", "unless"].map(|column| choices(row, column));
        Ok(Self { role: parsed(row, "role", "issuer, acquirer or any")?, queue, status, unless })
    }

    fn matches(&self, offer: &Offer) -> bool {
        self.role.is_none_or(|role| role == offer.role)
            && self.queue.names(&offer.queue_type)
            && (self.status.is_any() || self.status.is_in(&offer.status))
            && !self.unless.is_in(&offer.status)
    }
}

pub struct AcceptRule {
    when: Condition,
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
        Ok(Self { when: Condition::read(row)?, ignored_because })
    }
}

pub struct OwnerRule {
    when: Condition,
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
        Ok(Self { when: Condition::read(row)?, owner: owner.map(Into::into) })
    }
}

/// Visa's two flows, which the dispute's condition chooses between.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Flow {
    #[strum(serialize = "A")]
    Allocation,
    #[strum(serialize = "C")]
    Collaboration,
}

impl Flow {
    fn of(condition: &str) -> Option<Self> {
        match condition.split('.').next()? {
            "10" | "11" => Some(Self::Allocation),
            "12" | "13" => Some(Self::Collaboration),
            _ => None,
        }
    }
}

pub struct ResumeRule {
    when: Condition,
    flow: Option<Flow>,
    at: Choices,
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
        let at = choices(row, "at");
        if at.is(NO_DISPUTE) && next.is_none() {
            return Err(row.error("next is 'unchanged', but a new dispute has no assignment yet; name one"));
        }
        let flag = match row.get("flag").map(str::to_lowercase).as_deref() {
            None => None,
            Some("yes") => Some(true),
            Some("no") => Some(false),
            Some(other) => return Err(row.error(format!("flag is '{other}'; write yes or no, or leave it empty"))),
        };
        Ok(Self {
            when: Condition::read(row)?,
            flow: parsed(row, "flow", "A, C or any")?,
            at,
            action: required(row, "action")?.into(),
            next: next.map(Into::into),
            days: parsed(row, "days", "a whole number of days")?,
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
            (owner.to_lowercase() != offer.queue_type).then(|| format!("left for its owner, {owner}"))
        })
    }

    fn at<'a>(
        &'a self,
        condition: Option<&str>,
        at: Option<&Assignment>,
    ) -> impl Iterator<Item = &'a ResumeRule> + use<'a> {
        let (flow, at) = (condition.and_then(Flow::of), at.map(|at| at.as_str().to_lowercase()));
        self.resume.iter().filter(move |rule| {
            (rule.flow.is_none() || rule.flow == flow)
                && at.as_ref().map_or_else(|| rule.at.is(NO_DISPUTE), |at| rule.at.names(at))
        })
    }

    pub fn resume(&self, offer: &Offer, condition: Option<&str>, at: Option<&Assignment>) -> Option<&ResumeRule> {
        self.at(condition, at).find(|rule| rule.when.matches(offer))
    }

    /// The moves that a person can make.
    pub fn acts(&self, role: Role, condition: Option<&str>, at: &Assignment) -> impl Iterator<Item = &ResumeRule> {
        self.at(condition, Some(at))
            .filter(move |rule| rule.when.queue.is(PERSON) && rule.when.role.is_none_or(|its| its == role))
    }

    /// Whether the next move there is ours, and not the other side's.
    pub fn is_a_persons(&self, at: &Assignment) -> bool {
        let name = at.as_str().to_lowercase();
        let moves_it = |rule: &ResumeRule| {
            rule.when.queue.is(PERSON) && rule.next.is_some() && !rule.at.is_any() && rule.at.names(&name)
        };
        !at.is_resolved() && (at.is_a_persons() || self.resume.iter().any(moves_it))
    }

    /// The table's own spelling of an assignment, if the table knows it.
    pub fn assignment(&self, name: &str) -> Option<Assignment> {
        let lower = name.to_lowercase();
        let reached =
            self.resume.iter().filter_map(|rule| rule.next.as_ref()).find(|next| next.as_str().to_lowercase() == lower);
        let left = || self.resume.iter().any(|rule| !rule.at.is_any() && rule.at.names(&lower) && lower != NO_DISPUTE);
        reached.cloned().or_else(|| left().then(|| name.into()))
    }
}
