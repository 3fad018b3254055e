//! A file whose rows are paid by calls: none is paid twice, and its run can always be finished.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::SeqCst},
};

use super::*;
use crate::{
    handlers::service::Service,
    support::{assert_has, wait_until},
};

on_both_databases!(
    a_bad_row_fails_the_run_before_any_call,
    a_run_that_has_paid_says_so_and_its_corrected_file_is_refused,
    a_call_in_doubt_is_no_reject_and_a_touched_file_is_the_same,
    an_answer_that_could_not_be_judged_is_judged_again,
    the_corrected_file_of_a_cancelled_run_is_refused,
    a_run_whose_file_is_changed_or_gone_can_be_finished,
    only_a_shared_target_that_was_written_stands_in_the_way,
    rows_that_a_queue_listener_rejects_need_attention,
);

const THREE: &str = "id,amount\nS1,10.00\nS2,20.00\nS3,30.00\n";
const TO: &str = "to = [{ table = 't' }, { file = 'out/paid-{{ run.id }}.csv' }]";

/// It answers for the row `S2` with `status`.
struct Payer {
    service: Service,
    status: Arc<AtomicU16>,
}

impl Payer {
    fn start(site: &Site, status: u16, flow: &str) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let answer = status.clone();
        let service = Service::start(0, move |call| {
            (if call.body.contains("S2") { answer.load(SeqCst) } else { 200 }, "{}".into())
        });
        let payer = Self { service, status };
        payer.configure(site, flow);
        payer
    }

    fn configure(&self, site: &Site, flow: &str) {
        let steps = format!("steps = [{{ name = 'pay', call = {{ http = '{}' }} }}]", self.service.url);
        loading(site, "id TEXT, amount NUMERIC", "", &format!("types = {{ amount = 'decimal' }}\n{steps}\n{flow}"));
    }

    fn keys(&self, id: &str) -> Vec<String> {
        let calls = self.service.calls().into_iter().filter(|call| call.body.contains(id));
        calls.map(|call| call.header("idempotency-key").to_owned()).collect()
    }

    fn counts(&self) -> [usize; 3] {
        ["S1", "S2", "S3"].map(|id| self.keys(id).len())
    }
}

fn retry(site: &Site, arguments: &str) {
    site.ok(format!("case retry {arguments} --yes"));
    site.drain();
}

fn a_bad_row_fails_the_run_before_any_call(site: Site) {
    let payer = Payer::start(&site, 200, TO);
    let good: String = (0..100).map(|number| format!("G{number},1\n")).collect();
    send(&site, "a.csv", format!("id,amount\nS1,10.00\n{good}S2,2O\nS3,30.00\n"));
    assert_eq!(rejects(&failed(&site, "a.csv", "1 row rejected"))[0].0, 103);
    assert_eq!(payer.service.calls().len(), 0);
    site.write("in/error/IN-1/a.csv", THREE);
    retry(&site, "IN-1");
    completed(&site, "a.csv");
    assert_eq!(payer.counts(), [1, 1, 1]);
}

fn a_run_that_has_paid_says_so_and_its_corrected_file_is_refused(site: Site) {
    let payer = Payer::start(&site, 400, TO);
    send(&site, "a.csv", THREE);
    failed(&site, "a.csv", "it has made 2 calls");
    assert_has(remedy(&site, "IN-1"), &["do not send", "tolerance", "batchq case retry IN-1"]);
    assert_has(site.ok("case rejects IN-1"), &["it has made 2 calls"]);
    send(&site, "a.csv", THREE.replace("20.00", "21.00"));
    failed(&site, "a.csv", "IN-1 failed on a file of this name");

    payer.status.store(200, SeqCst);
    retry(&site, "IN-1");
    assert_eq!((payer.counts(), rows(&site, "SELECT id FROM t").len()), ([1, 2, 1], 3));
    assert_advises_no_retry(&site, "IN-2", "may repeat calls");
    assert_has(site.fails(1, "case retry IN-2 --yes"), &["--anyway"]);
    retry(&site, "IN-2 --anyway");
    assert_eq!(payer.counts(), [2, 3, 2]);
}

fn an_answer_that_could_not_be_judged_is_judged_again(site: Site) {
    let payer = Payer::start(&site, 200, TO);
    let judge_by = |test: &str| {
        let steps = format!("steps = [{{ call = {{ http = '{}', fail_if = '{test}' }} }}]", payer.service.url);
        loading(&site, "id TEXT, amount NUMERIC", "", &format!("tolerance = 5\n{steps}\n{TO}"));
    };
    judge_by("result.code == 1");
    send(&site, "a.csv", THREE);
    failed(&site, "a.csv", "it has made 3 calls");
    judge_by(r#"(result.code ?? 0) == 1 or id == "S2""#);
    retry(&site, "IN-1");
    completed(&site, "a.csv");
    assert_eq!(payer.counts(), [1, 1, 1]);
    assert_eq!(rows(&site, "SELECT id FROM t ORDER BY id"), ["S1", "S3"]);
}

fn the_corrected_file_of_a_cancelled_run_is_refused(site: Site) {
    let pay = "{ command = ['sh', '-c', 'cat >> calls; while test -e slow; do sleep 0.02; done'] }";
    loading(&site, "id TEXT, amount NUMERIC", "", &format!("steps = [{{ call = {pay}, at_once = 1 }}]\n{TO}"));
    site.write("slow", "");
    site.write("in/a.csv", THREE);
    let node = site.serve();
    wait_until("a call", || site.read("calls").contains("S1"));
    let cancel = site.run("case cancel IN-1 --yes");
    assert_has(cancel.stdout + &cancel.stderr, &["The calls that it has made stay made", "IN-1 is now"]);
    std::fs::remove_file(site.path("slow")).unwrap();
    wait_until("its file to be put away", || !site.path("in/a.csv").exists());
    node.stop();
    send(&site, "a.csv", THREE.replace("30.00", "31.00"));
    failed(&site, "a.csv", "may repeat calls");
    assert_eq!(site.read("calls").matches("S1").count(), 1);
}

fn a_call_in_doubt_is_no_reject_and_a_touched_file_is_the_same(site: Site) {
    let payer = Payer::start(&site, 504, &format!("tolerance = 5\n{TO}"));
    send(&site, "a.csv", THREE);
    let case = failed(&site, "a.csv", "it has made 2 calls, which cannot be taken back, and up to 1 more");
    assert_eq!((rejects(&case).len(), rows(&site, "SELECT id FROM t").len()), (0, 0));
    site.write("in/error/IN-1/a.csv", THREE);
    payer.status.store(200, SeqCst);
    retry(&site, "IN-1");
    completed(&site, "a.csv");
    assert_eq!(payer.counts(), [1, 4, 1]);
    assert!(payer.keys("S2").windows(2).all(|pair| pair[0] == pair[1]));
}

fn a_run_whose_file_is_changed_or_gone_can_be_finished(site: Site) {
    let payer = Payer::start(&site, 400, TO);
    send(&site, "a.csv", THREE);
    site.write("in/error/IN-1/a.csv", "id,amount\nS2,20.00\nS1,10.00\nS3,30.00\n");
    retry(&site, "IN-1");
    failed(&site, "a.csv", "changed since it began");
    assert!(remedy(&site, "IN-1").ends_with("batchq case retry IN-1 --anyway"));
    assert_has(site.fails(1, "case rejects IN-1"), &["has been changed"]);

    std::fs::remove_file(site.path("in/error/IN-1/a.csv")).unwrap();
    assert_has(site.fails(1, "case retry IN-1 --yes"), &["--anyway"]);
    payer.configure(&site, &format!("tolerance = 1\n{TO}"));
    retry(&site, "IN-1 --anyway");
    completed(&site, "a.csv");
    assert_eq!(payer.counts(), [1, 2, 1]);
    assert_eq!(rows(&site, "SELECT id FROM t ORDER BY id"), ["S1", "S3"]);
}

fn only_a_shared_target_that_was_written_stands_in_the_way(site: Site) {
    let payer = Payer::start(&site, 400, &TO.replace("'t'", "'t', key = 'id'"));
    send(&site, "a.csv", THREE);
    send(&site, "b.csv", "id,amount\nS2,5\nS4,5\n");
    failed(&site, "b.csv", "it has made 1 call");
    assert!(remedy(&site, "IN-1").ends_with("batchq case retry IN-1"));
    send(&site, "c.csv", "id,amount\nS5,5\n");
    assert_has(remedy(&site, "IN-1"), &["IN-3 has loaded t since", "batchq case retry IN-1 --anyway"]);

    payer.configure(&site, &TO.replace("'t'", "'t', operation = 'insert'"));
    payer.status.store(200, SeqCst);
    retry(&site, "IN-1");
    completed(&site, "a.csv");
}

fn rows_that_a_queue_listener_rejects_need_attention(site: Site) {
    std::fs::create_dir_all(site.path("in")).unwrap();
    site.configure(
        "[listeners.in]\nkind = 'file'\nfolder = 'in'\nsettle = '10ms'\nqueue = 'q'\nrequired = ['amount']\n\
         [queues.q]\nhandler = { command = ['true'] }",
    );
    send(&site, "a.csv", "id,amount\n1,5\n2,\n3,\n");
    completed(&site, "a.csv");
    let status = || site.run("status --json").stdout;
    assert_has(status(), &["completed with 2 rejected rows", "batchq case rejects IN-1"]);
    site.ok("note IN-1 sent");
    assert!(!status().contains("rejected rows"));
}
