//! The examples in the README, the docs and the assets are tried.

use std::{fs, path::Path};

use super::*;

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.chain([root.join("README.md")]).filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Checks a configuration against `batchq schema`, as an editor would.
fn schema(site: &Site) -> impl Fn(&str) -> Result<(), String> + use<> {
    fn as_json(value: toml::Value) -> Value {
        match value {
            toml::Value::Datetime(time) => time.to_string().into(),
            toml::Value::Array(all) => all.into_iter().map(as_json).collect(),
            toml::Value::Table(all) => all.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
            plain => serde_json::to_value(plain).unwrap(),
        }
    }
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:batchq", site.json("schema")).unwrap();
    let root = compiler.compile("urn:batchq", &mut schemas).unwrap();
    move |text| {
        let settings = as_json(text.parse::<toml::Table>().unwrap().into());
        schemas.validate(&settings, root).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_schema_refuses_the_keys_and_types_that_batchq_does() {
    let site = Site::sqlite();
    let fits = schema(&site);
    site.ok("demo --dir demo");
    fits(&site.read("demo/batchq.toml")).unwrap();
    fits("[access]\napprove = { actions = ['finalise', 'finalize'] }").unwrap();
    for (wrong, named) in [
        ("retension = '1d'", "retension"),
        ("retention = 30", "retention"),
        ("[queues.a]\nhandler = { sql = 'x', skip = 'true' }", "skip"),
        ("[queues.a]\nhandler = { sql = 'x' }\nthreads = 'two'", "threads"),
        ("[visa.a]\nrole = 'issuer'\nuser = 'u'", "url"),
        ("[flows.a]\ntable = 't'\ndate_order = 'year-first'", "date_order"),
        ("[flows.a]\ntable = 't'\ntolerance = true", "tolerance"),
        ("[flows.a]\ntable = 't'\nsteps = [{ window = { by = 'a', last = '1m' } }]", "time"),
        ("[listeners.a]\nkind = 'manifest'\nfolder = 'in'\nlisten = '127.0.0.1:1'", "listen"),
        ("[listeners.a]\nkind = 'ftp'", "kind"),
        ("[cases.a]\nprefix = 'A'\nsteps = [{ resolv = 'Done' }]", "resolv"),
    ] {
        site.configure(wrong);
        assert!(site.run("nodes").stderr.contains("batchq.toml, line"), "{wrong}");
        crate::support::assert_has(fits(wrong).expect_err(wrong), &[named]);
    }
}

/// An example may lean on the access groups and queues that other examples define.
#[test]
fn every_configuration_example_is_accepted() {
    let (site, mut tried) = (Site::sqlite(), 0);
    let fits = schema(&site);
    let shared = "[access_groups.crm]\n[access_groups.crm-uk]\n[queues.notify]\nhandler = { sql = 'x' }\n[jobs.fix-currency]\nselect = 'x'\nhandler = { sql = 'x' }";
    for (path, page) in pages() {
        let mut so_far: toml::Table = shared.parse().unwrap();
        for block in blocks(&page, "toml") {
            for (key, value) in block.parse::<toml::Table>().unwrap() {
                match (so_far.get_mut(&key), value) {
                    (Some(toml::Value::Table(known)), toml::Value::Table(more)) => known.extend(more),
                    (_, value) => drop(so_far.insert(key, value)),
                }
            }
            // The files that it includes are the page's other examples.
            let mut whole = so_far.clone();
            whole.remove("include");
            site.write("batchq.toml", whole.to_string());
            let output = site.run(format!("nodes --database sqlite://example-{tried}.db"));
            assert_eq!(output.code, Some(0), "{}: {block}\n{}", path.display(), output.stderr);
            fits(&so_far.to_string()).unwrap();
            tried += 1;
        }
    }
    assert!(tried >= 8, "only {tried} examples were found");
}

/// With a configuration that does not exist, a command that parses gets exactly as far as reading it.
#[test]
fn every_command_example_parses() {
    let site = Site::sqlite();
    let unit = include_str!("../../../assets/batchq.service")
        .split("ExecStart=/usr/local/bin/")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let pages = pages();
    let lines = pages.iter().flat_map(|(_, page)| blocks(page, "sh")).flat_map(str::lines).chain([unit]);
    let commands: Vec<_> = lines.filter(|line| line.starts_with("batchq ")).collect();
    assert!(commands.len() >= 20, "only {} examples were found", commands.len());
    for line in commands {
        let command = line.split(" #").next().unwrap().split(['|', '>', '<', '&']).next().unwrap();
        let reads_no_configuration = ["demo", "simulate", "init", "schema", "completions"]
            .iter()
            .any(|word| command.contains(&format!("batchq {word}")));
        let script = format!(
            "{}{}",
            command.replacen("batchq", Site::BINARY, 1),
            if reads_no_configuration { " --help" } else { "" }
        );
        let output =
            Process::spawn(site.program("sh").args(["-c", &script]).env("BATCHQ_CONFIG", "absent.toml")).wait();
        let stopped_in_time =
            ["batchq: cannot read", "needs a terminal"].iter().any(|words| output.stderr.contains(words));
        assert!(output.code == Some(0) || stopped_in_time, "{line}\n{}", output.stderr);
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.starts_with("https://") || path.with_file_name("").join(link).exists(),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn the_starter_configuration_is_sound_as_written_and_with_every_example_in_use() {
    let site = Site::sqlite();
    fs::remove_file(site.path("batchq.toml")).unwrap();
    site.ok("init");
    site.ok("check");
    let in_use: Vec<_> = site
        .read("batchq.toml")
        .lines()
        .skip(2)
        .map(|line| line.strip_prefix("# ").unwrap_or(line).to_owned())
        .collect();
    site.write("batchq.toml", in_use.join("\n"));
    assert_eq!(field(&site.list("queue list"), "name"), ["visa-issuer", "jobs", "notify", "schedule/nightly-stats"]);
}
