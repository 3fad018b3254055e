//! `batchq test`. Most of what is asserted here stands in the scenarios, whose failing is tested in `reports`.

mod answers;
mod clock;
mod deliveries;
mod example;
mod isolation;
mod reports;

use crate::support::{Backend, Site};

impl Site {
    fn write_scenario(&self, text: &str) {
        self.write("tests/a.toml", text);
    }

    /// On PostgreSQL, its throw-away databases are there too.
    fn test_words(&self) -> Vec<&str> {
        let server =
            ["--postgres", &self.database.url].into_iter().filter(|_| self.database.backend == Backend::Postgres);
        ["test"].into_iter().chain(server).collect()
    }

    /// Gives what it printed.
    #[track_caller]
    fn play(&self, code: i32, scenario: &str) -> String {
        self.write_scenario(scenario);
        let output = self.run(self.test_words().join(" ").as_str());
        assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
        output.stdout
    }

    #[track_caller]
    fn passes(&self, steps: &str) -> String {
        self.play(0, &format!("steps = [\n{steps}\n]"))
    }

    /// The first step is at line 2.
    #[track_caller]
    fn fails_with(&self, steps: &str, words: &[&str]) {
        crate::support::assert_has(self.play(1, &format!("steps = [\n{steps}\n]")), words);
    }
}
