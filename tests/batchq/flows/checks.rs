//! What `check` refuses in a flow, by name.

use crate::support::{Site, assert_has};

on_both_databases!(what_the_database_lacks_is_named);

#[test]
fn a_bad_definition_is_refused_with_its_line() {
    let site = Site::sqlite();
    for (flow, words) in [
        ("to = [{ flow = 'B' }]\n[flows.B]\nsteps = [{ call = { flow = 'A' } }]", "cycle: A -> B -> A"),
        ("to = [{ queue = 'q' }]\n[queues.q]\nhandler = { flow = 'A' }", "cycle: A -> queue q -> A"),
        ("to = [{ flow = 'B' }]", "there is no [flows.B]"),
        ("to = [{ queue = 'q' }]", "there is no [queues.q]"),
        ("to = [{ case = 'c' }]", "there is no [cases.c]"),
        ("to = [{ file = 'a.xlsx' }]", "ends in .csv"),
        ("to = [{ file = '{{ id }}.csv' }]", "and not id"),
        ("to = [{ table = 't', queue = 'q' }]", "a destination has one of"),
        ("steps = [{ filter = 'a', set = { b = '1' } }]", "a step has one of"),
        ("steps = [{ filter = 'a', as = 'b' }]", "are for a call"),
        ("steps = [{ filter = 'a >' }]", "not an expression"),
        ("steps = [{ lookup = 'SELECT $1' }]", "step 1: the lookup has more parameters"),
        ("steps = [{ window = { by = 'a', last = '1m', time = 't' } }]", "needs count or sum"),
        ("types = { a = 'money' }", "unknown variant"),
        ("select = 'SELECT $1'\nsteps = [{ filter = 'true' }]", "more parameters"),
        ("steps = [{ filter = 'true' }]\n[schedules.s]\nevery = '1d'\nflow = 'A'", "needs a select"),
    ] {
        site.configure(&format!("[flows.A]\n{flow}"));
        assert_has(site.fails(2, "check"), &["batchq.toml, line", words]);
    }
}

#[test]
fn flows_call_each_other_five_deep_and_no_deeper() {
    let site = Site::sqlite();
    let configure = |depth: usize| {
        let calling: String = (0..depth)
            .map(|at| format!("[flows.F{at}]\nsteps = [{{ call = {{ flow = 'F{}' }} }}]\n", at + 1))
            .collect();
        site.configure(&format!("{calling}[flows.F{depth}]\nsteps = [{{ lookup = 'SELECT 7 AS found' }}]\n[queues.q]\nhandler = {{ flow = 'F0' }}"));
    };
    configure(5);
    let id = site.json("queue add q {}")["id"].as_str().unwrap().to_owned();
    site.drain();
    assert_eq!(
        (&site.json(["record", "show", &id])["result"]["found"], &site.one("F0", "{}")["found"]),
        (&7.into(), &7.into())
    );
    configure(6);
    assert_has(site.fails(2, "check"), &["flows.F0", "5 deep"]);
}

fn what_the_database_lacks_is_named(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT, fee BIGINT)");
    site.write("d.csv", "if Tier,then y\n1,2\n");
    let configure = |flow: &str| site.configure(&format!("[flows.A]\nselect = 'SELECT id FROM t'\n{flow}"));
    for (flow, words) in [
        ("steps = [{ filter = 'idd > 1' }]", &["the select has no column `idd`", "filter idd > 1"][..]),
        ("steps = [{ filter = 'fee > 1' }, { set = { fee = '1' } }]", &["no column `fee`"]),
        ("steps = [{ decide = 'd.csv' }]", &["no column `Tier`", "decide d.csv"]),
        ("to = [{ flow = 'B' }]\n[flows.B]\nsteps = [{ filter = 'late' }]", &["no column `late`", "B: filter late"]),
        ("to = [{ table = 't', key = 'fee' }]", &["no column `fee`", "table t"]),
        ("to = [{ table = 'nope' }]", &["the table nope does not exist"]),
        ("to = [{ table = 't', key = 'nope' }]", &["has no column `nope`"]),
        ("steps = [{ lookup = 'SELECT nope FROM t' }]", &["the lookup is refused", "nope"]),
        ("steps = [{ call = { command = ['no-such-program'] } }]", &["call command", "no-such-program"]),
        ("to = [{ file = 'a.csv', when = 'id > 1' }, { file = 'a.csv' }]", &["writes this file too"]),
        (
            "to = [{ table = 't', key = 'id' }, { table = 't', key = 'id', operation = 'delete' }]",
            &["lose their order"],
        ),
        (
            "steps = [{ filter = 'true' }]\n[flows.AB]\nselect = 'SELECT id, fee AS id FROM t'\nto = [{ file = 'a.csv' }]",
            &["two columns called id"],
        ),
    ] {
        configure(flow);
        assert_has(site.fails(1, "check"), &[&["flow A"], words].concat());
    }
    configure(
        "steps = [{ lookup = 'SELECT fee AS base FROM t' }, { set = { fees = 'base * 2' } }]\nto = [{ table = 't' }]",
    );
    assert_has(site.ok("check"), &["warning: `set fees` gives fees, which no step reads", "2 steps and 1 destination"]);
    assert_has(site.ok("flow list"), &["A", "select", "table t"]);
}

#[test]
fn a_single_row_is_matched_in_any_case_and_needs_the_parameters_that_are_read() {
    let site = Site::sqlite();
    site.configure("[flows.A]\nparameters = ['region', 'unread']\nsteps = [{ filter = 'country == region' }]");
    assert_has(site.fails(1, r#"flow run A --one {"country":"GB"}"#), &["needs its parameter region"]);
    assert_eq!(site.json(r#"flow run A --set region=GB --one {"COUNTRY":"GB"}"#)["country"], "GB");
    assert_eq!(site.one("A", r#"{"country":"GB","region":"GB"}"#)["country"], "GB");
}

#[test]
fn a_file_name_that_cannot_be_made_fails_the_run_before_a_table_is_loaded() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure("[flows.A]\nselect = 'SELECT 1 AS id'\nto = [{ table = 't' }, { file = '{{ record.id }}.csv' }]");
    site.ok("flow run A");
    site.drain();
    super::failed(site.json("case show DF-1"), &["record.id"]);
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 0);
}
