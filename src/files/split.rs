//! Delimited text into cells. It is strict: a parser that forgives a stray quote changes values in silence.

use csv::StringRecord;

use crate::model::{Quoting, inert};

#[derive(Clone)]
pub(super) struct Splitter {
    pub separator: String,
    pub quoting: Quoting,
    /// A space follows every separator.
    pub is_spaced: bool,
    /// A quoted value that has not ended.
    open: Option<String>,
}

#[derive(PartialEq)]
pub(super) enum Fed {
    Whole,
    /// The next line belongs to this record too.
    Open,
    StrayQuote,
}

impl Splitter {
    pub fn new(separator: &str, quoting: Quoting, is_spaced: bool) -> Self {
        Self { separator: separator.into(), quoting, is_spaced, open: None }
    }

    /// Adds the cells of a line, which comes with its line end.
    pub fn feed(&mut self, line: &str, cells: &mut StringRecord) -> Fed {
        let mut rest = line;
        loop {
            let after = if let Some(mut value) = self.open.take() {
                match self.close(rest, &mut value) {
                    Ok(after) => {
                        push(cells, &value);
                        after
                    }
                    Err(fed) => {
                        self.open = (fed == Fed::Open).then_some(value);
                        return fed;
                    }
                }
            } else {
                rest = rest.strip_prefix(' ').filter(|_| self.is_spaced && !cells.is_empty()).unwrap_or(rest);
                if let Some(inside) = rest.strip_prefix('"').filter(|_| self.quoting != Quoting::None) {
                    rest = inside;
                    self.open = Some(String::new());
                    continue;
                }
                let end = self.find_separator(rest);
                push(cells, end.map_or_else(|| rest.trim_end_matches(['\r', '\n']), |end| &rest[..end]));
                end.map(|end| &rest[end + self.separator.len()..])
            };
            let Some(after) = after else { return Fed::Whole };
            rest = after;
        }
    }

    fn find_separator(&self, text: &str) -> Option<usize> {
        match self.separator.as_bytes() {
            [only] => text.bytes().position(|byte| byte == *only),
            _ => text.find(&self.separator),
        }
    }

    /// Reads on in a quoted value. Gives what follows its separator, or `None` at the record's end.
    fn close<'a>(&self, mut rest: &'a str, value: &mut String) -> Result<Option<&'a str>, Fed> {
        let is_mark = |byte| byte == b'"' || (byte == b'\\' && self.quoting == Quoting::Backslash);
        while let Some(at) = rest.bytes().position(is_mark) {
            value.push_str(&rest[..at]);
            let (mark, after) = rest[at..].split_at(1);
            let unpadded = after.trim_start_matches(|space| space == ' ' && self.separator != " ");
            let next = after.strip_prefix(&self.separator).or(unpadded.strip_prefix(&self.separator));
            let is_end = next.is_some() || matches!(unpadded, "" | "\n" | "\r" | "\r\n");
            let (kept, further) = match (mark, after.as_bytes().first(), self.quoting) {
                ("\\", Some(b'"' | b'\\'), _) => after.split_at(1),
                ("\\", ..) => (mark, after),
                _ if is_end => return Ok(next),
                (.., Quoting::Loose) => (mark, after),
                (_, Some(b'"'), _) => after.split_at(1),
                _ => return Err(Fed::StrayQuote),
            };
            value.push_str(kept);
            rest = further;
        }
        value.push_str(rest);
        Err(Fed::Open)
    }

    /// A line that it reads as these cells, and that a spreadsheet shows as text.
    pub fn join(&self, cells: &StringRecord) -> String {
        let written = |cell: &str| {
            let cell = if inert(cell) == cell { cell.into() } else { format!("=\"{}\"", cell.replace('"', "\"\"")) };
            let is_plain = !cell.contains(&self.separator) && !cell.contains(['"', '\r', '\n']);
            match self.quoting {
                Quoting::Double if !is_plain => format!("\"{}\"", cell.replace('"', "\"\"")),
                Quoting::Backslash if !is_plain => format!("\"{}\"", cell.replace('\\', "\\\\").replace('"', "\\\"")),
                Quoting::Loose if !is_plain => format!("\"{cell}\""),
                _ => cell,
            }
        };
        let space = if self.is_spaced { " " } else { "" };
        Vec::from_iter(cells.iter().map(written)).join(&format!("{}{space}", self.separator))
    }
}

/// `="007"` is how a file keeps a spreadsheet from taking text for a number.
fn push(cells: &mut StringRecord, cell: &str) {
    match cell.strip_prefix("=\"").and_then(|inside| inside.strip_suffix('"')) {
        Some(text) if !text.replace("\"\"", "").contains('"') => cells.push_field(&text.replace("\"\"", "\"")),
        _ => cells.push_field(cell),
    }
}
