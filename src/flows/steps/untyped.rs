//! A file's text as a parameter of SQL. The database does not know the file's decimal mark or date order.

use serde_json::Value;

use crate::{
    engine::Failure,
    files::{ColumnType, WrittenValue},
    flows::row::{FlowRow, Sight, bad_value},
    rules::as_number,
};

/// A field that is a parameter as it was written.
pub struct Untyped {
    pub name: String,
    /// What a table of the flow makes of it.
    pub loaded_as: Option<ColumnType>,
}

impl Untyped {
    pub fn check(&self, sight: Sight, item: &FlowRow) -> Result<(), Failure> {
        let Self { name, loaded_as } = self;
        let Some(value @ Value::String(text)) = item.fields.get(name) else { return Ok(()) };
        let written = WrittenValue { text, spelling: sight.spelling(item, value) };
        let is_misread = match loaded_as {
            Some(ColumnType::Date) => written.iso().is_ok_and(|iso| iso != text.trim()),
            Some(_) => as_number(written).is_ok_and(|number| text.trim().parse().ok() != Some(number)),
            None => {
                written.spelling.is_delimited
                    && (written.may_have_grouping_point()
                        || (text.contains(',') && WrittenValue::looks_typed(text.trim())))
            }
        };
        if !is_misread {
            return Ok(());
        }
        let why = format!(
            "is still text, which SQL would misread; give it a type in `types`, or write string({name}) if the text is meant"
        );
        Err(bad_value(name, value, why))
    }
}
