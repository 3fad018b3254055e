//! What holds for every command.

use super::*;

fn lists_stream_whole_in_either_order_and_filter_alike(site: Site) {
    fail(&site, 2100);
    site.ok("queue add work --key 100% {}");
    let ids = field(&site.list("record list"), "id");
    assert_eq!(ids, (1..=2101).map(|id| id.to_string()).collect::<Vec<_>>());
    assert_eq!(field(&site.list("record list --failed --reverse --limit 2"), "id"), ["2100", "2099"]);
    for (filter, count) in [
        ("--queue work", 2101),
        ("--status new", 1),
        ("--status error-retry-limit-exceeded", 2100),
        ("--cause sql-error", 2100),
        ("--cause sql-error --failed --queue other", 0),
        ("--key 100%", 1),
        ("--search 0%", 1),
        ("--search DONE", 2100),
    ] {
        assert_eq!(site.list(format!("record list {filter}")).len(), count, "{filter}");
    }
}

fn one_bad_line_queues_nothing(site: Site) {
    site.configure(BROKEN_QUEUE);
    let (code, error) = add_lines(&site, "work", "{}\r\n\n{\"card\": 4111111111111111\n");
    assert!(code == Some(1) && error.contains("line 3") && !error.contains("4111111111111111"), "{error}");
    assert!(add_lines(&site, "work", &"1".repeat(2 << 20)).1.contains("limit of 1 MiB"));
    assert!(site.list("record list").is_empty());
    add_lines(
        &site,
        "work --key-field account",
        "\u{feff}{\"account\": 12345678901234567890123}\n{\"account\": \"a\"}",
    );
    assert_eq!(field(&site.list("record list"), "key"), ["12345678901234567890123", "a"]);
}

fn text_stays_text_in_a_terminal_and_a_spreadsheet(site: Site) {
    site.configure(BROKEN_QUEUE);
    let key = "=cmd|'\u{1b}[2J\u{9b}\u{202e}";
    site.ok(["queue", "add", "work", "--key", key, r#"{"card": "4111 1111 1111 1111", "\u001b[2J": 1}"#]);
    for command in
        ["record list", "record show 1", "record list --json", "record show 1 --json", "record list --csv", "find 1"]
    {
        let shown = site.ok(command);
        assert!(
            !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !shown.contains("4111 1111"),
            "{command}: {shown}"
        );
    }
    assert_eq!(site.json("record list")["key"], key);
    assert!(site.ok("record list --csv").contains(",'=cmd"));
}

fn only_operators_act_and_every_act_is_audited(site: Site) {
    let me = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap();
    let group = nix::unistd::Group::from_gid(nix::unistd::getegid()).unwrap().unwrap();
    site.configure(&format!("{BROKEN_QUEUE}[access]\noperators = ['someone-else']"));
    let refused =
        Process::spawn(site.command("queue stop work").env("USER", "someone-else").env("LOGNAME", "someone-else"))
            .wait();
    assert!(refused.code == Some(1) && refused.stderr.contains("read-only"), "{refused:?}");
    site.fails(1, "queue add work {}");

    site.configure(&format!("{BROKEN_QUEUE}[access]\noperators = ['{}']", group.name));
    assert!(site.fails(1, "queue stop work --read-only").contains("read-only"));
    site.ok("--reason INC-1 queue stop work");
    let entry = site.json("audit");
    assert_eq!(
        [&entry["user"], &entry["action"], &entry["target"], &entry["reason"]],
        [me.name.as_str(), "queue stop", "work", "INC-1"]
    );
}

on_both_databases!(
    lists_stream_whole_in_either_order_and_filter_alike,
    one_bad_line_queues_nothing,
    text_stays_text_in_a_terminal_and_a_spreadsheet,
    only_operators_act_and_every_act_is_audited,
);

#[test]
fn exit_codes_tell_usage_from_refusal() {
    let site = Site::sqlite();
    site.fails(2, "record retry");
    site.fails(2, "record retry 1 --failed");
    site.fails(2, "");
    assert!(site.fails(1, "record show 7").contains("no record 7"));
    assert!(site.fails(1, "queue stop nothing").contains("queue list"));
    assert!(site.fails(1, "init").contains("exists already"));
    assert!(!site.fails(1, "queue list --database postgres://u:hunter2@127.0.0.1:1/none").contains("hunter2"));
    site.configure("\ncolour = 1");
    assert!(site.fails(2, "queue list").contains("line 3"));
    site.fails(3, "status");
    site.fails(3, "status --nonsense");
}

#[test]
fn status_keeps_its_exit_code_when_nobody_reads_it() {
    let site = Site::sqlite();
    fail(&site, 1);
    let (_, unread) = std::io::pipe().unwrap();
    assert_eq!(site.command("status").stdout(unread).status().unwrap().code(), Some(2));
}

#[test]
fn with_no_configuration_the_database_is_in_the_data_folder() {
    let site = Site::sqlite();
    std::fs::remove_file(site.path("batchq.toml")).unwrap();
    assert!(site.fails(3, "status").contains("no node has ever run on it"));
    site.ok("serve --until-idle");
    let status = site.run("status");
    assert!(status.stdout.starts_with("OK") && status.stderr.contains("No batchq.toml"), "{status:?}");
    assert!(site.path("home/.local/share/batchq/batchq.db").exists());
}

#[test]
fn a_misspelt_case_status_is_answered_with_the_right_ones() {
    let site = Site::sqlite();
    assert!(site.fails(2, "case list --status open").contains("Open-Active, Pending-Wait"));
    site.ok("case list --status open-active");
}

#[test]
fn the_demo_keeps_to_its_own_folder() {
    let site = Site::sqlite();
    site.write("batchq.toml", "not even TOML");
    assert!(site.fails(1, "demo --dir .").contains("not empty"));
    site.ok("demo --dir demo");
    assert!(!site.path("batchq.db").exists() && !site.path("home/.local").exists());

    let in_demo = |command: &str| format!("--config demo/batchq.toml {command}");
    site.ok(in_demo("verify"));
    let trial = site.json(in_demo("record retry --failed --queue visa-issuer --dry-run"));
    let succeeds = field(trial["records"].as_array().unwrap(), "succeeds");
    assert!(succeeds.contains(&"true".into()) && succeeds.contains(&"false".into()), "{trial}");
}

#[test]
fn a_read_only_postgres_role_can_look() {
    let site = Site::postgres();
    fail(&site, 1);
    let mut url = url::Url::parse(&site.database.url).unwrap();
    let role = format!("reader_{}", &url.path()[1..]);
    site.database.sql(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'reader'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}"
    ));
    url.set_username(&role).and_then(|()| url.set_password(Some("reader"))).unwrap();
    assert_eq!(site.json(format!("failures --database {url}"))["count"], 1);
    assert!(site.fails(1, format!("record retry 1 --database {url}")).contains("read-only"));
    site.database.sql(&format!("DROP OWNED BY {role}; DROP ROLE {role}"));
}
