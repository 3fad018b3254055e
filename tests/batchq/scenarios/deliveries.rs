//! What a scenario brings to listeners and to Visa's queues.

use crate::support::Site;

fn site_with(listeners: &str) -> Site {
    let site = Site::sqlite();
    site.configure(&format!("queues.in.handler.command = ['a']\nbrokers.mq.url = 'amqps://mq.example'\n{listeners}"));
    site
}

#[test]
fn a_request_is_answered_as_its_sender_would_be() {
    let site = site_with(
        "listeners.hook = { kind = 'http', listen = '127.0.0.1:1', token_env = 'UNSET', queue = 'in', key = 'id' }",
    );
    site.passes(
        r#"{ deliver = { id = 1 }, listener = "hook", headers = { Idempotency-Key = "a" }, that = "ids == ['1']" },
        { deliver = { id = 1 }, listener = "hook", headers = { Idempotency-Key = "a" }, that = "ids == ['1']" },
        { deliver = { id = 2 }, listener = "hook", headers = { Idempotency-Key = "a" }, that = "status == 409" },
        { deliver = [{ id = 3 }, { id = 4 }], listener = "hook" },
        { file = "body", text = "id=5", listener = "hook", that = "status == 400 and contains(error, 'not JSON')" },
        { run = ["listener", "stop", "hook"] },
        { deliver = { id = 6 }, listener = "hook", that = "status == 503" },
        { calls = "in", that = "map(calls, #.key) == ['1', '3', '4']" },"#,
    );
    site.fails_with("{ deliver = { other = 1 }, listener = 'hook' }", &["the request was refused", "which is its key"]);
    site.fails_with("{ deliver = { id = 1 }, listener = 'hok' }", &["there is no [listeners.hok]; there are: hook"]);
}

#[test]
fn a_message_waits_for_its_listener_and_counts_once() {
    let site = site_with("listeners.mq = { kind = 'jms', broker = 'mq', source = { queue = 'a' }, queue = 'in' }");
    site.passes(
        r#"{ run = ["listener", "stop", "mq"] },
        { deliver = { body = { n = 1 }, message_id = "ID:1", group_id = "g", properties = { urgent = true } }, listener = "mq" },
        { deliver = { body = { n = 1 }, message_id = "ID:1", group_id = "g", properties = { urgent = true } }, listener = "mq" },
        { deliver = { n = 2 }, listener = "mq" },
        { calls = "in", that = "len(calls) == 0" },
        { run = ["listener", "reactivate", "mq"] },
        { calls = "in", that = "map(calls, #.payload.body.n) == [1, 2] and calls[0].key == 'g' and calls[0].payload.properties.urgent" },"#,
    );
    site.fails_with("{ deliver = { body = 1, grup = 'g' }, listener = 'mq' }", &["unknown field `grup`"]);
}

#[test]
fn a_mails_attachment_goes_on_to_a_file_listener() {
    let site = site_with(
        r#"queues.rows.handler.command = ["a"]
        listeners.files = { kind = "file", folder = "saved", queue = "rows" }
        listeners.mail = { kind = "email", url = "imaps://mail.example", auth = { user = "u", password_env = "UNSET" }, attachments = "saved", queue = "in" }"#,
    );
    site.write("tests/claims.csv", "id\n1\n2\n");
    site.write("tests/reply.eml", "From: b@x.example\r\nSubject: Re\r\nAuto-Submitted: auto-replied\r\n\r\nAway");
    site.passes(
        r#"{ deliver = { from = "a@x.example", subject = "Für Sie", text = "Hello", attachments = ["claims.csv"] }, listener = "mail" },
        { file = "reply.eml", listener = "mail" },
        { calls = "in", that = "map(calls, [#.payload.subject, #.payload.auto_reply]) == [['Für Sie', false], ['Re', true]]" },
        { calls = "rows", that = "map(calls, #.payload.id) == ['1', '2']" },"#,
    );
}

#[test]
fn a_manifest_waits_for_its_files_until_its_deadline() {
    let site = site_with(
        "listeners.drop = { kind = 'manifest', folder = 'drop', tokens = true, deadline = '2h' }\nflows.Load = { table = 'customers', key = ['id'] }",
    );
    let manifest = |file: &str| {
        let text = format!(
            "<manifest><processType>Load</processType><totalRecordCount>1</totalRecordCount><files><file><name>{file}.csv</name><recordCount>1</recordCount></file></files></manifest>"
        );
        format!("{{ file = '{file}.xml', text = '{text}', listener = 'drop' }},\n")
    };
    site.passes(
        &(manifest("a")
            + "{ file = 'a.csv', text = \"id\\n1\\n\", listener = 'drop' },\n"
            + &manifest("b")
            + r#"{ advance = "1d" },
            { calls = "Load.customers", that = "map(calls, #.payload) == [{ id: '1' }]" },
            { expect = ["case", "show", "IN-2"], that = "status == 'Resolved-Failed' and resolved_at[11:15] == '12:00'" },"#),
    );
}

#[test]
fn a_visa_item_is_read_again_after_an_outage() {
    let site = site_with(
        "visa.bank = { role = 'acquirer', url = 'https://visa.example', user = 'u', password_env = 'UNSET', outcomes = 'in' }",
    );
    site.passes(
        r#"{ answer = "visa.bank", fail = "http-503", times = 3 },
        { visa = "bank", queue_type = "AWAITING_ACTION_BQ_DISPUTE", deliver = { VisaCaseNumber = 7, DCCode = "13.1", CaseStatus = "Open" } },
        { expect = ["dispute", "list"], that = "len(rows) == 0" },
        { advance = "3m" },
        { expect = ["dispute", "show", "7"], that = "assignment == 'ReviewDispute'" },
        { calls = "in", that = "len(calls) == 1" },"#,
    );
    site.fails_with("{ visa = 'bank', deliver = {} }", &["set queue_type to one of AWAITING_ACTION_BQ_DISPUTE"]);
}

#[test]
fn a_delivery_to_a_listener_that_polls_is_handled_in_its_own_step() {
    let site = site_with(
        r#"listeners.mail = { kind = "email", url = "imaps://mail.example", auth = { user = "u", password_env = "UNSET" }, queue = "in" }
        listeners.rows = { kind = "table", table = "outbox", poll = "1m", queue = "in" }"#,
    );
    site.passes(
        r#"{ deliver = { subject = "a" }, listener = "mail" }, { calls = "in", that = "len(calls) == 1" },
        { deliver = { id = 1 }, listener = "rows" }, { calls = "in", that = "len(calls) == 2" },"#,
    );
}

#[test]
fn what_has_no_effect_is_not_passed_over() {
    let site = site_with("listeners.drop = { kind = 'file', folder = 'drop', pattern = '*.csv', queue = 'in' }");
    site.fails_with(
        "{ file = 'a.txt', text = 'id', listener = 'drop' }",
        &["a.txt is ignored by listener drop, whose pattern is *.csv"],
    );
    let output = site.passes(
        "{ answer = 'in', fail = 'command-failed' },
        { file = 'a.txt', text = 'id', listener = 'drop', that = 'is_ignored' },
        { run = ['listener', 'stop', 'drop'] },
        { file = 'a.csv', text = 'id', listener = 'drop', that = 'not is_ignored' },",
    );
    let warnings =
        ["warning: the answer for queues.in at line 2 was never used", "warning: a delivery to drop still waits"];
    crate::support::assert_has(output, &warnings);
}

#[test]
fn a_file_that_is_written_twice_within_the_hour_is_in_the_way() {
    let site = site_with("flows.F = { select = 'SELECT 1', to = [{ file = 'out.csv' }] }");
    site.passes(
        r#"{ answer = "F.select", result = [{ id = 1 }] },
        { run = ["flow", "run", "F"] }, { advance = "59m" }, { run = ["flow", "run", "F"] },
        { advance = "1m" }, { run = ["flow", "run", "F"] },
        { expect = ["case", "list"], that = "map(rows, #.status) == ['Resolved-Completed', 'Resolved-Failed', 'Resolved-Completed']" },"#,
    );
}

#[test]
fn visa_unread_is_raised_only_for_reads_that_fail() {
    let site = site_with(
        "attention.visa_unread = '3h'
        visa.bank = { role = 'issuer', url = 'https://visa.example', user = 'u', password_env = 'UNSET', queues = ['INCOMING_BQ_REJECTS'] }",
    );
    site.passes(
        r#"{ advance = "3d" }, { expect = ["status"], that = "attention == []" },
        { answer = "bank", fail = "http-503" },
        { advance = "4h" }, { expect = ["status"], that = "some(attention, #.rule == 'visa-unread')" },"#,
    );
}
