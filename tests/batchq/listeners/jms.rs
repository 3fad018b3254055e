//! The `jms` listener and handler, against RabbitMQ.

use fe2o3_amqp::types::{
    messaging::{AmqpValue, ApplicationProperties, Body, Data, MessageId},
    primitives::{OrderedMap, Value as Amqp},
};
use serde_json::json;

use super::QUEUE;
use crate::{
    faults::proxy::{Mood, Proxy},
    support::{Rabbit, Site, assert_has, text_message, wait_until},
};

pub fn configure(site: &Site, port: u16, sections: &str) {
    site.write("password", Rabbit::PASSWORD);
    site.configure(&format!("{QUEUE}[brokers.esb]\nurl = 'amqp://127.0.0.1:{port}'\nauth = {{ user = 'batchq', password_file = 'password' }}\ntimeout = '3s'\n{sections}"));
}

pub fn listener(source: &str) -> String {
    format!("[listeners.orders]\nkind = 'jms'\nbroker = 'esb'\nqueue = 'in'\nsource = {{ {source} }}\n")
}

on_both_databases!(messages_that_differ_only_in_their_properties_are_each_taken_once);

fn messages_that_differ_only_in_their_properties_are_each_taken_once(site: Site) {
    let rabbit = Rabbit::shared();
    let queue = rabbit.queue("classic");
    configure(&site, rabbit.port, &listener(&format!("queue = '{queue}'")));
    let pay = |(account, deliveries): (&str, i32)| {
        let properties =
            ApplicationProperties::builder().insert("account", account).insert("JMSXDeliveryCount", deliveries);
        let mut message = text_message("same", "pay");
        message.application_properties = Some(properties.build());
        message
    };
    rabbit.client().send(&queue, [("A", 1), ("B", 1), ("B", 2)].map(pay));
    let _node = site.serve();
    wait_until("the first three", || rabbit.messages(&queue) == 0);
    rabbit.client().send(&queue, [("B", 3), ("C", 1), ("A", 2)].map(pay));
    wait_until("the rest", || rabbit.messages(&queue) == 0);
    let accounts =
        Vec::from_iter(site.taken(3).iter().map(|record| record["payload"]["properties"]["account"].clone()));
    assert_eq!(accounts, ["A", "B", "C"]);
}

#[test]
fn each_kind_of_message_becomes_a_payload() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    let queue = rabbit.queue("classic");
    configure(&site, rabbit.port, &listener(&format!("queue = '{queue}'")));
    let bytes =
        |id, bytes: &[u8]| text_message(id, "").map_body(|_| Body::Data(vec![Data(bytes.to_vec().into())].into()));
    let map: OrderedMap<_, _> =
        [("n".into(), Amqp::Long(5)), ("rate".into(), Amqp::Double(1.5.into()))].into_iter().collect();
    let (mut first, mut object, mut nameless) =
        (text_message("a", r#"{"amount": 10.50}"#), bytes("e", b"\xac\xed"), text_message("", "twice"));
    first.application_properties =
        Some(ApplicationProperties::builder().insert("region", "north").insert("urgent", true).build());
    first
        .properties
        .iter_mut()
        .for_each(|head| (head.group_id, head.correlation_id) = (Some("G1".into()), Some(MessageId::Ulong(9))));
    object
        .properties
        .iter_mut()
        .for_each(|head| head.content_type = Some("application/x-java-serialized-object".into()));
    nameless.properties = None;
    let map = text_message("d", "").map_body(|_| Body::Value(AmqpValue(Amqp::Map(map))));
    let large = |id, mib: usize| text_message(id, "x".repeat(mib << 20));
    let messages = [
        first.clone(),
        first,
        text_message("a", "same id"),
        bytes("c", b"[1]"),
        map,
        object,
        nameless.clone(),
        nameless,
        large("f", 2),
    ];
    rabbit.client().send(&queue, messages);
    site.ok("check");
    assert_eq!(rabbit.messages(&queue), 9, "check takes nothing");
    let _node = site.serve();
    let records = site.taken(8);
    let first = &records[0]["payload"];
    assert_eq!(
        (first["body"].to_string(), &first["properties"]),
        (r#"{"amount":10.50}"#.into(), &json!({ "region": "north", "urgent": true }))
    );
    assert_eq!([&records[0]["key"], &first["message_id"], &first["correlation_id"]], ["G1", "a", "9"]);
    let bodies = Vec::from_iter(records[1..7].iter().map(|record| record["payload"]["body"].clone()));
    assert_eq!(json!(bodies), json!(["same id", [1], { "n": 5, "rate": 1.5 }, null, "twice", "twice"]));
    assert_eq!(
        (&records[4]["cause"], &records[4]["payload"]["raw"]),
        (&json!("delivery-unreadable"), &json!({ "base64": "rO0=" }))
    );
    assert_eq!(
        (&records[7]["cause"], records[7]["payload"]["body"].as_str().unwrap().len()),
        (&json!("delivery-too-large"), 2 << 20)
    );
    wait_until("the acknowledgements", || rabbit.messages(&queue) == 0);
}

#[test]
fn what_the_broker_lacks_is_named() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    configure(&site, rabbit.port, &listener("queue = '/queues/missing'"));
    assert_has(site.fails(1, "check"), &["queue /queues/missing is refused"]);
    configure(
        &site,
        rabbit.port,
        &(listener(&format!("queue = '{}'", rabbit.queue("classic"))) + "selector = 'n > 1'"),
    );
    assert_has(site.fails(1, "check"), &["does not support selectors"]);
}

#[test]
fn a_handler_sends_a_persistent_message_with_the_same_id_at_every_attempt() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    let (queue, proxy) = (rabbit.queue("classic"), Proxy::to("127.0.0.1", rabbit.port));
    let handler = |to: &str| {
        format!(
            "max_attempts = 1\nhandler = {{ jms = {{ broker = 'esb', queue = '{to}', properties = '{{ n: n }}' }}, json = '{{ twice: n * 2 }}' }}"
        )
    };
    configure(
        &site,
        proxy.port,
        &format!("[queues.out]\n{}\n[queues.lost]\n{}", handler(&queue), handler("/exchanges/amq.direct/nobody")),
    );
    site.ok("queue list");
    site.database.sql("UPDATE bq_identity SET id = '4111111111111111'");
    let id = site.json(r#"queue add out {"n":4} --key k"#)["id"].as_str().unwrap().to_owned();
    const TRANSFER: &[u8] = b"\x00\x53\x14";
    proxy.be(Mood::DeafAfter(TRANSFER));
    site.drain();
    assert_eq!(site.outcomes(), ["Error - Retry limit exceeded jms-unreachable 1"], "it was sent, and not accepted");
    proxy.be(Mood::Helpful);
    site.ok(["record", "retry", &id]);
    site.ok(r#"queue add lost {"n":1}"#);
    site.drain();
    assert_eq!(site.outcomes(), ["Completed - 2", "Error - Retry limit exceeded jms-rejected 1"]);
    let message_id = site.json(["record", "show", &id])["result"]["message_id"].as_str().unwrap().to_owned();
    assert_eq!(message_id, format!("ID:batchq-ebbbbbbbbbbbbbbb-{id}"), "nothing in it passes for a card number");
    rabbit.client().receive(&queue, 1, |message| {
        let head = message.properties.unwrap();
        assert_eq!((head.message_id, head.group_id), (Some(message_id.clone().into()), Some("k".into())));
        assert_eq!(message.body, Body::Value(AmqpValue(r#"{"twice":8}"#.into())));
        assert!(
            message.header.unwrap().durable && message.application_properties.unwrap().get("n") == Some(&4_i64.into())
        );
    });
}

#[test]
fn an_empty_id_or_group_is_none() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    let (queue, mut message) = (rabbit.queue("classic"), text_message("", "twice"));
    configure(&site, rabbit.port, &listener(&format!("queue = '{queue}'")));
    message.properties.iter_mut().for_each(|head| head.group_id = Some(String::new()));
    rabbit.client().send(&queue, [message.clone(), message]);
    let _node = site.serve();
    for record in site.taken(2) {
        assert!(record["key"].is_null() && record["payload"]["message_id"].is_null(), "{record}");
    }
}

#[test]
fn a_broker_that_keeps_dropping_its_connection_needs_attention() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    let (queue, proxy) = (rabbit.queue("classic"), Proxy::to("127.0.0.1", rabbit.port));
    configure(&site, proxy.port, &listener(&format!("queue = '{queue}'")));
    let node = site.serve();
    // Each cut waits for a delivery, so that it never meets a connection which is being made.
    let mut sent = 0;
    wait_until("it to be reported", || {
        sent += 1;
        rabbit.client().send(&queue, [text_message(sent, "x")]);
        wait_until("the delivery", || rabbit.messages(&queue) == 0);
        std::thread::sleep(std::time::Duration::from_millis(900));
        proxy.be(Mood::Helpful);
        !site.json("listener list")["error"].is_null()
    });
    assert_has(node.stderr(), &["connecting again"]);
    site.comes_right();
    site.taken(sent);
}
