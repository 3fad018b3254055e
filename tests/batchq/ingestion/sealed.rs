//! A signed, encrypted, gzipped file with a trailer, from a real server, with the server and the node killed on the way.

use std::time::Duration;

use super::*;
use crate::support::{Sshd, example, short_or_long, wait_until};

on_both_databases!(it_is_loaded_once_and_whole);

const ROWS: usize = 20_000;

fn it_is_loaded_once_and_whole(mut site: Site) {
    let (gpg, sshd) = (super::pgp::with_keys(&site), Sshd::start());
    let manual = example("ingestion.md", "flow = \"Claims\"");
    let own = "settle = '10ms'\npoll = '100ms'\nfolder = ";
    let listener = manual[manual.find("[listeners.").unwrap()..].replacen("folder = ", own, 1);
    site.configure(&format!("node_timeout = '1s'\n{listener}\n{}", sshd.repository(&site, sshd.port)));
    std::fs::create_dir(site.path("tmp")).unwrap();
    site.environment.extend([
        ("PGP_PASSWORD".into(), crate::support::Gpg::PASSPHRASE.into()),
        ("TMPDIR".into(), site.path("tmp").into()),
    ]);
    site.database.sql("CREATE TABLE claims (id BIGINT, amount NUMERIC)");
    site.ok("check");

    let (files, mut random, mut midway) = (short_or_long(3, 20), fastrand::Rng::with_seed(1), 0);
    let loaded = || site.database.number("SELECT count(*) FROM claims") as usize;
    for file in 0..files {
        let rows: String = (file * ROWS..(file + 1) * ROWS).map(|id| format!("{id},1.50\n")).collect();
        let text = format!("id,amount\n{rows}TRL,{ROWS},{}.00\n", ROWS * 3 / 2);
        sshd.put(&format!("daily/{file}.csv.gz.pgp"), gpg.run("-se -u partner -r bank", gzip(&text)));
        for kills_the_server in [true, false] {
            let node = site.serve();
            wait_until("its case", || {
                site.database.number("SELECT count(*) FROM bq_cases WHERE kind = 'ingest'") as usize > file
            });
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
            if kills_the_server {
                sshd.restart();
            }
            node.kill();
            assert_eq!(loaded() % ROWS, 0);
            midway += usize::from(loaded() == file * ROWS);
        }
        let _node = site.serve();
        wait_until("the case to end", || cases(&site)[0]["status"] != "Open-Active");
        completed(&site, &format!("{file}.csv.gz.pgp"));
    }
    assert!(midway > 0, "no kill met any work");
    assert_eq!(rows(&site, "SELECT count(*), count(DISTINCT id) FROM claims"), [format!("{0}|{0}", files * ROWS)]);
    assert_eq!((cases(&site).len(), files_in(&site, "tmp").len()), (files, 0));
    site.ok("verify");
}
