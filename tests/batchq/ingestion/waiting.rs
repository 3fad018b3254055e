//! A case waits for what it must, and for nothing else.

use std::{fs::File, time::SystemTime};

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(a_file_with_an_old_time_must_still_settle, a_removed_listeners_case_blocks_no_other);

fn a_file_with_an_old_time_must_still_settle(site: Site) {
    let configure = |settle: &str| {
        site.configure(&format!(
            "[queues.q]\nhandler = {{ sql = 'SELECT 1' }}
             [listeners.inbox]\nkind = 'file'\nfolder = 'inbox'\nqueue = 'q'\npoll = '50ms'\nsettle = '{settle}'"
        ))
    };
    let upload = |text| {
        let file = File::options().write(true).open(site.write("inbox/a.csv", text)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    configure("1m");
    upload("id,amount\n1,25");
    site.drain();
    assert_has(&case(&site, "a.csv")["awaited"], &["still being written"]);

    configure("1s");
    upload("id,amount\n1,2500.00");
    let _node = site.serve();
    wait_until("the row", || !site.list("record list").is_empty());
    let id = site.json("record list")["id"].as_str().unwrap().to_owned();
    assert_eq!(site.json(["record", "show", &id])["payload"]["amount"], "2500.00");
}

fn a_removed_listeners_case_blocks_no_other(site: Site) {
    const OLD: &str = "[listeners.old]\nkind = 'manifest'\nfolder = 'old'\ntokens = true";
    let bank = Bank::new(site, "", OLD);
    bank.site.write("old/o.csv", "customer_id,name\n1,Older");
    bank.site.write("old/o.xml", manifest("Customers", &[("o.csv", 1)]));
    bank.site.write("drop/.keep", "");
    bank.site.drain();

    bank.configure("", "");
    let node = bank.site.serve();
    bank.site.needs_attention(&["IN-1", "listener old is no longer configured"]);
    bank.drop("a", TWO, 2);
    wait_until("the later load", || bank.customers() == ["1=Ada", "2=Bob"]);
    failed(&bank.site, "o.xml", "no longer configured");
    node.stop();

    bank.configure("", OLD);
    bank.site.write("old/o.tok", "");
    bank.site.drain();
    assert_eq!(cases(&bank.site).len(), 2);
    assert_has(bank.site.run("case retry IN-1 --anyway --yes").stderr, &["IN-2 has loaded"]);
    bank.site.drain();
    assert_eq!(bank.customers(), ["1=Older", "2=Bob"]);
}
