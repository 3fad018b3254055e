//! A different card number comes in by every way there is.

use axum::http::StatusCode;
use serde_json::json;

use super::*;
use crate::{
    console::pty::{Console, ENTER},
    ingestion::manifest,
    support::{Dovecot, Rabbit, http_client, postgres::free_port, text_message, wait_until},
};

on_both_databases!(none_is_kept_or_shown_and_each_handler_gets_its_own_whole);

/// The ways by which a number reaches the sink.
const DELIVERED: [&str; 22] = [
    "payload",
    "number",
    "field name",
    "spaced",
    "input",
    "key",
    "edit",
    "http",
    "outbox",
    "mail",
    "jms",
    "file row",
    "manifest row",
    "case",
    "action",
    "step answer",
    "call answer",
    "result",
    "job row",
    "job --set",
    "flow row",
    "flow --set",
];
/// And those by which one is only kept.
const KEPT: [&str; 7] = ["error", "reason", "note", "file name", "reject", "request", "proposal"];

fn of(way: &str) -> String {
    let number = card(DELIVERED.iter().chain(&KEPT).position(|own| *own == way).unwrap());
    if way == "spaced" { spaced(&number) } else { number }
}

fn configuration(sink: &Sink, port: u16, [mail, broker]: [u16; 2], jms: &str, partner: &str) -> String {
    let (url, queue) = (&sink.web.url, sink.queue("sink"));
    format!(
        r#"log_folder = 'logs'
        access.approve = {{ actions = ['dismiss'] }}
        access_groups.crm.database = '{partner}'
        cases.claim = {{ prefix = 'CL', key = 'card', steps = [
            {{ run = 'ask' }}, {{ assign = 'clerks', actions = {{ accept = 'pay' }} }}, {{ name = 'pay', run = 'sink' }},
        ] }}
        jobs.fix = {{ access_group = 'crm', select = 'SELECT job AS key, $1 || job AS also FROM cards', parameters = ['also'], handler = {{ http = '{url}' }} }}
        brokers.esb = {{ url = 'amqp://127.0.0.1:{broker}', auth = {{ user = 'batchq', password_file = 'inputs/broker' }} }}
        {queue}
        [queues]
        keyed.handler = {{ http = '{url}', json = '{{ key: record.key }}' }}
        ask.handler = {{ http = '{url}/step' }}
        chained = {{ handler = {{ http = '{url}/result' }}, on_completed = 'sink' }}
        refused = {{ handler = {{ http = '{url}/error' }}, max_attempts = 1 }}
        [flows]
        Rows = {{ to = [{{ queue = 'sink' }}], steps = [{{ set = {{ half = 'number(amount) / 2' }} }}], tolerance = 1 }}
        [flows.Batch]
        access_group = 'crm'
        select = 'SELECT flow, CAST($1 AS TEXT) AS also FROM cards'
        parameters = ['also']
        steps = [{{ window = {{ by = 'flow', last = '1h', time = 'd()', count = 'seen' }} }}, {{ call = {{ http = '{url}/call' }}, as = 'answer' }}]
        to = [{{ queue = 'sink' }}]
        [listeners]
        hook = {{ kind = 'http', listen = '127.0.0.1:{port}', queue = 'sink', open = true }}
        outbox = {{ kind = 'table', access_group = 'crm', table = 'outbox', queue = 'sink', poll = '50ms' }}
        mail = {{ kind = 'email', url = 'imap://127.0.0.1:{mail}', queue = 'sink', poll = '50ms', auth = {{ user = 'disputes', password_file = 'inputs/mail' }} }}
        orders = {{ kind = 'jms', broker = 'esb', queue = 'sink', source = {{ queue = '{jms}' }} }}
        files = {{ kind = 'file', folder = 'inputs/files', queue = 'sink', key = 'card', poll = '50ms', settle = '10ms' }}
        drop = {{ kind = 'manifest', folder = 'inputs/drop', poll = '50ms', settle = '10ms' }}
        "#
    )
}

fn none_is_kept_or_shown_and_each_handler_gets_its_own_whole(mut site: Site) {
    let answer = |way: &'static str| post(async move || axum::Json(json!({ "card": of(way) })));
    let refuse = post(async || (StatusCode::INTERNAL_SERVER_ERROR, format!("no such card: {}", of("error"))));
    let answers = Router::new().route("/step", answer("step answer")).route("/call", answer("call answer"));
    let sink = Sink::start(answers.route("/result", answer("result")).route("/error", refuse));
    let (mailbox, rabbit, port, partner) = (Dovecot::start(), Rabbit::shared(), free_port(), site.second_database());
    let jms = rabbit.queue("classic");
    site.write("inputs/mail", Dovecot::PASSWORD);
    site.write("inputs/broker", Rabbit::PASSWORD);
    fs::create_dir(site.path("tmp")).unwrap();
    site.environment.push(("TMPDIR".into(), site.path("tmp").into()));
    site.configure(&configuration(&sink, port, [mailbox.port, rabbit.port], &jms, &partner.url));
    let mut shown = String::new();
    let mut run = |words: &[&str]| {
        let output = crate::support::Process::spawn(site.command("--yes").args(words)).wait();
        assert_eq!(output.code, Some(0), "{words:?}: {output:?}");
        shown += &(output.stdout + &output.stderr);
    };

    let (number, name) = (of("number").parse::<u64>().unwrap(), of("field name"));
    run(&["queue", "add", "sink", &json!({"a": of("payload"), "b": [number], name: of("spaced")}).to_string()]);
    run(&["queue", "add", "sink", "{}"]);
    run(&["record", "hold", "2", "--reason", &format!("asked by {}", of("reason"))]);
    run(&["record", "edit", "2", &json!({"card": of("edit")}).to_string()]);
    run(&["note", "2", &format!("it is {}", of("note"))]);
    run(&["record", "retry", "2"]);
    run(&["queue", "add", "keyed", "--key", &of("key"), "{}"]);
    run(&["queue", "add", "chained", "{}"]);
    run(&["queue", "add", "refused", "--key", &of("proposal"), &json!({"card": of("request")}).to_string()]);
    assert_eq!(site.add_lines("sink", json!({"card": of("input")}).to_string()).wait().code, Some(0));
    run(&["case", "open", "claim", &json!({"card": of("case")}).to_string()]);
    partner.sql(&format!(
        "CREATE TABLE cards (job TEXT, flow TEXT); INSERT INTO cards VALUES ('{}', '{}');
         CREATE TABLE outbox (id BIGINT PRIMARY KEY, card TEXT); INSERT INTO outbox VALUES (1, '{}')",
        of("job row"),
        of("flow row"),
        of("outbox")
    ));
    run(&["job", "create", "fix", "--set", &format!("also=of {} ", of("job --set")).replace(' ', ";"), "--activate"]);
    run(&["flow", "run", "Batch", "--set", &format!("also=of {}", of("flow --set"))]);
    mailbox.deliver(format!("From: a@example.com\nSubject: {0}\n\nMy card is {0}\n", of("mail")));
    rabbit.client().send(&jms, [text_message("one", json!({"card": of("jms")}))]);
    site.write(&format!("inputs/files/{}.csv", of("file name")), format!("card,amount\n{},1\n", of("file row")));
    site.write("inputs/drop/a.csv", format!("card,amount\n{},2\n{},x\n", of("manifest row"), of("reject")));
    site.write("inputs/drop/a.xml", manifest("Rows", &[("a.csv", 2)]));

    let node = site.serve();
    let hook = || http_client().post(format!("http://127.0.0.1:{port}/")).body(json!({"card": of("http")}).to_string());
    wait_until("the listener", || hook().header("Content-Type", "application/json").send().is_ok());
    wait_until("the assignment", || site.json("case show CL-1")["status"] == "Pending-Assignment");
    run(&["case", "act", "CL-1", "accept", "--data", &json!({"other": of("action")}).to_string()]);
    let missing = || {
        let bodies = sink.bodies().concat();
        Vec::from_iter(DELIVERED.into_iter().filter(|way| !bodies.contains(&of(way))))
    };
    let mut last = Vec::new();
    wait_until("every number to arrive", || {
        let before = std::mem::replace(&mut last, missing());
        if before != last {
            eprintln!("still missing: {last:?}");
        }
        last.is_empty()
    });
    assert!(sink.bodies().concat().contains(&format!("[{number}]")), "a number stays a number");
    wait_until("the failure and the files", || {
        site.list("record list --failed").len() == 1 && site.list("case list --kind ingest --open").is_empty()
    });
    run(&["record", "dismiss", "--key", &of("proposal"), "--reason", "a duplicate"]);

    // What is typed is found, and comes back masked.
    for way in ["key", "case", "file name"] {
        run(&["find", &of(way)]);
    }
    let lists =
        ["record list", "case list", "failures", "audit", "approval list", "approval show 1", "work list", "verify"];
    let mut commands = Vec::from_iter(lists.map(String::from));
    for noun in ["record", "case"] {
        commands
            .extend(site.list([noun, "list"]).iter().map(|it| format!("{noun} show {}", it["id"].as_str().unwrap())));
    }
    commands.iter().for_each(|command| run(&Vec::from_iter(command.split(' ').chain(["--json"]))));
    if site.database.backend == Backend::Sqlite {
        run(&["backup", "backup.db"]);
    }
    shown += &site.run("status").stdout;
    let mut console = Console::open(&site, "--attach", 200, 50);
    console
        .press("4")
        .shows("H hold")
        .press(ENTER)
        .shows("Payload")
        .press(":CL-1\r")
        .shows("The story of CL-1")
        .shows("****");
    shown += &String::from_utf8_lossy(&console.written);
    drop(console);

    // A kill leaves the WAL, with every version of every page.
    shown += &node.kill().stderr;
    let all = Vec::from_iter(DELIVERED.iter().chain(&KEPT).map(|way| of(way)));
    assert_absent("what was shown", &shown, &all);
    assert_absent("the database", &stored(&site), &all);
    let is_the_users = |file: &PathBuf| {
        let name = file.strip_prefix(site.path("")).unwrap().to_string_lossy().into_owned();
        ["inputs", "lines-", "second.db"].iter().any(|start| name.starts_with(start))
    };
    for file in files_under(&site.path("")).into_iter().filter(|file| !is_the_users(file)) {
        assert_absent(&file.display().to_string(), &bytes_of(&file), &all);
    }
    assert!(rows(&site).matches("<sealed ").count() >= DELIVERED.len());
}

#[test]
fn mask_cuts_card_numbers_and_alters_no_decimal_or_iban() {
    let (site, sink) = (Site::sqlite(), Sink::start(Router::new()));
    site.configure(&format!("{}mask = true", sink.queue("sink")));
    let others = r#""rate":0.763774618976614,"sum":4123456789011.25,"to":"DE89 4111 1111 1111 1111 00""#;
    site.ok(["queue", "add", "sink", &format!(r#"{{"card":4111111111111111,{others}}}"#)]);
    site.drain();
    assert!(sink.bodies()[0].contains(&format!(r#"{{"card":"****1111",{others}}}"#)), "{:?}", sink.bodies());
}

#[test]
fn a_quoted_row_hides_a_number_that_runs_into_other_fields() {
    let site = Site::sqlite();
    site.configure(
        "queues.work.handler = { sql = 'SELECT 1' }
        listeners.csv = { kind = 'file', folder = 'inputs/csv', queue = 'work', key = 'card', settle = '1ms' }
        listeners.fixed = { kind = 'file', folder = 'inputs/fixed', queue = 'work', settle = '1ms', \
            fixed_width = { id = '1-4', card = '5-20', amount = { at = '21-30', decimals = 2 } } }",
    );
    site.write("inputs/fixed/a.txt", format!("0001{}0000001250\n0002{}0000\n", card(1), card(2)));
    site.write("inputs/csv/a.txt", format!("0001{}0000001250\n0002{}0000001250\n", card(3), card(4)));
    let node = site.serve();
    wait_until("both files", || site.list("case list").len() == 2 && site.list("case list --open").is_empty());
    let shown = [site.ok("case show IN-1"), site.ok("case show IN-2"), site.run("status").stdout, node.stop().stderr];
    assert_absent("the database or the output", &(stored(&site) + &shown.concat()), &[1, 2, 3, 4].map(card));
}

#[test]
fn an_edit_keeps_a_masked_number_wherever_it_is_moved() {
    let (site, sink) = (Site::sqlite(), Sink::start(Router::new()));
    site.configure(&sink.queue("sink"));
    let old = r#"{"crad":4111111111111111,"memo":"refnud 4012 8888 8888 1881","two":["5555555555554444","4000000000084444"]}"#;
    site.ok(["queue", "add", "sink", old]);
    site.ok("record hold 1 --reason x");
    assert!(site.fails(1, ["record", "edit", "1", r#"{"two":["****4444"]}"#]).contains("more than one card number"));
    site.ok(["record", "edit", "1", r#"{"card":"****1111","memo":"refund ****1881","two":["****4444","****4444"]}"#]);
    site.ok("record retry 1");
    site.drain();
    assert!(sink.bodies()[0].contains(&old.replace("crad", "card").replace("refnud", "refund")), "{:?}", sink.bodies());
}
