//! A flow's decision table: the first row whose `if` cells all hold sets its `then` fields.

mod read;
mod result;

use std::sync::Arc;

use serde_json::Value;

pub use self::read::{open, read};
use self::result::{DecisionRule, Then, pattern};
use super::row::{Fate, FlowRow, Sight, bad_value, loosely, no_field, rejected, without_match};
use crate::{
    config::IfNone,
    files::ColumnType,
    rules::{Condition, DecisionTable, Expression, Fact, Untestable},
};

/// Fewer rules are quicker to try than to look up.
const MIN_INDEXED: usize = 16;

pub struct FlowDecision {
    pub tested: Vec<String>,
    pub given: Vec<String>,
    /// For each of `tested`, whether a row may lack it: some cell of its column asks whether it is empty.
    optional: Vec<bool>,
    /// The same, for whether some cell is a range of numbers.
    numeric: Vec<bool>,
    table: DecisionTable<Vec<Arc<Then>>>,
}

impl FlowDecision {
    fn new(tested: Vec<String>, given: Vec<String>, rules: Vec<DecisionRule>) -> Self {
        let table = DecisionTable::new(rules);
        let columns_with =
            |wanted: fn(&Condition) -> bool| (0..tested.len()).map(|at| table.column(at).any(wanted)).collect();
        let optional: Vec<bool> = columns_with(Condition::tests_for_empty);
        let numeric = columns_with(|test| test.column_type() == Some(ColumnType::Decimal));
        let table = if table.rows().len() >= MIN_INDEXED { table.indexed() } else { table };
        Self { tested, given, optional, numeric, table }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.table.rows().iter().flat_map(|rule| &rule.then).flat_map(|then| then.expressions())
    }

    /// The line of a row that matches everything, if others stand below it.
    pub fn shadow(&self) -> Option<u64> {
        let above = self.table.rows().split_last()?.1;
        above.iter().find(|rule| rule.tests.iter().all(|test| test.is_any())).map(|rule| rule.line)
    }

    pub fn lines(&self) -> impl Iterator<Item = u64> {
        self.table.rows().iter().map(|rule| rule.line)
    }

    /// `matched` is told the line of the rule.
    pub fn decide(&self, sight: Sight, item: &FlowRow, if_none: IfNone, matched: impl FnOnce(u64)) -> Fate {
        let values = Vec::from_iter(self.tested.iter().map(|name| loosely(&item.fields, name).map(|(_, value)| value)));
        let fact = |column: usize| {
            let value = values[column].or(self.optional[column].then_some(&Value::Null))?;
            let fact = Fact::of(value, sight.spelling(item, value));
            Some(if self.numeric[column] { fact.among_numbers() } else { fact })
        };
        let facts = Vec::from_iter((0..values.len()).map(fact));
        let reject = |Untestable { line, column, why }| {
            let name = &self.tested[column];
            let Some(why) = why else {
                let advice = "if it may be absent, give its column a cell `empty`";
                let absent = no_field(&item.fields, name);
                return rejected(format!("{absent}, which the table's line {line} tests; {advice}"));
            };
            bad_value(name, values[column].unwrap_or(&Value::Null), format_args!("{why} (the table's line {line})"))
        };
        let Some(rule) = self.table.matches(&facts).next().transpose().map_err(reject)? else {
            return without_match(if_none, "no row of the decision table matches");
        };
        matched(rule.line);
        let pattern = pattern(&rule.tests).filter(|_| rule.then.iter().any(|then| then.needs_groups()));
        let found =
            pattern.and_then(|(column, pattern)| pattern.regex().ok()?.captures(facts[column].as_ref()?.as_str()));
        let results = self.given.iter().zip(&rule.then);
        let set = results.map(|(name, then)| Ok((name.clone(), then.value(sight, item, found.as_ref())?)));
        set.collect::<Result<_, _>>().map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        flows::row::RowContext,
        model::{FileFormat, Zone},
    };

    const WORDS: &str = "GB,gb | IE,not GB,New  York,empty,null,any,G*,New *,contains or,matches ^new y,true,no,Y";
    const NUMBERS: &str = "7.5,7.50,1,0,007,44*,4412,1 | 0,not 1,any,> 5,0..1,empty | 7.5";
    const OTHERS: &str = "2026-03-24,24 March 2026,>= 2026-03-25,A1,any,GB,1,true";
    const VALUES: &str = r#"["GB", " gb ", "ie", "new york", "New\u00a0York", "", " ", null, true, false, "yes", "N",
        "1", "0", 1, 0, 7.5, "7.50", 7, "007", 4412, "4499", "2026-03-24", "24.03.2026", "2026-04-01",
        "a1", "null", [1], "é"]"#;

    fn table(text: &str) -> FlowDecision {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path(), &FileFormat::default(), &[]).unwrap()
    }

    #[test]
    fn looking_up_gives_what_trying_every_rule_gives() {
        let values: Vec<Value> = serde_json::from_str(VALUES).unwrap();
        let context = RowContext::default();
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
            let scanned = FlowDecision { table: DecisionTable::new(indexed.table.rows().to_vec()), ..table(&text) };
            for _ in 0..200 {
                let mut fields = serde_json::Map::new();
                for name in ["a", "b", "c"] {
                    let value = random.choice(&values).unwrap();
                    fields.extend((random.u8(..20) > 0).then(|| (name.to_owned(), value.clone())));
                }
                let item = FlowRow::new(0, fields);
                let [found, wanted] = [&indexed, &scanned]
                    .map(|table| table.decide(sight, &item, IfNone::Skip, drop).map_err(|failure| failure.error));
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
        let facts = [Fact::name("K7"), Fact::name("41099")].map(Some);
        assert_eq!(Vec::from_iter(table.table.candidates(&facts).map(|rule| rule.line)), [509, 3002]);
    }
}
