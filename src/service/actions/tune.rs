//! Changing the threads and limits of a queue, an active job or an access group for a while.

use anyhow::{Context, Result, bail, ensure};

use super::{command::ActionCommand, context::ActionContext, version};
use crate::{
    config::MAX_THREADS,
    engine::cluster::tunings::{self, Tunings},
    jobs,
    model::*,
    service::Service,
};

const LONGEST: std::time::Duration = DAY.saturating_mul(7);

#[derive(clap::Args)]
struct TuneQueueArgs {
    name: QueueName,
    #[command(flatten)]
    form: TuneForm,
}

#[derive(clap::Args)]
struct TuneJobArgs {
    id: CaseId,
    #[command(flatten)]
    form: TuneForm,
}

#[derive(clap::Args)]
#[command(mut_arg("threads", |arg| arg.hide(true)))]
struct TuneGroupArgs {
    name: String,
    #[command(flatten)]
    form: TuneForm,
}

pub fn commands() -> Vec<ActionCommand> {
    let dry_run = "Show the new forecast, and change nothing";
    let examples = ["notify --threads 8 --rate 50 --for 1h", "notify --reset"];
    vec![
        ActionCommand::new("queue", "tune", |TuneQueueArgs { name, form }| Intent::Tune(Tunable::Queue(name), form))
            .help("Change a queue's threads or limits on every node, for a while", &examples)
            .dry_run(dry_run),
        ActionCommand::new("case", "tune", |TuneJobArgs { id, form }| Intent::Tune(Tunable::Job(id), form))
            .help("Change an active Batch Job's threads or rate, for a while", &["BJ-3 --rate 0 --for 06:00"])
            .dry_run(dry_run),
        ActionCommand::new("access-group", "tune", |TuneGroupArgs { name, form }| {
            Intent::Tune(Tunable::Group(name), form)
        })
        .help("Change an access group's limits on every node, for a while", &["core --max-running 5 --for 1h"])
        .dry_run("Show the change, and make none"),
    ]
}

pub async fn plan(service: &Service, mut plan: Plan, of: Tunable, form: TuneForm) -> Result<Plan> {
    if let Tunable::Group(name) = &of {
        return plan_for_group(service, plan, name, &form).await;
    }
    let (name, lane) = of.lane();
    let dependencies = vec![Dependency::Tuning(of.clone()), Dependency::Definition(format!("queues.{name}"))];
    version::pin(service, &mut plan, dependencies).await?;
    let now = plan.basis.made_at;
    let zone = service.config.timezone;
    let mut tx = service.db.read().await?;
    let before = Tunings::read(&mut tx).await?;
    let queues = service.queues(&mut tx).await?;
    drop(tx);
    let job = match of {
        Tunable::Job(id) => Some(service.case(id).await?),
        Tunable::Queue(_) | Tunable::Group(_) => None,
    };
    if let Some(case) = &job {
        ensure!(case.job().is_some(), "{} is not a Batch Job case; only those and queues can be tuned", case.id);
    }
    let spec = service.work.queues.iter().find(|spec| spec.name == name && spec.policy.is_some());
    let idle_job = job.as_ref().filter(|case| case.status != CaseStatus::Active);
    if form.reset && (spec.is_none() || idle_job.is_some()) {
        wanted(service, &of, &form, before.of(&name, lane), now)?;
        return Ok(Plan { title: format!("Put {of} back to its own values"), ..plan });
    }
    if let Some(case) = idle_job {
        bail!("{} is {}; only an active job can be tuned", case.id, case.status);
    }
    ensure!(!name.is_schedule(), "{name} runs a schedule, one run at a time, so it has nothing to tune");
    let queue = queues.iter().find(|queue| queue.name == name && queue.settings.is_some());
    let (queue, spec) =
        queue.zip(spec).with_context(|| format!("there is no queue {name}; `batchq queue list` shows the queues"))?;
    let policy = spec.policy.as_ref().context("the queue has no settings")?;

    let tuning = wanted(service, &of, &form, before.of(&name, lane), now)?;
    let mut after = before.clone();
    after.0.retain(|other| other.of != of);
    after.0.extend(tuning.clone());
    let job = job.as_ref().and_then(|case| Some((case.id, case.job()?)));
    let nodes = queue.nodes.max(1) as usize;
    let [(old, _), (new, then)] = [&before, &after].map(|tunings| match job {
        Some((id, job)) => jobs::pacing(&service.config, id, &job.parameters, tunings, nodes),
        None => {
            let under = |tuning: Option<&Tuning>| Pacing {
                threads: tuning.and_then(|tuning| tuning.threads).unwrap_or(spec.threads) * nodes,
                limit: Tuning::limit(tuning, policy.rate),
            };
            let tuning = tunings.of(&name, 0);
            (under(tuning), tuning.map(|tuning| (tuning.until, under(None))))
        }
    });
    let at_once = [&before, &after].map(|tunings| policy.limits().under(tunings.of(&name, 0)).max_running);
    let [from, to] = [(old, at_once[0]), (new, at_once[1])].map(|(Pacing { threads, limit }, max)| {
        let max = if at_once == [None; 2] { String::new() } else { format!(", {}", at_once_in_words(max)) };
        format!("{} on each node, {}{max}", counted((threads / nodes) as i64, "thread"), limit_in_words(limit))
    });
    let new = new.within(service.limits_beside_rate(&name, &after));
    plan.details.push(format!("From {from}, to {to}."));
    if job.is_some() && form.rate.is_some_and(|rate| new.limit.is_some_and(|limit| rate == 0.0 || limit < rate)) {
        plan.warnings.push("The queue jobs has a lower rate, which still holds. Tune that too.".into());
    }

    let (ends, left, speed, hours) = match job {
        Some((_, job)) => {
            let speed = Speed { each: queue.speed.each, ..job.speed };
            (job.forecast, job.left, speed, jobs::hours(&service.config, &job.parameters))
        }
        None => (queue.drains_at, queue.due, queue.speed, policy.clone()),
    };
    // Each job has a forecast of its own.
    let rate = speed.rate_with(new).filter(|_| of != Tunable::Queue(QueueName::jobs()));
    let new_end = rate.and_then(|rate| Speed { then, ..speed }.finish(left, rate, |work| hours.finish(now, work)));
    let at = |time: Time| format!("{} (in {})", time.brief(now, zone), span(time.since(now)));
    let instead = ends.map(|ends| format!(", in place of {}", at(ends))).unwrap_or_default();
    plan.details.push(match new_end {
        Some(end) => format!("Forecast: its {} would be done about {}{instead}.", counted(left, "record"), at(end)),
        None if left == 0 => "Forecast: nothing is waiting.".into(),
        None => format!(
            "Forecast: none yet for its {}{}.",
            counted(left, "record"),
            ends.map(|ends| format!("; as it is, it ends about {}", at(ends))).unwrap_or_default()
        ),
    });
    if new_end.is_some() && rate != new.limit {
        plan.details.push("That is at best. The real pace shows within a minute.".into());
    }
    if matches!(queue.status, Activity::Stopped | Activity::Paused | Activity::Unserved) {
        plan.warnings.push(format!("The queue {name} is {}, and tuning does not change that.", queue.status));
    }
    let Some(tuning) = tuning else { return Ok(Plan { title: format!("Put {of} back to its own values"), ..plan }) };
    plan.details.push(format!("It goes back by itself at {}.", at(tuning.until)));
    if new_end.is_some_and(|end| end > tuning.until) {
        plan.warnings.push("The tuning ends before the work does. The forecast allows for that.".into());
    }
    plan.warnings.extend(before.of(&name, lane).map(|old| replaces(old, at(old.until))));
    Ok(Plan { title: format!("Tune {of}: {}", tuning.in_words()), ..plan })
}

fn replaces(old: &Tuning, until: String) -> String {
    format!("This replaces the tuning by {} ({}), which was to last until {until}.", old.by, old.in_words())
}

async fn plan_for_group(service: &Service, mut plan: Plan, name: &str, form: &TuneForm) -> Result<Plan> {
    let of = Tunable::Group(name.into());
    let dependencies = vec![Dependency::Tuning(of.clone()), Dependency::Definition(format!("access_groups.{name}"))];
    version::pin(service, &mut plan, dependencies).await?;
    let now = plan.basis.made_at;
    let tunings = Tunings::read(&mut service.db.read().await?).await?;
    let before = tunings.of_group(name);
    let configured = match service.config.access_groups.get(name) {
        Some(group) => group.limits(),
        None if form.reset => Limits::NONE,
        None => bail!("there is no access group {name}; `batchq access-group list` shows them"),
    };
    let tuning = wanted(service, &of, form, before, now)?;
    let [from, to] = [before, tuning.as_ref()].map(|tuning| {
        let Limits { rate, max_running } = configured.under(tuning);
        format!("{}, {}", limit_in_words(rate), at_once_in_words(max_running))
    });
    plan.details.push(format!("From {from}, to {to}."));
    let Some(tuning) = tuning else { return Ok(Plan { title: format!("Put {of} back to its own values"), ..plan }) };
    let at = |time: Time| time.brief(now, service.config.timezone);
    plan.details.push(format!("It goes back by itself at {}.", at(tuning.until)));
    plan.warnings.extend(before.map(|old| replaces(old, at(old.until))));
    Ok(Plan { title: format!("Tune {of}: {}", tuning.in_words()), ..plan })
}

/// `None` to put it back. What the form leaves out stays as it is tuned `now`.
fn wanted(
    service: &Service,
    of: &Tunable,
    form: &TuneForm,
    current: Option<&Tuning>,
    now: Time,
) -> Result<Option<Tuning>> {
    if form.reset {
        ensure!(current.is_some(), "{of} is not tuned");
        return Ok(None);
    }
    let threads = form.threads.or(current.and_then(|current| current.threads));
    let rate = form.rate.or(current.and_then(|current| current.rate));
    let max_running = form.max_running.or(current.and_then(|current| current.max_running));
    match of {
        Tunable::Group(_) if threads.is_some() => {
            bail!("an access group has no threads; give its rate or its max-running")
        }
        Tunable::Job(_) if max_running.is_some() => {
            bail!("max-running is for a queue, such as jobs, or an access group")
        }
        _ if threads.is_some() || rate.is_some() || max_running.is_some() => {}
        Tunable::Queue(_) => bail!("give the threads, the rate or max-running"),
        Tunable::Job(_) => bail!("give the threads, the rate, or both"),
        Tunable::Group(_) => bail!("give the rate, max-running, or both"),
    }
    ensure!(
        max_running.is_none_or(|max| max <= MAX_RUNNING),
        "max-running must be at most {MAX_RUNNING}, or 0 for no limit"
    );
    ensure!(
        threads.is_none_or(|threads| (1..=MAX_THREADS).contains(&threads)),
        "the threads must be from 1 to {MAX_THREADS}; to have none, stop it"
    );
    ensure!(
        rate.is_none_or(|rate| rate == 0.0 || (1e-6..=1e9).contains(&rate)),
        "the rate must be a number above 0, or 0 for no limit"
    );
    let Some(period) = &form.period else { bail!("say for how long, such as 1h, or until when, such as 06:00") };
    let until = Time::typed(period.trim_start_matches("until"), now, service.config.timezone)?;
    ensure!(until > now, "that time has passed");
    ensure!(
        until.since(now) <= LONGEST,
        "a tuning lasts for {} at most; for longer, change the configuration",
        span(LONGEST)
    );
    Ok(Some(Tuning {
        of: of.clone(),
        threads,
        rate,
        max_running,
        since: now,
        until,
        by: service.session.user.clone(),
        reason: None,
    }))
}

pub async fn perform(context: ActionContext<'_>, of: Tunable, form: TuneForm) -> Result<Done> {
    let service = context.service;
    let mut tx = context.begin().await?;
    let (queue, lane) = of.lane();
    let current = Tunings::read(&mut tx).await?;
    let change = context.plan.details.first().map_or("", String::as_str);
    let message = match wanted(service, &of, &form, current.of(&queue, lane), context.plan.basis.made_at)? {
        Some(tuning) => {
            ensure!(tuning.until > tx.now(), "nothing was changed: that time has passed since this was shown");
            let since = tx.now();
            tunings::set(&mut tx, &Tuning { since, reason: context.reason.map(Into::into), ..tuning.clone() }).await?;
            format!("Tuned {of} until {}. {change}", tuning.until.brief(tx.now(), service.config.timezone))
        }
        None => {
            tunings::reset(&mut tx, &of).await?;
            format!("Put {of} back. {change}")
        }
    };
    let (command, target) = of.command();
    let done = context.commit(tx, command, &target, &message).await?;
    let forecast = context.plan.details.get(1).map_or("", String::as_str);
    Ok(Done { message: format!("{message}\n{forecast}").trim_end().into(), ..done })
}
