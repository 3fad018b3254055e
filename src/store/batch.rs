//! Checked rows on their way to a staging table.

const MAX_ROWS: usize = 1024;
const MAX_BYTES: usize = 256 << 10;

/// One value of a row.
#[derive(Clone, Copy)]
pub enum Datum<T> {
    Null,
    /// The column's type decides what it becomes.
    Text(T),
    /// For a column that has no type.
    Number(T),
}

impl<T> Datum<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Datum<U> {
        match self {
            Self::Null => Datum::Null,
            Self::Text(text) => Datum::Text(change(text)),
            Self::Number(text) => Datum::Number(change(text)),
        }
    }

    pub fn text(self) -> Option<T> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Number(text) => Some(text),
        }
    }
}

impl<T> From<Option<T>> for Datum<T> {
    fn from(text: Option<T>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

pub struct Batch {
    /// Empty for a select.
    pub file: String,
    /// Each row's line; negative for one that deletes its key.
    pub lines: Vec<i64>,
    /// Which of the table's columns each row has a value for.
    pub columns: Vec<usize>,
    text: String,
    /// Where each value ends in `text`.
    ends: Vec<Datum<usize>>,
}

impl Batch {
    pub fn new(file: &str, columns: Vec<usize>) -> Self {
        Self { file: file.into(), lines: Vec::new(), columns, text: String::new(), ends: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// Every value, end to end.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_full(&self) -> bool {
        self.rows() >= MAX_ROWS || self.text.len() + self.ends.len() >= MAX_BYTES
    }

    /// Adds a whole row or, after an error, nothing.
    pub fn push<T: AsRef<str>, E>(
        &mut self,
        line: i64,
        deletes: bool,
        mut value: impl FnMut(usize) -> Result<Datum<T>, E>,
    ) -> Result<(), E> {
        let before = (self.text.len(), self.ends.len());
        let pushed = self.columns.iter().try_for_each(|&column| {
            self.ends.push(value(column)?.map(|text| {
                self.text.push_str(text.as_ref());
                self.text.len()
            }));
            Ok(())
        });
        if pushed.is_err() {
            self.text.truncate(before.0);
            self.ends.truncate(before.1);
        } else {
            self.lines.push(if deletes { -line } else { line });
        }
        pushed
    }

    /// Each row as a batch of its own.
    pub fn singly(&self) -> impl Iterator<Item = Self> + Send {
        let mut values = self.values();
        self.lines.iter().map(move |line| {
            let mut one = Self::new(&self.file, self.columns.clone());
            let Ok(()) =
                one.push(*line, false, |_| Ok::<_, std::convert::Infallible>(values.next().unwrap_or(Datum::Null)));
            one
        })
    }

    /// Row by row.
    pub fn values(&self) -> impl Iterator<Item = Datum<&str>> + Send {
        let mut start = 0;
        self.ends.iter().map(move |end| end.map(|end| &self.text[std::mem::replace(&mut start, end)..end]))
    }
}
