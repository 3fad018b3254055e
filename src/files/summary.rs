//! Rows among the data that are not data: totals, balances, section headings and footers.

use super::{grid::GridLine, numbers, written::WrittenValue};

/// A label with one of these words is a total's or a trailer's, wherever it stands.
const TOTALS: [&str; 26] = [
    "total",
    "totals",
    "subtotal",
    "subtotals",
    "grandtotal",
    "totale",
    "totales",
    "totaux",
    "totaal",
    "summe",
    "zwischensumme",
    "gesamt",
    "insgesamt",
    "gesamtbetrag",
    "gesamtsumme",
    "endsumme",
    "ergebnis",
    "gesamtergebnis",
    "teilergebnis",
    "recordcount",
    "trl",
    "tlr",
    "trlr",
    "trailer",
    "footer",
    "eof",
];
/// A label that starts with one of these is so only in the last row.
const ENDINGS: [&str; 11] =
    ["end", "endoffile", "sum", "somme", "summa", "suma", "carried", "count", "record", "t", "z"];

/// A statement's balance has a label with one of these words.
const BALANCES: [&str; 8] =
    ["balance", "saldo", "solde", "kontostand", "anfangssaldo", "endsaldo", "brought", "carried"];
/// Its other words are among these two lists, so that the merchant New Balance is data.
const BESIDE_BALANCES: [&str; 12] =
    ["previous", "initial", "final", "forward", "fwd", "b", "c", "as", "at", "of", "on", "am"];
/// Without one of these it may be a payment's reference, as `Final balance` is.
const ONLY_OF_BALANCES: [&str; 13] = [
    "opening",
    "closing",
    "beginning",
    "ending",
    "brought",
    "carried",
    "f",
    "alter",
    "neuer",
    "vom",
    "kontostand",
    "anfangssaldo",
    "endsaldo",
];

/// How a row starts.
#[derive(Clone, Copy, PartialEq)]
enum RowStart {
    Empty,
    /// A number, a date or an id: it has a digit.
    Code,
    /// The `D` of a detail record.
    Detail,
    Words,
    /// Words and digits, such as `Page 1 of 2`.
    Sentence,
}

impl RowStart {
    fn of(line: &GridLine) -> Self {
        match line.cells.get(0).unwrap_or_default().trim() {
            "" => Self::Empty,
            "D" => Self::Detail,
            cell if !cell.bytes().any(|byte| byte.is_ascii_digit()) => Self::Words,
            cell if !cell.as_bytes()[0].is_ascii_digit() && cell.as_bytes().contains(&b' ') => Self::Sentence,
            _ => Self::Code,
        }
    }
}

/// The ways in which the rows of data start.
#[derive(Default)]
pub(super) struct Starts {
    seen: Vec<RowStart>,
    /// How many rows of data there have been.
    rows: u64,
    follows_a_summary: bool,
    /// The line of a row of units under the header.
    units: Option<u64>,
}

impl Starts {
    /// From the fullest of the first rows, so that the very first can be judged too.
    pub fn of(sample: &[GridLine]) -> Self {
        let fullest = sample.iter().map(|line| line.values().count()).max().unwrap_or(0);
        let is_data = |line: &&GridLine| {
            fullest > 1 && line.values().count() == fullest && !line.follows_a_gap && !has_word(line, &TOTALS)
        };
        let units = sample.first().zip(sample.get(1)).filter(|(first, next)| has_units(first, next));
        let mut starts = Self { units: units.map(|(first, _)| first.number), ..Self::default() };
        let all_but_last = &sample[..sample.len().saturating_sub(1)];
        all_but_last.iter().filter(is_data).for_each(|line| starts.add(RowStart::of(line)));
        starts
    }

    fn add(&mut self, start: RowStart) {
        self.seen.extend(Some(start).filter(|start| !self.seen.contains(start)));
    }

    /// Judges each row in turn, of a table with `width` columns.
    pub fn is_summary(&mut self, line: &GridLine, width: usize, is_last: bool) -> bool {
        let start = RowStart::of(line);
        self.follows_a_summary = match start {
            _ if is_balance(line, start) => true,
            RowStart::Code if !is_last || !line.is_fixed() => is_dated_total(line),
            RowStart::Empty if self.units == Some(line.number) => true,
            _ => self.is_labelled(line, start, is_last) || self.stands_apart(line, start, width, is_last),
        };
        if !self.follows_a_summary {
            self.rows += 1;
            self.add(start);
        }
        self.follows_a_summary
    }

    /// Its label says what it is, and the label stands among codes or has only numbers beside it.
    fn is_labelled(&self, line: &GridLine, start: RowStart, is_last: bool) -> bool {
        let is_total = has_word(line, &TOTALS);
        let first = words(line).next().unwrap_or_default();
        let is_ending = is_last && is_among(first, &ENDINGS);
        if !is_total && !is_ending {
            return is_last && line.is_fixed() && line.text().starts_with("99999");
        }
        let is_among_codes =
            self.is_new(start) && !self.seen.iter().any(|it| [RowStart::Words, RowStart::Sentence].contains(it));
        let has_numbers = line.values().skip(1).all(WrittenValue::looks_typed) || (is_last && line.is_fixed());
        // Total by itself, or before another word, is also a merchant.
        let is_name = first.eq_ignore_ascii_case("total");
        let is_only_a_label = words(line).all(is_of_a_label);
        let has_date = || line.values().any(|value| !numbers::is_number(value) && WrittenValue::looks_typed(value));
        match is_total {
            true if is_among_codes || (is_only_a_label && (is_last || !is_name)) => true,
            true if is_name && !line.is_fixed() && has_date() => false,
            true => has_numbers && (is_last || line.values().count() > 1),
            false => self.seen == [RowStart::Detail] || (has_numbers && (is_among_codes || first.len() > 1)),
        }
    }

    /// It starts as no row of data does, and is set off from them or leaves their columns empty.
    fn stands_apart(&self, line: &GridLine, start: RowStart, width: usize, is_last: bool) -> bool {
        let is_set_off = line.follows_a_gap || self.follows_a_summary;
        let is_alone = || width > 1 && start != RowStart::Empty && line.values().count() == 1;
        let is_bare_sum = || {
            let labels = line.values().filter(|value| !WrittenValue::looks_typed(value)).count();
            is_last && start == RowStart::Empty && labels < 2 && line.values().count() > labels
        };
        match self.is_new(start) {
            _ if is_last && line.starts_formulas && self.rows > 1 => true,
            true => is_set_off || is_alone() || is_bare_sum(),
            false => is_set_off && start != RowStart::Code && is_alone(),
        }
    }

    /// For a row that was taken for a total: whether it may as well be data, as the merchant Total Energies is.
    pub fn may_be_data(&self, line: &GridLine) -> bool {
        let has_name = || words(line).any(|word| !is_of_a_label(word));
        match RowStart::of(line) {
            start if is_balance(line, start) => {
                !self.is_new(start) && !line.values().flat_map(letters).any(|word| is_among(word, &ONLY_OF_BALANCES))
            }
            RowStart::Code => !line.is_fixed(),
            RowStart::Empty => has_name(),
            start => self.seen.contains(&start) && (has_name() || line.first().eq_ignore_ascii_case("total")),
        }
    }

    fn is_new(&self, start: RowStart) -> bool {
        start != RowStart::Code && !self.seen.is_empty() && !self.seen.contains(&start)
    }
}

fn is_of_a_label(word: &str) -> bool {
    is_among(word, &TOTALS) || is_among(word, &["grand", "sub"])
}

/// Such as `31/03/2026,Total,15.00`.
fn is_dated_total(line: &GridLine) -> bool {
    has_dated_label(line, |label| {
        letters(label).all(is_of_a_label) && letters(label).any(|word| is_among(word, &TOTALS))
    })
}

/// Such as `Opening balance,,1000.00`, also after a date.
fn is_balance(line: &GridLine, start: RowStart) -> bool {
    let is_label = |label: &str| {
        let lists: [&[&str]; 3] = [&BALANCES, &BESIDE_BALANCES, &ONLY_OF_BALANCES];
        letters(label).all(|word| lists.iter().any(|list| is_among(word, list)))
            && letters(label).any(|word| is_among(word, &BALANCES))
    };
    let is_labelled = if start == RowStart::Code { has_dated_label(line, is_label) } else { is_label(line.first()) };
    is_labelled && line.values().any(numbers::is_number)
}

/// Whether the row has dates and then such a label. Beside an id, the words are a value, as in a refund's kind.
fn has_dated_label(line: &GridLine, is_label: impl Fn(&str) -> bool) -> bool {
    // Every row comes here, so the cheap tests are first.
    let may_be_date =
        |value: &&str| value.len() > 5 && value.bytes().filter(|byte| b"-/. ".contains(byte)).count() >= 2;
    let is_second_date = |value: &&str| value.starts_with(|c: char| c.is_ascii_digit()) && may_be_date(value);
    let mut values = line.values();
    values.next().is_some_and(|first| may_be_date(&first))
        && values.find(|value| !is_second_date(value)).is_some_and(is_label)
        && WrittenValue::looks_typed(line.first())
        && !numbers::is_number(line.first())
}

/// Such as `,,EUR`: it has no digit, and no word stands under anything that it has.
fn has_units(line: &GridLine, next: &GridLine) -> bool {
    let filled = line.cells.iter().zip(&next.cells).filter(|(cell, _)| !cell.trim().is_empty());
    let below = Vec::from_iter(filled.map(|(_, below)| below.trim()).filter(|below| !below.is_empty()));
    !line.cells.as_slice().contains(|c: char| c.is_ascii_digit())
        && !below.is_empty()
        && below.into_iter().all(WrittenValue::looks_typed)
}

/// Those of the label. In fixed width that is the line's start, wherever the columns cut it.
fn words(line: &GridLine) -> impl Iterator<Item = &str> {
    let label = match &line.raw {
        Some(raw) => raw.trim_start().split(|c: char| c.is_ascii_digit()).flat_map(|it| it.split("  ")).next(),
        None => Some(line.first()),
    };
    letters(label.unwrap_or_default())
}

fn letters(label: &str) -> impl Iterator<Item = &str> {
    label.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

fn has_word(line: &GridLine, list: &[&str]) -> bool {
    words(line).any(|word| is_among(word, list))
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}
