//! What `batchq test` prints.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::say,
    model::{Time, counted, fine_span, mask_cards, printable},
    rows::export::json_line,
    sandbox::CoveragePoint,
};

const MAX_TRACE_LINES: usize = 120;

#[derive(Default, Serialize)]
pub struct ScenarioFailure {
    pub line: usize,
    pub message: String,
    #[serde(flatten)]
    pub evidence: Box<FailureDetails>,
}

#[derive(Default, Serialize)]
pub struct FailureDetails {
    pub expected: Option<String>,
    pub found: Vec<String>,
    /// By the scenario's clock.
    pub at: Option<Time>,
    pub trace: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ScenarioResult {
    pub file: PathBuf,
    ok: bool,
    pub seconds: f64,
    pub failure: Option<ScenarioFailure>,
    #[serde(flatten)]
    remarks: Remarks,
}

#[derive(Default, Serialize)]
pub struct Remarks {
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

pub struct TestReport {
    json: bool,
    pub scenarios: Vec<ScenarioResult>,
    points: usize,
    unreached: Vec<CoveragePoint>,
}

impl ScenarioFailure {
    pub fn at(line: usize, message: impl ToString) -> Self {
        Self { line, message: mask_cards(&message.to_string()).into(), ..Self::default() }
    }
}

impl FailureDetails {
    pub fn lines(&self) -> Vec<String> {
        let labelled = |label: &str, lines: &[String]| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            Vec::from_iter(labels.zip(lines).map(|(label, line)| shown(format!("{label:9} {line}").trim_end())))
        };
        let trace = &self.trace[..self.trace.len().min(MAX_TRACE_LINES)];
        [
            labelled("expected", self.expected.as_slice()),
            labelled("found", &self.found),
            labelled("clock", self.at.map(|at| at.to_string()).as_slice()),
            labelled("note", &self.notes),
            labelled("trace", trace),
        ]
        .concat()
    }
}

pub fn shown(text: &str) -> String {
    printable(&mask_cards(text)).into()
}

impl ScenarioResult {
    pub fn new(file: PathBuf, failure: Option<ScenarioFailure>, took: Duration, remarks: Remarks) -> Self {
        Self { file, ok: failure.is_none(), seconds: took.as_millis() as f64 / 1000.0, failure, remarks }
    }

    fn lines(&self) -> Vec<String> {
        let file = self.file.display();
        let mut lines = vec![shown(&match &self.failure {
            None => format!("ok      {file} ({})", fine_span(Duration::from_secs_f64(self.seconds))),
            Some(failure) => format!("FAILED  {file}, line {}: {}", failure.line, failure.message),
        })];
        let details = self.failure.iter().flat_map(|failure| failure.evidence.lines());
        lines.extend(
            details
                .chain(self.remarks.warnings.iter().map(|line| shown(&format!("warning: {line}"))))
                .chain(self.remarks.log.iter().map(|line| shown(line)))
                .map(|line| format!("  {line}")),
        );
        lines
    }
}

impl TestReport {
    pub fn new(json: bool) -> Self {
        Self { json, scenarios: Vec::new(), points: 0, unreached: Vec::new() }
    }

    /// People see it at once.
    pub fn add(&mut self, result: ScenarioResult) {
        if !self.json {
            // The exit code is the answer, even if nobody reads the rest.
            say(result.lines()).ok();
        }
        self.scenarios.push(result);
    }

    pub fn cover(&mut self, points: &[CoveragePoint], reached: &BTreeSet<CoveragePoint>) {
        let mut seen = BTreeSet::new();
        let points = Vec::from_iter(points.iter().filter(|point| seen.insert(*point)));
        self.points = points.len();
        self.unreached = points.into_iter().filter(|point| !reached.contains(point)).cloned().collect();
    }

    pub fn finish(self) -> Result<()> {
        let Self { scenarios, points, unreached, .. } = &self;
        let failed = scenarios.iter().filter(|scenario| !scenario.ok).count();
        let passed = scenarios.len() - failed;
        let mut lines = vec![String::new()];
        if !unreached.is_empty() {
            lines.push("No scenario reached:".into());
            lines.extend(unreached.iter().map(|point| shown(&format!("  {point}"))));
        }
        lines.extend(
            (*points > 0).then(|| {
                format!("Reached {} of {points} steps, branches and decision rules.", points - unreached.len())
            }),
        );
        lines.push(format!("{passed} passed, {failed} failed."));
        if self.json {
            let whole = json!({
                "ok": failed == 0, "passed": passed, "failed": failed, "scenarios": scenarios,
                "reached": points - unreached.len(), "unreached": unreached,
            });
            lines = vec![json_line(&whole)?];
        }
        say(lines).ok();
        ensure!(failed == 0, "{} failed", counted(failed as i64, "scenario"));
        Ok(())
    }
}
