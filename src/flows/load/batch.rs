//! Checked rows on their way to a staging table.

const MAX_ROWS: usize = 1024;
const MAX_BYTES: usize = 256 << 10;

pub struct Batch {
    /// Empty for a select.
    pub file: String,
    /// Each row's line; negative for one that deletes its key.
    pub lines: Vec<i64>,
    /// Which of the table's columns each row has a value for.
    pub columns: Vec<usize>,
    text: String,
    /// Where each value ends in `text`; `None` for NULL.
    ends: Vec<Option<usize>>,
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
        mut value: impl FnMut(usize) -> Result<Option<T>, E>,
    ) -> Result<(), E> {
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
            let Ok(()) = one.push(*line, false, |_| Ok::<_, std::convert::Infallible>(values.next().flatten()));
            one
        })
    }

    /// Row by row.
    pub fn values(&self) -> impl Iterator<Item = Option<&str>> + Send {
        let mut start = 0;
        self.ends.iter().map(move |end| end.map(|end| &self.text[std::mem::replace(&mut start, end)..end]))
    }
}
