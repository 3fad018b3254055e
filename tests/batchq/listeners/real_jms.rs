//! What only a real JMS broker can show. They run when `BATCHQ_TEST_JMS_URL` is set; see `docs/reliability.md`.

use std::{env, process::Command};

use fe2o3_amqp::types::messaging::ApplicationProperties;
use serde_json::json;
use url::Url;

use super::QUEUE;
use crate::{
    faults::proxy::{Mood, Proxy},
    support::{Amqp, Site, assert_has, text_message, wait_until},
};

struct Broker {
    site: Site,
    url: Url,
    proxy: Proxy,
    /// Of a queue or a topic that nobody has used.
    name: String,
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

impl Broker {
    fn find() -> Self {
        let (site, url) = (Site::sqlite(), Url::parse(&variable("BATCHQ_TEST_JMS_URL")).unwrap());
        site.write("password", url.password().unwrap());
        let proxy = Proxy::to(url.host_str().unwrap(), url.port().unwrap_or(5672));
        Self { site, url, proxy, name: format!("test{}", fastrand::u64(..)) }
    }

    fn configure(&self, source: &str, more: &str) {
        let Self { name, proxy: Proxy { port, .. }, .. } = self;
        self.site.configure(&format!(
            "{QUEUE}[brokers.esb]\nurl = 'amqp://127.0.0.1:{port}'\nclient_id = '{name}'\nauth = {{ user = '{}', password_file = 'password' }}
             [listeners.l]\nkind = 'jms'\nbroker = 'esb'\nqueue = 'in'\nsource = {{ {source} = '{name}' }}\n{more}",
            self.url.username()
        ));
    }

    fn send(&self, address: &str, numbers: impl IntoIterator<Item = i64>) {
        let message = |number| {
            let mut message = text_message(format!("{address}-{number}"), number);
            message.application_properties = Some(ApplicationProperties::builder().insert("n", number).build());
            message
        };
        Amqp::connect(self.url.as_str()).send(address, numbers.into_iter().map(message));
    }

    fn bodies(&self, count: usize) -> Vec<i64> {
        self.site.taken(count).iter().map(|record| record["payload"]["body"].as_i64().unwrap()).collect()
    }
}

#[test]
#[ignore = "needs a JMS broker in BATCHQ_TEST_JMS_URL"]
fn a_durable_subscription_keeps_what_is_sent_however_we_are_away() {
    let broker = Broker::find();
    let (site, topic) = (&broker.site, format!("topic://{}", broker.name));
    broker.configure("topic", "");
    site.drain();
    let mut sent = 0;
    let mut meanwhile = |come_back: &dyn Fn()| {
        sent += 1;
        broker.send(&topic, [sent]);
        come_back();
        assert_eq!(broker.bodies(sent as usize), Vec::from_iter(1..=sent));
    };
    site.ok("check");
    meanwhile(&|| site.drain());
    let node = site.serve();
    meanwhile(&|| drop(site.ok("check")));
    node.stop();
    meanwhile(&|| site.drain());
    let node = site.serve();
    meanwhile(&|| ());
    site.ok("listener stop l");
    meanwhile(&|| {
        site.drain();
        site.ok("listener reactivate l");
    });
    broker.proxy.be(Mood::Closed);
    site.needs_attention(&["listener-failing"]);
    meanwhile(&|| broker.proxy.be(Mood::Helpful));
    let whole = site.read("batchq.toml");
    site.configure(QUEUE);
    site.ok("reload");
    meanwhile(&|| {
        site.write("batchq.toml", &whole);
        site.ok("reload");
    });
    let _standby = site.serve();
    meanwhile(&|| ());
    site.comes_right();
    node.kill();
    meanwhile(&|| ());
}

#[test]
#[ignore = "needs a JMS broker in BATCHQ_TEST_JMS_URL"]
fn a_selector_narrows_a_queue_and_a_topic() {
    for kind in ["queue", "topic"] {
        let broker = Broker::find();
        broker.configure(kind, "selector = 'n > 2'");
        broker.site.drain();
        broker.send(&format!("{kind}://{}", broker.name), 1..=4);
        let _node = broker.site.serve();
        assert_eq!(broker.bodies(2), [3, 4]);
        broker.configure(kind, "selector = 'n >'");
        assert_has(broker.site.fails(1, "check"), &["is refused"]);
    }
}

#[test]
#[ignore = "needs a JMS broker in BATCHQ_TEST_JMS_URL"]
fn a_java_application_is_understood_and_understands_us() {
    let (broker, classes) = (Broker::find(), variable("BATCHQ_TEST_JMS_CLASSPATH"));
    let (Broker { site, url, name, .. }, out) = (&broker, format!("{}.out", broker.name));
    let java = |verb: &str, queue: &str| {
        let mut java = Command::new("java");
        java.args(["-cp", &classes, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/batchq/listeners/Client.java")]);
        let address = format!("tcp://{}:{}", url.host_str().unwrap(), url.port().unwrap());
        let output = java.args([&address, url.username(), url.password().unwrap(), verb, queue]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    broker.configure("queue", &format!("[queues.out]\nhandler = {{ jms = {{ broker = 'esb', queue = '{out}' }} }}"));
    java("send", name);
    let _node = site.serve();
    let records = site.taken(6);
    let first = &records[0]["payload"];
    assert_eq!(
        json!([records[0]["key"], first["properties"]["tries"], first["correlation_id"], first["type"]]),
        json!(["G1", 3, "c-1", "order"])
    );
    let bodies = json!(Vec::from_iter(records.iter().map(|record| &record["payload"]["body"])));
    assert_eq!(bodies.to_string(), r#"[{"amount":10.50},"Gebühr",{"n":5},[true],null,null]"#);
    assert_has(&records[5]["error"], &["Java object"]);
    site.ok(r#"queue add out {"a":1} --key k"#);
    wait_until("the message", || site.list("record list --queue out --status Completed").len() == 1);
    assert_has(java("receive", &out), &[r#"{"a":1} k true"#]);
}
