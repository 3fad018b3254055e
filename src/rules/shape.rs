//! What can be known of the names that an expression will see, before there is a record.

use std::collections::BTreeMap;

use super::{Expression, expression::suggestion};
use crate::model::nearest;

#[derive(Clone, Debug)]
pub struct Shape {
    fields: BTreeMap<String, Shape>,
    /// It may have other fields too.
    is_open: bool,
}

impl Shape {
    pub const UNKNOWN: Self = Self { fields: BTreeMap::new(), is_open: true };

    /// These fields and no others.
    pub fn of(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: names.into_iter().map(|name| (name.into(), Self::UNKNOWN)).collect(), is_open: false }
    }

    pub fn nothing() -> Self {
        Self::of([""; 0])
    }

    pub fn with(mut self, name: &str, shape: Self) -> Self {
        self.fields.insert(name.into(), shape);
        self
    }

    /// Adds the other's fields, where their names are not taken.
    pub fn or(self, mut other: Self) -> Self {
        other.fields.extend(self.fields);
        Self { is_open: self.is_open || other.is_open, ..other }
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    /// A sentence for each name in the expression that is never there.
    pub fn lacks(&self, expression: &Expression) -> Vec<String> {
        let lack = |path: &[String]| {
            let (last, parents) = path.split_last()?;
            let parent = parents.iter().try_fold(self, |shape, name| shape.fields.get(name))?;
            let known: Vec<_> = parent.fields.keys().map(String::as_str).collect();
            let parents = Some(parents.join(".")).filter(|parents| !parents.is_empty());
            let advice = || match parents.as_deref() {
                Some(own @ "payload") if known.contains(&own) && nearest(last, known.iter().copied()).is_none() => {
                    format!("the earlier record's is `payload.payload.{last}`")
                }
                parents => suggestion(parents, last, &known).trim_end_matches('.').to_owned(),
            };
            (!parent.is_open && !parent.fields.contains_key(last))
                .then(|| format!("`{}` in `{expression}` will never exist ({})", path.join("."), advice()))
        };
        expression.paths().filter_map(lack).collect()
    }
}
