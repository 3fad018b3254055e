//! The manual's walk-through, block by block.

use super::*;

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn the_walk_through_prints_what_it_says(site: Site) {
    let page = include_str!("../../../docs/walkthrough.md");
    let (mut settings, mut printed, mut compared) = (String::new(), String::new(), 0);
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        match language {
            "toml" => {
                settings
                    .extend(block.lines().filter(|line| !line.starts_with("database =")).flat_map(|line| [line, "\n"]));
                site.configure(&settings);
            }
            "sh" => {
                let script = format!("batchq() {{ '{}' \"$@\"; }}\n{block}", Site::BINARY);
                let output = Process::spawn(site.program("sh").args(["-ec", &script])).wait();
                assert_eq!(output.code, Some(0), "{block}\n{}{}", output.stdout, output.stderr);
                printed = squeezed(&output.stdout);
            }
            _ => {
                for part in block.lines().flat_map(|line| line.split('…')) {
                    assert!(printed.contains(&squeezed(part)), "no '{part}' in {printed}");
                }
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 4);
}

on_both_databases!(the_walk_through_prints_what_it_says);
