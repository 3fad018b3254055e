//! What commands, services and statements give back.

use super::*;
use crate::handlers::service::Service;

const JUDGED: &str = "fail_if = 'result.last != 7'";

/// An object of exactly this length.
fn answer(length: usize) -> String {
    format!(r#"{{"text":"{}","last":7}}"#, "x".repeat(length - r#"{"text":"","last":7}"#.len()))
}

/// An object with so many names and values.
fn values(count: usize) -> String {
    format!(r#"{{"list":[{}0],"last":7}}"#, ZEROS.repeat(count - 6))
}

#[test]
fn long_answers_of_many_threads_are_read_in_turn() {
    let site = Site::sqlite();
    let long = answer(16 * MIB);
    site.write("answer", &long);
    let service = Service::start(0, move |call| (200, long.clone() + if call.body == "1" { " " } else { "" }));
    site.configure(&format!(
        "[queues.command]\nthreads = 4\nhandler = {{ command = ['cat', 'answer'], {JUDGED} }}
         [queues.http]\nthreads = 4\nhandler = {{ http = '{}', json = 'payload', {JUDGED} }}",
        service.url
    ));
    site.add_all("command", ["0"; 3].map(String::from));
    site.add_all("http", ["0", "0", "0", "1"].map(String::from));
    let node = site.serve();
    site.comes_to(7, "bq_tickets WHERE state IN ('completed', 'failed')");
    stays_small(node);
    assert_eq!(site.ends_in("command"), ["completed"; 3]);
    assert_eq!(site.ends_in("http"), ["completed", "completed", "completed", "answer-unreadable"]);
}

#[test]
fn an_answer_that_may_not_be_parsed_fails_only_where_it_is_needed() {
    let site = Site::sqlite();
    let deep = |depth: usize| nested(depth).replacen(r#""id":1"#, r#""last":7"#, 1);
    let answers = [values(600_000), values(600_001), deep(100), deep(101), values(4_000_000)];
    answers.iter().enumerate().for_each(|(at, answer)| drop(site.write(&format!("answer-{at}"), answer)));
    let command = "command = ['cat'], args = ['answer-{{ payload }}']";
    site.configure(&format!(
        "[queues.judged]\nthreads = 5\nhandler = {{ {command}, {JUDGED} }}\n[queues.plain]\nhandler = {{ {command} }}"
    ));
    site.add_all("judged", (0..5).map(|at| at.to_string()));
    site.add_all("plain", (3..5).map(|at| at.to_string()));
    let node = site.serve();
    site.comes_to(7, "bq_tickets WHERE state IN ('completed', 'failed')");
    stays_small(node);
    let unread = "answer-unreadable";
    assert_eq!(site.ends_in("judged"), ["completed", unread, "completed", unread, unread]);
    assert_eq!(site.ends_in("plain"), ["completed"; 2]);
}
