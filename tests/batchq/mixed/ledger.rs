//! Where effects land: a table in each of two databases, and a service that is strict about idempotency keys.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::Value;

use crate::support::{Backend, Database, Site, Web};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Own,
    Other,
    Service,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub origin: String,
    pub step: String,
    pub amount: i64,
}

#[derive(Default)]
struct Service {
    entries: Vec<Entry>,
    /// The body that each key first came with, and whether that has taken effect.
    keys: HashMap<String, (String, bool)>,
    broken: BTreeSet<(String, String)>,
    reused_keys: Vec<Entry>,
}

pub struct Ledger {
    own: Database,
    pub other: Database,
    service: Arc<Mutex<Service>>,
    pub web: Web,
}

impl Ledger {
    pub fn new(site: &Site) -> Self {
        let serial = match site.database.backend {
            Backend::Sqlite => "INTEGER PRIMARY KEY AUTOINCREMENT",
            Backend::Postgres => "BIGSERIAL PRIMARY KEY",
        };
        let other = site.second_database();
        for database in [&site.database, &other] {
            database.sql(&format!(
                "CREATE TABLE ledger (turn {serial}, origin TEXT NOT NULL, step TEXT NOT NULL, input TEXT NOT NULL,
                     faults BIGINT NOT NULL DEFAULT 0 CHECK (faults = 0));
                 CREATE TABLE broken (origin TEXT, step TEXT);
                 CREATE TABLE told (file TEXT);
                 CREATE TABLE batches (batch TEXT, origin TEXT, amount BIGINT);
                 CREATE TABLE outbox (id {serial}, origin TEXT, amount BIGINT)"
            ));
        }
        let service = Arc::default();
        let web = Web::serve(Router::new().route("/{step}", post(receive)).with_state(Arc::clone(&service)));
        Self { own: site.database.clone(), other, service, web }
    }

    pub fn database(&self, place: Place) -> &Database {
        if place == Place::Other { &self.other } else { &self.own }
    }

    /// While it is broken, that step fails for that origin, and has no effect.
    pub fn set_broken(&self, place: Place, origin: &str, step: &str, is_broken: bool) {
        let broken = &mut self.service.lock().unwrap().broken;
        match (place, is_broken) {
            (Place::Service, true) => drop(broken.insert((origin.into(), step.into()))),
            (Place::Service, false) => drop(broken.remove(&(origin.into(), step.into()))),
            (_, true) => drop(self.database(place).sql(&format!("INSERT INTO broken VALUES ('{origin}', '{step}')"))),
            (_, false) => drop(self.database(place).sql(&format!("DELETE FROM broken WHERE origin = '{origin}'"))),
        }
    }

    /// Each step's are in the order in which they happened.
    pub fn entries(&self) -> Vec<Entry> {
        let rows = [&self.own, &self.other]
            .map(|database| database.sql("SELECT origin, step, input FROM ledger ORDER BY turn"));
        let entry =
            |row: Vec<String>| Entry { origin: row[0].clone(), step: row[1].clone(), amount: row[2].parse().unwrap() };
        rows.into_iter().flatten().map(entry).chain(self.service.lock().unwrap().entries.clone()).collect()
    }

    /// The requests that came with a key which had had another body.
    pub fn reused_keys(&self) -> Vec<Entry> {
        self.service.lock().unwrap().reused_keys.clone()
    }
}

async fn receive(
    State(service): State<Arc<Mutex<Service>>>,
    Path(step): Path<String>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, &'static str) {
    let request: Value = serde_json::from_str(&body).unwrap();
    let places = ["/payload", "/payload/payload", "/payload/row"].map(|place| request.pointer(place));
    let data = places.into_iter().flatten().find(|data| data["origin"].is_string()).unwrap();
    let amount = data["amount"].to_string().trim_matches('"').parse().unwrap();
    let entry = Entry { origin: data["origin"].as_str().unwrap().into(), step, amount };
    if service.lock().unwrap().apply(entry, headers["idempotency-key"].to_str().unwrap(), body) {
        return (StatusCode::OK, "{}");
    }
    // A slow failure lets a cancel or a kill meet a record that is running.
    tokio::time::sleep(Duration::from_millis(300)).await;
    (StatusCode::SERVICE_UNAVAILABLE, "broken")
}

impl Service {
    /// False while it is broken. A key that comes with another body is noted, and served so that the run goes on.
    fn apply(&mut self, entry: Entry, key: &str, body: String) -> bool {
        let (first, is_done) = self.keys.entry(key.into()).or_insert((body.clone(), false));
        if *first != body {
            self.reused_keys.push(entry.clone());
        }
        if !*is_done && !self.broken.contains(&(entry.origin.clone(), entry.step.clone())) {
            *is_done = true;
            self.entries.push(entry);
        }
        *is_done
    }
}
