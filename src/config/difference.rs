//! What differs between two configurations, setting by setting and without secrets.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
};

use serde::Serialize;
use toml::{Table, Value};

use super::{Config, shown::shown};

/// How much of a value stands in an audit line.
const MAX_VALUE: usize = 120;

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// Such as `queues.pay`.
    pub section: String,
    /// Such as `queues.pay.threads`.
    pub key: String,
    pub change: DifferenceKind,
    /// For what has moved, these are its positions.
    #[serde(serialize_with = "as_json")]
    old: Option<Value>,
    #[serde(serialize_with = "as_json")]
    new: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DifferenceKind {
    Added,
    Removed,
    Changed,
    Moved,
}

fn as_json<S: serde::Serializer>(value: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    fn plain(value: &Value) -> serde_json::Value {
        match value {
            Value::Datetime(time) => time.to_string().into(),
            Value::Array(all) => all.iter().map(plain).collect(),
            Value::Table(all) => all.iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
            other => serde_json::json!(other),
        }
    }
    value.as_ref().map(plain).serialize(serializer)
}

impl Difference {
    /// `path` starts with the section.
    fn new(path: &[String], pair: [Option<&Value>; 2]) -> Self {
        let key = |back: usize| path.iter().rev().nth(back).map_or("", String::as_str);
        let [old, new] = pair.map(|value| value.map(|value| shown(value, key(0), key(1))));
        let change = match pair {
            [None, _] => DifferenceKind::Added,
            [_, None] => DifferenceKind::Removed,
            _ => DifferenceKind::Changed,
        };
        Self { section: path.first().cloned().unwrap_or_default(), key: path.join("."), change, old, new }
    }

    /// Positions are counted from 1.
    fn moved(path: &[String], positions: [u64; 2]) -> Self {
        let [old, new] = positions.map(|at| Value::Integer(at.try_into().unwrap_or(i64::MAX)));
        Self { change: DifferenceKind::Moved, ..Self::new(path, [Some(&old), Some(&new)]) }
    }

    /// For the rules of a decision table, which are tried in their order. Each comes with its line.
    pub fn of_rules(section: &str, table: &str, rules: &[Vec<(u64, Table)>; 2]) -> Vec<Self> {
        let texts = rules.each_ref().map(|all| Vec::from_iter(all.iter().map(|(_, rule)| rule.to_string())));
        let line = |side: usize, at: usize| rules[side][at].0;
        let describe = |pair: ItemPair| {
            let [old, new] = [0, 1].map(|side| pair.places[side].map(|at| Value::Table(rules[side][at].1.clone())));
            let (own, line) = match pair.places {
                [Some(old), Some(new)] if pair.has_moved => {
                    (Self::moved(&[], [line(0, old), line(1, new)]), line(1, new))
                }
                [None, Some(at)] => (Self::new(&[], [None, new.as_ref()]), line(1, at)),
                [Some(at), None] => (Self::new(&[], [old.as_ref(), None]), line(0, at)),
                _ => return None,
            };
            Some(Self { section: section.into(), key: format!("{section}: {table}, line {line}"), ..own })
        };
        pair_up(&texts).into_iter().filter_map(describe).collect()
    }

    fn values(&self) -> [String; 2] {
        [&self.old, &self.new].map(|value| value.as_ref().map_or("unset".into(), Value::to_string))
    }

    /// As `queues.pay.threads: 2 -> 8`, with long values cut.
    fn brief(&self) -> String {
        let [old, new] = self.values();
        let change = match self.change {
            DifferenceKind::Moved => format!("moved from {old} to {new}"),
            _ if old == new => "a secret has changed".into(),
            _ => around_difference(&old, &new),
        };
        format!("{}: {change}", self.key)
    }
}

/// With its values whole, since a second change may follow the first.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [old, new] = self.values();
        let values = match self.change {
            DifferenceKind::Added => new,
            DifferenceKind::Removed => old,
            DifferenceKind::Moved => format!("from {old} to {new}"),
            DifferenceKind::Changed if old == new => "a secret has changed".into(),
            DifferenceKind::Changed => format!("{old} -> {new}"),
        };
        write!(f, "{:7} {}: {values}", self.change, self.key)
    }
}

impl Config {
    /// All that going over to `new` would change in the settings.
    pub fn compare(&self, new: &Config) -> Vec<Difference> {
        let sides = [self, new];
        let sections = sides.map(Config::comparable);
        let mut found = Vec::new();
        for name in BTreeSet::from_iter(sections.iter().flat_map(BTreeMap::keys)) {
            let mut comparison = SectionComparison { sides, path: vec![name.clone()], found: &mut found };
            comparison.values(sections.each_ref().map(|all| all.get(name)));
        }
        found
    }

    /// For the audit log, which names the sections that come and go by itself.
    pub fn differences(&self, new: &Config) -> Vec<String> {
        let is_whole_section =
            |it: &Difference| it.key == it.section && it.old.iter().chain(&it.new).all(Value::is_table);
        self.compare(new).iter().filter(|it| !is_whole_section(it)).map(Difference::brief).collect()
    }

    /// The sections, in a form that does not depend on how they are written.
    fn comparable(&self) -> BTreeMap<String, Value> {
        let mut sections = self.sections.clone();
        if let Some(approve) = sections.remove("access.approve") {
            sections.insert("access".into(), Table::from_iter([("approve".into(), approve)]).into());
        }
        for (name, calendar) in self.calendars.iter() {
            if let Some(Value::Table(section)) = sections.get_mut(&format!("calendars.{name}")) {
                section.insert(
                    "holidays".into(),
                    Vec::from_iter(calendar.holidays.iter().map(ToString::to_string)).into(),
                );
            }
        }
        sections
    }
}

struct SectionComparison<'a> {
    sides: [&'a Config; 2],
    /// The section, and the keys that lead from it to the value at hand.
    path: Vec<String>,
    found: &'a mut Vec<Difference>,
}

impl SectionComparison<'_> {
    fn values(&mut self, pair: [Option<&Value>; 2]) {
        match pair {
            [old, new] if old == new => {}
            [Some(Value::Table(old)), Some(Value::Table(new))] => {
                for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    self.under(key, |inner| inner.values([old.get(key), new.get(key)]));
                }
            }
            [Some(Value::Array(old)), Some(Value::Array(new))] => self.lists([old, new], pair),
            _ => self.found.push(Difference::new(&self.path, pair)),
        }
    }

    fn under(&mut self, key: &str, compare: impl FnOnce(&mut Self)) {
        self.path.push(key.into());
        compare(self);
        self.path.pop();
    }

    fn lists(&mut self, lists: [&[Value]; 2], whole: [Option<&Value>; 2]) {
        let [old, new] = lists;
        if let Some(names) = self.step_names() {
            for pair in pair_up(&names) {
                let Some(name) = [0, 1].into_iter().find_map(|side| names[side].get(pair.places[side]?)) else {
                    continue;
                };
                self.under(name, |inner| inner.items(lists, &pair));
            }
        } else if matches!(&self.path[..], [section, key] if section.starts_with("calendars.") && key == "holidays") {
            let only_in = |one: &[Value], other: &[Value]| {
                let other = BTreeSet::from_iter(other.iter().map(Value::as_str));
                let dates = Vec::from_iter(one.iter().filter(|date| !other.contains(&date.as_str())).cloned());
                (!dates.is_empty()).then_some(Value::Array(dates))
            };
            self.values([only_in(old, new).as_ref(), None]);
            self.values([None, only_in(new, old).as_ref()]);
        } else if old.len() == new.len() && old.iter().all(Value::is_table) {
            for (number, (old, new)) in (1..).zip(old.iter().zip(new)) {
                self.under(&format!("{number}"), |inner| inner.values([Some(old), Some(new)]));
            }
        } else if old.iter().chain(new).all(Value::is_table) {
            let texts = lists.map(|list| Vec::from_iter(list.iter().map(Value::to_string)));
            for pair in pair_up(&texts) {
                let number = pair.places[1].or(pair.places[0]).unwrap_or_default() + 1;
                self.under(&number.to_string(), |inner| inner.items(lists, &pair));
            }
        } else {
            self.found.push(Difference::new(&self.path, whole));
        }
    }

    fn items(&mut self, lists: [&[Value]; 2], &ItemPair { places, has_moved }: &ItemPair) {
        if let ([Some(old), Some(new)], true) = (places, has_moved) {
            self.found.push(Difference::moved(&self.path, [old, new].map(|at| at as u64 + 1)));
        }
        self.values([0, 1].map(|side| lists[side].get(places[side]?)));
    }

    /// If the list at hand is the steps of a type of case.
    fn step_names(&self) -> Option<[Vec<String>; 2]> {
        let [section, key] = &self.path[..] else { return None };
        let name = section.strip_prefix("cases.").filter(|_| key == "steps")?;
        let [old, new] =
            self.sides.map(|side| Some(side.cases.get(name)?.steps.0.iter().map(|step| step.name.clone()).collect()));
        Some([old?, new?])
    }
}

/// An item's places in an old list and a new one.
struct ItemPair {
    places: [Option<usize>; 2],
    has_moved: bool,
}

/// Pairs the items that are alike: first those that only the old list has, then the new list's. As few as can be count
/// as moved, so that adding one does not move all that follow it.
fn pair_up([old, new]: &[Vec<String>; 2]) -> Vec<ItemPair> {
    let mut unpaired = HashMap::<_, Vec<_>>::new();
    old.iter().enumerate().rev().for_each(|(at, item)| unpaired.entry(item).or_default().push(at));
    let origins = Vec::from_iter(new.iter().map(|item| unpaired.get_mut(item)?.pop()));
    let in_order = longest_rising(origins.iter().flatten().copied());
    let removed = BTreeSet::from_iter(unpaired.into_values().flatten());
    let removed = removed.into_iter().map(|at| ItemPair { places: [Some(at), None], has_moved: false });
    let pair = |(at, origin): (usize, Option<usize>)| ItemPair {
        places: [origin, Some(at)],
        has_moved: origin.is_some_and(|origin| !in_order.contains(&origin)),
    };
    removed.chain(origins.into_iter().enumerate().map(pair)).collect()
}

/// The longest increasing subsequence of distinct numbers.
fn longest_rising(numbers: impl Iterator<Item = usize>) -> BTreeSet<usize> {
    let mut ends = Vec::<usize>::new();
    let mut before = HashMap::new();
    for number in numbers {
        let length = ends.partition_point(|end| *end < number);
        before.extend(ends[..length].last().map(|last| (number, *last)));
        match ends.get_mut(length) {
            Some(end) => *end = number,
            None => ends.push(number),
        }
    }
    std::iter::successors(ends.last().copied(), |number| before.get(number).copied()).collect()
}

/// Of long values, it gives the part in which they begin to differ.
fn around_difference(old: &str, new: &str) -> String {
    let common = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let start =
        if old.len().max(new.len()) > MAX_VALUE { old.floor_char_boundary(common.saturating_sub(20)) } else { 0 };
    let [old, new] = [old, new].map(|text| {
        let end = text.floor_char_boundary(start + MAX_VALUE);
        format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
    });
    format!("{old} -> {new}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_few_items_as_can_be_have_moved() {
        for (old, new, moved) in
            [("abc", "xabc", ""), ("abcd", "bcda", "a"), ("abcd", "dabc", "d"), ("aab", "aba", "b")]
        {
            let lists = [old, new].map(|text| Vec::from_iter(text.chars().map(String::from)));
            let found = pair_up(&lists).into_iter().filter(|pair| pair.has_moved);
            assert_eq!(String::from_iter(found.map(|pair| lists[1][pair.places[1].unwrap()].as_str())), moved);
        }
    }
}
