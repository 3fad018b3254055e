//! What can be said of a handler without its database, its service or its host.

use anyhow::Result;

use super::Setting;
use crate::config::HandlerKind;

/// `None` for a kind whose own check contacts nothing.
pub fn check(setting: Setting) -> Result<Option<String>> {
    let config = setting.groups.config();
    let kind = &setting.handler.kind;
    Ok(Some(match kind {
        HandlerKind::Case(_) | HandlerKind::Flow(_) | HandlerKind::Mail(_) => return Ok(None),
        HandlerKind::Sql(_) => "SQL, which only its database can check".into(),
        HandlerKind::Http(http) if let Ok(url) = config.whole_url(&http.url, setting.group) => {
            if setting.settings.is_some_and(|group| group.auth.is_some()) {
                url.start.require_private()?;
            }
            format!("{} {url}", http.method)
        }
        // A script of the project's own should be here too, unless it is installed apart.
        HandlerKind::Command(command)
            if let Some(script) = command.words.first().filter(|word| word.contains('/') && !word.starts_with('/'))
                && !config.path(script.as_ref()).is_file() =>
        {
            format!("warning: {script} is not found from {}. {}", config.folder.display(), command.title)
        }
        _ => kind.in_words(),
    }))
}
