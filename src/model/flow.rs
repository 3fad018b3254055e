//! Data flows: their definitions as operators see them, their batch runs, and their dry runs.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CaseId, RecordId, Time, counted, mask_cards, printable, storable, thousands};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flow {
    pub name: String,
    /// Everything in the configuration that can bring it rows.
    pub sources: Vec<String>,
    pub parameters: Vec<String>,
    pub steps: Vec<String>,
    pub to: Vec<String>,
    /// It has a select, so an operator can start a run.
    pub is_runnable: bool,
}

/// The parts of the name that a flow's row or call has, such as `12`, `DF-4.7.250` or `12_kdjwuqhzpa-1`.
#[derive(Clone, Copy)]
pub struct RowName<'a> {
    pub source: RowSource,
    /// The name of the row that entered the outermost flow.
    pub root: &'a str,
    /// What a call adds to that, from its first underscore on. A flow that is called names its row after the call.
    pub call: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowSource {
    Record(RecordId),
    Run { case: CaseId, spill: i64, number: i64 },
    Single,
}

impl<'a> RowName<'a> {
    pub fn of(name: &'a str) -> Self {
        let (root, call) = name.split_at(name.find('_').unwrap_or(name.len()));
        let run = || {
            let mut parts = root.split('.');
            let case = parts.next()?.parse().ok()?;
            Some(RowSource::Run { case, spill: parts.next()?.parse().ok()?, number: parts.next()?.parse().ok()? })
        };
        let record = root.parse().ok().map(|id| RowSource::Record(RecordId(id)));
        Self { source: record.or_else(run).unwrap_or(RowSource::Single), root, call }
    }

    pub fn in_run(case: CaseId, spill: i64, number: i64) -> String {
        format!("{case}.{spill}.{number}")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlowDetail {
    pub stage: FlowStage,
    pub parameters: Map<String, Value>,
    /// The case whose manifest started it.
    pub ingestion: Option<CaseId>,
    /// How many rows the source has, once that is known.
    pub expected: Option<i64>,
    pub read: i64,
    pub rejected: i64,
    /// When its stage will end, at its pace so far.
    pub forecast: Option<Time>,
    pub steps: Vec<StepTally>,
    pub destinations: Vec<DestinationTally>,
    /// The first rejected rows; only when one case is asked for.
    pub rejects: Vec<Reject>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum FlowStage {
    #[default]
    Read,
    Steps,
    Deliver,
    Done,
}

/// What came in, and is neither out nor rejected, was left out on purpose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTally {
    pub step: String,
    #[serde(rename = "in")]
    pub came: i64,
    pub out: i64,
    pub rejected: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DestinationTally {
    pub to: String,
    pub rows: i64,
    pub delivered: i64,
}

impl DestinationTally {
    pub fn is_a_queue(&self) -> bool {
        self.to.starts_with("queue ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    /// Empty for a select's row, whose number is then its line.
    pub file: String,
    pub line: i64,
    pub reason: String,
}

impl Reject {
    pub fn of_row(file: &str, line: i64, reason: &str, row: &str) -> Self {
        Self { file: mask_cards(file).into(), line, reason: format!("{} (row: {row})", storable(reason)) }
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "row {}: {}", self.line, self.reason),
            file => write!(f, "{file}, line {}: {}", self.line, self.reason),
        }
    }
}

/// What a flow makes of its source's first rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlowTrial {
    pub read: i64,
    pub sample: Vec<Value>,
    pub steps: Vec<StepTrial>,
    pub destinations: Vec<DestinationTally>,
    pub rejects: Vec<Reject>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StepTrial {
    #[serde(flatten)]
    pub tally: StepTally,
    /// False for a call, and for a step that needs what a call gives.
    pub tried: bool,
    /// The first rows that came out.
    pub sample: Vec<Value>,
}

impl FlowTrial {
    pub fn lines(&self) -> Vec<String> {
        let rows = |sample: &[Value]| Vec::from_iter(sample.iter().map(|row| format!("  {row}")));
        let mut lines = [vec![format!("Tried on {}", counted(self.read, "row"))], rows(&self.sample)].concat();
        for StepTrial { tally: StepTally { step, came, out, rejected }, tried, sample } in &self.steps {
            let [came, out, rejected] = [came, out, rejected].map(|count| thousands(*count));
            lines.push(match tried {
                true => format!("{step}: {came} in, {out} out, {rejected} rejected"),
                false => format!("{step}: not tried, because a dry run makes no calls"),
            });
            lines.extend(rows(sample));
        }
        lines.extend(self.destinations.iter().map(|to| format!("{} would get {}", to.to, counted(to.rows, "row"))));
        lines.extend(self.rejects.iter().map(|reject| format!("Rejected {reject}")));
        lines.iter().map(|line| printable(line).into_owned()).collect()
    }
}
