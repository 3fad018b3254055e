//! The three decision tables. In each, the first row that matches wins.

use crate::{
    config::DecisionTables,
    files::{Columns, FileError, FileRow, Others, WrittenValue, excerpt},
    model::{Assignment, Role},
    rules::{Condition, DecisionRow, DecisionTable, Fact},
    sandbox::{self, Point},
};

// The order of a row's tests. All tables have role, queue, status and unless, and the resume table has two more.
const ROLE: usize = 0;
const QUEUE: usize = 1;
const FLOW: usize = 4;
const AT: usize = 5;

pub struct VisaRules {
    pub accept: DecisionTable<AcceptRule>,
    pub owner: DecisionTable<OwnerRule>,
    pub resume: DecisionTable<ResumeRule>,
}

/// The result of a row of one of the tables.
pub trait VisaRule: Sized {
    const COLUMNS: Columns<'static>;
    const BUILT_IN: (&str, &str);

    fn read(row: &FileRow) -> Result<DecisionRow<Self>, FileError>;
}

/// An item, as far as the tables look at it.
pub struct Offer<'a> {
    pub role: Role,
    pub queue_type: &'a str,
    pub status: Option<&'a str>,
}

impl<'a> Offer<'a> {
    fn facts(&self, flow: &'a str, at: &'a str) -> [Option<Fact<'a>>; 6] {
        let status = self.status.unwrap_or_default();
        [self.role.into(), self.queue_type, status, status, flow, at].map(|text| Some(Fact::name(text)))
    }
}

/// A condition on text. It has no range, so it can compare any value.
fn cell(
    row: &FileRow,
    column: &str,
    read: fn(WrittenValue) -> Result<Condition, String>,
) -> Result<Condition, FileError> {
    let text = row.get(column).unwrap_or_default();
    let blame = |why: &str| row.error(format!("{column} `{}` {why}", excerpt(text)));
    match read(WrittenValue { text, spelling: row.spelling() }).map_err(|why| blame(&why))? {
        condition if condition.has_range() => Err(blame("is a range, and the column holds names")),
        condition => Ok(condition),
    }
}

/// Of a column that has only these two values.
fn either(row: &FileRow, column: &str, values: [&str; 2]) -> Result<Condition, FileError> {
    let cell = cell(row, column, Condition::read)?;
    let is_known = |name: &str| values.iter().any(|value| value.eq_ignore_ascii_case(name));
    if cell.values().all(is_known) && values.iter().any(|value| holds(&cell, value)) {
        return Ok(cell);
    }
    let text = row.get(column).unwrap_or_default();
    Err(row.error(format!("{column} is '{text}'; write {} or any", values.join(", "))))
}

fn holds(cell: &Condition, name: &str) -> bool {
    cell.holds(&Fact::name(name)) == Ok(true)
}

/// Whether it holds by naming the value, and not by `any` or `not`.
fn names(cell: &Condition, name: &str) -> bool {
    !cell.is_any() && !cell.is_negated() && holds(cell, name)
}

/// Whether it has this very word among its alternatives.
fn lists(cell: &Condition, word: &str) -> bool {
    !cell.is_negated() && cell.values().any(|value| value == word)
}

fn required<'a>(row: &'a FileRow, column: &str) -> Result<&'a str, FileError> {
    row.get(column).ok_or_else(|| row.error(format!("{column} is empty; fill it in")))
}

/// With the tests that all three tables share, and then `more`.
fn decision_row<T>(row: &FileRow, more: Vec<Condition>, then: T) -> Result<DecisionRow<T>, FileError> {
    let shared = [
        either(row, "role", [Role::Issuer, Role::Acquirer].map(Into::into))?,
        cell(row, "queue", Condition::read)?,
        cell(row, "status", Condition::read_words)?,
        cell(row, "unless", Condition::read_words)?.negated(),
    ];
    Ok(DecisionRow { line: row.line(), tests: shared.into_iter().chain(more).map(Into::into).collect(), then })
}

pub struct AcceptRule {
    ignored_because: Option<String>,
}

impl VisaRule for AcceptRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "queue", "status", "decision"],
        optional: &["unless", "reason", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("accept.csv", include_str!("../../assets/accept.csv"));

    fn read(row: &FileRow) -> Result<DecisionRow<Self>, FileError> {
        let ignored_because = match required(row, "decision")?.to_lowercase().as_str() {
            "process" => None,
            "ignore" => {
                Some(row.get("reason").map_or_else(|| format!("line {} of the accept table", row.line()), Into::into))
            }
            other => return Err(row.error(format!("decision is '{other}'; write process or ignore"))),
        };
        decision_row(row, Vec::new(), Self { ignored_because })
    }
}

pub struct OwnerRule {
    /// `None` for the first to bring it.
    owner: Option<String>,
}

impl VisaRule for OwnerRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "queue", "status", "owner"],
        optional: &["unless", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("owner.csv", include_str!("../../assets/owner.csv"));

    fn read(row: &FileRow) -> Result<DecisionRow<Self>, FileError> {
        let owner = Some(required(row, "owner")?).filter(|owner| !owner.eq_ignore_ascii_case("first"));
        if let Some(owner) = owner.filter(|owner| owner.contains([' ', '|', ',', ';', '*'])) {
            return Err(row.error(format!("owner is '{owner}'; write first, or one queue type")));
        }
        decision_row(row, Vec::new(), Self { owner: owner.map(Into::into) })
    }
}

/// Visa's two flows, which the dispute's condition chooses between.
const ALLOCATION: &str = "A";
const COLLABORATION: &str = "C";

/// Empty if the condition is not known.
fn flow_of(condition: Option<&str>) -> &'static str {
    match condition.and_then(|condition| condition.split('.').next()) {
        Some("10" | "11") => ALLOCATION,
        Some("12" | "13") => COLLABORATION,
        _ => "",
    }
}

pub struct ResumeRule {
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

impl VisaRule for ResumeRule {
    const COLUMNS: Columns<'static> = Columns {
        required: &["role", "flow", "queue", "status", "at", "action", "next"],
        optional: &["unless", "days", "flag", "note"],
        others: Others::Refuse,
    };
    const BUILT_IN: (&str, &str) = ("resume.csv", include_str!("../../assets/resume.csv"));

    fn read(row: &FileRow) -> Result<DecisionRow<Self>, FileError> {
        let next = Some(required(row, "next")?).filter(|next| !next.eq_ignore_ascii_case("unchanged"));
        let at = cell(row, "at", Condition::read)?;
        if names(&at, "") {
            return Err(row.error("at tests for empty; write none for no dispute yet"));
        }
        if lists(&at, NO_DISPUTE) && next.is_none() {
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
        let days = row.get("days").filter(|cell| !cell.eq_ignore_ascii_case("any")).map(days).transpose()?;
        let rule = Self { action: required(row, "action")?.into(), next: next.map(Into::into), days, flag };
        decision_row(row, vec![either(row, "flow", [ALLOCATION, COLLABORATION])?, at], rule)
    }
}

fn point<R: VisaRule>(row: &DecisionRow<R>) -> Point {
    Point::Rule { table: format!("decision_tables.{}", R::BUILT_IN.0.trim_end_matches(".csv")), line: row.line }
}

fn reach<R: VisaRule>(row: &&DecisionRow<R>) {
    sandbox::reach(|| point(row));
}

impl VisaRules {
    /// Why the item is left unread at Visa, if it is. An item that no row matches is ours.
    pub fn ignores(&self, offer: &Offer) -> Option<String> {
        let facts = offer.facts("", "");
        let refused = self
            .accept
            .matches(&facts)
            .flatten()
            .next()
            .inspect(reach)
            .and_then(|row| row.then.ignored_because.clone());
        refused.or_else(|| {
            let owner = self.owner.matches(&facts).flatten().next().inspect(reach)?.then.owner.as_ref()?;
            (!owner.eq_ignore_ascii_case(offer.queue_type)).then(|| format!("left for its owner, {owner}"))
        })
    }

    pub fn resume(&self, offer: &Offer, condition: Option<&str>, at: Option<&Assignment>) -> Option<&ResumeRule> {
        let facts = offer.facts(flow_of(condition), at.map_or(NO_DISPUTE, Assignment::as_str));
        // `any` is any assignment, so it creates no dispute.
        let found = self.resume.matches(&facts).flatten().find(|row| at.is_some() || lists(&row.tests[AT], NO_DISPUTE));
        found.inspect(reach).map(|row| &row.then)
    }

    /// The rules for items in the tables that are the bank's own.
    pub fn points(&self, own: &DecisionTables) -> Vec<Point> {
        let accept = self.accept.rows().iter().filter(|_| own.accept.is_some()).map(point);
        let owner = self.owner.rows().iter().filter(|_| own.owner.is_some()).map(point);
        let resume = self.resume.rows().iter().filter(|row| own.resume.is_some() && !lists(&row.tests[QUEUE], PERSON));
        accept.chain(owner).chain(resume.map(point)).collect()
    }

    fn persons_moves(&self) -> impl Iterator<Item = &DecisionRow<ResumeRule>> {
        self.resume.rows().iter().filter(|row| lists(&row.tests[QUEUE], PERSON))
    }

    /// The moves that a person can make.
    pub fn acts(&self, role: Role, condition: Option<&str>, at: &Assignment) -> impl Iterator<Item = &ResumeRule> {
        let wanted = [(AT, at.as_str()), (FLOW, flow_of(condition)), (ROLE, role.into())];
        let open = self.persons_moves().filter(move |row| wanted.iter().all(|(at, name)| holds(&row.tests[*at], name)));
        open.map(|row| &row.then)
    }

    /// Whether the next move there is ours, and not the other side's.
    pub fn is_a_persons(&self, at: &Assignment) -> bool {
        let moves_it = |row: &DecisionRow<ResumeRule>| row.then.next.is_some() && names(&row.tests[AT], at.as_str());
        !at.is_resolved() && (at.is_a_persons() || self.persons_moves().any(moves_it))
    }

    /// The table's own spelling of an assignment, if the table knows it.
    pub fn assignment(&self, name: &str) -> Option<Assignment> {
        let wanted = Assignment::from(name);
        let reached = self.resume.rows().iter().filter_map(|row| row.then.next.as_ref()).find(|next| next.is(&wanted));
        let is_left = !name.eq_ignore_ascii_case(NO_DISPUTE) && self.resume.column(AT).any(|at| names(at, name));
        reached.cloned().or_else(|| is_left.then_some(wanted))
    }
}
