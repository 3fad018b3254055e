//! Folders on OpenSSH and on MinIO. `contracts::listeners` holds what SFTP shares with every listener.

use super::*;
use crate::{
    faults::proxy::{Mood, Proxy},
    support::{Minio, Sshd, assert_has, wait_until},
};

/// The listener's folder is `daily`, and the flow `Out` writes to `out`.
fn configure(site: &Site, repository: &str, listener: &str) {
    let out = "[flows.Out]\nselect = 'SELECT customer_id FROM t ORDER BY 1 LIMIT 2'\nto = [{ file = 'out/ids.csv', repository = 'partner' }]";
    let flow = format!("table = 't'\noperation = 'insert'\n{out}\n{repository}");
    loading(site, "customer_id BIGINT, name TEXT", &format!("repository = 'partner'\n{listener}"), &flow);
    site.write("batchq.toml", site.read("batchq.toml").replace("folder = 'in'", "folder = 'daily'"));
}

fn loaded(site: &Site) -> i64 {
    site.database.number("SELECT count(*) FROM t")
}

fn a_broken_transfer_starts_again(site: &Site, proxy: &Proxy, put: impl FnOnce(String)) {
    let (before, _node) = (loaded(site), site.serve());
    proxy.be(Mood::CutsAfter(100_000));
    put(many_customers(20_000));
    wait_until("the transfer to break", || {
        cases(site).first().is_some_and(|case| case["error"].to_string().contains("cannot fetch big.csv"))
    });
    site.needs_attention(&["cannot fetch big.csv", "trying again"]);
    assert_eq!(loaded(site), before);
    proxy.be(Mood::Helpful);
    wait_until("the case to end", || cases(site)[0]["status"] == "Resolved-Completed");
    assert_eq!(loaded(site), before + 20_000);
}

/// `out/ids.csv` has been written, and is still there.
fn an_uncollected_file_is_kept(site: &Site, read: impl Fn(&str) -> Vec<u8>) {
    let (first, settings) = (read("out/ids.csv"), site.read("batchq.toml").replace("LIMIT 2", "LIMIT 1"));
    let run = |if_exists: &str| {
        site.write(
            "batchq.toml",
            settings.replace("'out/ids.csv'", &format!("'out/ids.csv', if_exists = '{if_exists}'")),
        );
        site.batch("Out")
    };
    assert_has(&run("fail")["error"], &["ids.csv is there already"]);
    run("number");
    assert_eq!([read("out/ids.csv"), read("out/ids-2.csv")], [first, b"customer_id\n1\n".into()]);
    run("replace");
    assert_eq!(read("out/ids.csv"), b"customer_id\n1\n");
}

#[test]
fn over_sftp_files_are_awaited_put_away_retried_and_written() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    let proxy = Proxy::to("127.0.0.1", sshd.port);
    let repository = sshd.repository(&site, proxy.port);
    configure(&site, &repository, "tokens = true\narchive_folder = 'done/all'");
    sshd.put("daily/a.csv", "customer_id\nx\n");
    sshd.put("daily/a.tok", "");
    sshd.put("daily/b.csv", TWO);
    assert_has(site.ok("check"), &["repository partner: sftp://partner@127.0.0.1", "listener in: 2 files waiting"]);
    site.drain();
    assert_eq!(case(&site, "b.csv")["awaited"][0], "b.csv.tok");
    assert_has(&failed(&site, "a.csv", "not a number")["files_in"], &["sftp://partner@", "/~/daily/error/IN-1"]);
    sshd.put("daily/b.csv.tok", "");
    sshd.put("daily/error/IN-1/a.csv", "customer_id\n3\n");
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!(loaded(&site), 3);
    assert!(
        ["IN-2/b.csv", "IN-2/b.csv.tok", "IN-1/a.csv"].iter().all(|name| sshd.path("done/all").join(name).exists())
    );
    assert!(!sshd.path("daily/error/IN-1").exists() && !sshd.path("daily/b.csv").exists());

    for _ in 0..2 {
        std::fs::remove_file(sshd.path("out/ids.csv")).ok();
        site.ok("flow run Out");
        site.drain();
    }
    assert_eq!(site.list("case list --kind flow --status Resolved-Completed").len(), 2 + 2, "two are the loads");
    assert_eq!(
        (std::fs::read_to_string(sshd.path("out/ids.csv")).unwrap(), sshd.path("out").read_dir().unwrap().count()),
        ("customer_id\n1\n2\n".into(), 1)
    );
    an_uncollected_file_is_kept(&site, |name| std::fs::read(sshd.path(name)).unwrap());

    configure(&site, &repository, "");
    a_broken_transfer_starts_again(&site, &proxy, |text| sshd.put("daily/big.csv", text));
}

#[test]
fn a_host_key_and_a_password_are_checked() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    configure(
        &site,
        &sshd.repository(&site, sshd.port).replace("key_file = 'client_key'", "password_file = 'password'"),
        "",
    );
    site.write("password", "wrong-horse");
    sshd.put("daily/a.csv", TWO);
    let node = site.serve();
    site.needs_attention(&["listener-failing", "the password is refused"]);
    site.write("password", Sshd::PASSWORD);
    wait_until("the load", || cases(&site).first().is_some_and(|case| case["status"] == "Resolved-Completed"));
    assert_eq!(
        std::fs::read_to_string(sshd.own("log")).unwrap().matches("Failed password").count(),
        1,
        "it is not tried at every poll"
    );

    sshd.new_host_key();
    sshd.restart();
    sshd.put("daily/b.csv", "customer_id\n3\n4\n");
    site.needs_attention(&["listener-failing", "the host key of 127.0.0.1 has changed", "SHA256:"]);
    site.write("known_hosts", "");
    assert_has(site.fails(1, "check"), &["the host key of 127.0.0.1", "is not in"]);
    assert!(loaded(&site) == 2 && !node.stderr().contains("wrong-horse"));
    sshd.repository(&site, sshd.port);
    wait_until("the next load", || loaded(&site) == 4);
}

#[test]
fn a_file_that_must_stay_is_taken_once() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    let repository = sshd.repository(&site, sshd.port);
    configure(&site, &repository, "on_success = 'leave'\non_error = 'leave'");
    sshd.put("daily/a.csv", TWO);
    sshd.put("daily/b.csv", "customer_id\nx\n");
    sshd.let_write("daily", false);
    (0..2).for_each(|_| site.drain());
    assert_eq!((cases(&site).len(), loaded(&site)), (2, 2));
    completed(&site, "a.csv");
    assert!(!failed(&site, "b.csv", "not a number")["error"].to_string().contains("cannot move"));

    configure(&site, &repository, "");
    sshd.let_write("daily", true);
    sshd.put("daily/a.csv", "customer_id\n3\n");
    sshd.let_write("daily", false);
    (0..2).for_each(|_| site.drain());
    failed(&site, "a.csv", "the rows are loaded, but the clean-up failed");
    assert_eq!((cases(&site).len(), loaded(&site)), (3, 3));
    sshd.let_write("daily", true);
}

#[test]
fn in_a_bucket_files_are_found_past_a_thousand_put_away_retried_and_written() {
    let (site, minio) = (Site::sqlite(), Minio::start());
    let proxy = Proxy::to("127.0.0.1", minio.port);
    configure(&site, &minio.repository(&site, proxy.port), "pattern = '*.csv'");
    let object = |name: &str, text: &str| (format!("bank/daily/{name}"), text.as_bytes().to_vec());
    minio.put((0..1010).map(|number| object(&format!("{number}.txt"), "")));
    minio.put([object("y é&+.csv", "customer_id\nx\n"), object("z.csv", TWO)]);
    assert_has(site.ok("check"), &["listener in: 2 files waiting"]);
    site.drain();
    let bad = failed(&site, "y é&+.csv", "not a number");
    assert_has(site.ok(["case", "rejects", id(&bad)]), &["Wrote 1 rejected row", "has not loaded the other rows"]);
    minio.put([object(&format!("error/{}/y é&+.csv", id(&bad)), "customer_id\n3\n")]);
    site.ok(["case", "retry", id(&bad), "--yes"]);
    site.drain();
    assert_eq!(
        (loaded(&site), minio.keys("bank/daily/archive").len(), minio.keys("bank/daily/error").len()),
        (3, 2, 0)
    );
    site.ok("flow run Out");
    site.drain();
    assert_eq!((minio.keys("bank/out").len(), minio.get("bank/out/ids.csv")), (1, b"customer_id\n1\n2\n".into()));
    an_uncollected_file_is_kept(&site, |name| minio.get(&format!("bank/{name}")));

    site.write("secret", "wrong-horse");
    let refusal = site.fails(1, "check");
    assert!(refusal.contains("the key or the secret is refused") && !refusal.contains("wrong-horse"), "{refusal}");
    let repository = minio.repository(&site, proxy.port).replace("drop/bank", "drop/other");
    configure(&site, &repository, "");
    a_broken_transfer_starts_again(&site, &proxy, |text| minio.put([("other/daily/big.csv".into(), text.into())]));

    let wide = "[flows.Wide]\nselect = \"SELECT printf('%0500d', customer_id) AS n FROM t\"\nto = [{ file = 'wide.csv', repository = 'partner' }]";
    configure(&site, &(repository + wide), "");
    site.ok("flow run Wide");
    site.drain();
    assert_eq!(minio.get("other/wide.csv").len(), 2 + 20_003 * 501, "it is sent in several parts");
}
