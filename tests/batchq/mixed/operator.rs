//! What people and accidents do while the work goes on, and how the operator then brings it all to an end.

use std::time::Instant;

use serde_json::Value;

use super::{
    bank::Bank,
    layout::{DEADLINE_DAYS, INSERTED, QUEUES},
    rules::{self, Breach, Ending, Kind, Rule},
};
use crate::{
    cards::card,
    support::{timeout, wait_until},
};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Bank {
    pub fn interfere(&mut self) {
        match self.random.u8(..38) {
            0..4 => drop(self.follow_remedies()),
            4..6 => self.mend_one(),
            6..10 => self.edit(),
            10 => self.set_aside("hold"),
            11 => self.set_aside("dismiss"),
            12 => self.set_aside("cancel"),
            13..16 => self.cancel_claim(),
            16..19 => self.change_configuration(),
            19 | 20 => self.kill(),
            21 => {
                let queue = self.random.choice(QUEUES).unwrap();
                self.command(None, &["queue", "stop", queue]);
            }
            22 => self.approve_all(),
            23 => drop(self.command(None, &["key", "rotate"])),
            24 => {
                let account = card(self.random.usize(..3));
                self.command(None, &["erase", &account]);
            }
            25 | 26 => self.tune(),
            27 => self.look(),
            28..37 => self.repair(),
            _ if self.unchecked.is_empty() => {}
            _ => {
                let claim = self.unchecked.remove(0);
                self.check_claim(&claim);
            }
        }
    }

    /// For so short a time that it goes back while the work goes on.
    fn tune(&mut self) {
        let queue = self.random.choice(QUEUES).unwrap();
        let [threads, rate, seconds] = [1..6, 5..50, 3..8].map(|range| self.random.u8(range));
        let words = match self.random.choice(["own", "other", "", "", ""]).unwrap() {
            "" => format!("queue tune {queue} --threads {threads} --rate {rate} --for {seconds}s"),
            group => format!("access-group tune {group} --max-running {threads} --rate {rate} --for {seconds}s"),
        };
        self.command(None, &Vec::from_iter(words.split(' ')));
    }

    /// No view may fail, or show a card number, whatever has been pruned, erased or renamed under it.
    fn look(&mut self) {
        let failed = self.pick_broken(&["pay", "payments", "credit"], "failed");
        let of_record =
            failed.into_iter().flat_map(|(_, id, _)| [format!("trace record/{id}"), format!("record log {id}")]);
        for view in ["running", "map", "forecast", "handover", "access-group list"]
            .map(String::from)
            .into_iter()
            .chain(of_record)
        {
            let output = self.site.run(view.as_str());
            if output.code != Some(0) || (0..3).any(|number| output.stdout.contains(&card(number))) {
                self.breaches.push(Breach::new(Rule::Kept, &view, output.stdout + &output.stderr));
            }
        }
    }

    fn kill(&mut self) {
        let victim = self.random.usize(..self.nodes.len());
        self.nodes.remove(victim).kill();
        self.history.push("a node is killed".into());
        self.nodes.push(self.start_node());
    }

    fn mend(&mut self, name: &str) {
        if let Some(step) = self.origins.get_mut(name).unwrap().broken.take() {
            self.ledger.set_broken(self.layout.place(step), name, step, false);
            self.history.push(format!("for {name}: {step} is mended"));
        }
    }

    /// What was cancelled stays broken to the end, so that an attempt which was under way cannot succeed.
    fn mend_one(&mut self) {
        let broken =
            self.origins.iter().filter(|(_, origin)| origin.broken.is_some() && origin.ending == Ending::Completes);
        if let Some(name) = self.random.choice(Vec::from_iter(broken.map(|(name, _)| name.clone()))) {
            self.mend(&name);
        }
    }

    /// The origin, id and payload of each record in these queues with this status.
    fn records(&self, queues: &[&str], status: &str) -> Vec<(String, String, Value)> {
        let select = format!(
            "SELECT r.id, r.payload FROM bq_tickets t JOIN bq_records r ON r.id = t.id
             WHERE t.queue IN ('{}') AND t.state IN ('{}') ORDER BY r.id",
            queues.join("', '"),
            status.replace(' ', "', '")
        );
        let record = |row: Vec<String>| {
            let payload: Value = serde_json::from_str(&row[1]).unwrap();
            (text(&payload["origin"]).to_owned(), row[0].clone(), payload)
        };
        self.site.database.sql(&select).into_iter().map(record).collect()
    }

    /// One of those whose own step is broken, so that it cannot get through meanwhile.
    fn pick_broken(&mut self, queues: &[&str], status: &str) -> Option<(String, String, Value)> {
        let mut records = self.records(queues, status);
        records.retain(|(name, ..)| {
            let origin = &self.origins[name];
            let is_its_own = origin.kind == Kind::Payment || origin.broken == Some(origin.steps[0]);
            origin.broken.is_some() && is_its_own && origin.ending == Ending::Completes
        });
        self.random.choice(records)
    }

    /// Where retries need approval, one is proposed before the edit and approved after it.
    fn edit(&mut self) {
        let Some((name, id, mut payload)) = self.pick_broken(&["pay", "payments", "credit"], "failed") else { return };
        let proposal = self.layout.needs_approval.then(|| self.retry(Some(&name), &["record", "retry", &id])).flatten();
        let amount = self.random.i64(1000..9000);
        payload["amount"] = amount.into();
        if self.command(Some(&name), &["record", "edit", &id, &payload.to_string()]).is_some() {
            self.origins.get_mut(&name).unwrap().amount = amount;
        }
        self.mend(&name);
        if let Some(id) = proposal {
            self.approve(Some(&name), &id);
        }
    }

    /// Whoever asks for a retry sees the failed records as they are now. Gives the proposal, if it became one.
    fn retry(&mut self, origin: Option<&str>, words: &[&str]) -> Option<String> {
        for (name, ..) in self.records(&["pay", "payments", "credit"], "failed shelved held") {
            let origin = self.origins.get_mut(&name).unwrap();
            origin.confirmed.insert(origin.amount);
        }
        let answer = self.command(origin, words)?;
        if self.layout.needs_approval && answer["approval"].is_null() && answer["changed"] != 0 {
            let what = format!("{} retry needed no approval", words[0]);
            self.breaches.push(Breach::new(Rule::AsShown, words[2], what));
        }
        answer["approval"].as_str().map(Into::into)
    }

    /// The test has one user, so the proposal is made over to another.
    fn approve(&mut self, origin: Option<&str>, id: &str) {
        self.site.database.sql(&format!("UPDATE bq_approvals SET proposed_by = 'nobody' WHERE id = {id}"));
        if self.command(origin, &["approval", "approve", id]).is_none() {
            self.command(origin, &["approval", "reject", id]);
        }
    }

    fn approve_all(&mut self) {
        for id in self.site.database.column("SELECT id FROM bq_approvals WHERE status = 'pending' ORDER BY id") {
            self.approve(None, &id);
        }
    }

    fn set_aside(&mut self, how: &str) {
        let status = if how == "cancel" { "blocked delayed ready running" } else { "blocked delayed ready failed" };
        let Some((name, id, _)) = self.pick_broken(&["pay", "payments"], status) else { return };
        let answer = self.command(Some(&name), &["record", how, &id]);
        // A cancel is refused, and stored all the same, while the record's node is dead.
        let is_stored = self.history.last().is_some_and(|line| line.contains("has not answered"));
        if how != "hold" && (is_stored || answer.is_some_and(|answer| answer["changed"] == 1)) {
            let origin = self.origins.get_mut(&name).unwrap();
            origin.ending = Ending::Before(origin.broken.unwrap());
        }
    }

    fn cancel_claim(&mut self) {
        let open = self
            .site
            .database
            .sql("SELECT key, id FROM bq_cases WHERE name = 'claim' AND resolved_at IS NULL ORDER BY position");
        // Some must get through.
        let Some([name, id]) = open.last().filter(|_| self.random.bool()).map(|row| [&row[0], &row[1]]) else { return };
        if self.command(Some(name), &["case", "cancel", id]).is_none() {
            return;
        }
        for (_, origin) in self.origins.iter_mut().filter(|(own, _)| own.starts_with(name)) {
            origin.ending = match origin.broken {
                Some(step @ ("credit" | "book")) => Ending::Before(step),
                _ => Ending::Anywhere,
            };
        }
    }

    fn change_configuration(&mut self) {
        let mark = self.history.len();
        let absent = INSERTED.into_iter().find(|step| self.layout.calls.iter().all(|(own, _)| own != step));
        let call = self.random.usize(..self.layout.calls.len());
        let inserted = absent.filter(|_| self.random.bool());
        let change = match (inserted, self.random.u8(..3)) {
            (Some(step), _) => {
                self.layout.calls.insert(call.min(1), (step, step.into()));
                format!("the call {step} is inserted")
            }
            (_, 0) => {
                self.layout.calls[call].1 = format!("call-{mark}");
                format!("the call {} is renamed", self.layout.calls[call].0)
            }
            (_, 1) => {
                self.layout.interest_steps.push(format!("interest_{mark}"));
                "the claim's interest step is renamed".into()
            }
            _ => {
                self.layout.listener = format!("inbox-{mark}");
                "the file listener is renamed".into()
            }
        };
        let holiday = chrono::Utc::now().date_naive() + chrono::Days::new(2 + self.layout.holidays.len() as u64);
        self.layout.holidays.push(holiday.to_string());
        self.history.push(format!("{change}, and {holiday} becomes a holiday"));
        self.configure();
        // A node that was killed does not answer, until it is found dead.
        wait_until("every node to reload", || self.command(None, &["reload"]).is_some());
        let days = DEADLINE_DAYS + self.layout.holidays.len();
        let stale = format!(
            "SELECT count(*) FROM bq_cases WHERE step = 'checker' AND status = 'Pending-Assignment'
             AND (due - since + 43200000) / 86400000 <> {days}"
        );
        wait_until("every deadline to follow the calendar", || self.site.database.number(&stale) == 0);
        if self.random.bool() {
            self.migrate();
        }
        let Some(step) = inserted else { return };
        for (name, ..) in self.records(&["payments"], "failed") {
            self.origins.get_mut(&name).unwrap().steps.insert(0, step);
        }
    }

    /// Runs the command that is the remedy of each item of `status`, and gives the items that nobody has taken on.
    fn follow_remedies(&mut self) -> Vec<String> {
        let status: Value = serde_json::from_str(&self.site.run("status --json").stdout).unwrap();
        let items =
            Vec::from_iter(status["attention"].as_array().unwrap().iter().filter(|item| item["owner"].is_null()));
        for item in &items {
            let Some((_, command)) = text(&item["remedy"]).split_once("batchq ") else { continue };
            let command = command.split([';', ',', '`']).next().unwrap();
            let command = command.replace(" ID", &format!(" {}", text(&item["id"])));
            match Vec::from_iter(command.split_whitespace())[..] {
                // It goes on: `then: batchq record retry --cause CAUSE`.
                ["failures"] => text(&item["subject"]).split(',').for_each(|cause| self.deal_with(cause)),
                [ref words @ .., "--reason", "REASON"] => drop(self.command(None, words)),
                ref words @ [_, "retry", ..] => drop(self.retry(None, words)),
                // The run starts its nodes, and gives its approvals, itself.
                ["on", "that", "host", ..] | ["serve", ..] | [_, "act", ..] => {}
                ["nodes", ..] | [_, "show" | "list", ..] => {}
                ref words => drop(self.command(None, words)),
            }
        }
        items.iter().map(|item| format!("{}: {}", text(&item["rule"]), text(&item["message"]))).collect()
    }

    fn deal_with(&mut self, cause: &str) {
        // No retry helps an event whose case has gone.
        if cause.starts_with("case-") {
            self.command(None, &["record", "dismiss", "--cause", cause]);
        } else {
            self.retry(None, &["record", "retry", "--cause", cause]);
        }
    }

    fn owed(&self) -> usize {
        let entries = self.ledger.entries();
        let own = rules::by_origin(&entries);
        let missing =
            self.origins.iter().map(|(name, origin)| origin.missing(own.get(name.as_str()).map_or(&[], Vec::as_slice)));
        missing.map(|steps| steps.len()).sum()
    }

    /// An event whose claim was cancelled and pruned is no work. It waits for another, and its key's next ones behind it.
    fn unfinished(&self, states: &str) -> Vec<String> {
        self.site.database.column(&format!(
            "SELECT t.id || ' in ' || t.queue || ' is ' || t.state FROM bq_tickets t WHERE t.state IN ({states})
             AND (t.queue NOT IN ('approvals', 'settlements') OR t.state <> 'blocked'
                 OR EXISTS (SELECT 1 FROM bq_cases c WHERE c.name = 'claim' AND c.key = t.key))"
        ))
    }

    /// Mends everything, and follows the remedies until nothing is owed or left to run, or nothing more happens.
    pub fn finish(&mut self) {
        wait_until("the attempts of what was cancelled to end", || self.unfinished("'running'").is_empty());
        self.history.push("everything is mended".into());
        for name in Vec::from_iter(self.origins.keys().cloned()) {
            self.mend(&name);
        }
        for claim in std::mem::take(&mut self.unchecked) {
            self.check_claim(&claim);
        }
        let mut progress = (usize::MAX, Instant::now());
        loop {
            for number in Vec::from_iter((0..self.hooks.len()).filter(|number| !self.hooks[*number].1)) {
                self.send_hook(number);
            }
            let items = self.follow_remedies();
            self.approve_all();
            let owed = self.owed();
            let unfinished = self.unfinished("'parked', 'blocked', 'ready', 'running', 'held', 'shelved', 'failed'");
            let has_files = self
                .site
                .database
                .number("SELECT count(*) FROM bq_cases WHERE kind = 'ingest' AND resolved_at IS NULL")
                > 0;
            if owed == 0 && unfinished.is_empty() && !has_files {
                return;
            } else if owed < progress.0 {
                progress = (owed, Instant::now());
            } else if progress.1.elapsed() > timeout() {
                let what = format!("the remedies leave {unfinished:?}, and status says {items:?}");
                return self.breaches.push(Breach::new(Rule::Kept, "everything is mended", what));
            }
        }
    }
}
