//! One run's state: the site and its nodes, what has been asked of it, and the history.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use super::{
    layout::{Layout, SECRET},
    ledger::Ledger,
    rules::{self, Breach, Origin, Rule},
};
use crate::support::{Process, Site, wait_until};

pub struct Bank {
    pub nodes: Vec<Process>,
    pub random: Rng,
    pub layout: Layout,
    pub ledger: Ledger,
    pub origins: BTreeMap<String, Origin>,
    /// A line about one origin starts with `for`.
    pub history: Vec<String>,
    /// Those that were seen as they happened.
    pub breaches: Vec<Breach>,
    /// The claims whose checker has not approved yet.
    pub unchecked: Vec<String>,
    pub files: Vec<String>,
    /// Each request's body, and whether it has been accepted.
    pub hooks: Vec<(String, bool)>,
    /// How many notices of files have been replayed with new keys.
    pub replayed: i64,
    pub site: Site,
}

impl Bank {
    pub fn open(mut site: Site, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        site.environment.push(("HOOK_SECRET".into(), SECRET.into()));
        std::fs::create_dir(site.path("inbox")).unwrap();
        site.ok("nodes");
        let (nodes, origins, history, breaches, unchecked, files, hooks) = Default::default();
        let layout = Layout::new(&mut random);
        let ledger = Ledger::new(&site);
        let mut bank = Self {
            nodes,
            random,
            layout,
            ledger,
            origins,
            history,
            breaches,
            unchecked,
            files,
            hooks,
            replayed: 0,
            site,
        };
        bank.configure();
        bank.nodes = Vec::from_iter((0..bank.random.usize(1..3)).map(|_| bank.start_node()));
        bank
    }

    pub fn configure(&self) {
        let mut text = self.layout.configuration(&self.ledger.other.url, &self.ledger.web.url);
        if self.layout.is_split() {
            let part = format!("part-{}.toml", self.layout.holidays.len());
            self.site.write(&part, text);
            text = format!("include = ['{part}']");
        }
        let file = self.site.write("next.toml", format!("database = '{}'\n{text}", self.site.database.url));
        std::fs::rename(file, self.site.path("batchq.toml")).unwrap();
    }

    pub fn start_node(&self) -> Process {
        let mut node = self.site.spawn("serve");
        wait_until("the node to start", || node.stderr().contains("has started") || !node.is_running());
        assert!(node.is_running(), "{}", node.stderr());
        node
    }

    /// Runs an operator's command, which may be refused, and gives its JSON if it was not.
    pub fn command(&mut self, origin: Option<&str>, words: &[&str]) -> Option<Value> {
        let mut command = self.site.command("--json --yes --reason mixed");
        let output = Process::spawn(command.args(words)).wait();
        assert!(matches!(output.code, Some(0 | 1)), "{words:?}: {output:?}");
        let answer = serde_json::from_str::<Value>(&output.stdout).ok().filter(|_| output.code == Some(0));
        let said = match &answer {
            Some(answer) => answer["message"].as_str().unwrap_or("done"),
            None => output.stderr.lines().last().unwrap_or_default(),
        };
        let about = origin.map(|origin| format!("for {origin}: ")).unwrap_or_default();
        self.history.push(format!("{about}{} -> {said}", words.join(" ")));
        answer
    }

    /// How many effects there were, and what is wrong with them or with the books.
    pub fn audit(&mut self) -> (usize, Vec<Breach>) {
        let mut breaches = std::mem::take(&mut self.breaches);
        for node in self.nodes.drain(..) {
            let log = node.stop().stderr;
            breaches.extend(
                log.lines().find(|line| line.contains("panicked")).map(|line| Breach::new(Rule::Kept, "a node", line)),
            );
        }
        let entries = self.ledger.entries();
        breaches.extend(rules::breaches(&self.origins, &entries));
        let reused = self.ledger.reused_keys().into_iter();
        breaches.extend(
            reused.map(|entry| Breach::new(Rule::Once, &entry.origin, "an idempotency key came with another body")),
        );
        let again = self.site.database.number("SELECT count(*) - count(DISTINCT file) FROM told");
        let what = format!("{again} notices of files came again, and {} were replayed", self.replayed);
        breaches.extend((again != self.replayed).then(|| Breach::new(Rule::Once, "told", what)));
        let books = self.site.run("verify");
        breaches.extend((books.code != Some(0)).then(|| Breach::new(Rule::Kept, "the books", books.stdout)));
        (entries.len(), breaches)
    }
}
