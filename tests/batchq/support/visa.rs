//! A handle on `batchq simulate` and its control routes.

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{Process, Site, http_client, wait_for, wait_until};

pub struct Visa {
    pub url: String,
    client: Client,
    _process: Process,
}

impl Visa {
    pub const USER: &str = "svc-disputes";
    /// Every site has it in `VISA_PASSWORD`.
    pub const PASSWORD: &str = "tulip-Quartz-8841";

    /// Starts the simulator, which writes `disputes.csv` and `missing-disputes.csv` in the site's folder.
    pub fn start(site: &Site, options: &str) -> Self {
        let mut process = site.spawn(format!(
            "simulate --json --password {} --disputes disputes.csv --missing-disputes missing-disputes.csv {options}",
            Self::PASSWORD
        ));
        let started: Value = wait_for("the simulator's URL", || {
            assert!(process.is_running(), "the simulator ended");
            serde_json::from_str(process.stdout().lines().next()?).ok()
        });
        Self { url: started["url"].as_str().unwrap().to_owned(), client: http_client(), _process: process }
    }

    /// The `[visa.ROLE]` section for this simulator. More of its keys may follow.
    pub fn connection(&self, role: &str) -> String {
        format!(
            "[visa.{role}]\nrole = \"{role}\"\nurl = \"{}\"\nuser = \"{}\"\npassword_env = \"VISA_PASSWORD\"\n\
             retry_delay = \"10ms\"\n",
            self.url,
            Self::USER
        )
    }

    /// Puts an item, exactly as given, on each of `queues`.
    pub fn offer(&self, role: &str, queues: &[&str], item: Value) {
        self.control(Method::POST, "items", json!([{"role": role, "queues": queues, "item": item}]));
    }

    /// Takes items away unread, as Visa's purge or another system would.
    pub fn withdraw(&self, sids: &[u64]) {
        self.control(Method::DELETE, "items", json!(sids));
    }

    /// Lets the next `count` of `--arrivals` arrive now.
    pub fn arrive(&self, count: usize) {
        self.control(Method::POST, "arrivals", json!(count));
    }

    /// Arms a fault: `kind`, and optionally `operation` (`read` or `mark`), `queue`, `page`, `skip` and `times`.
    pub fn arm(&self, fault: Value) {
        self.control(Method::POST, "faults", fault);
    }

    /// Ends all faults, and lets stalled calls go on.
    pub fn heal(&self) {
        self.control(Method::DELETE, "faults", Value::Null);
    }

    pub fn wait_for_a_stalled_call(&self) {
        wait_until("a call to stall", || self.count("stalled") > 0);
    }

    /// One of `offered`, `unread`, `reads`, `marks`, `faults` and `stalled`.
    pub fn count(&self, what: &str) -> u64 {
        self.control(Method::GET, "counts", Value::Null)[what].as_u64().unwrap()
    }

    /// Every item offered so far, oldest first, with what it should do and what became of it.
    pub fn ledger(&self) -> Vec<Value> {
        serde_json::from_value(self.control(Method::GET, "ledger", Value::Null)).unwrap()
    }

    fn control(&self, method: Method, route: &str, body: Value) -> Value {
        let request = self.client.request(method, format!("{}/control/{route}", self.url));
        let request = request.basic_auth(Self::USER, Some(Self::PASSWORD)).header("content-type", "application/json");
        let reply = if body.is_null() { request } else { request.body(body.to_string()) }.send().unwrap();
        let (status, text) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{route}: {status} {text}");
        serde_json::from_str(&text).unwrap()
    }
}
