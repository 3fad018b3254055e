//! The kinds of listener whose deliveries become records, as their senders see them.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use fe2o3_amqp::types::messaging::{Body, Data};

use super::listener_kinds::Kind;
use crate::{
    faults::proxy::{Mood, Proxy},
    support::{Backend, Database, Dovecot, Rabbit, Site, http_client, postgres::free_port, text_message},
};

/// It is in another database, since in batchq's own nothing comes between the commit and the acknowledgement.
pub struct Table {
    crm: Database,
    refuses: AtomicBool,
}

impl Kind for Table {
    fn start(site: &Site) -> Self {
        let crm = site.second_database();
        let id =
            if crm.backend == Backend::Sqlite { "INTEGER PRIMARY KEY AUTOINCREMENT" } else { "SERIAL PRIMARY KEY" };
        crm.sql(&format!(
            "CREATE TABLE outbox (id {id}, number BIGINT); CREATE TABLE pins (id BIGINT REFERENCES outbox (id) DEFERRABLE INITIALLY DEFERRED)"
        ));
        Self { crm, refuses: false.into() }
    }

    fn keys(&self) -> String {
        format!(
            "kind = 'table'\naccess_group = 'crm'\ntable = 'outbox'\nqueue = 'arrivals'\nkey = 'number'\npoll = '50ms'\n[access_groups.crm]\ndatabase = '{}'",
            self.crm.url
        )
    }

    fn send(&self, _: &Site, numbers: &[usize]) {
        let pins = if self.refuses.load(SeqCst) { "INSERT INTO pins SELECT id FROM outbox;" } else { "" };
        let values = Vec::from_iter(numbers.iter().map(|number| format!("({number})"))).join(",");
        self.crm.sql(&format!("BEGIN; INSERT INTO outbox (number) VALUES {values}; {pins} COMMIT"));
    }

    fn send_poison(&self, _: &Site) {
        self.crm.sql("INSERT INTO outbox (number) VALUES (NULL)");
    }

    fn unacknowledged(&self, _: &Site) -> usize {
        self.crm.number("SELECT count(*) FROM outbox") as usize
    }

    /// A deferred key fails the commit that deletes the row.
    fn refuse_acknowledgements(&self, _: &Site, refuse: bool) {
        self.refuses.store(refuse, SeqCst);
        self.crm.sql("DELETE FROM pins");
    }

    fn be_away(&self, _: &Site, away: bool) {
        self.crm.sql(if away { "ALTER TABLE outbox RENAME TO away" } else { "ALTER TABLE away RENAME TO outbox" });
    }

    /// The server has the other tests' databases too, so only this one's sessions are ended.
    fn restart(&self) {
        if self.crm.backend == Backend::Postgres {
            self.crm.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
        }
    }
}

/// Its sender posts each number, under one key, until it hears 202.
pub struct Http {
    port: u16,
    sender: Arc<Sender>,
}

#[derive(Default)]
struct Sender {
    waiting: Mutex<BTreeSet<usize>>,
    is_deaf: AtomicBool,
}

impl Http {
    const THREADS: usize = 16;
}

impl Kind for Http {
    const KEEPS_POISON: bool = false;

    fn start(site: &Site) -> Self {
        site.write("token", "open-sesame");
        let (port, sender, client) = (free_port(), Arc::new(Sender::default()), http_client());
        for thread in 0..Self::THREADS {
            let (sender, client) = (Arc::downgrade(&sender), client.clone());
            std::thread::spawn(move || {
                while let Some(sender) = sender.upgrade() {
                    let next =
                        sender.waiting.lock().unwrap().iter().copied().find(|number| number % Self::THREADS == thread);
                    let is_taken = |number: &usize| {
                        let request = client.post(format!("http://127.0.0.1:{port}/in")).bearer_auth("open-sesame");
                        let answer =
                            request.header("Idempotency-Key", *number).body(format!(r#"{{"number":{number}}}"#)).send();
                        answer.is_ok_and(|answer| answer.status() == 202) && !sender.is_deaf.load(SeqCst)
                    };
                    match next.filter(is_taken) {
                        Some(number) => drop(sender.waiting.lock().unwrap().remove(&number)),
                        None => std::thread::sleep(Duration::from_millis(100)),
                    }
                }
            });
        }
        Self { port, sender }
    }

    fn keys(&self) -> String {
        format!(
            "kind = 'http'\nlisten = '127.0.0.1:{}'\npath = '/in'\ntoken_file = 'token'\nqueue = 'arrivals'\nkey = 'number'",
            self.port
        )
    }

    fn send(&self, _: &Site, numbers: &[usize]) {
        self.sender.waiting.lock().unwrap().extend(numbers);
    }

    fn send_poison(&self, _: &Site) {
        let post = || {
            http_client().post(format!("http://127.0.0.1:{}/in", self.port)).bearer_auth("open-sesame").body("{").send()
        };
        assert_eq!(crate::support::wait_for("the listener", || post().ok()).status(), 400);
    }

    fn unacknowledged(&self, _: &Site) -> usize {
        self.sender.waiting.lock().unwrap().len()
    }

    fn refuse_acknowledgements(&self, _: &Site, refuse: bool) {
        self.sender.is_deaf.store(refuse, SeqCst);
    }

    fn be_away(&self, site: &Site, away: bool) {
        site.write("token", if away { "" } else { "open-sesame" });
    }
}

pub struct Email {
    pub proxy: Proxy,
    pub server: Dovecot,
}

impl Kind for Email {
    fn start(site: &Site) -> Self {
        let server = Dovecot::start();
        site.write("password", Dovecot::PASSWORD);
        Self { proxy: Proxy::to("127.0.0.1", server.port), server }
    }

    fn keys(&self) -> String {
        format!(
            "kind = 'email'\nurl = 'imap://127.0.0.1:{}/INBOX'\nauth = {{ user = 'disputes', password_file = 'password' }}\n\
             queue = 'arrivals'\nkey = 'subject'\npoll = '100ms'\ntimeout = '2s'",
            self.proxy.port
        )
    }

    fn send(&self, _: &Site, numbers: &[usize]) {
        for number in numbers {
            self.server.deliver(format!(
                "From: a@example.com\nSubject: {number}\nMessage-ID: <{number}@example.com>\n\nHello\n"
            ));
        }
    }

    fn send_poison(&self, _: &Site) {
        self.server.deliver(b"\xff\xfe not a mail");
    }

    fn unacknowledged(&self, _: &Site) -> usize {
        self.server.flags("").iter().filter(|flags| !flags.contains('a')).count()
    }

    fn refuse_acknowledgements(&self, _: &Site, refuse: bool) {
        self.proxy.be(if refuse { Mood::DeafAfter(b"UID STORE") } else { Mood::Helpful });
    }

    fn be_away(&self, _: &Site, away: bool) {
        self.proxy.be(if away { Mood::Closed } else { Mood::Helpful });
    }

    fn restart(&self) {
        self.server.restart();
    }
}

/// With `ALONE`, it has a broker to itself.
pub struct Jms<const ALONE: bool> {
    pub proxy: Proxy,
    pub server: Arc<Rabbit>,
    pub queue: String,
}

impl<const ALONE: bool> Kind for Jms<ALONE> {
    fn start(site: &Site) -> Self {
        let server = if ALONE { Rabbit::start() } else { Rabbit::shared() };
        site.write("password", Rabbit::PASSWORD);
        Self {
            proxy: Proxy::to("127.0.0.1", server.port),
            queue: server.queue(if ALONE { "quorum" } else { "classic" }),
            server,
        }
    }

    fn keys(&self) -> String {
        format!(
            "kind = 'jms'\nbroker = 'esb'\nsource = {{ queue = '{}' }}\nqueue = 'arrivals'\nkey = 'body.number'\n\
             [brokers.esb]\nurl = 'amqp://127.0.0.1:{}'\nauth = {{ user = 'batchq', password_file = 'password' }}\ntimeout = '6s'",
            self.queue, self.proxy.port
        )
    }

    fn send(&self, _: &Site, numbers: &[usize]) {
        let messages = || numbers.iter().map(|number| text_message(number, format!(r#"{{"number":{number}}}"#)));
        // One that is sent again has the same id.
        crate::support::wait_until("the broker", || {
            self.server.client().send_within(std::time::Duration::from_secs(20), &self.queue, messages())
        });
    }

    fn send_poison(&self, _: &Site) {
        let poison = text_message("poison", "").map_body(|_| Body::Data(vec![Data(vec![0xff, 0xfe].into())].into()));
        self.server.client().send(&self.queue, [poison]);
    }

    fn unacknowledged(&self, _: &Site) -> usize {
        self.server.messages(&self.queue)
    }

    fn refuse_acknowledgements(&self, _: &Site, refuse: bool) {
        const DISPOSITION: &[u8] = b"\x00\x53\x15";
        self.proxy.be(if refuse { Mood::DeafAfter(DISPOSITION) } else { Mood::Helpful });
    }

    fn be_away(&self, _: &Site, away: bool) {
        self.proxy.be(if away { Mood::Closed } else { Mood::Helpful });
    }

    fn restart(&self) {
        if ALONE {
            self.server.restart();
        }
    }
}
