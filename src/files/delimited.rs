//! Text with a comma, a semicolon, a tab, a bar or a given delimiter between its values.

use csv::StringRecord;

use super::{
    FileError,
    grid::{Grid, GridKind, GridLine},
    header::Expected,
    layout::{self, LayoutScore, SAMPLE_ROWS},
    split::{Fed, Splitter},
    text::TextReader,
};

/// The later one wins a tie: a comma inside a value is likelier than a tab or a semicolon.
const SEPARATORS: [&str; 4] = ["|", ",", ";", "\t"];
const UNCLOSED_QUOTE: &str =
    "unclosed quote; close it, and write a quote inside a value twice (\"\"), or set `quoting`";
const STRAY_QUOTE: &str = "a quoted value has a lone quote inside it; write that twice (\"\"), or set `quoting` to \
    backslash (for \\\"), loose or none";

pub(super) struct Delimited {
    text: TextReader,
    splitter: Splitter,
    record: String,
    /// How many cells the last row had.
    width: usize,
}

impl Delimited {
    pub fn open(mut text: TextReader, expected: &Expected) -> Result<Self, FileError> {
        let format = &expected.format;
        // Excel's own way of naming it.
        let first = text.head()?.split(['\r', '\n']).next();
        let stated = first.and_then(|line| line.trim_matches('"').strip_prefix("sep="));
        let stated = stated.filter(|stated| stated.chars().count() == 1).map(str::to_owned);
        if stated.is_some() {
            text.read_line(&mut String::new())?;
        }
        let given = format.delimiter.as_ref().map(|delimiter| delimiter.0.as_str()).or(stated.as_deref());
        let head = text.head()?;
        let separators = given.map_or(SEPARATORS.into(), |given| vec![given]);
        let mut ranked = Vec::from_iter(separators.into_iter().map(|separator| rank(separator, head, expected)));
        ranked.sort_by_key(|(rank, _)| *rank);
        match &ranked[..] {
            [.., (rank, one), (best, other)] if rank == best && best.0.has_columns && best.0.named == 0 => {
                let [one, other] = [one, other].map(|splitter| splitter.separator.escape_default());
                Err(text.error(format!(
                    "it is ambiguous whether `{one}` or `{other}` stands between the values; set `delimiter`"
                )))
            }
            [.., (_, splitter)] => Ok(Self { text, splitter: splitter.clone(), record: String::new(), width: 0 }),
            [] => Err(text.error("there is no delimiter to try")),
        }
    }
}

/// How well a separator explains the start of a file, and the splitter that would read it so.
fn rank(separator: &str, head: &str, expected: &Expected) -> ((LayoutScore, bool), Splitter) {
    let mut splitter = Splitter::new(separator, expected.format.quoting.unwrap_or_default(), true);
    let rows = layout::without_first(sample(head, splitter.clone()), expected.format.skip_first).1;
    let (evidence, header) = layout::evidence(&rows, expected);
    splitter.is_spaced = header.is_some_and(|header| {
        let mut names = header.raw.iter().flat_map(|raw| raw.split(separator)).take(header.width()).skip(1);
        header.width() > 1 && names.all(|name| name.starts_with(' '))
    });
    // A single column is read as comma-separated, the likeliest way for it to have been quoted.
    ((evidence, !evidence.has_columns && separator == ","), splitter)
}

fn sample(head: &str, mut splitter: Splitter) -> Vec<GridLine> {
    let mut rows = Vec::new();
    let mut row = GridLine::default();
    let mut is_open = false;
    let mut follows_a_gap = false;
    let end = if head.contains('\n') { '\n' } else { '\r' };
    for (number, line) in (1..).zip(head.split_inclusive(end)) {
        row.number = if is_open { row.number } else { number };
        is_open = splitter.feed(line, &mut row.cells) == Fed::Open;
        if !is_open {
            let whole = std::mem::take(&mut row);
            let is_blank = whole.is_blank();
            rows.extend((!is_blank).then(|| GridLine { raw: Some(line.into()), follows_a_gap, ..whole }));
            follows_a_gap = is_blank;
        }
        if rows.len() == SAMPLE_ROWS + usize::from(u8::MAX) {
            break;
        }
    }
    rows
}

impl Grid for Delimited {
    fn next(&mut self) -> Result<Option<GridLine>, FileError> {
        let mut follows_a_gap = false;
        loop {
            self.text.start_record();
            if !self.text.read_line(&mut self.record)? {
                return Ok(None);
            }
            let first = self.record.trim_start_matches('\u{feff}');
            let has_mark = first.len() < self.record.len();
            let mut cells = StringRecord::with_capacity(first.len(), self.width);
            let mut fed = self.splitter.feed(first, &mut cells);
            while fed == Fed::Open {
                let is_more = self.text.read_line(&mut self.record)?;
                fed = if is_more { self.splitter.feed(&self.record, &mut cells) } else { Fed::StrayQuote };
                if fed == Fed::StrayQuote {
                    return Err(self.text.error(UNCLOSED_QUOTE));
                }
            }
            self.width = cells.len();
            let is_stray = fed == Fed::StrayQuote;
            let raw = is_stray.then(|| self.record.trim_end_matches(['\r', '\n']).to_owned());
            let line = GridLine {
                number: self.text.record_line(),
                cells,
                has_mark,
                raw,
                fault: is_stray.then(|| STRAY_QUOTE.into()),
                follows_a_gap,
                ..GridLine::default()
            };
            if !line.is_blank() {
                return Ok(Some(line));
            }
            follows_a_gap = true;
        }
    }

    fn write(&self, line: &GridLine) -> String {
        line.raw.clone().unwrap_or_else(|| self.splitter.join(&line.cells))
    }

    fn describe(&self) -> String {
        let separator = self.splitter.separator.escape_default();
        format!("text in {}, with `{separator}` between its values", self.text.encoding())
    }

    fn kind(&self) -> GridKind {
        match self.splitter.separator.as_str() {
            "," => GridKind::Commas,
            ";" => GridKind::Semicolons,
            _ => GridKind::OtherDelimiter,
        }
    }
}
