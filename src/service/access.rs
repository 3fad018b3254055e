//! Who the operator is, and whether they may act. This guards against slips; the barrier is database permission.

use anyhow::{Result, bail};
use nix::unistd::{Group, User, getegid, geteuid, getgroups};

use super::Service;
use crate::{
    config::Config,
    model::{Session, locked},
    sandbox,
};

pub fn session(config: &Config, barred: Option<&str>) -> Session {
    // The environment is the user's to set, so the name comes from the process's ids.
    let user = User::from_uid(geteuid()).ok().flatten().map_or_else(|| format!("uid {}", geteuid()), |user| user.name);
    let played = sandbox::current().map(|sandbox| locked(&sandbox.operator).clone().unwrap_or(sandbox::NAME.into()));
    let groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    let groups: Vec<String> = groups.filter_map(|gid| Some(Group::from_gid(gid).ok()??.name)).collect();
    let names_us =
        |name: &String| *name == user || groups.iter().any(|group| group == name.trim_start_matches(['@', '%']));
    let is_operator =
        played.is_some() || config.access.operators.as_ref().is_none_or(|operators| operators.iter().any(names_us));
    let refusal = || format!("{user} is read-only: neither the user nor its groups are among [access] operators");
    let read_only = barred.map(Into::into).or_else(|| (!is_operator).then(refusal));
    let parts = config.topology().into_keys().filter(|part| part.section().is_some()).collect();
    let prefixes = config.cases.values().map(|case| case.prefix).collect();
    Session {
        user: played.unwrap_or(user),
        environment: config.environment.clone(),
        zone: config.timezone,
        read_only,
        parts,
        prefixes,
        baskets: config.baskets(),
    }
}

impl Service {
    pub(super) fn permit(&self) -> Result<()> {
        match &self.session.read_only {
            Some(why) => bail!("{why}"),
            None => Ok(()),
        }
    }
}
