//! How the decision tables of two configurations differ, rule by rule.

use std::path::Path;

use crate::{
    config::{Config, Difference},
    files::{Columns, FileError, FileTable},
    model::{FileFormat, RowPolicy, thousands},
    service::{BUILT_IN_TABLES, Service},
};

const MAX_RULES: usize = 100_000;

type OpenedTable = Result<FileTable, FileError>;

/// Also says which tables could not be compared.
pub(super) fn compare(old: &Service, new: &Service) -> (Vec<Difference>, Vec<String>) {
    let mut differences = Vec::new();
    let mut unread = Vec::new();
    let mut add = |section: &str, name: &str, tables: [OpenedTable; 2]| match tables.map(rules) {
        [Ok(old), Ok(new)] => differences.extend(Difference::of_rules(section, name, &[old, new])),
        [Err(why), _] | [_, Err(why)] => unread.push(format!("{name} of [{section}] was not compared: {why}")),
    };
    for (at, name) in ["accept", "owner", "resume"].into_iter().enumerate() {
        add("decision_tables", name, [old, new].map(|side| visa_table(&side.config, at)));
    }
    for flow in new.config.flows.keys() {
        let [mut before, mut after] = [old, new].map(|side| side.flows.library.tables_of(flow));
        // One that names another file may stand for any that has gone.
        let names = Vec::from_iter(before.iter().map(|table| table.file.clone()));
        after.sort_by_key(|table| !names.contains(&table.file));
        for table in after {
            let same = before.iter().position(|other| other.file == table.file);
            let Some(at) = same.or((!before.is_empty()).then_some(0)) else { continue };
            let name = table.file.display().to_string();
            add(&format!("flows.{flow}"), &name, [before.remove(at).open(), table.open()]);
        }
    }
    (differences, unread)
}

fn visa_table(config: &Config, at: usize) -> OpenedTable {
    let tables = &config.decision_tables;
    let format = tables.format.or(&FileFormat { summary_rows: Some(RowPolicy::Read), ..FileFormat::default() });
    let open = |file: &Path| FileTable::open(&config.path(file), &format, &Columns::ANY);
    let (name, text) = BUILT_IN_TABLES[at];
    let file = [&tables.accept, &tables.owner, &tables.resume][at].as_deref();
    file.map_or_else(|| FileTable::embedded(name, text, &Columns::ANY), open)
}

/// Each with its line, and its cells that are filled.
fn rules(table: OpenedTable) -> anyhow::Result<Vec<(u64, toml::Table)>> {
    let mut rules = Vec::new();
    for row in table? {
        anyhow::ensure!(rules.len() < MAX_RULES, "it has over {} rows", thousands(MAX_RULES as i64));
        let row = row?;
        let cell = |(column, _): (String, _)| Some((column.clone(), row.get(&column)?.into()));
        rules.push((row.line(), row.to_object().into_iter().filter_map(cell).collect()));
    }
    Ok(rules)
}
