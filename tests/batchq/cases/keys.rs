//! A key has one case, and a subcase one parent.

use super::*;

on_both_databases!(a_key_that_has_had_a_case_is_not_opened_again, two_parents_share_a_subcase_only_if_they_say_so);

fn a_key_that_has_had_a_case_is_not_opened_again(site: Site) {
    let configure = |more: &str| {
        let ways =
            "[queues.open]\nhandler = { case = 'c' }\n[flows.F]\nselect = 'SELECT 1 AS id'\nto = [{ case = 'c' }]\n";
        site.configure(&format!("{ways}{}{}{more}", effect("credit"), with_steps("{ run = 'credit' }")));
    };
    configure("");
    for command in [
        ["queue", "add", "open", r#"{"id":1}"#],
        ["queue", "add", "open", r#"{"id":" 1","sum":5}"#],
        ["flow", "run", "F", "--yes"],
    ] {
        site.ok(command);
        site.drain();
    }
    assert_has(&site.json("record list --status skipped")["note"], &["not opened again", "C-1", "another id, sum"]);
    assert_eq!(site.events("C-1").iter().filter(|event| event.contains("not opened twice")).count(), 2);
    assert_has(site.ok(r#"case open c {"id":1}"#), &["C-1 has had that key"]);
    assert_eq!(site.effects().len(), 1);

    assert_has(site.ok(r#"case open c {"id":1} --anyway"#), &["Opened C-2"]);
    site.drain();
    configure("duplicates = 'accept'");
    site.ok(r#"queue add open {"id":1}"#);
    site.drains_to("C-3", "Resolved-Completed completed");
    assert_eq!((site.effects().len(), &site.shown("C-1")["steps_are_current"]), (3, &json!(true)));
}

fn two_parents_share_a_subcase_only_if_they_say_so(site: Site) {
    let configure = |more: &str| {
        let part = with_steps("{ assign = 'x', actions = { go = 'end' } }, { name = 'end', resolve = 'done' }");
        site.configure(&format!("{part}[cases.top]\nprefix = 'T'\nsteps = [{{ open = 'c'{more} }}]"));
    };
    configure("");
    let [first, second] = [(); 2].map(|()| site.open("top", json!({"id": 1})));
    site.drains_to(&second, "Open-Active c");
    site.needs_attention(&["T-2", "C-1, which it did not open"]);
    site.ok("case act C-1 go");
    site.drains_to(&first, "Resolved-Completed completed");
    site.ok("case retry T-2");
    site.drains_to(&second, "Open-Active c");

    configure(", shared = true");
    site.ok("case migrate T-2");
    site.drains_to(&second, "Resolved-Completed completed");
    assert_eq!(site.list("case list --type c").len(), 1);
}
