//! Whom TLS to PostgreSQL trusts. `SSL_CERT_FILE` stands for the system's authorities.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::PathBuf,
};

use super::*;
use crate::support::{Authority, Database, assert_has, postgres::Server, wait_until};

/// The server's certificate is from `ours.pem`, which the system trusts too. So must a client's be, as `holder`.
fn site_on(server: &Server) -> Site {
    let mut site = Site::on(Database::postgres(server.create_database()));
    let ours = Authority::new("ours");
    let trusted = site.write("ours.pem", ours.0.pem());
    site.environment.push(("SSL_CERT_FILE".into(), trusted.into()));
    site.write("other.pem", Authority::new("other").0.pem());
    let (certificate, key) = ours.issue(30);
    site.write("client.pem", certificate.pem());
    site.write("client.key", key.serialize_pem());

    let data = PathBuf::from(&site.database.column("SHOW data_directory")[0]);
    let clients = fs::read_to_string(data.join("pg_hba.conf")).unwrap();
    let (certificate, key) = ours.issue(30);
    for (name, text) in [
        ("server.crt", certificate.pem()),
        ("server.key", key.serialize_pem()),
        ("root.crt", ours.0.pem()),
        ("pg_hba.conf", format!("hostssl all holder 127.0.0.1/32 password clientcert=verify-ca\n{clients}")),
    ] {
        fs::write(data.join(name), text).unwrap();
        fs::set_permissions(data.join(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(data.join(name), Some(data.metadata().unwrap().uid()), None).unwrap();
    }
    site.database.sql("CREATE ROLE holder LOGIN SUPERUSER PASSWORD 'pw'");
    site.database.sql("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    site.database.sql("ALTER SYSTEM SET ssl = on");
    site.database.sql("SELECT pg_reload_conf()::text");
    wait_until("TLS", || site.database.column("SHOW ssl") == ["on"]);
    site
}

#[test]
fn a_root_certificate_is_the_only_one_that_is_trusted() {
    let server = Server::start();
    let site = site_on(&server);
    let right = &site.database.url;
    let misnamed = right.replace("127.0.0.1", "localhost");
    let holder = format!("postgres://holder:pw@{}", right.split_once('@').unwrap().1);
    let try_url = |url: &str, variable: &str, refusal: Option<&str>| {
        let mut command = site.command(["nodes", "--database", url]);
        let output = Process::spawn(command.env("PGSSLROOTCERT", variable)).wait();
        assert_eq!(output.code, Some(refusal.map_or(0, |_| 1)), "{url}: {}", output.stderr);
        assert_has(output.stderr, refusal.as_slice());
    };
    for mode in ["require", "verify-ca", "verify-full"] {
        try_url(&format!("{right}?sslmode={mode}&sslrootcert=ours.pem"), "other.pem", None);
        try_url(&format!("{right}?sslmode={mode}&sslrootcert=other.pem"), "", Some("UnknownIssuer"));
    }
    try_url(&format!("{right}?sslmode=verify-full"), "other.pem", Some("UnknownIssuer"));
    for (url, refusal) in [
        (format!("{right}?sslrootcert=system"), None),
        (format!("{right}?sslmode=verify-full"), None),
        (format!("{right}?sslmode=verify-ca"), Some("needs a root certificate")),
        (format!("{right}?sslmode=require&sslrootcert=absent.pem"), Some("absent.pem")),
        (format!("{misnamed}?sslrootcert=system"), Some("not valid for name")),
        (format!("{misnamed}?sslmode=verify-ca&sslrootcert=ours.pem"), None),
        (format!("{misnamed}?sslmode=verify-full&sslrootcert=ours.pem"), Some("not valid for name")),
        (format!("{holder}?sslmode=require&sslrootcert=ours.pem"), Some("client certificate")),
        (format!("{holder}?sslmode=require&sslrootcert=ours.pem&sslcert=client.pem&sslkey=client.key"), None),
    ] {
        try_url(&url, "", refusal);
    }
    site.write("home/.postgresql/root.crt", site.read("other.pem"));
    try_url(&format!("{right}?sslmode=require"), "", Some("UnknownIssuer"));
}

#[test]
fn a_node_works_listens_and_loads_under_a_root_certificate() {
    let server = Server::start();
    let mut site = site_on(&server);
    let database = site.database.clone();
    database.sql(MEND);
    site.database.url += "?sslmode=verify-full&sslrootcert=ours.pem";
    site.configure(&format!(
        "{BROKEN_QUEUE}[flows.Load]\nselect = 'SELECT -generate_series(1, 20000) AS id'\nto = [{{ table = 'done' }}]"
    ));
    let _node = site.serve();
    assert_eq!(add_lines(&site, "work", &"{}\n".repeat(500)).0, Some(0));
    site.ok("flow run Load");
    wait_until("every row", || database.number("SELECT count(*) FROM done") == 20_500);
    let ours = "SELECT count(*) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name = 'batchq'";
    wait_until("the listener", || database.number(&format!("{ours} AND ssl AND query LIKE 'LISTEN%'")) == 1);
}
