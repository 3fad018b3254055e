//! PostgreSQL URLs, read as libpq reads them. An option that would be dropped in silence is refused.

use std::{fmt, path::Path, str::FromStr, time::Duration};

use url::Url;

use super::Secret;

/// The driver's own options.
const PASSED_ON: [&str; 13] = [
    "user",
    "password",
    "dbname",
    "hostaddr",
    "options",
    "application_name",
    "sslmode",
    "ssl-mode",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
    "statement-cache-capacity",
];
/// Options that ask for what happens anyway.
const MET: [(&str, &[&str]); 6] = [
    ("client_encoding", &["utf8", "utf-8", "auto"]),
    ("gssencmode", &["disable", "prefer"]),
    ("channel_binding", &["disable", "prefer"]),
    ("load_balance_hosts", &["disable"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
];

#[derive(Clone, PartialEq, Eq)]
pub struct PostgresUrl {
    /// A URL for the driver for each host, in the order in which they are tried.
    pub hosts: Vec<Url>,
    pub session: SessionKind,
    pub connect_timeout: Duration,
    /// A file, or `system`.
    pub root_cert: Option<String>,
    /// In place of any other. A file's path is whole.
    pub password: Option<Secret>,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SessionKind {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl FromStr for PostgresUrl {
    type Err = String;

    // The errors never quote the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let parse = |host| {
            let advice = "write special characters in a password as %XX";
            Url::parse(&format!("{scheme}://{login}{host}{tail}"))
                .map_err(|error| format!("the database URL has an {error}; {advice}"))
        };
        let hosts: Vec<Url> = hosts.split(',').map(parse).collect::<Result<_, _>>()?;
        let options: Vec<_> = hosts.iter().take(1).flat_map(|url| url.query_pairs().into_owned()).collect();
        let mut url = Self {
            hosts,
            session: SessionKind::Any,
            connect_timeout: Duration::from_secs(10),
            root_cert: None,
            password: None,
        };
        url.hosts.iter_mut().for_each(|host| host.set_query(None));
        let inherited = std::env::var("PGTARGETSESSIONATTRS").ok().map(|kind| ("target_session_attrs".into(), kind));
        let (ports, others): (Vec<_>, Vec<_>) = options.into_iter().partition(|(name, _)| name == "port");
        inherited.into_iter().chain(others).chain(ports).try_for_each(|(name, value)| url.set(&name, &value))?;
        Ok(url)
    }
}

impl PostgresUrl {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let with = |url: &Url, value: &str| {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair(name, value);
            url
        };
        let wrong = |expected: &str| format!("the database URL's {name} must be {expected}");
        match name {
            "host" => self.hosts = value.split(',').map(|host| with(&self.hosts[0], host)).collect(),
            "port" if value.contains(',') => {
                if value.split(',').count() != self.hosts.len() {
                    return Err(wrong("one port, or one for each host"));
                }
                self.hosts = self.hosts.iter().zip(value.split(',')).map(|(url, port)| with(url, port)).collect();
            }
            "target_session_attrs" => {
                let kinds = "any, read-write, read-only, primary, standby or prefer-standby";
                self.session = value.parse().map_err(|_| wrong(kinds))?;
            }
            "connect_timeout" => {
                let seconds = value.parse::<u16>().map_err(|_| wrong("a number of seconds"))?;
                self.connect_timeout = Duration::from_secs(if seconds == 0 { 86_400 } else { seconds.into() });
            }
            "sslrootcert" | "ssl-root-cert" | "ssl-ca" => self.root_cert = Some(value.into()),
            _ if name == "port" || PASSED_ON.contains(&name) || name.starts_with("options[") => {
                self.hosts = self.hosts.iter().map(|url| with(url, value)).collect();
            }
            _ if MET.iter().any(|(option, met)| *option == name && met.contains(&&*value.to_lowercase())) => {}
            _ if name.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') => {
                return Err(format!("batchq cannot follow the database URL's option {name}; take it out"));
            }
            _ => return Err("the database URL has an unknown option; write a ? or & in a password as %XX".into()),
        }
        Ok(())
    }

    /// Its hosts, with their ports.
    pub fn addresses(&self) -> String {
        use url::Position::{AfterPort, BeforeHost};
        Vec::from_iter(self.hosts.iter().map(|url| &url[BeforeHost..AfterPort])).join(",")
    }

    pub(super) fn anchor(&mut self, folder: &Path) {
        if let Some(file) = self.root_cert.as_mut().filter(|file| folder.join(file).exists()) {
            *file = folder.join(&*file).display().to_string();
        }
    }
}

/// Without the user, the password and the options.
impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "postgres://{}{}", self.addresses(), self.hosts.first().map_or("", Url::path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_listed_in_the_authority_or_in_the_options() {
        let hosts = |text: &str| Vec::from_iter(text.parse::<PostgresUrl>().unwrap().hosts.iter().map(Url::to_string));
        assert_eq!(
            hosts("postgres://u:p,q@a:1,[::1]:2/db?sslmode=require&target_session_attrs=primary"),
            ["postgres://u:p,q@a:1/db?sslmode=require", "postgres://u:p,q@[::1]:2/db?sslmode=require"]
        );
        assert_eq!(
            hosts("postgres:///db?port=1,2&host=a,b"),
            ["postgres:///db?host=a&port=1", "postgres:///db?host=b&port=2"]
        );
    }
}
