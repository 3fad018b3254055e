//! The configuration as operators may see it: without whatever might be a secret.

use toml::{Table, Value};

use super::{
    Config,
    secret::{HIDDEN, without_secrets},
};
use crate::model::{ShownSection, mask_cards};

/// Any other header's value is hidden, unless it is made of templates alone.
const PLAIN_HEADERS: [&str; 4] = ["accept", "accept-language", "content-type", "user-agent"];

pub(super) fn shown(value: &Value, key: &str, table: &str) -> Value {
    match value {
        Value::Table(all) => {
            Table::from_iter(all.iter().map(|(own, value)| (own.clone(), shown(value, own, key)))).into()
        }
        Value::Array(words) if key == "command" || key == "args" => {
            let before = std::iter::once("").chain(words.iter().map(|word| word.as_str().unwrap_or_default()));
            Value::Array(before.zip(words).map(|(flag, word)| argument(flag, word)).collect())
        }
        Value::Array(all) => Value::Array(all.iter().map(|value| shown(value, key, table)).collect()),
        Value::String(text) if table == "headers" && !is_plain_header(key, text) => HIDDEN.into(),
        _ if table == "env" => HIDDEN.into(),
        Value::String(text) => without_secrets(text).into(),
        Value::Integer(number) if mask_cards(&number.to_string()) != number.to_string() => HIDDEN.into(),
        other => other.clone(),
    }
}

/// A word may be a secret by the option before it.
fn argument(before: &str, word: &Value) -> Value {
    let Some(word) = word.as_str() else { return word.clone() };
    let together = format!("{before} {word}");
    let apart = format!("{before} {}", without_secrets(word));
    let is_secret = before.starts_with('-') && !before.contains('=') && without_secrets(&together) != apart;
    if is_secret { HIDDEN.into() } else { without_secrets(word).into() }
}

fn is_plain_header(name: &str, value: &str) -> bool {
    let is_a_template = value.starts_with("{{") && value.ends_with("}}") && !value.contains(['\'', '"']);
    is_a_template || PLAIN_HEADERS.contains(&name.to_lowercase().as_str())
}

impl Config {
    /// The sections with this name, which may be `pay` or `queues.pay`.
    pub fn shown(&self, name: &str) -> Vec<ShownSection> {
        // A Visa connection brings its queue and its schedules.
        let own = name.trim_start_matches("queues.").trim_start_matches("schedules.");
        let connection = own.strip_prefix("visa-").or(own.split_once('/').map(|(connection, _)| connection));
        let connection = connection.map(|name| format!("visa.{name}"));
        let is_wanted = |section: &String| {
            section == name
                || section.split_once('.').is_some_and(|(_, own)| own == name)
                || Some(section) == connection.as_ref()
        };
        let show = |(section, value): (&String, &Value)| {
            let value = shown(value, section, "");
            let keys = section.splitn(2, '.').collect::<Vec<_>>();
            let nested =
                keys.iter().rev().fold(value.clone(), |inner, key| Table::from_iter([(key.to_string(), inner)]).into());
            ShownSection {
                name: section.clone(),
                definition: serde_json::json!(value),
                text: toml::to_string(&nested).unwrap_or_default(),
            }
        };
        self.sections.iter().filter(|(section, _)| is_wanted(section)).map(show).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_shown_however_it_is_written() {
        let section = r#"
            database = "postgres://ops:hunter2@db/core?sslpassword=hunter2"
            env = { REGION = "hunter2" }
            handler.http = "https://core.example/pay/{{ id }}?sig=hunter2&day={{ day }}"
            handler.headers = { X-Key = "hunter2", Authorization = "Bearer hunter2", X-Id = "{{ id }}" }
            handler.json = "{ client_secret: 'hunter2', pan: '4111111111111111' }"
            handler.sql = "ALTER USER app PASSWORD 'hunter2'"
            handler.command = ["./pay", "--password", "hunter2", "--token=hunter2", "-u", "ops:hunter2", "--day", "monday"]
            handler.args = ["curl -H 'Authorization: Bearer hunter2' -u ops:hunter2", "PGPASSWORD=hunter2 psql"]
        "#;
        assert_eq!(crate::config::secret::IN_TEXT.len(), 5);
        let text = shown(&section.parse::<Table>().unwrap().into(), "", "").to_string();
        assert!(!text.contains("hunter2") && !text.contains("4111111111111111"), "{text}");
        for kept in ["ops:****@db/core", "/pay/{{ id }}", "day={{ day }}", r#"X-Id = "{{ id }}""#, "monday", "psql"] {
            assert!(text.contains(kept), "{kept}: {text}");
        }
    }
}
