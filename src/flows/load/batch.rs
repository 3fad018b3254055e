//! Checked rows on their way to a staging table.

const MAX_ROWS: usize = 1024;
const MAX_BYTES: usize = 256 << 10;

pub struct Batch {
    /// Which of the table's columns each row has a value for.
    pub columns: Vec<usize>,
    text: String,
    /// Where each value ends in `text`; `None` for NULL.
    ends: Vec<Option<usize>>,
}

impl Batch {
    pub fn new(columns: Vec<usize>) -> Self {
        Self { columns, text: String::new(), ends: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.ends.len() / self.columns.len().max(1)
    }

    pub fn is_full(&self) -> bool {
        self.ends.len() >= MAX_ROWS * self.columns.len() || self.text.len() + self.ends.len() >= MAX_BYTES
    }

    /// Adds a whole row or, after an error, nothing.
    pub fn push<T: AsRef<str>, E>(&mut self, mut value: impl FnMut(usize) -> Result<Option<T>, E>) -> Result<(), E> {
        let before = (self.text.len(), self.ends.len());
        let pushed = self.columns.iter().try_for_each(|&column| {
            let value = value(column)?;
            self.text.push_str(value.as_ref().map_or("", T::as_ref));
            self.ends.push(value.map(|_| self.text.len()));
            Ok(())
        });
        if pushed.is_err() {
            self.text.truncate(before.0);
            self.ends.truncate(before.1);
        }
        pushed
    }

    /// Row by row.
    pub fn values(&self) -> impl Iterator<Item = Option<&str>> + Send {
        let mut start = 0;
        self.ends.iter().map(move |end| end.map(|end| &self.text[std::mem::replace(&mut start, end)..end]))
    }
}
