//! Which fields a plan needs of its source, and which it has a use for. Any other is refused by name.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{
    library::Library,
    plan::{FlowPart, FlowPlan, Next},
    row::{Row, SURROUNDINGS, loosely},
    steps::FieldName,
};
use crate::{
    files::{Others, excerpt, fold},
    handlers::Select,
    model::nearest,
};

/// A field that the source must have, and what reads it.
pub type NeededField = (FieldName, String);

/// The fields that are read, loaded or ignored.
pub struct KnownFields {
    pub names: Vec<String>,
    /// What becomes of the rest. They are kept where something takes whole rows.
    pub others: Others,
}

impl KnownFields {
    fn has(&self, field: &str) -> bool {
        self.others != Others::RefuseUnlessIgnored || self.names.iter().any(|name| name == field) || {
            let folded = fold(field);
            self.names.iter().any(|name| fold(name) == folded)
        }
    }

    /// Refuses a source that has a column which is none of them.
    pub fn check<'a>(&self, source: &str, columns: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
        columns.into_iter().find(|column| !self.has(column)).map_or(Ok(()), |column| {
            let hint = hint(column, &self.names);
            Err(format!(
                "{source} has the unknown column `{}`, which nothing reads or loads{hint}; correct it, or list it in the flow's `ignore`",
                excerpt(column)
            ))
        })
    }

    fn add(&mut self, further: Self) {
        self.names.extend(further.names);
        self.widen(further.others);
    }

    fn widen(&mut self, others: Others) {
        if self.others != Others::Keep && others != Others::RefuseUnlessIgnored {
            self.others = others;
        }
    }
}

fn hint(name: &str, candidates: &[String]) -> String {
    let near = nearest(name, candidates.iter().map(String::as_str));
    near.map(|near| format!(" (the nearest is `{}`)", excerpt(near))).unwrap_or_default()
}

/// Refuses a source that has these columns, if it lacks one that is read.
pub fn require(needs: &[NeededField], source: &str, columns: &[String]) -> Result<(), String> {
    let lacking = needs.iter().find(|(name, _)| !name.is_optional && !columns.iter().any(|column| name.is(column)));
    lacking.map_or(Ok(()), |(FieldName { text, .. }, reader)| {
        let all = excerpt(&columns.join(", "));
        Err(format!("{source} has no column `{text}`{}, which `{reader}` reads; it has {all}", hint(text, columns)))
    })
}

impl FlowPlan {
    /// Its flow's select, unless that lacks a column that is read, or has one that is not.
    pub async fn select(&self, library: &Library, parameters: &Row) -> Result<Select> {
        let select = library.select(&self.root().name, parameters).await?;
        if select.columns().is_empty() {
            return Ok(select);
        }
        require(&self.needs(), "the select", select.columns()).map_err(anyhow::Error::msg)?;
        self.known(0).check("the select", select.columns()).map_err(anyhow::Error::msg)?;
        Ok(select)
    }

    /// What is read before any step can have given it.
    pub fn needs(&self) -> Vec<NeededField> {
        self.needs_of(self.root()).into_iter().filter(|(name, _)| !name.is_optional).collect()
    }

    /// The same for one part, with what `??` can do without.
    pub fn needs_of(&self, part: &FlowPart) -> Vec<NeededField> {
        let flow = &part.config;
        let mut needs = self.needs_of_steps(part);
        needs.extend(self.declared(part).into_iter().map(|name| (FieldName::loose(name), "types".into())));
        needs.retain(|(name, _)| !flow.columns.values().any(|renamed| name.is(renamed)));
        needs.extend(flow.columns.keys().map(|name| (FieldName::loose(name), "columns".into())));
        needs.extend(part.filter.columns().map(|name| (FieldName::loose(name), "filter".into())));
        needs
    }

    /// What a part's steps and destinations need.
    fn needs_of_steps(&self, part: &FlowPart) -> Vec<NeededField> {
        let own = |names: Vec<FieldName>, by: &str| Vec::from_iter(names.into_iter().map(|name| (name, by.to_owned())));
        let mut needs = Vec::new();
        for (when, next) in &part.to {
            needs.extend(own(FieldName::all_in(when).collect(), "a destination's when"));
            needs.extend(match *next {
                Next::Part(next) => self.needs_of(&self.parts[next]),
                Next::Outlet(at) => own(self.outlets[at].1.needs(), &self.outlets[at].0),
            });
        }
        for step in self.steps[part.steps.clone()].iter().rev() {
            needs.retain(|(name, _)| !step.is_open() && !step.gives.iter().any(|given| name.is(given)));
            needs.splice(..0, own(step.reads.clone(), &step.title));
        }
        let parameters = &self.root().config.parameters;
        needs.retain(|(name, _)| !SURROUNDINGS.contains(&name.text.as_str()) && !parameters.contains(&name.text));
        needs
    }

    /// The fields that `types` says a row has. A table's column is not among them: one that a row lacks is left as it is.
    pub fn declared<'a>(&self, part: &'a FlowPart) -> Vec<&'a String> {
        let is_loaded = |name: &String| self.tables().any(|(_, table)| table.column_of(name).is_some());
        let is_given = |name: &String| self.root().config.parameters.contains(name) || part.config.ignores(name);
        part.config.types.keys().filter(|name| !is_loaded(name) && !is_given(name)).collect()
    }

    /// The fields that `ignore` takes out of a row. A table cannot do without its key or its `operation_column`.
    pub fn dropped<'a>(&self, part: &'a FlowPart) -> Vec<&'a String> {
        let is_needed = |name: &&String| {
            let is_it = |other: &String| fold(other) == fold(name);
            self.tables_of(part).any(|table| table.needs().any(is_it)) && !part.config.columns.values().any(is_it)
        };
        part.config.ignored().filter(|name| !is_needed(name)).collect()
    }

    /// For the rows that enter at a part.
    pub fn known(&self, part: usize) -> KnownFields {
        let flow = &self.parts[part].config;
        let mut known = self.used(&self.parts[part]);
        // The renamed column would silently take the place of one that has its new name.
        known.names.retain(|name| !flow.columns.values().any(|renamed| fold(renamed) == fold(name)));
        let named = flow.columns.keys().chain(self.parts[part].filter.columns()).chain(flow.ignored());
        known.names.extend(named.chain(&flow.parameters).cloned());
        if flow.ignores_rest() {
            known.widen(Others::Ignore);
        }
        known
    }

    /// What a part's steps and destinations have a use for.
    fn used(&self, part: &FlowPart) -> KnownFields {
        let mut known = KnownFields { names: Vec::new(), others: Others::RefuseUnlessIgnored };
        let mut read = Vec::new();
        for at in part.steps.clone() {
            read.extend(self.steps[at].reads.clone());
            match self.called.iter().find(|(step, _)| *step == at) {
                Some((_, called)) => known.add(called.known(0)),
                None if self.steps[at].takes_row() => known.widen(Others::Keep),
                None => {}
            }
        }
        for (when, next) in &part.to {
            read.extend(FieldName::all_in(when));
            match *next {
                Next::Part(next) => known.add(self.known(next)),
                Next::Outlet(at) => {
                    let (_, outlet) = &self.outlets[at];
                    read.extend(outlet.needs());
                    let columns = outlet.table().into_iter().flat_map(|table| &table.schema.columns);
                    known.names.extend(columns.map(|column| column.name.clone()));
                    if outlet.takes_row() {
                        known.widen(Others::Keep);
                    }
                }
            }
        }
        if read.iter().any(|name| name.text == "payload" && !name.is_loose) {
            known.widen(Others::Keep);
        }
        known.names.extend(read.into_iter().map(|name| name.text));
        known
    }

    /// Refuses a name that `columns` gives, and that nothing has a use for.
    pub fn check_renames(&self) -> Result<()> {
        for part in self.parts.iter().filter(|part| !part.to.is_empty()) {
            let used = self.used(part);
            if let Some(name) = part.config.columns.values().find(|name| !used.has(name)) {
                let hint = hint(name, &used.names);
                bail!("`columns` gives the name `{name}`, which nothing reads or loads{hint}; correct the flow");
            }
        }
        Ok(())
    }

    /// What any step or destination reads, wherever it comes from.
    pub fn reads(&self) -> impl Iterator<Item = FieldName> {
        let whens = self.parts.iter().flat_map(|part| &part.to).filter_map(|(when, _)| when.as_ref());
        (self.steps.iter().flat_map(|step| step.reads.clone()))
            .chain(FieldName::all_in(whens))
            .chain(self.outlets.iter().flat_map(|(_, outlet)| outlet.needs()))
    }

    /// The flow's parameters that a step or a destination reads.
    pub fn parameters_read(&self) -> impl Iterator<Item = &String> {
        self.root().config.parameters.iter().filter(|own| self.reads().any(|name| name.text == **own))
    }

    /// The names that must be spelt as the flow spells them: those of its expressions, and then those of `types`.
    fn exact_names(&self, part: &FlowPart) -> Vec<String> {
        let read = self.needs_of(part).into_iter().filter(|(name, _)| !name.is_loose).map(|(name, _)| name.text);
        read.chain(part.config.types.keys().cloned()).collect()
    }

    /// Gives the fields that it reads their names as the flow spells them, as a file's columns get.
    pub fn respell(&self, rows: &mut [Row]) {
        let mut seen = HashSet::new();
        let names = self.exact_names(self.root());
        let first = Vec::from_iter(names.iter().filter(|name| seen.insert(fold(name))));
        for row in rows {
            for name in &first {
                if let Some(own) = loosely(row, name).map(|(own, _)| own).filter(|own| !names.contains(own)).cloned() {
                    let named = |(field, value)| (if field == own { (*name).clone() } else { field }, value);
                    *row = std::mem::take(row).into_iter().map(named).collect();
                }
            }
        }
    }

    /// The columns that a file may have, once each and as the flow spells them, and what becomes of any others.
    pub fn file_columns(&self, entry: usize) -> KnownFields {
        let known = self.known(entry);
        let steps = self.parts_of(entry).flat_map(|(_, part)| &self.steps[part.steps.clone()]);
        let preferred =
            self.exact_names(&self.parts[entry]).into_iter().chain(steps.flat_map(|step| step.gives.clone()));
        let listed = HashSet::<_>::from_iter(known.names.iter().map(|name| fold(name)));
        let preferred = preferred.filter(|name| known.others == Others::Keep || listed.contains(&fold(name)));
        let mut seen = HashSet::new();
        let mut names = Vec::from_iter(preferred.chain(known.names.clone()).filter(|name| seen.insert(fold(name))));
        // A table may have both `a_b` and `ab`.
        for (_, table) in self.tables() {
            let mut seen = HashSet::new();
            for column in table.schema.columns.iter().filter(|column| !seen.insert(fold(&column.name))) {
                if known.names.contains(&column.name) && !names.contains(&column.name) {
                    names.push(column.name.clone());
                }
            }
        }
        KnownFields { names, others: known.others }
    }
}
