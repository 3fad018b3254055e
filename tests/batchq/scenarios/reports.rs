//! What `batchq test` says of a failure, and of what was not reached.

use serde_json::json;

use crate::support::{Site, assert_has};

const LOAN: &str = r#"queues.risk.handler.http = "https://risk.example"
[cases.loan]
prefix = "LN"
steps = [
  { name = "score", run = "risk", on_failed = "end" },
  { name = "review", when = "score.factor > 70", assign = "desk", actions = { approve = "end", decline = "end" } },
  { name = "end", resolve = "done" },
]
[flows.Fees]
steps = [{ filter = "amount > 0" }, { decide = "fees.csv", if_none = "reject" }]"#;

fn site() -> Site {
    let site = Site::sqlite();
    site.configure(LOAN);
    site.write("fees.csv", "if amount,then fee\n> 100,5\nany,1\n");
    site
}

#[test]
fn a_failure_has_its_line_what_was_found_and_the_trace() {
    let site = site();
    site.write("tests/b.toml", "steps = [{ advance = '1s' }]");
    site.write_scenario(
        r#"steps = [
          { answer = "risk", result = { factor = 80 } },
          { run = ["case", "open", "loan", '{"card": "4111111111111111", "note": "<a & b>"}'] },

          { expect = ["case", "show", "LN-1"], that = "data.score.factor == 80 and step == 'end'" },
        ]"#,
    );
    let output = site.run("test --junit out/results.xml");
    assert_eq!(output.code, Some(1));
    let words = [
        "FAILED  tests/a.toml, line 5",
        "expected  data.score",
        "found     step = \"review\"",
        "record 1",
        "ok      tests/b.toml",
        "1 passed, 1 failed",
    ];
    assert_has(&output.stdout, &words);
    let junit = site.read("out/results.xml");
    assert!(!(output.stdout + &junit).contains("4111111111111111"));
    let mut reader = quick_xml::Reader::from_str(&junit);
    while reader.read_event().unwrap() != quick_xml::events::Event::Eof {}
    assert_has(&junit, &[r#"<testsuites tests="2" failures="1""#]);
    assert_has(&junit, &[r#"name="tests/a.toml""#, "<failure message=\"line 5: ", "&lt;a &amp; b&gt;"]);
    let report: serde_json::Value = serde_json::from_str(&site.run("test tests/a.toml --json").stdout).unwrap();
    assert_eq!((&report["failed"], &report["scenarios"][0]["failure"]["line"]), (&json!(1), &json!(5)));
}

#[test]
fn the_summary_lists_what_no_scenario_reached() {
    let site = site();
    site.write(
        "tests/b.toml",
        r#"steps = [{ run = ["flow", "run", "Fees", "--one", '{"amount": 500}'], that = "fee == 5" }]"#,
    );
    let output = site.passes(
        r#"{ answer = "risk", result = { factor = 80 } }, { run = ["case", "open", "loan", "{}"] },
        { run = ["case", "act", "LN-1", "decline", "--dry-run"] }, { run = ["case", "act", "LN-1", "approve"] },"#,
    );
    let expected = "No scenario reached:
  flows.Fees, step 1 (filter amount > 0): a row is left out
  flows.Fees, step 2 (decide fees.csv): a row is rejected
  fees.csv, line 3
  cases.loan, step score: on_failed
  cases.loan, step review: when is false
  cases.loan, step review: action decline
Reached 7 of 13 steps";
    assert_has(output, &[expected]);
}

#[test]
fn a_scenario_that_is_not_understood_fails_with_its_line() {
    let site = site();
    for (step, words) in [
        ("{ advnce = '1d' }", "unknown field `advnce`"),
        ("{ advance = '1d', calls = 'risk', that = 'true' }", "a step has one of"),
        ("{ advance = 'soon' }", "'soon' is not a time"),
        ("{ advance = '1d', that = 'false' }", "that is for"),
        ("{ expect = ['status'] }", "it tests nothing"),
        ("{ calls = 'rsik', that = 'len(calls) == 0' }", "did you mean risk?"),
        ("{ expect = ['status'], that = 'status' }", "neither true nor false"),
        ("{ expect = ['status'], that = \"statsu == 'ok'\" }", "did you mean `status`?"),
        ("{ expect = ['status'], that = 'a ==' }", "`a ==`"),
        ("{ run = ['case open'] }", "give each word its own quotes"),
        ("{ run = ['case', 'show', 'LN-9'] }", "`case show LN-9` was refused"),
        ("{ run = ['status'], refused = 'no' }", "was not refused"),
        ("{ run = ['case', 'show', 'LN-9'], refused = 'locked' }", "without the words \"locked\""),
        ("{ answer = 'risk', fail = 'http-200' }", "write status"),
        ("{ answer = 'risk', fail = 'http-4OO' }", "is not a cause such as http-503"),
        ("{ answer = 'risk', fail = 'http-timeot' }", "is not a cause such as http-timeout"),
        ("{ expect = ['record', 'list', '--queue', 'rsik'], that = 'rows == []' }", "there is no queue rsik"),
        ("{ expect = ['case', 'list', '--type=lone'], that = 'rows == []' }", "there is no type lone"),
        ("{ answer = 'risk', result = nan }", "no such number"),
        ("{ select = 'SELECT 1', that = 'true' }", "needs a scratch database"),
        ("{ advance = }", ""),
    ] {
        site.fails_with(&format!("{{ advance = '1s' }},\n{step}"), &["a.toml, line 3: ", words]);
    }
    assert_has(site.play(1, "\nstart = '10:00'\nsteps = [{ advance = '1s' }]"), &["line 2: start"]);
    assert_has(
        site.play(1, "\nscratch.crm = []\nsteps = [{ advance = '1s' }]"),
        &["line 2: there is no [access_groups.crm]"],
    );
    assert_has(site.play(1, "steps = []"), &["it has no steps"]);
    std::fs::remove_file(site.path("tests/a.toml")).unwrap();
    assert_has(site.fails(1, "test"), &["there is no scenario in tests"]);
}
