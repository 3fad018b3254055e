//! A call is made once, whatever is inserted, renamed, edited or retried meanwhile.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::{completed, failed, numbers};
use crate::{
    handlers::service::{Call, Service},
    support::{Site, assert_has, wait_until},
};

on_both_databases!(
    inserting_reordering_and_renaming_steps_repeats_and_skips_no_call,
    a_run_keeps_its_answers_when_its_steps_change,
    an_answer_follows_its_step_among_others_that_do_the_same,
    an_edit_makes_again_only_the_calls_whose_input_it_changes,
    a_call_in_doubt_keeps_its_key_and_body_until_its_input_is_edited,
    an_edited_row_takes_its_earlier_count_out_of_a_window,
    a_called_flow_keeps_its_answers_through_an_edit,
    answers_last_as_long_as_their_record,
    a_reload_says_which_calls_would_be_made_again,
    giving_a_record_up_says_which_calls_stay_done,
    answers_and_keys_that_went_by_position_still_count,
);

/// It gives a payee's IBAN at `/iban/N`, and answers `/last` with `status` until it is mended.
struct Bank {
    service: Service,
    is_mended: Arc<AtomicBool>,
}

impl Bank {
    fn start(status: u16) -> Self {
        let is_mended = Arc::new(AtomicBool::new(false));
        let is_well = is_mended.clone();
        let service = Service::start(0, move |call| match call.line.split_once("/iban/") {
            Some((_, payee)) => (200, json!({ "iban": format!("IBAN-{payee}") }).to_string()),
            None if call.line.ends_with("/last") && !is_well.load(SeqCst) => (status, "no".into()),
            None => (200, json!({ "from": call.line }).to_string()),
        });
        Self { service, is_mended }
    }

    /// `URL` stands for its address. The queue `q` runs the flow `F`.
    fn configure(&self, site: &Site, before: &str, flows: &str) {
        let flows = flows.replace("URL", &self.service.url);
        site.configure(&format!(
            "{before}\n[queues.q]\nmax_attempts = 1\nhandler = {{ flow = 'F' }}\n[flows.F]\n{flows}"
        ));
    }

    fn calls(&self, path: &str) -> Vec<Call> {
        self.service.calls().into_iter().filter(|call| call.line.ends_with(path)).collect()
    }

    fn mend_and_retry(&self, site: &Site) {
        self.is_mended.store(true, SeqCst);
        retry(site);
    }
}

fn retry(site: &Site) {
    site.ok("record retry --failed --yes");
    site.drain();
}

fn add(site: &Site, row: Value) -> String {
    let id = site.json(["queue", "add", "q", &row.to_string()])["id"].as_str().unwrap().to_owned();
    site.drain();
    id
}

/// Gives the warnings of its plan.
fn edit(site: &Site, id: &str, row: Value) -> String {
    let edited = site.run(["record", "edit", id, &row.to_string(), "--yes"]);
    assert_eq!(edited.code, Some(0), "{}", edited.stderr);
    edited.stderr
}

const LAST: &str = "{ call = { http = 'URL/last' } }";

fn inserting_reordering_and_renaming_steps_repeats_and_skips_no_call(site: Site) {
    let bank = Bank::start(400);
    site.database.sql("CREATE TABLE t (paid TEXT, screened TEXT)");
    bank.configure(
        &site,
        "",
        &format!("steps = [{{ call = {{ http = 'URL/pay' }} }}, {{ call = {{ http = 'URL/tell' }} }}, {LAST}]"),
    );
    site.add_lines("q", (1..=20).map(|id| format!("{{\"id\":{id}}}\n")).collect::<String>()).wait();
    site.drain();
    let steps = format!(
        "steps = [{{ call = {{ http = 'URL/screen' }} }}, {{ set = {{ screened = 'from' }} }}, {{ call = {{ http = 'URL/tell' }} }},
           {{ name = 'payment', call = {{ http = 'URL/pay' }}, as = 'answer' }}, {{ set = {{ paid = 'answer.from' }} }}, {LAST}]
         to = [{{ table = 't' }}]"
    );
    bank.configure(&site, "", &steps);
    bank.mend_and_retry(&site);
    assert_eq!(["/pay", "/tell", "/screen"].map(|path| bank.calls(path).len()), [20; 3]);
    assert_eq!(site.rows("SELECT paid, screened, count(*) FROM t GROUP BY 1, 2"), ["POST /pay POST /screen 20"]);
    let calls = [bank.calls("/pay"), bank.calls("/screen")].concat();
    let keys = std::collections::HashSet::<_>::from_iter(calls.iter().map(|call| call.header("idempotency-key")));
    assert_eq!(keys.len(), 40);
}

fn an_answer_follows_its_step_among_others_that_do_the_same(site: Site) {
    let bank = Bank::start(400);
    let pay = |name: &str, when: &str| format!("{{ name = '{name}', when = '{when}', call = {{ http = 'URL/pay' }} }}");
    bank.configure(&site, "", &format!("steps = [{}, {LAST}]", pay("pay", "amt > 0")));
    add(&site, json!({ "amt": 5 }));
    bank.configure(&site, "", &format!("steps = [{}, {}, {LAST}]", pay("pay0", "amt < 0"), pay("payment", "amt > 0")));
    bank.mend_and_retry(&site);
    assert_eq!(["/pay", "/last"].map(|path| bank.calls(path).len()), [1, 2]);
}

fn a_run_keeps_its_answers_when_its_steps_change(site: Site) {
    let bank = Bank::start(400);
    let flow = |first: &str| {
        let select = format!("select = '{} SELECT i AS id FROM n'", numbers(5));
        format!(
            "{select}\nsteps = [{first}{{ call = {{ flow = 'G' }} }}]\n[flows.G]\nsteps = [{first}{{ call = {{ http = 'URL/pay' }} }}, {LAST}]"
        )
    };
    bank.configure(&site, "", &flow(""));
    failed(site.batch("F"), &["5 rows rejected"]);
    bank.configure(&site, "", &flow("{ call = { http = 'URL/screen' } }, "));
    bank.is_mended.store(true, SeqCst);
    site.ok("case retry DF-1 --yes");
    site.drain();
    completed(site.shown("DF-1"));
    assert_eq!(["/pay", "/screen", "/last"].map(|path| bank.calls(path).len()), [5, 10, 10]);
    assert_eq!(site.rows("SELECT count(*) FROM bq_journal"), ["0"]);
}

fn an_edit_makes_again_only_the_calls_whose_input_it_changes(site: Site) {
    let bank = Bank::start(400);
    site.database.sql("CREATE TABLE t (iban TEXT); CREATE TABLE rates (rate BIGINT); INSERT INTO rates VALUES (1)");
    let steps = format!(
        "steps = [{{ lookup = 'SELECT rate FROM rates' }},
           {{ name = 'find', call = {{ http = 'URL/iban/{{{{ payee }}}}', method = 'GET' }} }},
           {{ name = 'charge', call = {{ http = 'URL/charge', json = '{{ amount: amount, rate: rate }}' }} }},
           {{ name = 'pay', call = {{ http = 'URL/pay', json = '{{ iban: iban }}' }} }},
           {{ name = 'hedge', when = 'false', call = {{ http = 'URL/never' }} }}, {LAST}]
         to = [{{ table = 't' }}]"
    );
    bank.configure(&site, "", &steps);
    let id = add(&site, json!({ "payee": 1, "amount": 5, "note": "a" }));
    site.database.sql("UPDATE rates SET rate = 2");
    let plan = edit(&site, &id, json!({ "payee": 1, "amount": 5, "note": "b" }));
    assert!(!plan.contains("The call"), "{plan}");
    retry(&site);
    assert_eq!(["/iban/1", "/charge", "/pay"].map(|path| bank.calls(path).len()), [1; 3]);

    site.database.sql("UPDATE rates SET rate = 1");
    let plan = edit(&site, &id, json!({ "payee": 2, "amount": 5, "note": "b" }));
    assert_has(&plan, &["`find` has been made. A retry makes it again", "`pay` has been made"]);
    assert!(!plan.contains("hedge"), "{plan}");
    bank.mend_and_retry(&site);
    assert_eq!(site.rows("SELECT iban FROM t"), ["IBAN-2"]);
    assert_eq!(["/iban/2", "/charge"].map(|path| bank.calls(path).len()), [1; 2]);
    let [first, second] = &bank.calls("/pay")[..] else { panic!("{:?}", bank.service.lines()) };
    assert_eq!(second.body, r#"{"iban":"IBAN-2"}"#);
    assert_ne!(first.header("idempotency-key"), second.header("idempotency-key"));
}

fn a_call_in_doubt_keeps_its_key_and_body_until_its_input_is_edited(site: Site) {
    let bank = Bank::start(504);
    bank.configure(&site, "", &format!("steps = [{LAST}]"));
    let id = add(&site, json!({ "amount": 5 }));
    bank.configure(&site, "", &format!("steps = [{{ call = {{ http = 'URL/screen' }} }}, {LAST}]"));
    retry(&site);
    assert_has(edit(&site, &id, json!({ "amount": 6 })), &["may still have taken effect"]);
    bank.mend_and_retry(&site);
    let sent = |call: &Call| (call.header("idempotency-key").to_owned(), call.body.clone());
    let [first, second, edited] = &Vec::from_iter(bank.calls("/last").iter().map(sent))[..] else { panic!() };
    assert_eq!(first, second);
    assert!(edited.0 != first.0 && edited.1.contains(r#""amount":6"#), "{edited:?}");
    assert_ne!(bank.calls("/screen")[0].header("idempotency-key"), first.0);
}

fn an_edited_row_takes_its_earlier_count_out_of_a_window(site: Site) {
    site.database.sql("CREATE TABLE t (seen BIGINT, total BIGINT)");
    let flow = |first: &str| {
        site.configure(&format!(
            "[queues.q]\nhandler = {{ flow = 'F' }}\n[flows.F]\nto = [{{ table = 't' }}]
             steps = [{first}{{ window = {{ by = 'card', last = '1h', time = 'at', count = 'seen', sum = {{ total = 'amount' }} }} }},
                      {{ reject_if = 'total > 100' }}]"
        ));
    };
    let row =
        |amount: i64, minute: i64| json!({ "card": "c", "at": format!("2026-03-24 10:0{minute}"), "amount": amount });
    flow("");
    let id = add(&site, row(1250, 1));
    flow("{ filter = 'true' }, ");
    retry(&site);
    edit(&site, &id, row(12, 1));
    retry(&site);
    add(&site, row(5, 2));
    assert_eq!(site.rows("SELECT seen, total FROM t ORDER BY seen"), ["1 12", "2 17"]);
}

fn a_called_flow_keeps_its_answers_through_an_edit(site: Site) {
    let bank = Bank::start(400);
    let flows = format!(
        "steps = [{{ call = {{ flow = 'G' }}, as = 'inner' }}, {LAST}]\n[flows.G]
         steps = [{{ name = 'pay', call = {{ http = 'URL/pay', json = 'amount' }}, as = 'paid' }},
                  {{ name = 'find', call = {{ http = 'URL/iban/{{{{ payee }}}}', method = 'GET' }} }}]"
    );
    bank.configure(&site, "", &flows);
    let id = add(&site, json!({ "payee": 1, "amount": 5 }));
    let plan = edit(&site, &id, json!({ "payee": 2, "amount": 5 }));
    assert!(plan.contains("`find`") && !plan.contains("`pay`"), "{plan}");
    bank.mend_and_retry(&site);
    assert_eq!(bank.calls("/pay").len(), 1);
    assert_has(&bank.calls("/last")[1].body, &["IBAN-2"]);
}

fn answers_last_as_long_as_their_record(site: Site) {
    let bank = Bank::start(400);
    bank.configure(&site, "retention = '1h'", &format!("steps = [{{ call = {{ http = 'URL/pay' }} }}, {LAST}]"));
    let [kept, pruned] = [1, 2].map(|id| add(&site, json!({ "id": id })));
    site.ok(["record", "dismiss", &pruned, "--reason", "wrong", "--yes"]);
    site.drain();
    assert_eq!(site.rows("SELECT count(DISTINCT row_name) FROM bq_journal"), ["2"]);
    site.database.sql(
        "UPDATE bq_journal SET at = 0; UPDATE bq_records SET created_at = 0; UPDATE bq_tickets SET updated_at = 0",
    );
    let node = site.serve();
    wait_until("the dismissed record's answers to go", || {
        site.rows("SELECT DISTINCT row_name FROM bq_journal") == [&*kept]
    });
    bank.is_mended.store(true, SeqCst);
    site.ok(["record", "retry", &kept, "--yes"]);
    site.wait_for_records(1, "Completed");
    wait_until("the rest to go", || site.rows("SELECT count(*) FROM bq_journal") == ["0"]);
    drop(node);
    assert_eq!(bank.calls("/pay").len(), 2);
}

fn a_reload_says_which_calls_would_be_made_again(site: Site) {
    let bank = Bank::start(400);
    let plan = |steps: &str| {
        bank.configure(&site, "", &format!("steps = [{steps}, {LAST}]"));
        site.run("reload").stderr
    };
    plan("{ name = 'pay', call = { http = 'URL/pay' } }");
    add(&site, json!({ "id": 1 }));
    add(&site, json!({ "id": 2 }));
    let harmless = plan("{ call = { http = 'URL/screen' } }, { name = 'transfer', call = { http = 'URL/pay' } }");
    assert!(!harmless.contains("made again"), "{harmless}");
    assert_has(
        plan("{ name = 'pay', call = { http = 'URL/v2/pay' } }"),
        &["`pay` for 2 unfinished rows", "made again"],
    );
}

fn giving_a_record_up_says_which_calls_stay_done(site: Site) {
    let bank = Bank::start(400);
    bank.configure(
        &site,
        "",
        &format!("steps = [{{ reject_if = 'id == 3' }}, {{ name = 'pay', call = {{ http = 'URL/pay' }} }}, {LAST}]"),
    );
    let [first, second, unpaid] = [1, 2, 3].map(|id| add(&site, json!({ "id": id })));
    let plan = |arguments: String| site.run(arguments.as_str()).stderr;
    assert_has(
        plan(format!("record dismiss {first} {second} --reason test")),
        &["made its call pay, which stays done", "1 other record"],
    );
    assert_eq!(plan(format!("record dismiss {unpaid} --reason test")), "");
    site.ok(["record", "retry", &first, "--yes"]);
    assert_has(plan(format!("record cancel {first}")), &[&format!("Record {first} has made its call pay")]);
}

fn answers_and_keys_that_went_by_position_still_count(site: Site) {
    let bank = Bank::start(400);
    site.database.sql("CREATE TABLE t (paid TEXT)");
    bank.configure(&site, "", "steps = [{ reject_if = 'true' }]");
    let id = add(&site, json!({ "id": 1 }));
    // As the migration leaves a record of release 0.1 whose second call had failed.
    site.database.sql(&format!(
        r#"INSERT INTO bq_journal (spill, row_name, step, given, at)
           VALUES (0, '{id}', '1 call http as paid', '[["paid","before"]]', 0), (0, '{id}', '', '[]', 0)"#
    ));
    let flow = |first: &str| {
        format!("steps = [{first}{{ call = {{ http = 'URL/pay' }}, as = 'paid' }}, {LAST}]\nto = [{{ table = 't' }}]")
    };
    bank.configure(&site, "", &flow(""));
    site.drain();
    bank.configure(&site, "", &flow("{ call = { http = 'URL/screen' } }, "));
    bank.mend_and_retry(&site);
    assert_eq!(bank.service.lines(), ["POST /screen", "POST /last"]);
    assert_eq!(bank.calls("/last")[0].header("idempotency-key"), format!("{id}.2"));
    assert_eq!(site.rows("SELECT paid FROM t"), ["before"]);
}
