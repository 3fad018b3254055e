//! Acting on all the cases that match, and listing a basket's work.

use super::*;

on_both_databases!(an_action_takes_the_cases_that_its_plan_counted, the_work_list_has_baskets_and_sorts_by_columns);

fn an_action_takes_the_cases_that_its_plan_counted(site: Site) {
    let steps = "{ run = 'pay', when = 'id > 4' }, { name = 'wait', await = { go = 'end' } }, { name = 'end', resolve = 'done' }";
    let access = "[access]\napprove = { actions = ['cancel', 'migrate', 'edit', 'goto', 'undo'] }";
    site.configure(&[&effect("pay"), &with_steps(steps), access].concat());
    site.write("pay.down", "");
    for id in 1..=6 {
        site.open("c", json!({ "id": id }));
    }
    site.drain();
    site.remove("pay.down");
    let changed = |command: &str| {
        let answer = site.json(format!("case {command} --yes"));
        ["changed", "skipped"].map(|count| answer[count].clone())
    };
    let at = |step: &str| site.list(format!("case list --type c --step {step}")).len();
    assert_has(site.fails(1, "case stop --type c --step wiat"), &["has no step wiat"]);
    assert_has(site.fails(1, "case stop --type d"), &["no case type d"]);
    site.fails(2, "case stop C-1 --step wait");
    assert_eq!(changed("stop --type c --where id<3"), [2, 0]);
    assert_eq!(changed("retry --type c"), [2, 4]);
    assert_eq!(changed("act --type c --step wait --limit 1 go"), [1, 2]);
    assert_eq!(changed("reactivate --type c --status Open-Stopped"), [2, 0]);

    assert_has(site.ok("case cancel --type c --step wait --yes"), &["Nothing has changed yet"]);
    site.ok("case act C-1 go");
    site.drain();
    site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
    assert_has(site.ok("approval approve 1"), &["Cancelled 2 cases of c at wait", "skipped 1"]);
    assert_eq!(at("wait"), 2);
    site.approved(r#"case edit --type c --outcome cancelled {"again":true}"#);
    site.approved("case goto --type c --outcome cancelled wait");
    site.approved("case undo C-1");
    assert_eq!((at("wait"), site.effects().len()), (5, 2));
    site.ok("verify");
}

fn the_work_list_has_baskets_and_sorts_by_columns(site: Site) {
    let assign =
        |basket| format!("{{ when = 'basket == \"{basket}\"', assign = '{basket}', actions = {{ go = 'end' }} }}");
    let steps = format!("{}, {}, {{ name = 'end', resolve = 'done' }}", assign("clerks"), assign("seniors"));
    site.configure(&format!("{}columns = {{ amount = 'amount' }}", with_steps(&steps)));
    let amounts = [json!("100.50"), json!(9), Value::Null, json!(20), json!(1)];
    for (id, amount) in (1..).zip(amounts) {
        site.open("c", json!({"id": id, "amount": amount, "basket": if id < 5 { "clerks" } else { "seniors" }}));
    }
    let ids =
        |options: &str| Vec::from_iter(site.list(format!("work list {options}")).iter().map(|item| item["id"].clone()));
    assert_eq!(ids("--basket seniors"), ["C-5"]);
    assert_eq!(ids("--basket clerks --limit 2"), ["C-1", "C-2"]);
    assert_eq!(ids("--basket clerks --sort amount --reverse"), ["C-1", "C-4", "C-2", "C-3"]);
    assert_eq!(ids("--sort amount"), ["C-5", "C-2", "C-4", "C-1", "C-3"]);
    assert_has(site.fails(1, "work list --basket clarks"), &["clerks, seniors"]);
    assert_has(site.fails(1, "work list --sort sum"), &["they have: amount"]);
}
