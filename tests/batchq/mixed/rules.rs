//! What was asked of each origin, and holding the ledger against that.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Once,
    AsShown,
    Ended,
    InOrder,
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Message,
    Payment,
    Claim,
    /// Of a job, a batch run or a listener.
    Row,
}

/// Something that came in, and whose effects are in the ledger under its name.
#[derive(Debug)]
pub struct Origin {
    pub kind: Kind,
    /// Its effects, in their order.
    pub steps: Vec<&'static str>,
    /// Calls that were inserted while it was on its way, which it may or may not have met.
    pub extras: Vec<&'static str>,
    pub amount: i64,
    /// The amounts that it came with, or that an operator has since asked to retry.
    pub confirmed: BTreeSet<i64>,
    pub key: Option<String>,
    /// The step that fails for it until it is mended.
    pub broken: Option<&'static str>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// All of its steps are owed.
    Completes,
    /// It was cancelled, and may have got anywhere.
    Anywhere,
    /// It was cancelled or dismissed before this step could succeed.
    Before(&'static str),
}

pub struct Breach {
    pub rule: Rule,
    pub origin: String,
    pub what: String,
}

impl Breach {
    pub fn new(rule: Rule, origin: &str, what: impl Into<String>) -> Self {
        Self { rule, origin: origin.into(), what: what.into() }
    }
}

impl Origin {
    /// The steps that it is owed and has not had. A subcase's two postings go together, whatever its parent does.
    pub fn missing(&self, entries: &[&Entry]) -> Vec<&'static str> {
        let has = |step| entries.iter().any(|entry| entry.step == step);
        let is_owed = |step: &&str| self.ending == Ending::Completes || (*step == "contra" && has("debit"));
        self.steps.iter().copied().filter(is_owed).filter(|step| !has(step)).collect()
    }

    fn breaches(&self, name: &str, entries: &[&Entry]) -> Vec<Breach> {
        let mut breaches = Vec::new();
        let mut breach = |rule, what: String| breaches.push(Breach::new(rule, name, what));
        for step in self.missing(entries) {
            let rule = if self.ending == Ending::Completes { Rule::Kept } else { Rule::Ended };
            breach(rule, format!("{step} never happened"));
        }
        for step in BTreeSet::from_iter(entries.iter().map(|entry| entry.step.as_str())) {
            let amounts = Vec::from_iter(entries.iter().filter(|entry| entry.step == step).map(|entry| entry.amount));
            // An edit gives a flow's calls another input, and its plan says that they are made again.
            let allowed = if self.kind == Kind::Payment { BTreeSet::from_iter(&amounts).len() } else { 1 };
            if amounts.len() > allowed {
                breach(Rule::Once, format!("{step} happened more than once"));
            }
            if amounts.iter().any(|amount| !self.confirmed.contains(amount)) {
                breach(Rule::AsShown, format!("{step} had an amount that nobody confirmed"));
            } else if self.ending == Ending::Completes && self.steps.contains(&step) && !amounts.contains(&self.amount)
            {
                breach(Rule::AsShown, format!("{step} had the amount from before an edit"));
            }
            let position = |step| self.steps.iter().position(|own| *own == step);
            match self.ending {
                _ if position(step).is_none() && !self.extras.contains(&step) => {
                    breach(Rule::Once, format!("{step} is not one of its steps"))
                }
                Ending::Before(end) if position(step) >= position(end) => {
                    breach(Rule::Ended, format!("{step} happened after its end"))
                }
                _ => {}
            }
        }
        breaches
    }
}

pub fn by_origin(entries: &[Entry]) -> BTreeMap<&str, Vec<&Entry>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| all.entry(entry.origin.as_str()).or_default().push(entry));
    all
}

/// Origins are numbered in the order in which they came.
pub fn breaches(origins: &BTreeMap<String, Origin>, entries: &[Entry]) -> Vec<Breach> {
    let own = by_origin(entries);
    let of_origin =
        |(name, origin): (&String, &Origin)| origin.breaches(name, own.get(name.as_str()).map_or(&[], Vec::as_slice));
    let mut breaches = Vec::from_iter(origins.iter().flat_map(of_origin));
    let mut latest = BTreeMap::new();
    for entry in entries {
        let Some(key) = &origins[&entry.origin].key else { continue };
        if latest.insert((key, &entry.step), &entry.origin) > Some(&entry.origin) {
            breaches.push(Breach::new(
                Rule::InOrder,
                &entry.origin,
                format!("{} came after a later one of its key", entry.step),
            ));
        }
    }
    breaches
}

/// Each kind of breach once, and the history of the first.
pub fn report(mut breaches: Vec<Breach>, history: &[String]) -> String {
    const SHOWN: usize = 30;
    breaches.sort_by(|a, b| (a.rule, &a.what).cmp(&(b.rule, &b.what)));
    let kinds = breaches.chunk_by(|a, b| a.what == b.what).map(|alike| {
        let Breach { rule, origin, what } = &alike[0];
        format!("{rule:?}: {what} ({origin}, and {} more)", alike.len() - 1)
    });
    let first = breaches[0].origin.split('/').next().unwrap();
    let start = history.iter().position(|line| line.contains(first)).unwrap_or(0);
    let is_about_it = |line: &&String| line.contains(first) || !line.starts_with("for ");
    let mut history = Vec::from_iter(history[start..].iter().filter(is_about_it).map(|line| format!("  {line}")));
    if history.len() > SHOWN {
        history.splice(SHOWN * 2 / 3..history.len() - SHOWN / 3, ["  ...".into()]);
    }
    Vec::from_iter(kinds.chain([format!("What happened to {first}:")]).chain(history)).join("\n")
}
