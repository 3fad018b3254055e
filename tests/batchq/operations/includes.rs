//! A configuration of several files.

use crate::{
    console::pty::Console,
    support::{Site, assert_has, wait_until},
};

on_both_databases!(a_reload_covers_every_file_and_a_move_between_them_changes_nothing);

const PAY: &str = "[queues.pay]\nthreads = 2\nmax_attempts = 7\nnode_types = ['a', 'b']\n\
                   handler = { http = 'https://dev.example/pay', method = 'PUT', skip_if = 'result.known' }\n";

fn site_with(files: &[(&str, &str)]) -> Site {
    let site = Site::sqlite();
    files.iter().for_each(|(name, text)| drop(site.write(name, text)));
    site
}

/// Without the site's folder.
#[track_caller]
fn refusal(files: &[(&str, &str)]) -> String {
    let site = site_with(files);
    let error = site.fails(2, "check --offline");
    assert!(!error.contains("hunter2"), "{error}");
    error.replace(&site.path("").display().to_string(), "")
}

/// A section as it is when `own` stands over `common`.
#[track_caller]
fn overridden(common: &str, own: &str, section: &str) -> serde_json::Value {
    let site = site_with(&[("common/a.toml", common)]);
    site.configure(&format!("include = ['common/*.toml']\n{own}"));
    site.json(["show", section])["definition"].clone()
}

#[test]
fn a_file_overrides_single_keys_and_whole_lists() {
    let pay = overridden(
        PAY,
        "[queues.pay]\nthreads = 8\nnode_types = ['c']\nhandler.http = 'https://prod.example/pay'",
        "pay",
    );
    let handler = serde_json::json!({ "http": "https://prod.example/pay", "method": "PUT", "skip_if": "result.known" });
    assert_eq!(pay, serde_json::json!({ "threads": 8, "max_attempts": 7, "node_types": ["c"], "handler": handler }));
}

#[test]
fn another_kind_or_a_rival_key_takes_the_place_of_the_included_one() {
    let pay = overridden(PAY, "queues.pay.handler = { command = ['true'] }", "pay");
    assert_eq!((pay["handler"].to_string().as_str(), &pay["threads"]), (r#"{"command":["true"]}"#, &2.into()));
    let schedule = "[schedules.s]\nevery = '1m'\nhandler = { sql = 'x' }";
    let schedule = overridden(schedule, "schedules.s.cron = '0 2 * * *'", "schedules.s");
    assert!(schedule["every"].is_null() && schedule["cron"] == "0 2 * * *", "{schedule}");
    let group = "[access_groups.g]\nauth = { user = 'u', password_env = 'P' }";
    for (own, expected) in [
        ("auth.password_file = 'p'", r#"{"password_file":"p","user":"u"}"#),
        ("auth.token_env = 'T'", r#"{"token_env":"T"}"#),
    ] {
        assert_eq!(overridden(group, &format!("[access_groups.g]\n{own}"), "g")["auth"].to_string(), expected);
    }
}

#[test]
fn a_key_in_two_included_files_is_refused_with_both_places() {
    let main = ("batchq.toml", "include = ['a.toml', 'b.toml']\nqueues.pay.threads = 1");
    let error = refusal(&[main, ("a.toml", PAY), ("b.toml", "\n\n[queues.pay]\nthreads = 2")]);
    assert_has(error, &["b.toml, line 4: queues.pay.threads is also set in a.toml, line 2"]);
    let error = refusal(&[main, ("a.toml", PAY), ("b.toml", "queues.pay.handler.sql = 'x'")]);
    assert_has(error, &["b.toml, line 1: queues.pay.handler is also set in a.toml, line 5"]);
}

#[test]
fn a_file_that_is_reached_twice_is_read_once_in_any_order() {
    for list in ["'a.toml', 'b.toml'", "'b.toml', 'a.toml'", "'base.toml', 'b.toml', 'a.toml'"] {
        let b = "include = ['./base.toml']\nqueues.pay.threads = 5";
        let site = site_with(&[("base.toml", PAY), ("a.toml", "include = ['base.toml']"), ("b.toml", b)]);
        site.configure(&format!("include = [{list}]"));
        assert_eq!(site.json("show pay")["definition"]["threads"], 5);
        assert_eq!(site.ok("check").matches("base.toml").count(), 1);
        site.write("a.toml", "include = ['base.toml']\nqueues.pay.threads = 6");
        assert_has(site.fails(2, "check"), &["is also set in", "a.toml, line 2", "b.toml, line 2"]);
    }
}

#[test]
fn a_pattern_takes_its_files_by_name_and_no_stray_one() {
    let site =
        site_with(&[("teams/b/z.toml", ""), ("teams/a/y.toml", ""), ("teams/a/all.toml", "include = ['*.toml']")]);
    for stray in [
        "teams/a/.y.toml",
        "teams/a/#y.toml",
        "teams/a/y.toml~",
        "teams/a/y.toml.bak",
        "teams/.git/x.toml",
        "teams/note",
    ] {
        site.write(stray, "not toml");
    }
    site.configure("include = ['teams/*/*.toml']");
    let checks = site.json("check")["checks"].clone();
    let included = checks.as_array().unwrap().iter().filter(|check| check["what"] == "included");
    let expected = ["teams/a/all.toml", "teams/a/y.toml", "teams/b/z.toml"].map(|name| site.path(name));
    assert_eq!(
        Vec::from_iter(included.map(|check| std::path::PathBuf::from(check["result"].as_str().unwrap()))),
        expected
    );
}

#[test]
fn what_cannot_be_included_is_refused_at_its_line() {
    for (list, expected) in [
        ("['gone.toml']", "batchq.toml, line 2: include: cannot read gone.toml"),
        ("[\n'gone/*.toml']", "batchq.toml, line 3: include: no file matches gone/*.toml"),
        ("['batch*.toml']", "no file matches"),
        ("['d']", "cannot read d: it is not a file"),
        ("['d/*']", "a pattern ends in .toml"),
        ("['**/*.toml']", "no **"),
        ("'postgres://u:hunter2@h/d'", "batchq.toml, line 2: include: this takes a list"),
        (
            "['d/a.toml']",
            "d/a.toml, line 1: include: the files include each other: batchq.toml -> d/a.toml -> batchq.toml",
        ),
    ] {
        let main = format!("\ninclude = {list}");
        assert_has(refusal(&[("batchq.toml", &main), ("d/a.toml", "include = ['../batchq.toml']")]), &[expected]);
    }
}

#[test]
fn depth_count_and_size_are_bounded() {
    let site = Site::sqlite();
    (1..10).for_each(|depth| drop(site.write(&format!("{depth}.toml"), format!("include = ['{}.toml']", depth + 1))));
    site.write("10.toml", "");
    site.configure("include = ['1.toml']");
    site.ok("check --offline");
    site.write("10.toml", "include = ['11.toml']");
    assert_has(site.fails(2, "check --offline"), &["10.toml, line 1", "10 deep"]);
    (0..500).for_each(|number| drop(site.write(&format!("many/{number}.toml"), "")));
    site.configure("include = ['many/*.toml']");
    assert_has(site.fails(2, "check --offline"), &["may have 500 files"]);
    site.write("10.toml", " ".repeat((10 << 20) + 1));
    site.configure("include = ['10.toml']");
    assert_has(site.fails(2, "check --offline"), &["over 10 MiB"]);
}

#[test]
fn every_mistake_names_its_own_file_and_line() {
    for (text, expected) in [
        ("database = 'postgres://u:hunter2@h/d", "b.toml, line 2: "),
        ("[access_groups]\ncrm = 'postgres://u:hunter2@h/d'", "b.toml, line 3: invalid type"),
        ("[queues.x]\nthreds = 1", "b.toml, line 3: unknown field `threds`"),
        ("[queues.x]\nhandler = { sql = 'x' }\nthreads = 0", "b.toml, line 4: queues.x.threads"),
        ("[queues.pay]\n\naccess_group = 'none'", "b.toml, line 4: queues.pay.access_group"),
        ("[listeners.l]\nkind = 'file'\nfolder = 'in'\ndelimiter = 7", "b.toml, line 5: "),
        ("[flows.f]\nsteps = [\n{ decide = 'a.csv', encoding = 7 }]", "b.toml, line 4: "),
        ("[cases.c]\nprefix = 'C'\nsteps = [\n{ run = 'none' }]", "b.toml, line 5: cases.c.steps"),
        ("[queues.pay.handler]\nparams = []", "a.toml, line 5 and b.toml, line 2: params is for sql"),
    ] {
        let main = ("batchq.toml", "include = ['a.toml', 'b.toml']\ntimezone = 'UTC'");
        assert_has(refusal(&[main, ("a.toml", PAY), ("b.toml", &format!("# é\n{text}"))]), &[expected]);
    }
    let main = ("batchq.toml", "include = ['a.toml']\n\nqueues.pay.threads = 0");
    assert_has(refusal(&[main, ("a.toml", PAY)]), &["batchq.toml, line 3: queues.pay.threads"]);
}

#[test]
fn paths_start_from_the_main_file_and_an_ambiguous_one_is_refused() {
    let flow = |file: &str| format!("[flows.f]\nsteps = [{{ decide = '{file}' }}]");
    let rates = |rate: u8| format!("if grade,then rate\nA,{rate}\n");
    let site = site_with(&[("common/f.toml", &flow("rates.csv")), ("rates.csv", &rates(1))]);
    site.configure("include = ['common/*.toml']");
    site.write("prod.toml", "include = ['batchq.toml']");
    let rate = |file| site.json(["flow", "run", "f", "--one", r#"{"grade":"A"}"#, "--config", file])["rate"].clone();
    assert_eq!([rate("batchq.toml"), rate("prod.toml")], [1, 1]);

    site.write("common/rates.csv", rates(2));
    assert_has(site.fails(2, "check"), &["f.toml, line 2", "write common/rates.csv"]);
    site.write("common/f.toml", flow("common/rates.csv"));
    assert_eq!(rate("prod.toml"), 2);
    site.write("env/uat.toml", "include = ['../base.toml']");
    site.write("base.toml", "database = 'sqlite://batchq.db'");
    assert_has(site.fails(2, "check --config env/uat.toml"), &["base.toml, line 1", "env/batchq.db"]);
}

fn a_reload_covers_every_file_and_a_move_between_them_changes_nothing(site: Site) {
    let saying = |word: &str| format!("[queues.say]\nhandler = {{ command = ['sh', '-c', 'echo {word} >> said'] }}\n");
    let rest = "[cases.c]\nprefix = 'C'\nsteps = [{ wait = '1d' }, { resolve = 'done' }]\n\
                [jobs.j]\nselect = 'SELECT 1'\nhandler = { sql = 'SELECT 1' }\n";
    site.configure(&(saying("old") + rest));
    let _node = site.serve();
    site.ok("case open c {}");
    let fingerprint = site.json("nodes")["config"].clone();

    site.write("common/say.toml", saying("old"));
    site.write("common/rest.toml", rest);
    site.configure("include = ['common/*.toml']");
    assert_has(site.ok("reload"), &["nothing has changed"]);
    let _other = site.serve();
    assert!(site.list("nodes").iter().all(|node| node["config"] == fingerprint));
    assert!(site.list("case steps").iter().all(|step| step["outdated"] == 0));

    site.write("common/say.toml", saying("new"));
    site.write("common/more.toml", "[calendars.office]");
    site.needs_attention(&["config-edited", "added calendars.office", "changed queues.say"]);
    site.ok("reload");
    site.ok("queue add say {}");
    wait_until("the new handler", || site.read("said") == "new\n");
    site.write("node.toml", format!("database = '{}'", site.database.url));
    site.write("common/more.toml", "\n[calendars.office]\nhuors = 1");
    let refused = site.run("reload --config node.toml --yes");
    assert_has(refused.stdout + &refused.stderr, &["did not reload", "more.toml, line 3"]);
}

#[test]
fn a_reload_is_refused_if_an_included_file_comes_after_it_was_shown() {
    let site = site_with(&[("common/a.toml", "")]);
    site.configure("include = ['common/*.toml']");
    let mut console = Console::open(&site, "", 160, 36);
    console.shows("1 node").press("L").shows("Reload the configuration on 1 node");
    site.write("common/b.toml", "keep_days = 1");
    console.press("y\r").shows("nothing was changed");
    assert!(!site.ok("audit").contains("reload"));
}
