//! Mistakes that are found before there is a record.

use super::*;

on_both_databases!(check_warns_of_names_that_will_never_exist);

#[test]
fn a_mistake_names_its_line() {
    let site = Site::sqlite();
    for (text, expected) in [
        ("[queues.a.handler]\nsql = 'x'\nparams = [\n'a',\n'b +']", "line 4: `b +`: not an expression"),
        ("[queues.a.handler]\nsql = 'x'\nskip_if = 'a = 1'", "line 4: `a = 1`"),
        ("[queues.a.handler]\nhttp = 'https://{{ host }}/x'", "line 3: a template cannot change"),
        ("[queues.a.handler]\nhttp = 'https://crm.example{{ rest }}'", "line 3: a template cannot change"),
        ("[queues.a.handler]\nhttp = 'https://crm.example/{{ a'", "not closed"),
        (
            "[queues.a.handler]\nhttp = 'https://crm.example'\nheaders = { Host = '{{ a }}' }",
            "batchq sets the header host",
        ),
        ("[queues.a.handler]\ncommand = ['x']\nparams = ['a']", "params is for sql"),
        ("[queues.a.handler]\nsql = 'SELECT $2'\nparams = ['a']", "more parameters than params"),
        ("[queues.a.handler]\nsql = ['SELECT 1', 'end']", "batchq begins and ends"),
        ("[queues.a.handler]\nsql = 'SELECT 1; /* now */ commit -- it'", "batchq begins and ends"),
        ("[queues.a.handler]\nsql = \"SELECT /* it's */ ARRAY[$2]\"\nparams = ['a']", "more parameters than params"),
        ("[queues.a.handler]\nmail = { to = 'a@example.com', subject = '', text = '' }", "needs [smtp]"),
        ("[queues.a]\nhandler = { sql = 'x' }\non_failed = 'b'", "line 4: queues.a.on_failed: there is no [queues.b]"),
        (
            "[queues.a]\nhandler = { sql = 'x' }\non_failed = 'b'\n[queues.b]\nhandler = { sql = 'x' }\non_completed = 'a'",
            "line 4: queues.a.on_failed: the queues form a cycle: a -> b -> a",
        ),
        ("[access_groups.a]\nauth = { token = 'hunter2' }", "line 3: unknown field `token`"),
        ("[access_groups.a]\npassword_env = 'P'", "for HTTP, set auth"),
        (
            "[jobs.a]\nselect = 'x'\nparameters = ['day']\nhandler = { sql = 'x' }\n[schedules.a]\nevery = '1h'\njob = 'a'\nset = { day = 'dat' }",
            "line 9: schedules.a.set: `dat` has no value",
        ),
        (
            "[calendars.c]\n[schedules.a]\ncron = '0 0 * * SUN'\ncalendar = 'c'\nhandler = { sql = 'x' }",
            "no slot falls on a working day",
        ),
    ] {
        site.configure(text);
        let said = site.fails(2, "check");
        assert!(said.contains(expected) && !said.contains("hunter2"), "{text}\n{said}");
    }
}

fn check_warns_of_names_that_will_never_exist(site: Site) {
    site.configure(
        "[queues.a]\non_completed = 'b'
         handler = { sql = 'SELECT 1 AS total', params = ['anything', 'record.kye'], skip_if = 'result.totl > result.total or response.status == 1' }
         [queues.b]\nhandler = { http = 'http://127.0.0.1/{{ account }}/{{ result.total }}', json = 'record.attempt' }
         [schedules.s]\nevery = '1h'\nhandler = { command = ['true'], args = ['{{ date }}', '{{ day }}'] }
         [jobs.j]\nselect = 'SELECT 1 AS key, 2 AS amount'\nhandler = { command = ['true'], args = ['{{ amount + row.amount + row.amuont + parameters.x }}'] }",
    );
    let said = site.ok("check");
    let warned: Vec<_> = said.split("warning: `").skip(1).map(|rest| rest.split('`').next().unwrap()).collect();
    assert_eq!(
        warned,
        ["record.kye", "response.status", "result.totl", "account", "day", "parameters.x", "row.amuont"]
    );
    assert_has(said, &["every attempt sends the body of the first"]);
}
