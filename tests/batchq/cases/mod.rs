//! Cases of users' own types.

mod assignments;
mod awaits;
mod claim;
mod definitions;
mod edits;
mod endings;
mod events;
mod evidence;
mod examples;
mod filters;
mod keys;
mod migration;
mod pruning;
mod races;
mod repairs;
mod retries;
mod steps;
mod stuck;
mod subcases;

use serde_json::{Value, json};

use crate::support::{Site, assert_has, wait_until};

/// It fails for good until `mended` exists, and then gives 7.
const WORK: &str = r#"[queues.work]
    max_attempts = 1
    handler = { command = ['sh', '-c', 'cat >> calls; test -e mended && echo {\"result\":7}'] }
"#;

/// A queue whose command appends its name and its payload to `ledger`. It waits while `NAME.slow` exists, having made
/// `NAME.began`, and fails while `NAME.down` does.
fn effect(name: &str) -> String {
    let script =
        "touch $0.began; while test -e $0.slow; do sleep 0.02; done; test ! -e $0.down && echo $0 $(cat) >> ledger";
    format!("[queues.{name}]\nmax_attempts = 1\nhandler = {{ command = ['sh', '-c', '{script}', '{name}'] }}\n")
}

/// A queue whose records are that event, or take that action, for cases of `c`.
fn acts(queue: &str, more: &str) -> String {
    format!("[queues.{queue}]\nhandler = {{ case = 'c', act = '{queue}'{more} }}\n")
}

/// The type `c`, whose key is `id`.
fn with_steps(steps: &str) -> String {
    format!("[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [{steps}]\n")
}

fn days_ago(days: i64) -> String {
    (chrono::Utc::now().date_naive() - chrono::TimeDelta::days(days)).to_string()
}

impl Site {
    /// Runs a command that needs a second person, and has that person approve it.
    #[track_caller]
    fn approved(&self, command: &str) {
        assert_has(self.ok(format!("{command} --yes")), &["Nothing has changed yet"]);
        let id = self.database.number("SELECT max(id) FROM bq_approvals");
        assert_has(self.fails(1, format!("approval approve {id}")), &["your own proposal"]);
        self.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody' WHERE status = 'pending'");
        self.ok(format!("approval approve {id}"));
    }

    /// The names of the effects so far, in order.
    fn effects(&self) -> Vec<String> {
        self.read("ledger").lines().map(|line| line.split(' ').next().unwrap().into()).collect()
    }

    fn remove(&self, file: &str) {
        std::fs::remove_file(self.path(file)).unwrap();
    }

    #[track_caller]
    fn has_begun(&self, effect: &str) {
        wait_until(&format!("{effect} to begin"), || self.path(&format!("{effect}.began")).exists());
    }

    #[track_caller]
    fn open(&self, name: &str, data: Value) -> String {
        self.json(["case", "open", name, &data.to_string()])["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn shown(&self, case: &str) -> Value {
        self.json(["case", "show", case])
    }

    /// Its status, and its step or outcome.
    #[track_caller]
    fn standing(&self, case: &str) -> String {
        let case = self.shown(case);
        format!(
            "{} {}",
            case["status"].as_str().unwrap(),
            case["step"].as_str().or(case["outcome"].as_str()).unwrap_or("-")
        )
    }

    #[track_caller]
    fn drains_to(&self, case: &str, standing: &str) {
        self.drain();
        assert_eq!(self.standing(case), standing, "{:#}", self.shown(case));
        self.ok("verify");
    }

    #[track_caller]
    fn reaches(&self, case: &str, standing: &str) {
        wait_until(&format!("{case} to be {standing}"), || self.standing(case) == standing);
    }

    fn events(&self, case: &str) -> Vec<String> {
        let event = |it: &Value| format!("{}: {}", it["step"].as_str().unwrap(), it["event"].as_str().unwrap());
        self.shown(case)["history"].as_array().unwrap().iter().map(event).collect()
    }
}
