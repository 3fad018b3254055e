//! A list of dates: a table with a `date` column, or a single column without a header.

use std::{path::Path, sync::Arc};

use chrono::NaiveDate;

use super::{
    Columns, FileError, Others, Table,
    delimited::Delimited,
    header::Expected,
    layout::{self, Layout},
    text::Text,
};
use crate::model::FileFormat;

const DATE: &str = "date";

pub fn dates(path: &Path, format: &FileFormat) -> Result<Vec<NaiveDate>, FileError> {
    let columns = Columns { required: &[DATE], optional: &[], others: Others::Ignore };
    let date = |row: Result<super::Row, FileError>| {
        let row = row?;
        row.date(DATE)?.ok_or_else(|| row.error("the row has no date; give it one, or remove it"))
    };
    let dates: Vec<_> = Table::open_with(path, format, &columns, table_or_list)?.map(date).collect::<Result<_, _>>()?;
    if dates.is_empty() { Err(FileError::new(&path.display().to_string(), None, "has no dates")) } else { Ok(dates) }
}

fn table_or_list(mut text: Text, expected: Arc<Expected>) -> Result<Delimited, FileError> {
    let head = text.ahead()?;
    let Layout { separator, .. } = Layout::find(head, &expected);
    let rows = layout::sample(head, separator);
    match rows.iter().flatten().any(|cell| expected.find(cell).is_some()) || layout::usual_width(&rows) != 1 {
        true => Delimited::open(text, expected),
        false => Delimited::list(text, expected, separator, 0),
    }
}
