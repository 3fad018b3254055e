//! Repairs to claims while they are open, and replays. None of these may repeat or lose an effect.

use serde_json::json;

use super::{
    bank::Bank,
    layout::QUEUES,
    ledger::Place,
    rules::{Breach, Ending, Kind, Rule},
};

impl Bank {
    pub fn repair(&mut self) {
        let claims =
            self.origins.iter().filter(|(_, origin)| origin.kind == Kind::Claim && origin.ending == Ending::Completes);
        let Some(name) = self.random.choice(Vec::from_iter(claims.map(|(name, _)| name.clone()))) else { return };
        match self.random.u8(..8) {
            0 => self.migrate(),
            1 => self.on_claim(&name, &format!(r#"edit {{"note":{}}}"#, self.history.len())),
            // Only a step that cannot have had its effect.
            2 => {
                let step =
                    self.origins[&name].broken.filter(|step| ["credit", "book"].contains(step)).unwrap_or("checker");
                self.on_claim(&name, &format!("goto --step {step} {step} --anyway"));
            }
            3 => ["act --step checker park", "undo --step parked"]
                .into_iter()
                .for_each(|words| self.on_claim(&name, words)),
            4 => ["stop", "edit {\"was_stopped\":true}", "reactivate"]
                .into_iter()
                .for_each(|words| self.on_claim(&name, words)),
            5 if self.layout.keeps_claims => {
                self.history.push(format!("for {name}: it comes again"));
                let claim = json!({ "origin": name, "batch": name, "amount": self.origins[&name].amount });
                self.add("claims --key-field origin", claim.to_string());
            }
            6 => {
                let answer = self.command(None, &["record", "replay", "--queue", "told", "--since", "1h"]);
                self.replayed += answer.and_then(|answer| answer["changed"].as_i64()).unwrap_or(0);
            }
            // The service knows a key that it has had, and minds another body.
            _ => {
                for queue in
                    Vec::from_iter(QUEUES.into_iter().filter(|queue| self.layout.place(queue) == Place::Service))
                {
                    self.command(
                        None,
                        &["record", "replay", "--queue", queue, "--since", "1h", "--same-key", "--rate", "50"],
                    );
                }
            }
        }
    }

    fn on_claim(&mut self, name: &str, words: &str) {
        let words = format!("case {words} --type claim --key {name}");
        if self.command(Some(name), &Vec::from_iter(words.split(' '))).is_none() {
            self.breaches.push(Breach::new(Rule::Kept, name, format!("{words} failed")));
        }
    }

    pub fn migrate(&mut self) {
        let (current, earlier) = self.layout.interest_steps.split_last().unwrap();
        let mut words = String::from("case migrate --type claim");
        for old in earlier {
            let in_use = format!(
                r#"SELECT count(*) FROM bq_cases c JOIN bq_case_definitions d ON d.fingerprint = c.definition
                   WHERE c.resolved_at IS NULL AND d.definition LIKE '%"name":"{old}"%'"#
            );
            if self.site.database.number(&in_use) > 0 {
                words += &format!(" --step {old}={current}");
            }
        }
        self.command(None, &Vec::from_iter(words.split(' ')));
    }
}
