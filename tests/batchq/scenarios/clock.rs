//! `advance` fires whatever is timed, each at its own moment.

use crate::support::Site;

on_both_databases!(timers_slots_retries_and_hours_fire_in_their_order);

fn timers_slots_retries_and_hours_fire_in_their_order(site: Site) {
    site.configure(
        r#"timezone = "Europe/London"
        [queues]
        log.handler = { http = "https://log.example", json = "d().format('%d %H:%M')" }
        night = { handler.command = ["a"], off_hours = "06:00-22:00", on_completed = "log" }
        flaky = { handler.command = ["a"], retry_delay = "7h", on_completed = "log" }
        [schedules.weekly]
        cron = "15 3 * * MON"
        handler.command = ["a"]
        on_completed = "log"
        [cases.slow]
        prefix = "SL"
        steps = [
          { wait = "26h" },
          { name = "desk", assign = "desk", actions = { go = "end" }, service_level = { goal = "1h", deadline = "3d", on_goal = "log", on_deadline = "log" } },
          { name = "end", resolve = "done" },
        ]"#,
    );
    site.play(
        0,
        r#"start = 2027-03-26T12:00:00Z
        steps = [
          { answer = "flaky", fail = "command-failed", times = 1 },
          { run = ["queue", "add", "night", "{}"] },
          { run = ["queue", "add", "flaky", "{}"] },
          { run = ["queue", "add", "log", "{}", "--at", "2027-04-01 08:30"] },
          { run = ["case", "open", "slow", "{}"] },
          { advance = "7d" },
          { calls = "log", that = "map(calls, #.body) == ['26 19:00', '26 22:00', '27 15:00', '29 03:15', '30 14:00', '01 08:30']" },
        ]"#,
    );
}

#[test]
fn rates_requeues_jobs_listeners_and_disputes_keep_their_times() {
    let site = Site::sqlite();
    site.configure(
        r#"visa.issuer = { role = "issuer", url = "https://visa.example", user = "u", password_env = "UNSET" }
        service_levels.ReviewPreArb = { goal = "5h", deadline = "30h", on_goal = "late", on_deadline = "late" }
        jobs.fix = { select = "SELECT id AS key FROM t", handler.command = ["a"] }
        [listeners]
        drop = { kind = "file", folder = "in", queue = "rows", off_hours = "09:00-17:20" }
        [queues]
        paced = { handler.command = ["a"], rate = 0.1 }
        broken = { handler.command = ["a"], max_attempts = 1 }
        rows.handler.command = ["a"]
        late.handler.command = ["a"]"#,
    );
    site.write("tests/disputes.csv", "visa_case_number,role,condition,assignment\n1,issuer,13.1,ReviewPreArb\n");
    site.passes(
        r#"{ answer = "broken", fail = "command-failed", times = 2 },
        { answer = "fix.select", result = [{ key = 1 }] },
        { run = ["queue", "add", "paced", "1"] }, { run = ["queue", "add", "paced", "2"] },
        { run = ["queue", "add", "broken", "1"] }, { run = ["queue", "add", "broken", "2"] },
        { run = ["record", "retry", "--queue", "broken", "--at", "11:00", "--rate", "0.5"] },
        { run = ["job", "create", "fix", "--off-hours", "08:00-13:45", "--activate"] },
        { run = ["dispute", "import", "disputes.csv"] },
        { file = "a.csv", text = "id\n1\n", listener = "drop" },
        { advance = "46d" },
        { calls = "paced", that = "map(calls, #.at[11:18]) == ['10:00:00', '10:00:10']" },
        { calls = "broken", that = "map(calls[2:3], #.at[11:18]) == ['11:00:00', '11:00:02']" },
        { calls = "fix", that = "map(calls, #.at[8:15]) == ['04T13:45']" },
        { calls = "rows", that = "map(calls, #.at[8:15]) == ['04T17:20']" },
        { calls = "late", that = "map(calls, #.at[8:15]) == ['04T15:00', '05T16:00']" },"#,
    );
}

#[test]
fn a_step_that_never_ends_fails_with_its_cause() {
    let site = Site::sqlite();
    site.configure("schedules.busy = { every = '1s', handler.command = ['a'] }");
    site.write_scenario("steps = [{ advance = '10y' }]");
    let output = site.run("test --timeout 3s");
    assert!(output.code == Some(1) && output.stdout.contains("raise --timeout"), "{}", output.stdout);
    site.fails_with("{ advance = '2020-01-01' }", &["cannot go back"]);
}

#[test]
fn a_flows_tries_pass_no_timer_by() {
    let site = Site::sqlite();
    site.configure(
        r#"queues.log.handler.command = ["a"]
        cases.brief = { prefix = "BR", steps = [{ wait = "1s" }, { run = "log" }] }
        flows.F = { select = "SELECT 1", steps = [{ call.http = "https://a.example" }], to = [{ file = "a.csv" }] }"#,
    );
    site.passes(
        r#"{ answer = "F.select", result = [{ id = 1 }, { id = 2 }] }, { answer = "F.call", fail = "http-503" },
        { run = ["case", "open", "brief", "{}"] }, { run = ["flow", "run", "F"] }, { advance = "1m" },
        { calls = "F.call", that = "len(calls) == 6" },
        { calls = "log", that = "map(calls, #.at[11:18]) == ['10:00:01']" },"#,
    );
}

#[test]
fn a_dry_job_finds_a_new_row_before_its_end() {
    let site = Site::sqlite();
    site.configure("jobs.fix = { select = 'SELECT id AS key FROM t', handler.command = ['a'] }");
    site.passes(
        r#"{ answer = "fix.select", result = [{ key = 1 }] },
        { run = ["job", "create", "fix", "--auto-complete", "22:00", "--activate"] }, { advance = "1h" },
        { answer = "fix.select", result = [{ key = 2 }] }, { advance = "1d" },
        { calls = "fix", that = "map(calls, [#.key, #.at[11:15]]) == [['1', '10:00'], ['2', '11:00']]" },"#,
    );
}
