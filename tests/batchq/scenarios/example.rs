//! The project in `assets/example`, and the scenario that `init` writes.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::{Backend, Site, example, files_under};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/example");

on_both_databases!(its_scenarios_pass_and_reach_everything);

fn its_scenarios_pass_and_reach_everything(site: Site) {
    let file = if site.database.backend == Backend::Postgres { "prod.toml" } else { "batchq.toml" };
    let before = files_under(PROJECT.as_ref());
    let config = format!("{PROJECT}/{file}");
    let words = [site.test_words(), vec!["--config", &config, "--timeout", "10m", "--json"]].concat();
    let output = site.program(Site::BINARY).args(words).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (&report["ok"], &report["passed"], &report["unreached"]),
        (&json!(true), &json!(7), &json!([])),
        "{report:#}"
    );
    assert_eq!(files_under(PROJECT.as_ref()), before);
}

#[test]
fn its_files_are_the_manuals_examples() {
    for (file, page, words) in [
        ("loan", "cases.md", "cases.loan"),
        ("daily-claims", "cases.md", "cases.payout"),
        ("top-ten", "jobs.md", "top-ten"),
        ("claim", "claim.md", "cases.claim"),
    ] {
        let text = fs::read_to_string(Path::new(PROJECT).join(format!("common/{file}.toml"))).unwrap();
        assert_eq!(text.split_once("\n\n").unwrap().1, example(page, words));
    }
}

#[test]
fn each_environment_passes_the_offline_check() {
    for file in ["batchq", "uat", "prod"] {
        Site::sqlite().ok(["check", "--offline", "--config", &format!("{PROJECT}/{file}.toml")]);
    }
}

#[test]
fn init_writes_a_scenario_that_passes_with_its_comments_taken_in_too() {
    let site = Site::sqlite();
    fs::remove_file(site.path("batchq.toml")).unwrap();
    site.ok("init");
    assert!(site.ok("test").contains("1 passed, 0 failed"));
    site.write("tests/first.toml", site.read("tests/first.toml").replace("  # {", "  {"));
    assert!(site.run("test").stdout.contains("nothing called notify"));
    site.write("batchq.toml", site.read("batchq.toml").replace("# [queues.notify]\n# ", "[queues.notify]\n"));
    site.ok("test");
}

#[test]
fn the_schema_knows_scenarios() {
    let site = Site::sqlite();
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler.add_resource("scenario.json", site.json("schema --scenario")).unwrap();
    compiler.add_resource("whole.json", site.json("schema")).unwrap();
    for url in ["scenario.json", "whole.json#/definitions/Scenario"] {
        let schema = compiler.compile(url, &mut schemas).unwrap();
        let fits = |text: &str| {
            let value = serde_json::to_value(text.parse::<toml::Table>().unwrap()).unwrap();
            schemas.validate(&value, schema).is_ok()
        };
        let files = files_under(&Path::new(PROJECT).join("tests"));
        for file in files.iter().filter(|file| file.extension().unwrap() == "toml") {
            assert!(fits(&fs::read_to_string(file).unwrap()), "{}", file.display());
        }
        assert!(!fits("steps = [{ advnce = '1d' }]") && !fits("steps = [{ run = 'status' }]"));
    }
}
