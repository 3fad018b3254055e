//! What a scenario answers, and what it is shown of each call.

use crate::support::Site;

on_both_databases!(scratch_databases_run_their_sql);

#[test]
fn each_kind_of_handler_shows_what_it_would_send() {
    let site = Site::sqlite();
    site.configure(
        r#"smtp = { host = "mail.example", from = "b@bank.example" }
        brokers.mq.url = "amqps://mq.example"
        access_groups.core = { url = "https://core.example/api", auth.token_env = "UNSET" }
        [queues]
        web = { access_group = "core", handler = { http = "/accounts/{{ id }}", json = "{ cents: amount * 100 }" } }
        sql.handler = { sql = "UPDATE a SET b = $1", params = ["amount"] }
        script.handler = { command = ["./absent"], args = ["{{ id }}"] }
        letter.handler.mail = { to = "{{ id }}@x.example", subject = "No. {{ id }}", text = "{{ amount }}" }
        message.handler = { jms = { broker = "mq", queue = "out" }, json = "{ n: id }" }"#,
    );
    let add = |queue| format!(r#"{{ run = ["queue", "add", "{queue}", "--key", "k", '{{"id":7,"amount":10.50}}'] }},"#);
    site.passes(
        &(["web", "sql", "script", "letter", "message"].map(add).join("\n")
            + r#"
        { calls = "web", that = "calls[0].url == 'https://core.example/api/accounts/7' and calls[0].body == { cents: 1050 }" },
        { calls = "queues.web", that = "calls[0].headers.authorization == 'Bearer ****' and calls[0].key == 'k'" },
        { calls = "sql", that = "calls[0].statements == ['UPDATE a SET b = $1'] and calls[0].values['$1'] == 10.5" },
        { calls = "script", that = "calls[0].command == ['./absent', '7'] and calls[0].input.payload.id == 7" },
        { calls = "letter", that = "[calls[0].to, calls[0].subject, calls[0].text] == [['7@x.example'], 'No. 7', '10.50']" },
        { calls = "message", that = "calls[0].to == 'out' and calls[0].body == { n: 7 }" },
        { expect = ["record", "list", "--status", "completed"], that = "len(rows) == 5" },"#),
    );
}

#[test]
fn an_http_answer_is_read_as_the_real_one_would_be() {
    let site = Site::sqlite();
    site.configure("queues.pay.handler = { http = 'https://pay.example', skip_if = 'response.status in [202, 409]' }");
    site.passes(
        r#"{ answer = "pay", result = { reference = 12345678901234567890.10 } },
        { answer = "pay", when = "id == 1", fail = "http-503", times = 2 },
        { answer = "pay", when = "id == 2", fail = "http-400", result = { why = "no such account" } },
        { answer = "pay", when = "id == 3", fail = "http-409" },
        { run = ["queue", "add", "pay", '{"id":1}'] },
        { run = ["queue", "add", "pay", '{"id":2}'] },
        { run = ["queue", "add", "pay", '{"id":3}'] },
        { advance = "1h" },
        { expect = ["record", "list"], that = "map(rows, [#.status, #.attempts]) == [['Completed', 3], ['Error - Retry limit exceeded', 1], ['Skipped', 1]]" },
        { expect = ["record", "show", "1"], that = "string(result.reference) == '12345678901234567890.10' and payload.id == 1" },
        { expect = ["record", "show", "2"], that = "cause == 'http-400' and contains(error, 'no such account')" },
        { calls = "pay", that = "calls[0].headers['idempotency-key'] == calls[4].headers['idempotency-key']" },
        { calls = "pay", that = "calls[0].headers['idempotency-key'] != calls[1].headers['idempotency-key']" },
        { calls = "pay", that = "map(filter(calls, #.id == '1'), #.at[11:15]) == ['10:00', '10:01', '10:03']" },
        { answer = "pay", status = 202 },
        { run = ["queue", "add", "pay", '{"id":4}'] },
        { expect = ["record", "show", "4"], that = "status == 'Skipped'" },"#,
    );
}

#[test]
fn a_call_without_an_answer_fails_only_where_its_result_is_read() {
    let site = Site::sqlite();
    site.configure(
        r#"[queues]
        free.handler.http = "https://a.example"
        scored.handler.http = "https://a.example"
        deep.handler.command = ["a"]
        judged.handler = { sql = "SELECT 1", skip_if = "result.n > 1" }
        chained = { handler.command = ["a"], on_completed = "next" }
        next.handler = { sql = "SELECT $1", params = ["result.n ?? 0"] }
        [cases.loan]
        prefix = "LN"
        steps = [{ run = "free" }, { name = "score", run = "scored" }, { when = "(score.n ?? 0) > 1", resolve = "high" }]
        [cases.inner]
        prefix = "IR"
        steps = [{ run = "deep" }]
        [cases.outer]
        prefix = "OU"
        steps = [{ open = "inner" }, { set = { n = "inner.data.deep.n ?? 0" } }]
        [flows.F]
        select = "SELECT id FROM a"
        steps = [{ lookup = "SELECT tier FROM b" }, { call = { command = ["a"] }, as = "risk" }]
        to = [{ queue = "free" }]"#,
    );
    site.passes("{ run = ['queue', 'add', 'free', '{}'] }, { expect = ['record', 'show', '1'], that = \"status == 'Completed'\" }");
    let rows = "{ answer = 'F.select', result = [{ id = 1 }] },";
    for (steps, words) in [
        (
            "{ run = ['case', 'open', 'loan', '{}'] }",
            "queues.scored was called and has no answer, but cases.loan reads",
        ),
        (
            "{ run = ['case', 'open', 'outer', '{}'] }",
            "queues.deep was called and has no answer, but cases.outer reads",
        ),
        ("{ run = ['queue', 'add', 'judged', '{}'] }", "its skip_if reads its result"),
        ("{ run = ['queue', 'add', 'chained', '{}'] }", "queue next reads its result"),
        ("{ run = ['flow', 'run', 'F'] }", "flows.F.select was called and has no answer"),
        (&format!("{rows} {{ run = ['flow', 'run', 'F'] }}"), "flows.F.lookup was called and has no answer"),
        (
            &format!("{rows} {{ answer = 'F.lookup', result = [] }}, {{ run = ['flow', 'run', 'F'] }}"),
            "flows.F.risk was called",
        ),
        ("{ answer = 'scord' }", "did you mean scored?"),
        ("{ answer = 'F' }", "F can mean flows.F.lookup or flows.F.risk or flows.F.select"),
    ] {
        site.fails_with(steps, &["line 2: ", words]);
    }
}

#[test]
fn a_flow_and_a_job_run_on_answered_rows() {
    let site = Site::sqlite();
    site.configure(
        r#"[flows.Offers]
        select = "SELECT id, balance FROM customers WHERE day = $1"
        parameters = ["day"]
        steps = [
          { lookup = "SELECT tier, note FROM tiers WHERE id = $1", params = ["id"], if_none = "skip" },
          { call = { http = "https://risk.example" }, as = "risk" },
          { set = { risk = "risk.score" } },
        ]
        to = [{ table = "offers", key = ["id"] }, { file = "out/offers.csv" }]
        [schedules.offers]
        cron = "0 1 * * *"
        flow = "Offers"
        set = { day = "date" }
        [jobs.fix]
        select = "SELECT a, b FROM t"
        key = ["a", "b"]
        handler = { sql = "UPDATE t SET c = $1", params = ["b"] }"#,
    );
    site.passes(
        r#"{ answer = "Offers.select", result = [{ id = 1, balance = 10.50 }, { id = 2, balance = 3 }, { id = 3 }] },
        { answer = "Offers.lookup", result = { tier = "gold" }, columns = ["tier", "note"] },
        { answer = "Offers.lookup", when = "id == 2", result = [] },
        { answer = "Offers.risk", result = { score = 5 } },
        { answer = "Offers.risk", fail = "http-429", retry_after = "30s", times = 1 },
        { advance = "2d" },
        { expect = ["case", "list"], that = "map(rows, #.status) == ['Resolved-Completed', 'Resolved-Completed']" },
        { calls = "Offers.select", that = "map(calls, #.values['$1']) == ['2027-01-05', '2027-01-06']" },
        { calls = "Offers.risk", that = "map(calls[0:2], [#.payload.id, #.cause]) == [[1, 'http-429'], [1, null], [3, null]]" },
        { calls = "Offers.offers", that = "map(calls, #.payload.id) == [1, 3, 1, 3] and calls[0].operation == 'upsert'" },
        { calls = "Offers.file", that = "len(calls) == 2 and calls[1].text == 'id,balance,tier,note,risk\n1,10.50,gold,,5\n3,,gold,,5\n'" },

        { answer = "fix.select", result = [{ a = "x|y", b = 1 }, { a = "z", b = 2 }] },
        { answer = "fix", when = "row.b == 2", outcome = "skipped" },
        { run = ["job", "create", "fix", "--auto-complete", "when-done", "--activate"] },
        { expect = ["record", "list", "--queue", "jobs"], that = '''map(rows, [#.key, #.status]) == [['x\|y|1', 'Completed'], ['z|2', 'Skipped']]''' },"#,
    );
}

fn scratch_databases_run_their_sql(site: Site) {
    let ledger = site.second_database();
    site.configure(&format!(
        r#"access_groups.ledger.database = "{}"
        queues.post = {{ access_group = "ledger", handler = {{ sql = "UPDATE accounts SET cents = cents + $2 WHERE id = $1", params = ["id", "cents"] }} }}
        listeners.outbox = {{ kind = "table", access_group = "ledger", table = "outbox", queue = "post" }}
        flows.Copy = {{ access_group = "ledger", select = "SELECT id, cents FROM accounts", to = [{{ table = "copies" }}] }}"#,
        ledger.url
    ));
    site.write(
        "tests/ledger.sql",
        "\u{feff}BEGIN; CREATE TABLE accounts (id INTEGER, cents INTEGER); CREATE TABLE copies (id INTEGER, cents INTEGER);
         CREATE TABLE outbox (id INTEGER, cents INTEGER); INSERT INTO accounts VALUES (1, 100); COMMIT;",
    );
    site.play(
        0,
        r#"scratch.ledger = "ledger.sql"
        steps = [
          { answer = "post", fail = "sql-unavailable", times = 1 },
          { sql = "INSERT INTO outbox VALUES (1, 5), (2, 7)" },
          { select = "SELECT cents FROM accounts", that = "rows == [{ cents: 100 }]" },
          { advance = "1m" },
          { run = ["flow", "run", "Copy"] },
          { select = "SELECT * FROM copies", access_group = "ledger", that = "rows == [{ id: 1, cents: 105 }]" },
          { expect = ["record", "list", "--queue", "post"], that = "map(rows, #.status) == ['Completed', 'Skipped']" },
          { calls = "post", that = "len(calls) == 3" },
        ]"#,
    );
}

#[test]
fn a_second_operator_approves() {
    let site = Site::sqlite();
    site.configure(
        r#"access.operators = ["nobody"]
        queues.pay.handler.http = "https://pay.example"
        [cases.refund]
        prefix = "RF"
        steps = [{ name = "check", assign = "desk", actions = { pay = "pay" }, approve = ["pay"] }, { run = "pay" }]"#,
    );
    site.passes(
        r#"{ run = ["case", "open", "refund", "{}"] },
        { run = ["case", "act", "RF-1", "pay", "--reason", "owed"], as = "maker" },
        { run = ["approval", "approve", "1"], as = "maker", refused = "" },
        { calls = "pay", that = "len(calls) == 0" },
        { run = ["approval", "approve", "1"], as = "checker" },
        { calls = "pay", that = "len(calls) == 1" },
        { expect = ["audit"], that = "all(['test', 'maker', 'checker'] as name, some(rows, #.user == name))" },"#,
    );
}
