//! Text is decoded by its label, and written as it is.

use std::net::TcpStream;

use axum::{Router, extract::Path, http::header::CONTENT_TYPE, routing::post};
use fe2o3_amqp::types::messaging::{Body, Data};
use serde_json::{Value, json};

use crate::support::{Rabbit, Site, Web, assert_has, http_client, postgres::free_port, text_message, wait_until};

on_both_databases!(a_manifest_is_read_in_the_encoding_that_it_declares);

const NAME: &str = r#"{"name":"Müller"}"#;
const LATIN: &[u8] = b"{\"name\":\"M\xfcller\"}";
const QUEUE: &str = "[queues.q]\nhandler = { sql = 'SELECT 1' }\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// `NAME` under each content type.
fn labelled() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("application/json", NAME.into()),
        ("application/json", format!("\u{feff}{NAME}").into()),
        ("application/json; charset=ISO-8859-1", LATIN.into()),
        ("text/plain;CHARSET=\"windows-1252\"; format=flowed", LATIN.into()),
        ("application/json; charset=UTF-16", utf16(NAME, u16::to_le_bytes)),
        ("application/json; charset=UTF-16", utf16(&format!("\u{feff}{NAME}"), u16::to_be_bytes)),
        ("application/json; charset=utf-16be", utf16(NAME, u16::to_be_bytes)),
    ]
}

/// The records of `q` in full, oldest first.
fn records(site: &Site) -> Vec<Value> {
    let listed = site.list("record list --queue q");
    listed.iter().map(|record| site.json(["record", "show", record["id"].as_str().unwrap()])).collect()
}

/// Runs the records `{"n": 0}` and so on.
fn handled(site: &Site, handler: &str, count: usize) -> Vec<Value> {
    site.configure(&format!("[queues.q]\nmax_attempts = 1\nhandler = {{ {handler} }}"));
    let lines: String = (0..count).map(|n| format!("{}\n", json!({ "n": n }))).collect();
    assert_eq!(site.add_lines("q", lines).wait().code, Some(0));
    site.drain();
    records(site)
}

fn answering(answers: Vec<(&'static str, Vec<u8>)>) -> Web {
    let answer = move |Path(n): Path<usize>| std::future::ready(([(CONTENT_TYPE, answers[n].0)], answers[n].1.clone()));
    Web::serve(Router::new().route("/{n}", post(answer)))
}

#[test]
fn a_reply_is_decoded_by_its_charset() {
    let web = answering(labelled());
    for record in handled(&Site::sqlite(), &format!("http = '{}/{{{{ n }}}}'", web.url), labelled().len()) {
        assert_eq!(record["result"].to_string(), NAME, "{record}");
    }
}

#[test]
fn a_reply_that_does_not_decode_is_named() {
    let web = answering(vec![
        ("application/json", LATIN.into()),
        ("application/json; charset=klingon", LATIN.into()),
        ("application/json", utf16(r#"{"status":"Failed"}"#, u16::to_le_bytes)),
        ("application/pdf", b"%PDF\xfc".into()),
    ]);
    let handler = format!("http = '{}/{{{{ n }}}}'", web.url);
    let unread = handled(&Site::sqlite(), &handler, 1);
    assert_has(&unread[0], &["Completed", "M<0xFC>ller", "its answer is not valid UTF-8"]);
    let read = handled(&Site::sqlite(), &format!("{handler}, skip_if = 'response.status == 200'"), 4);
    for (record, why) in read.iter().zip(["not valid UTF-8", "`klingon`", "UTF-16 without a label"]) {
        assert_has(record, &["answer-unreadable", why]);
    }
    assert_eq!(read[3]["status"], "Skipped");
}

#[test]
fn the_json_that_a_command_prints_is_its_result() {
    let site = Site::sqlite();
    let name: Value = serde_json::from_str(NAME).unwrap();
    let cases = [
        (b"{\"factor\": 71}\n".to_vec(), json!({ "factor": 71 })),
        (
            b"working\n{\"factor\": 71,\r\n \"status\": \"active\"}\r\n".into(),
            json!({ "factor": 71, "status": "active" }),
        ),
        (b"{\"status\": \"Completed\", \"note\": \"x\", \"factor\": 71}".into(), json!({ "factor": 71 })),
        (b"{\"status\": \"Completed\"}".into(), Value::Null),
        (b"{\"result\": 5, \"took\": 2}".into(), json!(5)),
        (b"[\n  1,\n  2\n]\n".into(), json!([1, 2])),
        (b"71\n".into(), json!(71)),
        (b"[INFO] done for M\xfcller\n".into(), Value::Null),
        ([b"a log of M\xfcller\n", NAME.as_bytes()].concat(), name.clone()),
        (utf16(&format!("\u{feff}log\r\n{NAME}\r\n"), u16::to_le_bytes), name),
    ];
    for (n, output) in cases.iter().map(|(output, _)| &output[..]).chain([LATIN]).enumerate() {
        site.write(&format!("{n}.out"), output);
    }
    let records = handled(&site, "command = ['cat'], args = ['{{ n }}.out'], fail_if = 'false'", cases.len() + 1);
    for (record, (_, result)) in records.iter().zip(&cases) {
        assert_eq!((&record["status"], &record["result"]), (&json!("Completed"), result), "{record}");
    }
    assert_has(&records[cases.len()], &["answer-unreadable", "not valid UTF-8", "M<0xFC>ller"]);
}

#[test]
fn a_request_is_decoded_by_its_charset_or_refused() {
    let site = Site::sqlite();
    let address = format!("127.0.0.1:{}", free_port());
    site.configure(&format!("{QUEUE}[listeners.l]\nkind = 'http'\nlisten = '{address}'\nopen = true\nqueue = 'q'"));
    let _node = site.serve();
    wait_until("the listener", || TcpStream::connect(&address).is_ok());
    let client = http_client();
    let post =
        |kind, body| client.post(format!("http://{address}/")).header(CONTENT_TYPE, kind).body(body).send().unwrap();
    for (kind, body) in labelled() {
        assert_eq!(post(kind, body).status(), 202, "{kind}");
    }
    assert_has(post("application/json", LATIN.into()).text().unwrap(), &["not valid UTF-8", "charset"]);
    let payloads = Vec::from_iter(records(&site).iter().map(|record| record["payload"].to_string()));
    assert_eq!(payloads, vec![NAME; labelled().len()]);
}

#[test]
fn a_jms_body_is_decoded_by_its_charset_or_kept() {
    let site = Site::sqlite();
    let rabbit = Rabbit::shared();
    let queue = rabbit.queue("classic");
    site.write("password", Rabbit::PASSWORD);
    site.configure(&format!(
        "{QUEUE}[brokers.esb]\nurl = 'amqp://127.0.0.1:{}'\nauth = {{ user = 'batchq', password_file = 'password' }}\n\
         [listeners.l]\nkind = 'jms'\nbroker = 'esb'\nqueue = 'q'\nsource = {{ queue = '{queue}' }}",
        rabbit.port
    ));
    let mut sent = Vec::from_iter(labelled().into_iter().map(|(kind, body)| (kind, None, body)));
    sent.extend([("text/plain", Some("ISO-8859-1"), LATIN.into()), ("text/plain", None, LATIN.into())]);
    let messages = sent.iter().enumerate().map(|(id, (kind, encoding, body))| {
        let mut message = text_message(id, "").map_body(|_| Body::Data(vec![Data(body.clone().into())].into()));
        let head = message.properties.as_mut().unwrap();
        head.content_type = Some((*kind).into());
        head.content_encoding = encoding.map(Into::into);
        message
    });
    rabbit.client().send(&queue, messages);
    let _node = site.serve();
    wait_until("the records", || site.list("record list").len() == sent.len());
    let mut records = records(&site);
    assert_has(records.pop().unwrap(), &["delivery-unreadable", "not valid UTF-8", "eyJuYW1lIjoiTfxsbGVyIn0="]);
    for record in records {
        assert_eq!(record["payload"]["body"].to_string(), NAME, "{record}");
    }
}

#[test]
fn standard_input_is_read_as_windows_writes_it_or_named() {
    let site = Site::sqlite();
    site.configure(QUEUE);
    let lines = format!("\u{feff}{}{NAME}", format!("{NAME}\r\n\r\n").repeat(500));
    for input in [lines.clone().into(), utf16(&lines, u16::to_le_bytes), utf16(&lines, u16::to_be_bytes)] {
        assert_eq!(site.add_lines("q", input).wait().code, Some(0));
    }
    for (input, why) in [
        ([b"{}\n", LATIN].concat(), "line 2 is not valid UTF-8"),
        (utf16(NAME, u16::to_le_bytes), "line 1 is not valid UTF-8"),
        (utf16("{}\n{}\n", u16::to_le_bytes), "UTF-16"),
    ] {
        assert_has(site.add_lines("q", input).wait().stderr, &["nothing was queued", why]);
    }
    assert_eq!(site.database.sql("SELECT payload, count(*) FROM bq_records GROUP BY 1"), [[NAME, "1503"]]);
}

fn a_manifest_is_read_in_the_encoding_that_it_declares(site: Site) {
    site.database.sql("CREATE TABLE people (id INTEGER PRIMARY KEY)");
    site.configure(
        "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'\n[flows.People]\ntable = 'people'\nkey = ['id']",
    );
    let drop = |id: u8, encoding: &str, name: &[u8]| {
        site.write(&format!("drop/Müller{id}.csv"), format!("id\n{id}\n"));
        let start = format!(
            "<?xml version='1.0' encoding='{encoding}'?>\n<manifest><processType>People</processType>\
             <totalRecordCount>1</totalRecordCount><files><file><name>"
        );
        let end = format!("{id}.csv</name><size>5</size><recordCount>1</recordCount></file></files></manifest>");
        site.write(&format!("drop/{id}.xml"), [start.as_bytes(), name, end.as_bytes()].concat());
    };
    drop(1, "ISO-8859-1", b"M\xfcller");
    drop(2, "utf-16", "Müller".as_bytes());
    drop(3, "UTF-8", b"M\xfcller");
    let _node = site.serve();
    wait_until("two loads", || site.database.column("SELECT id FROM people ORDER BY id") == ["1", "2"]);
    wait_until("the refusal", || site.list("case list --status Resolved-Failed").len() == 1);
    assert_has(site.json("case list --status Resolved-Failed"), &["not valid UTF-8 on line 2"]);
}

#[test]
fn only_what_could_run_as_a_formula_gets_an_apostrophe() {
    let site = Site::sqlite();
    let kept = ["+44 20 7946 0000", "+44 (0)20 7946-0000 ext. 12", "-12.50 GBP", "-£5", "-", "a@b.example", "a;-5"];
    let guarded = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "+1 +cmd|x!A0", "-SUM(1)", "-1-A1", " =1", "+1 cmd|x!A0"];
    let rows = Vec::from_iter(kept.iter().chain(&guarded).map(|text| format!("('{text}')"))).join(", ");
    site.database.sql(&format!("CREATE TABLE t (text TEXT); INSERT INTO t VALUES {rows}"));
    site.configure(&format!("{QUEUE}[flows.F]\nselect = 'SELECT text FROM t'\nto = [{{ file = 'out.csv' }}]"));
    site.batch("F");
    let wanted = kept.map(String::from).into_iter().chain(guarded.map(|text| format!("'{text}")));
    assert_eq!(Vec::from_iter(site.read("out.csv").lines().skip(1)), Vec::from_iter(wanted));
    site.ok(["queue", "add", "q", "--key", kept[0], "{}"]);
    assert_has(site.ok("record list --csv"), &[",+44 20 7946 0000,"]);
}

#[test]
fn an_outgoing_file_gets_no_empty_column_for_a_misspelt_field() {
    let site = Site::sqlite();
    site.configure("[flows.F]\nto = [{ file = 'out.csv', fields = ['id', 'ammount'] }]");
    let error = site.fails(1, ["flow", "run", "F", "--one", r#"{"id":1,"amount":5}"#]);
    assert_has(error, &["`amount`", "nearest is `ammount`"]);
    assert_has(site.fails(1, ["flow", "run", "F", "--one", r#"{"id":1}"#]), &["ammount"]);
    assert!(!site.path("out.csv").exists());
}
