//! Giving open cases the current steps.

use super::*;

on_both_databases!(
    two_thousand_are_migrated_while_nodes_work,
    the_dry_run_gives_the_steps_the_deadlines_and_those_that_cannot_go,
    steps_that_are_moved_or_renamed_are_neither_repeated_nor_lost,
    an_early_event_is_taken_once_the_steps_await_it,
);

const END: &str = "{ name = 'end', resolve = 'done' }";

fn two_thousand_are_migrated_while_nodes_work(site: Site) {
    const COUNT: usize = 2000;
    site.database.sql("CREATE TABLE done (step TEXT, id BIGINT)");
    let configure = |steps: &str| {
        let queue = |name| {
            format!(
                "[queues.{name}]\nhandler = {{ sql = \"INSERT INTO done VALUES ('{name}', $1)\", params = ['id'] }}\nrate = 400\n"
            )
        };
        let queues = ["credit", "post", "tell"].map(queue).concat();
        site.configure(&format!(
            "{queues}[queues.open]\nhandler = {{ case = 'c' }}\n{}{}",
            acts("go", ""),
            with_steps(steps)
        ));
    };
    configure(
        "{ run = 'credit' }, { run = 'post' }, { name = 'ask', assign = 'x', actions = { go = 'end' } }, { name = 'end', wait = '9d' }",
    );
    let lines: String = (1..=COUNT).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    site.add_lines("open --key-field id", &lines).wait();
    site.ok("queue stop post");
    let nodes = [site.serve(), site.serve()];
    wait_until("the cases", || site.database.number("SELECT count(*) FROM batchq_cases") == COUNT as i64);
    configure(
        "{ name = 'first', run = 'credit' }, { run = 'post' }, { name = 'outcome', await = { go = 'tell' } }, { run = 'tell' }",
    );
    assert_has(site.ok("reload"), &["2,000 open cases of c still have the old steps"]);
    site.ok("queue reactivate post");
    wait_until("some to move", || site.database.number("SELECT count(*) FROM done WHERE step = 'post'") > 0);
    let answer = site.json("case migrate --type c --step credit=first --step ask=outcome --yes");
    assert_eq!((&answer["changed"], &answer["skipped"]), (&json!(COUNT), &json!(0)), "{answer}");
    site.add_lines("go --key-field id", &lines).wait();
    drop(nodes.map(|node| node.stop()));
    site.drain();
    let effects = "SELECT step, count(*), count(DISTINCT id) FROM done GROUP BY step ORDER BY step";
    assert_eq!(site.database.sql(effects), ["credit", "post", "tell"].map(|step| [step, "2000", "2000"]));
    assert!(site.list("case list --open").is_empty());
    assert_has(&site.json("audit --search migrate")["result"], &["Migrated 2,000 cases of c"]);
    site.ok("verify");
}

fn the_dry_run_gives_the_steps_the_deadlines_and_those_that_cannot_go(site: Site) {
    let configure = |until: &str, review: &str| {
        site.configure(&with_steps(&format!(
            "{{ name = 'wait', when = 'id < 4', await = {{ go = 'end' }}, until = \"{until}\", on_timeout = 'end' }},
             {{ name = '{review}', assign = 'x', actions = {{ go = 'end' }} }}, {END}"
        )));
    };
    configure("'2099-01-01'", "review");
    for (id, received) in [(1, json!("2090-01-01")), (2, json!("2020-01-01")), (3, Value::Null), (4, Value::Null)] {
        site.open("c", json!({"id": id, "received": received}));
    }
    configure("d(received).add(10, 'day')", "check");
    assert_has(site.ok("check"), &["4 open cases of c still have the old steps"]);
    let trial = site.json("case migrate --type c --dry-run");
    let step = &trial["steps"][0];
    assert_eq!([&trial["count"], &step["cases"], &step["deadlines_moved"], &step["deadlines_passed"]], [2, 2, 2, 1]);
    assert_eq!(
        step["deadlines"][0],
        json!({"case": "C-1", "from": "2099-01-01T00:00:00.000Z", "to": "2090-01-11T00:00:00.000Z"})
    );
    assert_eq!([&trial["refused"][0]["cases"][0], &trial["refused"][1]["cases"][0]], ["C-3", "C-4"]);
    assert_has(&trial["refused"][1]["text"], &["--step review=STEP"]);
    assert_has(site.fails(1, "case migrate --type c --step reveiw=check"), &["old steps have no reveiw"]);
    assert_has(site.fails(1, "case migrate --type c --step review=chek"), &["current steps have no chek"]);
    assert_has(site.fails(1, "case migrate --type c"), &["--yes"]);
    assert_eq!(site.list("case steps")[0]["outdated"], 3);

    let answer = site.json("case migrate --type c --step review=check --yes");
    assert_eq!([&answer["changed"], &answer["skipped"]], [3, 1]);
    let standings = ["Pending-Wait wait", "Resolved-Completed done", "Pending-Wait wait", "Pending-Assignment check"];
    assert_eq!(["C-1", "C-2", "C-3", "C-4"].map(|case| site.standing(case)), standings);
    assert_eq!(site.events("C-4"), ["review: migrated to the current steps, at check"]);
    assert_eq!(site.list("case steps")[0]["outdated"], 1);
    site.ok("verify");
}

fn steps_that_are_moved_or_renamed_are_neither_repeated_nor_lost(site: Site) {
    let configure = |steps: &str| site.configure(&[effect("credit"), effect("tell"), with_steps(steps)].concat());
    let wait = "{ name = 'pause', wait = '9d' }";
    configure(&format!("{{ run = 'credit' }}, {wait}, {{ run = 'tell' }}"));
    site.drains_to(&site.open("c", json!({"id": 1})), "Pending-Wait pause");

    configure(&format!("{{ run = 'credit' }}, {{ run = 'tell' }}, {wait}"));
    assert_has(site.fails(1, "case migrate C-1"), &["yet to do tell"]);
    configure(&format!("{{ name = 'pay', run = 'credit' }}, {wait}, {{ run = 'tell', when = 'pay == null' }}"));
    assert_has(site.fails(1, "case migrate C-1"), &["tell reads pay", "--step OLD=pay"]);
    site.ok("case migrate C-1 --step credit=pay --dry-run");
    configure(&format!("{wait}, {{ name = 'pay', run = 'credit' }}, {{ run = 'tell' }}"));
    assert_has(site.fails(1, "case migrate C-1"), &["has done credit", "--step credit=pay"]);
    assert_has(site.ok("case migrate C-1 --step credit= --dry-run"), &["At pause"]);
    site.ok("case migrate C-1 --step credit=pay");
    // What it is to pass outlasts a further migration.
    configure(&format!("{wait}, {{ name = 'pay', run = 'credit' }}, {{ run = 'tell' }}, {END}"));
    site.ok("case migrate C-1");
    site.ok("case run-now C-1");
    site.drains_to("C-1", "Resolved-Completed done");
    assert_eq!(site.effects(), ["credit", "tell"]);
    assert_eq!(Vec::from_iter(site.shown("C-1")["data"].as_object().unwrap().keys()), ["id", "pay", "tell"]);
}

fn an_early_event_is_taken_once_the_steps_await_it(site: Site) {
    let configure = |events: &str| {
        let steps = format!("{{ name = 'wait', await = {{ {events} }} }}, {END}");
        let queues = if events.contains("drop") { acts("drop", "") } else { String::new() };
        site.configure(&[queues, with_steps(&steps)].concat());
    };
    configure("go = 'end'");
    let case = site.open("c", json!({"id": 1}));
    configure("go = 'end', drop = 'end'");
    site.ok("queue add drop --key 1 {}");
    site.drains_to(&case, "Pending-Wait wait");
    site.needs_attention(&["can no longer offer the action drop"]);
    site.ok("case migrate C-1");
    site.drains_to(&case, "Resolved-Completed done");
}

/// Each type is migrated through its versions while its case waits at `w`. A letter stands for a step that runs that queue.
#[test]
fn whatever_becomes_of_the_steps_each_effect_happens_once_or_the_case_is_refused() {
    let fee = "{ name = 'fee', set = { v = 'v + 100' } }";
    let answer = |next: &str| format!("{{ name = 'r', await = {{ ok = '{next}' }}, until = '\"2020-01-01\"' }}");
    let run = |name: &str, queue: &str| format!("{{ name = '{name}', run = '{queue}' }}");
    let back = "{ name = 'back', when = 'v == 1', set = { v = '2' }, next = 'a' }";
    let trials: [(&[&str], &str, Result<&str, &str>); 9] = [
        (&[&format!("{fee};w;b"), &format!("w;{fee};b")], "", Ok("b:101")),
        (&["a;w;b", "w;b", "w;a;b"], "", Ok("a:1 b:1")),
        (&["a;w;b", "w;b", &format!("w;{};b", run("x", "a"))], "", Err("would do the same at x")),
        (&["a;w;b", &format!("{};w;{}", run("a", "b"), run("b", "a"))], "", Err("would do the same at b")),
        (&["a;w;b", &format!("w;{};{};b", run("x", "a"), run("a", "c"))], " --step a=x", Ok("a:1 c:1 b:1")),
        (&["a;w;b", &format!("w;{};b", run("a", "c"))], "", Err("does otherwise")),
        (&["a;w;b", "w;b"], " --step a=b", Ok("a:1 b:1")),
        (&[&format!("{};a;w;b", answer("a")), &format!("a;w;{};b", answer("b"))], "", Err("has had its answer at r")),
        // A new loop is meant to do its steps again.
        (&["a;w", &format!("a;w;{back}")], "", Ok("a:1 a:2")),
    ];
    for (versions, map, wanted) in trials {
        let site = Site::sqlite();
        site.database.sql("CREATE TABLE done (turn INTEGER PRIMARY KEY, what TEXT)");
        let queue = |name| {
            format!(
                "[queues.{name}]\nhandler = {{ sql = \"INSERT INTO done (what) VALUES ('{name}:' || $1)\", params = ['v'] }}\n"
            )
        };
        let step = |step: &str| match step {
            "w" => "{ name = 'w', wait = '9d' }".into(),
            "a" | "b" => run(step, step),
            written => written.into(),
        };
        let mut refusal = String::new();
        for (number, version) in versions.iter().enumerate() {
            let steps = Vec::from_iter(version.split(';').map(step)).join(", ");
            site.configure(&(["a", "b", "c"].map(queue).concat() + &with_steps(&steps)));
            match number {
                0 => site.drains_to(&site.open("c", json!({"id": 1, "v": 1})), "Pending-Wait w"),
                _ => refusal = site.run(format!("case migrate C-1{map}")).stderr,
            }
        }
        match wanted {
            Err(words) => assert_has(refusal, &["cannot be changed", words]),
            Ok(effects) => {
                assert_eq!(site.shown("C-1")["steps_are_current"], true, "{refusal}");
                site.ok("case run-now C-1");
                site.drain();
                assert_eq!(
                    site.database.column("SELECT what FROM done ORDER BY turn").join(" "),
                    effects,
                    "{versions:?}"
                );
            }
        }
    }
}
