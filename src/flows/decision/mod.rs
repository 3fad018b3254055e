//! A flow's decision table: the first row whose `if` cells all hold sets its `then` fields.

mod read;
mod result;
mod rule;

use std::{iter::successors, path::Path};

use serde_json::Value;

use self::{read::Contents, rule::Rule};
use super::row::{Fate, Item, Sight, bad_value, loosely, no_field, rejected, without_match};
use crate::{
    config::IfNone,
    files::{ColumnType, FileError},
    model::FileFormat,
    rules::{Candidates, ConditionIndex, Expression, Fact},
};

/// Fewer rules are quicker to try than to look up.
const MIN_INDEXED: usize = 16;

pub struct DecisionTable {
    pub tested: Vec<String>,
    pub given: Vec<String>,
    /// For each of `tested`, whether a row may lack it: some cell of its column asks whether it is empty.
    optional: Vec<bool>,
    /// The same, for whether some cell is a range of numbers.
    numeric: Vec<bool>,
    /// The same, unless the table is short.
    indexes: Vec<ConditionIndex>,
    rules: Vec<Rule>,
}

impl DecisionTable {
    /// `known` are the fields that the flow names, whose spelling a heading then takes.
    pub fn read(file: &Path, format: &FileFormat, known: &[String]) -> Result<Self, FileError> {
        let Contents { tested, given, rules } = read::read(file, format, known)?;
        let columns = || (0..tested.len()).map(|column| rules.iter().map(move |rule| &*rule.tests[column]));
        let optional = columns().map(|mut tests| tests.any(|test| test.tests_for_empty())).collect();
        let numeric =
            columns().map(|mut tests| tests.any(|test| test.column_type() == Some(ColumnType::Decimal))).collect();
        let indexes = columns().filter(|_| rules.len() >= MIN_INDEXED).map(ConditionIndex::new).collect();
        Ok(Self { tested, given, optional, numeric, indexes, rules })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.rules.iter().flat_map(|rule| &rule.results).flat_map(|then| then.expressions())
    }

    /// The line of a row that matches everything, if others stand below it.
    pub fn shadow(&self) -> Option<u64> {
        let above = self.rules.split_last()?.1;
        above.iter().find(|rule| rule.tests.iter().all(|test| test.is_any())).map(|rule| rule.line)
    }

    pub fn decide(&self, sight: Sight, item: &Item, if_none: IfNone) -> Fate {
        let values = Vec::from_iter(self.tested.iter().map(|name| loosely(&item.fields, name).map(|(_, value)| value)));
        let value = |column: usize| values[column].unwrap_or(&Value::Null);
        let fact = |column: usize| {
            let fact = Fact::of(value(column), sight.spelling(item, value(column)));
            if self.numeric[column] { fact.among_numbers() } else { fact }
        };
        let facts = Vec::from_iter((0..values.len()).map(fact));
        let is_lacking = |column: usize| values[column].is_none() && !self.optional[column];
        'rules: for rule in self.candidates(&facts, is_lacking) {
            for (column, test) in rule.tests.iter().enumerate().filter(|(_, test)| !test.is_any()) {
                let name = &self.tested[column];
                if is_lacking(column) {
                    return Err(rejected(format!(
                        "{}, which the table's line {} tests; \
                         if it may be absent, give its column a cell `empty`",
                        no_field(&item.fields, name),
                        rule.line
                    )));
                }
                let blame =
                    |why| bad_value(name, value(column), format_args!("{why} (the table's line {})", rule.line));
                if !test.holds(&facts[column]).map_err(blame)? {
                    continue 'rules;
                }
            }
            let pattern = rule.pattern().filter(|_| rule.results.iter().any(|then| then.needs_groups()));
            let found = pattern.and_then(|(column, pattern)| pattern.regex().ok()?.captures(facts[column].as_str()));
            let results = self.given.iter().zip(&rule.results);
            let set = results.map(|(name, then)| Ok((name.clone(), then.value(sight, item, found.as_ref())?)));
            return set.collect::<Result<_, _>>().map(Some);
        }
        without_match(if_none, "no row of the decision table matches")
    }

    /// The rules in order, without some that would neither match nor reject the row. Cells are tried from the left,
    /// so only the columns before the first that could reject it can rule any out.
    fn candidates(&self, facts: &[Fact], is_lacking: impl Fn(usize) -> bool) -> impl Iterator<Item = &Rule> {
        let indexes = self.indexes.iter().enumerate().take_while(|(column, _)| !is_lacking(*column));
        let columns = Vec::from_iter(indexes.map_while(|(column, index)| index.candidates(&facts[column])));
        let first = Candidates::first_of_all(&columns, 0);
        let rows = successors(first, move |last| Candidates::first_of_all(&columns, last + 1));
        rows.map_while(|row| self.rules.get(row))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        flows::{row::Context, shelf::Shelf},
        model::Zone,
    };

    const WORDS: &str = "GB,gb | IE,not GB,New  York,empty,null,any,G*,New *,contains or,matches ^new y,true,no,Y";
    const NUMBERS: &str = "7.5,7.50,1,0,007,44*,4412,1 | 0,not 1,any,> 5,0..1,empty | 7.5";
    const OTHERS: &str = "2026-03-24,24 March 2026,>= 2026-03-25,A1,any,GB,1,true";

    fn table(text: &str) -> DecisionTable {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        DecisionTable::read(file.path(), &FileFormat::default(), &[]).unwrap()
    }

    #[test]
    fn looking_up_gives_what_trying_every_rule_gives() {
        let values = json!([
            "GB",
            " gb ",
            "ie",
            "new york",
            "New\u{a0}York",
            "",
            " ",
            null,
            true,
            false,
            "yes",
            "N",
            "1",
            "0",
            1,
            0,
            7.5,
            "7.50",
            7,
            "007",
            4412,
            "4499",
            "2026-03-24",
            "24.03.2026",
            "2026-04-01",
            "a1",
            "null",
            [1],
            "é"
        ]);
        let context = Context {
            entry: 0,
            parameters: Default::default(),
            run: Value::Null,
            spelling: Default::default(),
            origins: Vec::new(),
            shelf: Shelf::LIVE,
            attempt: None,
            is_dry: false,
            is_screening: false,
            growth: Default::default(),
        };
        let sight = Sight { context: &context, zone: Zone::UTC, calendars: &Default::default() };
        let mut random = fastrand::Rng::with_seed(26);
        let mut matched = 0;
        for _ in 0..150 {
            let kinds = [(); 3].map(|()| {
                let mut cells = Vec::from_iter(random.choice([WORDS, NUMBERS, OTHERS]).unwrap().split(','));
                random.shuffle(&mut cells);
                cells.split_off(random.usize(..cells.len() - 2))
            });
            let mut text = String::from("if a,if b,if c,then rule\n");
            for rule in 0..random.usize(MIN_INDEXED..80) {
                text +=
                    &format!("{},r{rule}\n", kinds.each_ref().map(|cells| *random.choice(cells).unwrap()).join(","));
            }
            let indexed = table(&text);
            let scanned = DecisionTable { indexes: Vec::new(), ..table(&text) };
            for _ in 0..200 {
                let mut fields = serde_json::Map::new();
                for name in ["a", "b", "c"] {
                    let value = random.choice(values.as_array().unwrap()).unwrap();
                    fields.extend((random.u8(..20) > 0).then(|| (name.to_owned(), value.clone())));
                }
                let item = Item::new(0, fields);
                let [found, wanted] = [&indexed, &scanned]
                    .map(|table| table.decide(sight, &item, IfNone::Skip).map_err(|failure| failure.error));
                assert_eq!(found, wanted, "{:?} in\n{text}", item.fields);
                matched += usize::from(matches!(found, Ok(Some(_))));
            }
        }
        assert!(matched > 3000, "{matched}");
    }

    #[test]
    fn only_the_rules_that_name_a_value_are_tried() {
        let rules = (0..3000).map(|rule| format!("k{},{}*,r{rule}\n", rule % 50, 400 + rule / 50));
        let table = table(&format!("if a,if b,then rule\n{},,last\n", String::from_iter(rules)));
        let facts = [Fact::name("K7"), Fact::name("41099")];
        assert_eq!(Vec::from_iter(table.candidates(&facts, |_| false).map(|rule| rule.line)), [509, 3002]);
    }
}
