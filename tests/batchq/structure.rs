//! The house rules of `docs/architecture.md`: which way imports run, and who may name which table.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A folder imports only from the lines below its own.
const LAYERS: &[&[&str]] = &[
    &["app"],
    &["scenario"],
    &["cli", "console"],
    &["rows"],
    &["service", "widgets"],
    &["ingest"],
    &["visa", "jobs", "flows", "cases"],
    &["listeners"],
    &["handlers"],
    &["outside"],
    &["engine"],
    &["store"],
    &["config"],
    &["rules"],
    &["files"],
    &["sandbox"],
    &["model"],
    &["simulator", "allocator"],
];

/// Each table's name, without `bq_`.
const OWNERS: &[(&str, &str)] = &[
    ("store", "schema counters identity birthmark audit audit_records keys resealing"),
    (
        "engine",
        "records tickets attempts tallies floors limits throughput stops throttles nodes schedules runs cases bulk_operations",
    ),
    ("engine", "bulk_parts additions addition_parts reload_answers case_signals step_tallies figures level_figures"),
    ("engine", "early_records case_references erased outputs log times tunings retentions awaited_records"),
    ("handlers", "requests legacy_requests"),
    ("cases", "case_definitions case_attempts"),
    ("listeners", "arrivals listener_errors listeners listener_leases deliveries sources"),
    ("visa", "pages page_contents seen reads failing_reads disputes history dispute_words"),
    ("jobs", "job_keys job_sweeps"),
    ("ingest", "load_lines contents taken_files"),
    ("flows", "rejects spills spilled_rows journal windows run_cases latest_loads"),
    ("service", "alerts approvals"),
];

type Module = Vec<String>;

/// Each module's code, without its comments and its tests.
fn sources() -> BTreeMap<Module, String> {
    fn walk(folder: &Path, module: &Module, found: &mut BTreeMap<Module, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let inner = [module.clone(), Vec::from_iter((name != "mod").then(|| name.clone()))].concat();
            match name.as_str() {
                "tests" | "testing" | "main" => {}
                _ if path.is_dir() => walk(&path, &inner, found),
                _ => {
                    let text = fs::read_to_string(&path).unwrap();
                    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                    let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
                    found.insert(inner, code.join("\n"));
                }
            }
        }
    }
    let mut found = BTreeMap::new();
    walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut found);
    found
}

/// Reads `a::{b, c::d}` from the front of `text`, as the paths that it stands for.
fn paths<'a>(text: &mut &'a str) -> Vec<Vec<&'a str>> {
    *text = text.trim_start();
    if let Some(rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        *text = rest;
        while !text.trim_start().starts_with('}') {
            all.extend(paths(text));
            *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        *text = &text.trim_start()[1..];
        return all;
    }
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    *text = rest.strip_prefix("::").unwrap_or(rest);
    let tails = if rest.starts_with("::") { paths(text) } else { vec![Vec::new()] };
    tails.into_iter().map(|tail| [vec![name], tail].concat()).collect()
}

fn defines(code: &str, name: &str) -> bool {
    let tops = code.lines().filter(|line| line.starts_with("pub") || line.starts_with("macro_rules!"));
    tops.filter(|line| !line.contains(" use ")).any(|line| {
        let words: Vec<_> =
            line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let kinds = ["struct", "enum", "fn", "const", "trait", "type", "macro_rules"];
        words.windows(2).any(|pair| kinds.contains(&pair[0]) && pair[1] == name)
    })
}

/// The files that each file names. A name that a folder passes on counts for the file that defines it.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let resolve = |from: &Module, path: Vec<&str>| {
        let mut module = if path[0] == "crate" { Vec::new() } else { from.clone() };
        for name in path.into_iter().filter(|name| *name != "crate") {
            let inner = [module.clone(), vec![name.to_owned()]].concat();
            match name {
                "super" => drop(module.pop()),
                _ if sources.contains_key(&inner) => module = inner,
                _ => {
                    let mut files = sources.iter().filter(|(file, _)| file.starts_with(&module));
                    return files
                        .find(|(_, code)| defines(code, name))
                        .map_or(module.clone(), |(file, _)| file.clone());
                }
            }
        }
        module
    };
    let named = |(module, code): (&Module, &String)| {
        let starts = ["crate::", "super::"].into_iter().flat_map(|root| code.match_indices(root));
        let starts = starts.filter(|(at, _)| !code[..*at].ends_with("::"));
        let paths = starts.flat_map(|(at, _)| paths(&mut &code[at..]));
        (
            module.clone(),
            paths.map(|path| resolve(module, path)).filter(|other| other != module && !other.is_empty()).collect(),
        )
    };
    sources.iter().map(named).collect()
}

#[test]
fn imports_run_down_the_layers() {
    let layer =
        |module: &Module| LAYERS.iter().position(|layer| layer.contains(&module[0].as_str())).expect(&module[0]);
    let (mut seen, mut wrong) = (0, Vec::new());
    for (from, to) in imports().iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to))) {
        let is_apart = match from[0].as_str() {
            "simulator" => true,
            // A query runs only on a `Service`, so the console can do no more with one than send it.
            "console" => !["rows", "widgets", "model"].contains(&to[0].as_str()),
            "widgets" => to[0] != "model",
            _ => false,
        };
        if from[0] != to[0] && (layer(from) >= layer(to) || is_apart) {
            wrong.push(format!("{} imports {}", from.join("/"), to.join("/")));
        }
        seen += 1;
    }
    assert!(seen > 500 && wrong.is_empty(), "{wrong:#?}");
}

/// A folder's `mod.rs` lists its files, so what it takes from them is no arrow.
#[test]
fn no_files_import_each_other() {
    let mut graph = imports();
    graph.iter_mut().for_each(|(from, all)| all.retain(|to| !to.starts_with(from)));
    let mut cycles = BTreeSet::new();
    for start in graph.keys() {
        let (mut routes, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(route) = routes.pop_front() {
            let onward = &graph[route[route.len() - 1]];
            if onward.contains(start) {
                cycles.insert(BTreeSet::from_iter(route.iter().map(|module| module.join("/"))));
                break;
            }
            routes.extend(
                onward.iter().filter(|next| seen.insert(*next)).map(|next| [route.clone(), vec![next]].concat()),
            );
        }
    }
    assert!(cycles.is_empty(), "{}", cycles.iter().map(|cycle| format!("{cycle:?}\n")).collect::<String>());
}

/// So that `batchq test` contacts nothing, whatever is added.
#[test]
fn whatever_reaches_outside_asks_the_sandbox_first() {
    let ways = [
        "TcpStream::connect",
        "TcpListener::bind",
        "TcpSocket::new",
        "Client::builder",
        "client::connect(",
        "builder_dangerous",
        "process::Command",
        "Postgres::connect(",
    ];
    // No scenario runs the first three. The others are below `store/mod.rs` and `handlers/command.rs`, which ask.
    let excused = ["app/", "console/", "simulator", "store/postgres/", "handlers/family", "handlers/watchdog"];
    let sources = sources();
    let reaching = sources.iter().filter(|(_, code)| ways.iter().any(|way| code.contains(way)));
    let reaching =
        Vec::from_iter(reaching.filter(|(module, _)| !excused.iter().any(|start| module.join("/").starts_with(start))));
    let unguarded = Vec::from_iter(
        reaching.iter().filter(|(_, code)| !code.contains("sandbox::forbid(")).map(|(module, _)| module),
    );
    assert!(reaching.len() >= 8 && unguarded.is_empty(), "{unguarded:?}");
}

/// The migrations' own file may name any table.
#[test]
fn each_table_is_named_by_its_owner_alone() {
    let (mut seen, mut wrong) = (BTreeSet::new(), BTreeSet::new());
    for (module, code) in sources().iter().filter(|(module, _)| module.join("/") != "store/schema") {
        for (at, _) in code.match_indices("bq_") {
            let table = paths(&mut &code[at + 3..])[0][0];
            let owner = OWNERS.iter().find(|(_, tables)| tables.split(' ').any(|owned| owned == table));
            if owner.map_or("store", |(owner, _)| owner) != module[0] {
                wrong.insert(format!("{} names bq_{table}", module.join("/")));
            }
            seen.insert(table.to_owned());
        }
    }
    assert!(seen.len() > 25 && wrong.is_empty(), "{wrong:#?}");
}

/// In lower case, and with `PageId` as two.
fn words(line: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in line.chars().zip(format!(" {line}").chars()) {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced.split(|letter: char| !letter.is_alphabetic()).map(str::to_lowercase).collect()
}

/// What differs between workloads, the engine asks of `model::RecordKind`, `model::CaseKind` or a trait.
#[test]
fn the_engine_knows_no_workload() {
    const WORDS: &str = "visa dispute disputes sid page pages tracker job jobs ingest ingestion bj";
    // A list's page, a column that keeps its released name, a constant that names no kind, and a type of Tokio's.
    const ALLOWED: [&str; 4] = ["fn page(", "page_id", "CaseKind::WITH_LANE", "TaskTracker"];
    let engine = Vec::from_iter(sources().into_iter().filter(|(module, _)| module[0] == "engine"));
    let mut wrong = Vec::new();
    for (module, code) in &engine {
        for line in code.lines() {
            let line = ALLOWED.iter().fold(line.to_owned(), |line, allowed| line.replace(allowed, ""));
            if line.contains("CaseKind::") || words(&line).iter().any(|word| WORDS.split(' ').any(|own| own == word)) {
                wrong.push(format!("{}: {}", module.join("/"), line.trim()));
            }
        }
    }
    assert!(engine.len() > 40 && wrong.is_empty(), "{wrong:#?}");
}

/// Code that works on a user's database asks its driver. So it cannot take a third database for one of these two.
#[test]
fn only_drivers_and_our_own_tables_know_which_database_it_is() {
    const DRIVERS: &[&str] = &["store/sqlite", "store/postgres", "config/database", "config/postgres"];
    const ON_OUR_DATABASE: &str = "allocator app engine rows service visa config/load config/repository store/copy store/db \
        store/facts store/ids store/lock_sign store/read_only store/relay store/reseal store/schema store/scrub store/tables \
        store/vacuum scenario/workspace";
    /// They list the drivers, and find the files beside our database.
    const LISTS: &[&str] = &["store", "config"];
    const SIGNS: &[&str] =
        &["Dialect", "dialect", "Sqlite", "sqlite", "Postgres", "postgres(", "postgres::", " pg_", "pragma"];

    let (mut seen, mut wrong) = (0, Vec::new());
    for (module, code) in sources() {
        let file = module.join("/");
        let is_in = |place: &str| file == place || file.starts_with(&format!("{place}/"));
        let may_know = DRIVERS.iter().copied().chain(ON_OUR_DATABASE.split(' ')).any(is_in) || LISTS.contains(&&*file);
        let signs = Vec::from_iter(SIGNS.iter().filter(|sign| code.contains(**sign)));
        if !signs.is_empty() && !may_know {
            wrong.push(format!("{file} has {signs:?}"));
        }
        seen += signs.len();
    }
    assert!(seen > 25 && wrong.is_empty(), "{wrong:#?}");
}

/// Aliases are left out, since a module's own `Result` is usual.
#[test]
fn no_two_types_have_the_same_name() {
    let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (module, code) in sources() {
        for line in code.lines() {
            let is_modifier = |word: &&str| word.starts_with("pub") || word.starts_with("crate::");
            let mut words = line.split_whitespace().skip_while(is_modifier);
            if let (Some("struct" | "enum" | "trait"), Some(mut name)) = (words.next(), words.next())
                && name.starts_with(char::is_uppercase)
            {
                places.entry(paths(&mut name)[0][0].to_owned()).or_default().push(module.join("/"));
            }
        }
    }
    let twice = Vec::from_iter(places.iter().filter(|(_, modules)| modules.len() > 1));
    assert!(places.len() > 500 && twice.is_empty(), "{twice:#?}");
}
