//! The work that comes in, some of it twice and some of it bound to fail.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use super::{
    bank::Bank,
    layout::{CALLS, INSERTED, SECRET},
    ledger::Place,
    rules::{Breach, Ending, Kind, Origin, Rule},
};
use crate::{cards::card, support::http_client};

impl Bank {
    pub fn bring_work(&mut self) {
        match self.random.u8(..16) {
            0..3 => self.add_messages(),
            3..6 => self.add_payments(),
            6..10 => self.open_claim(),
            10 => self.start_job(),
            11 | 12 => self.drop_file(),
            13 => self.fill_outbox(),
            _ => self.post_hook(),
        }
    }

    fn next_name(&self, letter: char) -> String {
        format!("{letter}{:03}", self.origins.len())
    }

    /// One in three fails at one of the steps that `may_break`. Gives its amount.
    fn expect(&mut self, name: &str, kind: Kind, steps: &[&'static str], may_break: &[&'static str]) -> i64 {
        let amount = self.random.i64(1..1000);
        let broken = self.random.choice(may_break).copied().filter(|_| self.random.u8(..3) == 0);
        if let Some(step) = broken {
            self.ledger.set_broken(self.layout.place(step), name, step, true);
        }
        let fault = broken.map(|step| format!(", broken at {step}")).unwrap_or_default();
        self.history.push(format!("for {name}: it comes in with {amount}{fault}"));
        let origin = Origin {
            kind,
            steps: steps.into(),
            extras: Vec::from_iter(INSERTED.into_iter().filter(|_| kind == Kind::Payment)),
            amount,
            confirmed: [amount].into(),
            key: None,
            broken,
            ending: Ending::Completes,
        };
        self.origins.insert(name.into(), origin);
        amount
    }

    pub fn add(&self, options: &str, lines: String) {
        let added = self.site.add_lines(options, lines).wait();
        assert_eq!(added.code, Some(0), "{added:?}");
    }

    fn add_messages(&mut self) {
        let mut lines = String::new();
        for _ in 0..self.random.usize(2..6) {
            let name = self.next_name('m');
            let account = card(self.random.usize(..3));
            let amount = self.expect(&name, Kind::Message, &["pay", "notify"], &["pay", "pay", "notify"]);
            lines += &format!("{}\n", json!({ "origin": name, "amount": amount, "account": account }));
            self.origins.get_mut(&name).unwrap().key = Some(account);
        }
        self.add("pay --key-field account", lines);
    }

    fn add_payments(&mut self) {
        let mut lines = String::new();
        for _ in 0..self.random.usize(2..6) {
            let name = self.next_name('p');
            let amount = self.expect(&name, Kind::Payment, &[&CALLS[..], &["deliver"]].concat(), &CALLS[1..]);
            lines += &format!("{}\n", json!({ "origin": name, "amount": amount, "at": "2026-03-24T10:00:00Z" }));
        }
        self.add("payments --key-field origin", lines);
    }

    /// Rows for a job's or a flow's select, in both databases.
    fn add_batch(&mut self, batch: &str, step: &'static str) {
        let mut rows = Vec::new();
        for number in 0..3 {
            let name = format!("{batch}/{number}");
            let may_break = if number == 1 { vec![step] } else { Vec::new() };
            rows.push(format!("('{batch}', '{name}', {})", self.expect(&name, Kind::Row, &[step], &may_break)));
        }
        for place in [Place::Own, Place::Other] {
            self.ledger.database(place).sql(&format!("INSERT INTO batches VALUES {}", rows.join(", ")));
        }
    }

    /// The maker approves at once, often twice over, and with a field that the case has too.
    fn open_claim(&mut self) {
        let name = self.next_name('c');
        let steps = ["credit", "debit", "contra", "book"];
        let amount = self.expect(&name, Kind::Claim, &steps, &["credit", "credit", "debit", "contra", "book"]);
        self.add_batch(&name, "interest");
        self.add("claims --key-field origin", json!({ "origin": name, "batch": name, "amount": amount }).to_string());
        let approval = format!("{}\n", json!({ "origin": name, "by": "maker", "amount": 0 }));
        let copies = self.random.usize(1..3);
        self.add("approvals --key-field origin", approval.repeat(copies));
        let settlement = format!("{}\n", json!({ "origin": name }));
        self.add("settlements --key-field origin", settlement.repeat(copies));
        self.unchecked.push(name);
    }

    pub fn check_claim(&mut self, name: &str) {
        if self.ledger.entries().iter().any(|entry| entry.origin == name && entry.step == "book") {
            self.breaches.push(Breach::new(Rule::AsShown, name, "book happened before the checker approved"));
        }
        self.history.push(format!("for {name}: the checker approves"));
        self.add("approvals --key-field origin", json!({ "origin": name, "by": "checker" }).to_string());
    }

    fn start_job(&mut self) {
        let name = self.next_name('j');
        self.add_batch(&name, "fix");
        self.site.ok(format!("job create fix --set batch={name} --auto-complete when-done --activate"));
    }

    /// Half of them were sent before.
    fn drop_file(&mut self) {
        let mut text = self.random.choice(&self.files).filter(|_| self.random.bool()).cloned().unwrap_or_default();
        if text.is_empty() {
            text = "origin,amount\n".into();
            for _ in 0..3 {
                let name = self.next_name('f');
                text += &format!("{name},{}\n", self.expect(&name, Kind::Row, &["filed"], &["filed"]));
            }
        }
        let name = format!("inbox/{}.csv", self.files.len());
        self.history.push(format!("for {}: {name} comes", text.replace('\n', " ")));
        std::fs::rename(self.site.write("upload", &text), self.site.path(&name)).unwrap();
        self.files.push(text);
    }

    fn fill_outbox(&mut self) {
        for _ in 0..3 {
            let name = self.next_name('o');
            let amount = self.expect(&name, Kind::Row, &["posted"], &["posted"]);
            let insert = format!("INSERT INTO outbox (origin, amount) VALUES ('{name}', {amount})");
            self.ledger.database(self.layout.place("outbox")).sql(&insert);
        }
    }

    /// Half of them are replays.
    fn post_hook(&mut self) {
        if !self.hooks.is_empty() && self.random.bool() {
            let replayed = self.random.usize(..self.hooks.len());
            return self.send_hook(replayed);
        }
        let name = self.next_name('h');
        let amount = self.expect(&name, Kind::Row, &["hooked"], &["hooked"]);
        self.hooks.push((json!({ "origin": name, "amount": amount }).to_string(), false));
        self.send_hook(self.hooks.len() - 1);
    }

    pub fn send_hook(&mut self, number: usize) {
        let (body, is_accepted) = &mut self.hooks[number];
        let signature =
            Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(&*body).finalize();
        let signature: String = signature.into_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        let request = http_client().post(format!("http://127.0.0.1:{}/", self.layout.hook_port));
        let status =
            request.header("X-Signature", signature).body(body.clone()).send().ok().map(|reply| reply.status());
        *is_accepted |= status.is_some_and(|status| status.is_success());
        self.history.push(format!("for {body}: it is posted -> {status:?}"));
    }
}
