//! What each kind of listener has of its own. `contracts::listeners` holds what they share.

mod brokers;
mod connections;
mod email;
mod http;
mod jms;
mod logins;
mod memory;
mod outages;
mod real_jms;
mod table;
mod webhooks;

use serde_json::Value;

use crate::support::{Site, assert_has, wait_until};

const QUEUE: &str = "[queues.in]\nhandler = { sql = 'SELECT 1' }\n";

impl Site {
    /// Every record in full, oldest first, once there are this many.
    #[track_caller]
    fn taken(&self, count: usize) -> Vec<Value> {
        wait_until(&format!("{count} records"), || self.list("record list --queue in").len() >= count);
        let records = self.list("record list --queue in");
        assert_eq!(records.len(), count);
        records.iter().map(|record| self.json(["record", "show", record["id"].as_str().unwrap()])).collect()
    }
}

#[test]
fn a_bad_section_is_refused_by_its_line() {
    let site = Site::sqlite();
    let mail = "kind = 'email'\nauth = { user = 'u', password_env = 'P' }";
    for (keys, words) in [
        ("kind = 'http'\nlisten = '127.0.0.1:1'", &["open = true"][..]),
        ("kind = 'http'\nlisten = '0.0.0.0:1'\nopen = true", &["line 5", "loopback only"]),
        ("kind = 'http'\nlisten = '127.0.0.1:1'\nopen = true\nfolder = 'x'", &["line 7", "unknown field `folder`"]),
        ("kind = 'http'\nlisten = '127.0.0.1:1'\nopen = true\nkey = 'a b'", &["line 7", "not an expression"]),
        (&format!("{mail}\nurl = 'imap://mail.bank.example'"), &["line 6", "loopback only"]),
        (&format!("{mail}\nurl = 'imaps://u:hunter2@mail.bank.example'"), &["line 6", "credentials in auth"]),
        ("kind = 'jms'\nbroker = 'esb'\nsource = { queue = 'a' }", &["there is no [brokers.esb]"]),
        ("kind = 'jms'\nbroker = 'esb'\nsource = { queue = 'a', topic = 'b' }", &["one of queue and topic"]),
        ("kind = 'table'", &["missing field `table`"]),
        ("kind = 'pigeon'", &["line 4", "unknown variant"]),
    ] {
        site.configure(&format!("[listeners.l]\nqueue = 'in'\n{keys}\n{QUEUE}"));
        let error = site.fails(2, "check");
        assert_has(&error, words);
        assert!(!error.contains("hunter2"));
    }
}
