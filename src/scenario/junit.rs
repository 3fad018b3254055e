//! The results as JUnit XML, which build servers read.

use quick_xml::escape::escape;

use super::report::{ScenarioResult, shown};

pub fn document(scenarios: &[ScenarioResult]) -> String {
    let text = |text: &str| escape(shown(text).replace(['\u{fffe}', '\u{ffff}'], "?")).into_owned();
    let case = |scenario: &ScenarioResult| {
        let file = text(&scenario.file.to_string_lossy());
        let failure = scenario.failure.as_ref().map(|failure| {
            let message = text(&format!("line {}: {}", failure.line, failure.message));
            let details = Vec::from_iter(failure.evidence.lines().iter().map(|line| text(line))).join("\n");
            format!("\n      <failure message=\"{message}\">{file}, {message}\n{details}</failure>\n    ")
        });
        let start = format!(r#"<testcase classname="batchq" name="{file}" file="{file}" time="{}">"#, scenario.seconds);
        format!("    {start}{}</testcase>\n", failure.unwrap_or_default())
    };
    let failures = scenarios.iter().filter(|scenario| scenario.failure.is_some()).count();
    let seconds: f64 = scenarios.iter().map(|scenario| scenario.seconds).sum();
    let counts = format!(r#"tests="{}" failures="{failures}" errors="0" time="{seconds:.3}""#, scenarios.len());
    let cases = String::from_iter(scenarios.iter().map(case));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"batchq test\" {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}
