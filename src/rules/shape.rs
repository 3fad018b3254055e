//! What can be known of the names that an expression will see, before there is a record.

use std::collections::BTreeMap;

use super::Expression;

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

    /// A sentence for each name in the expression that is never there.
    pub fn lacks(&self, expression: &Expression) -> Vec<String> {
        let lack = |path: &[String]| {
            let (last, parents) = path.split_last()?;
            let parent = parents.iter().try_fold(self, |shape, name| shape.fields.get(name))?;
            let known: Vec<_> = parent.fields.keys().map(String::as_str).collect();
            let known = if known.is_empty() { String::new() } else { format!(" (there is {})", known.join(", ")) };
            (!parent.is_open && !parent.fields.contains_key(last))
                .then(|| format!("`{}` in `{expression}` will never exist{known}", path.join(".")))
        };
        expression.paths().filter_map(lack).collect()
    }
}
