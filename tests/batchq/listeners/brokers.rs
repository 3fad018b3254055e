//! What brokers differ in, and what no client library would send.

use serde_json::json;

use super::jms::{configure, listener};
use crate::support::{
    Rabbit, Site,
    amqp_peer::{AmqpPeer, Script, encode::*},
    assert_has, wait_until,
};

fn sending_to(topic: &str) -> String {
    format!("[queues.out]\nmax_attempts = 1\nhandler = {{ jms = {{ broker = 'esb', topic = '{topic}' }} }}\n")
}

#[test]
fn a_bare_topic_gets_the_prefix_that_its_broker_asks_for() {
    let site = Site::sqlite();
    let classic = map(&[&symbol("product"), &string("ActiveMQ"), &symbol("topic-prefix"), &string("topic://")]);
    let artemis = map(&[&symbol("product"), &string("apache-activemq-artemis")]);
    for (properties, topic, address) in [
        (&classic, "prices", "topic://prices"),
        (&classic, "topic://prices", "topic://prices"),
        (&artemis, "prices", "prices"),
        (&artemis, "topic://prices", "topic://prices"),
    ] {
        let peer = AmqpPeer::start(Script { properties: Some(properties.clone()), ..Script::default() });
        configure(&site, peer.port, &(sending_to(topic) + &listener(&format!("topic = '{topic}'"))));
        site.ok("check");
        assert_eq!(peer.heard().addresses, [address; 2]);
    }
}

#[test]
fn on_rabbitmq_a_bare_topic_reaches_the_queues_that_are_bound_to_it() {
    let (site, rabbit) = (Site::sqlite(), Rabbit::shared());
    let (queue, topic) = (rabbit.queue("classic"), format!("prices.eu/{}", fastrand::u64(..)));
    configure(&site, rabbit.port, &sending_to(&topic));
    site.ok("queue add out {}");
    site.drain();
    rabbit.bind(&queue, &topic);
    site.ok("queue add out {}");
    site.drain();
    assert_eq!(site.outcomes(), ["Error - Retry limit exceeded jms-rejected 1", "Completed - 1"]);
    assert_eq!(rabbit.messages(&queue), 1);
    configure(&site, rabbit.port, &listener("topic = 'prices'"));
    assert_has(site.fails(1, "check"), &["bind one to it"]);
}

#[test]
fn a_message_that_is_nested_without_end_is_kept_as_failed() {
    let site = Site::sqlite();
    let (deep, body) = (nested(50_000), described(0x77, &string("pay")));
    let holding = |section: u8, value: &[u8]| described(section, &map(&[&symbol("x-a"), value]));
    // Each of these lists says that it is empty, and that it has an item.
    let lying = compound(0xd0, 1, &[0xc0, 1, 1].repeat(100_000));
    let cases = [
        ([holding(0x72, &deep), body.clone()].concat(), "one of its annotations is nested over 50 deep"),
        ([holding(0x71, &deep), body.clone()].concat(), "one of its annotations is nested over 50 deep"),
        ([body.clone(), holding(0x78, &deep)].concat(), "one of its annotations is nested over 50 deep"),
        ([holding(0x74, &deep), body.clone()].concat(), "one of its properties is nested over 50 deep"),
        ([holding(0x72, &[0; 100_000]), body.clone()].concat(), "nested over 50 deep"),
        ([holding(0x72, &lying), body.clone()].concat(), "is not valid AMQP"),
        (described(0x77, &deep), "its body is nested over 50 deep"),
        (described(0x76, &deep), "its body is nested over 50 deep"),
        (described(0x77, &compound(0xf0, u32::MAX as usize, NULL)), "its body has over 524288 values"),
        (b"just words".into(), "it is not valid AMQP"),
    ];
    let arrays = compound(0xf0, 2, &[0xe0, 3, 1, 0x50, 7, 3, 1, 0x50, 8]);
    let sound = [holding(0x72, &nested(40)), described(0x76, &list(&[&arrays])), described(0x76, &list(&[&[0x45]]))];
    let messages = cases.iter().map(|(message, _)| message.clone()).chain([sound.concat()]).map(Into::into).collect();
    let peer = AmqpPeer::start(Script { messages, ..Script::default() });
    configure(&site, peer.port, &listener("queue = 'a'"));
    let _node = site.serve();
    let records = site.taken(cases.len() + 1);
    for (record, (_, why)) in records.iter().zip(&cases) {
        assert_has(&record["error"], &[why]);
        assert!(record["payload"]["raw"].is_object());
    }
    let kept = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &cases[0].0);
    assert!(records[0]["payload"]["body"] == "pay" && records[0]["payload"]["raw"]["base64"] == kept);
    assert_eq!(records[cases.len()]["payload"]["body"], json!([[[7], [8]], []]));
    wait_until("the acknowledgements", || peer.heard().accepted == records.len());
}

#[test]
fn a_frame_that_is_nested_without_end_only_ends_its_connection() {
    let site = Site::sqlite();
    let properties = Some(map(&[&symbol("a"), &nested(25_000)]));
    let peer = AmqpPeer::start(Script { properties, ..Script::default() });
    configure(&site, peer.port, &listener("queue = 'a'"));
    assert_has(site.fails(1, "check"), &["a frame that is nested over 50 deep"]);
}
