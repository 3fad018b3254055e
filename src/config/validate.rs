//! The rules that span several keys, which parsing alone cannot check.

use std::{
    collections::{BTreeSet, HashSet},
    fmt::Display,
    hash::Hash,
    time::Duration,
};

use super::*;
use crate::{
    model::{
        Limits, MAX_RUNNING, Time, run_payload,
        sql_text::{ends_transaction, highest_parameter},
    },
    rules::Scope,
};

const SECOND: Duration = Duration::from_secs(1);
pub const MAX_THREADS: usize = 1000;

fn validate_limits(Limits { rate, max_running }: Limits, [kind, name]: [&str; 2]) -> Result<(), Problem> {
    require(rate.is_none_or(|rate| rate > 0.0), &[kind, name, "rate"], "must be above 0 records a second")?;
    let is_in_range = max_running.is_none_or(|max| (1..=MAX_RUNNING).contains(&max));
    require(is_in_range, &[kind, name, "max_running"], format!("must be from 1 to {MAX_RUNNING}"))
}

impl Config {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        require((SECOND..=DAY).contains(&self.node_timeout), &["node_timeout"], "must be from 1s to 1d")?;
        require(self.shutdown_timeout <= DAY, &["shutdown_timeout"], "must be at most 1d")?;
        let running = (1..=MAX_THREADS).contains(&self.max_running_schedules);
        require(running, &["max_running_schedules"], format!("must be from 1 to {MAX_THREADS}"))?;
        validate_period(Some(self.attention.backlog_age), &["attention", "backlog_age"])?;
        validate_period(Some(self.attention.snapshot_age), &["attention", "snapshot_age"])?;
        self.require_queue(self.attention.queue.as_ref(), &["attention", "queue"])?;
        validate_period(self.attention.remind_every, &["attention", "remind_every"])?;
        let can_mail = self.attention.email.is_empty() || self.smtp.is_some();
        require(can_mail, &["attention", "email"], "e-mail needs an [smtp] section")?;
        validate_period(self.access.approve.as_ref().map(|approve| approve.expires), &["access", "approve"])?;
        self.visa.iter().try_for_each(|(name, connection)| self.validate_connection(name, connection))?;
        self.queues.iter().try_for_each(|(name, queue)| self.validate_queue(name, queue))?;
        self.schedules.iter().try_for_each(|(name, schedule)| self.validate_schedule(name.as_str(), schedule))?;
        self.service_levels.iter().try_for_each(|(name, level)| level.validate_for_disputes(self, name.as_str()))?;
        self.jobs.iter().try_for_each(|(name, job)| self.validate_job(name, job))?;
        for (name, group) in &self.access_groups {
            let at = |key| ["access_groups", name, key];
            validate_limits(group.limits(), ["access_groups", name])?;
            require(group.connections != Some(0), &at("connections"), "must be at least 1")?;
            require(group.client_cert.is_some() || group.client_key.is_none(), &at("client_key"), "needs client_cert")?;
        }
        for (name, calendar) in self.calendars.iter() {
            let has_days = !calendar.days.is_empty() && are_distinct(&calendar.days);
            require(has_days, &["calendars", name, "days"], "needs at least one day, and none twice")?;
        }
        self.cases.iter().try_for_each(|(name, case)| self.validate_case(name, case))?;
        self.refuse_cycles()?;
        self.validate_flows()?;
        self.listeners.iter().try_for_each(|(name, listener)| self.validate_listener(name, listener))?;
        self.brokers.iter().try_for_each(|(name, broker)| broker.validate(name))?;
        self.validate_group_urls()?;
        self.validate_calendars_in_expressions()?;
        self.validate_smtp()
    }

    pub(super) fn require_repository(&self, name: Option<&String>, keys: &[&str]) -> Result<(), Problem> {
        name.map_or(Ok(()), |name| section(&self.repositories, "repositories", name, keys).map(drop))
    }

    pub(super) fn require_queue(&self, queue: Option<&QueueName>, keys: &[&str]) -> Result<(), Problem> {
        queue.map_or(Ok(()), |queue| {
            require(self.is_users_queue(queue), keys, format!("there is no [queues.{queue}] with a handler; add one"))
        })
    }

    pub(super) fn require_group(&self, group: Option<&String>, keys: &[&str]) -> Result<(), Problem> {
        group.map_or(Ok(()), |group| {
            let message = format!("unknown access group '{group}'; add [access_groups.{group}]");
            require(self.access_groups.contains_key(group), keys, message)
        })
    }

    pub(super) fn require_calendar(&self, name: Option<&String>, keys: &[&str]) -> Result<(), Problem> {
        name.map_or(Ok(()), |name| section(&self.calendars, "calendars", name, keys).map(drop))
    }

    fn validate_connection(&self, name: &str, visa: &VisaConnection) -> Result<(), Problem> {
        let at = |key| ["visa", name, key];
        validate_name(&["visa", name])?;
        let url = &visa.url.0;
        require(visa.url.is_private(), &at("url"), "plain http is for loopback only; use https")?;
        let anonymous = url.username().is_empty() && url.password().is_none();
        require(anonymous, &at("url"), "put the credentials in user and password_env, not in the URL")?;
        let one_password = visa.password_env.is_some() != visa.password_file.is_some();
        require(one_password, &at("password_env"), "set one of password_env and password_file")?;
        require(visa.client_cert.is_some() || visa.client_key.is_none(), &at("client_key"), "needs client_cert")?;
        require(visa.every.is_none() || visa.cron.is_none(), &at("cron"), "set every or cron, not both")?;
        validate_period(visa.every, &at("every"))?;
        validate_period(Some(visa.timeout), &at("timeout"))?;
        require(visa.mark_limit > 0, &at("mark_limit"), "must be at least 1")?;
        require(are_distinct(&visa.queues), &at("queues"), "names a queue type twice")?;
        for (queue_type, timing) in &visa.timing {
            let at = ["visa", name, "timing", queue_type];
            require(visa.queues.contains(queue_type), &at, "is not one of the connection's queues")?;
            require(timing.every.is_some() != timing.cron.is_some(), &at, "set one of every and cron")?;
            validate_period(timing.every, &at)?;
        }
        self.require_queue(visa.outcomes.as_ref(), &at("outcomes"))
    }

    fn validate_queue(&self, name: &QueueName, queue: &QueueConfig) -> Result<(), Problem> {
        let at = |key| ["queues", name.as_str(), key];
        validate_name(&["queues", name.as_str()])?;
        let built_in = *name == QueueName::jobs()
            || (*name == QueueName::mail() && self.smtp.is_some())
            || self.visa.keys().any(|visa| QueueName::visa(visa) == *name);
        let advice = match built_in {
            true => "this queue is batchq's own and takes no handler",
            false => "a queue needs a handler, unless it is jobs or visa-NAME for a [visa.NAME]",
        };
        require(built_in == queue.handler.is_none(), &at("handler"), advice)?;
        let next = [&queue.on_completed, &queue.on_failed];
        self.validate_handler(queue.handler.as_ref(), next, ["queues", name.as_str()])?;
        let groupless = queue.access_group.is_none() && queue.allowed_access_groups.is_empty();
        require(groupless || !built_in, &at("access_group"), "this queue is batchq's own and takes no access group")?;
        require(queue.after_failure.is_none() || !built_in, &at("after_failure"), "is only for queues of your own")?;
        let threads = queue.threads.is_none_or(|threads| (1..=MAX_THREADS).contains(&threads));
        require(threads, &at("threads"), format!("must be from 1 to {MAX_THREADS}"))?;
        require(queue.max_attempts != Some(0), &at("max_attempts"), "must be at least 1")?;
        let factor = queue.retry_factor.is_none_or(|factor| (1.0..=100.0).contains(&factor));
        require(factor, &at("retry_factor"), "must be from 1 to 100")?;
        validate_limits(Limits { rate: queue.rate, max_running: queue.max_running }, ["queues", name.as_str()])?;
        require(queue.priority.is_none() || !built_in, &at("priority"), "is only for queues of your own")?;
        validate_period(queue.timeout, &at("timeout"))?;
        validate_period(queue.backlog_age, &at("backlog_age"))?;
        self.require_calendar(queue.calendar.as_ref(), &at("calendar"))?;
        if let (Some(calendar), Some(hours)) = (self.calendar(queue.calendar.as_ref()), queue.off_hours) {
            let opens = calendar.closed_until(Time(0), self.timezone).unwrap_or(Time(0));
            let works = hours
                .end(opens, self.timezone)
                .is_none_or(|end| calendar.hours.is_none_or(|open| open.end(end, self.timezone).is_some()));
            let message = "off_hours covers all of the calendar's hours, so the queue would never work";
            require(works, &at("calendar"), message)?;
        }
        if let Some(breaker) = queue.breaker {
            require(breaker.failures > 0, &at("breaker"), "failures must be at least 1")?;
            validate_period(Some(breaker.pause), &at("breaker"))?;
        }
        self.require_group(queue.access_group.as_ref(), &at("access_group"))?;
        let mut allowed = queue.allowed_access_groups.iter();
        allowed.try_for_each(|group| self.require_group(Some(group), &at("allowed_access_groups")))
    }

    fn validate_schedule(&self, name: &str, schedule: &ScheduleConfig) -> Result<(), Problem> {
        let at = |key| ["schedules", name, key];
        validate_name(&["schedules", name])?;
        let timings = [schedule.every.is_some(), schedule.cron.is_some(), schedule.after.is_some()];
        let timings = timings.into_iter().filter(|set| *set).count();
        let timed = timings == 1 || (timings == 0 && schedule.at_start);
        require(timed, &["schedules", name], "set one of every, cron and after, or at_start alone")?;
        let has_days = schedule.cron.is_some() || schedule.calendar.is_some();
        require(schedule.timezone.is_none() || has_days, &at("timezone"), "is for cron or a calendar")?;
        validate_period(schedule.every, &at("every"))?;
        validate_period(schedule.timeout, &at("timeout"))?;
        require(schedule.max_attempts != Some(0), &at("max_attempts"), "must be at least 1")?;
        let kinds =
            [schedule.handler.is_some(), schedule.job.is_some(), schedule.case.is_some(), schedule.flow.is_some()];
        let kinds = kinds.into_iter().filter(|set| *set).count();
        require(kinds == 1, &at("handler"), "set one of handler, job, flow and case")?;
        if let Some(case) = &schedule.case {
            let key = self.require_case(case, &at("case"))?.key.as_ref();
            let mut data = run_payload(&name.into(), Time(0), self.timezone);
            schedule.set.keys().for_each(|name| data[name] = "".into());
            let has_key = key.is_none_or(|key| {
                key.value_or_null(&Scope::of(&data, self.timezone, &self.calendars))
                    .map_or(!schedule.set.is_empty(), |key| !key.is_null())
            });
            let message = "the case's key is not in its data, which is schedule, slot, date and what set gives";
            require(has_key, &at("case"), message)?;
        }
        if let Some(flow) = &schedule.flow {
            let selects = self.require_flow(flow, &at("flow"))?.select.is_some();
            require(selects, &at("flow"), "a scheduled flow needs a select")?;
        }
        let has_policy = schedule.max_attempts.is_some() || schedule.retry_delay.or(schedule.timeout).is_some();
        let plain = !has_policy && !schedule.every_node && schedule.access_group.is_none();
        for (opened, key) in [(&schedule.case, "case"), (&schedule.flow, "flow")] {
            require(plain || opened.is_none(), &at(key), "takes none of a handler's settings")?;
        }
        let next = [&schedule.on_completed, &schedule.on_failed];
        self.validate_handler(schedule.handler.as_ref(), next, ["schedules", name])?;
        let has_slots = schedule.every.is_some() || schedule.cron.is_some();
        require(has_slots || schedule.catch_up == CatchUp::Once, &at("catch_up"), "is for every or cron")?;
        if let Some(limit) = schedule.catch_up_limit {
            let sound = schedule.catch_up == CatchUp::Each && (1..=1000).contains(&limit);
            require(sound, &at("catch_up_limit"), "is for catch_up = \"each\", and must be from 1 to 1000")?;
        }
        self.require_calendar(schedule.calendar.as_ref(), &at("calendar"))?;
        if schedule.calendar.is_some() {
            require(has_slots, &at("calendar"), "is for every or cron")?;
            let fires = self.timing_of(schedule).first(Time(0)).is_some();
            require(fires, &at("calendar"), "no slot falls on a working day")?;
        }
        self.validate_set(name, schedule)?;
        if let Some(job) = &schedule.job {
            let selects = section(&self.jobs, "jobs", job, &at("job"))?.select.is_some();
            require(selects, &at("job"), "a scheduled job needs a select")?;
            require(!schedule.every_node, &at("every_node"), "is for a handler; a job's case is shared by all nodes")?;
            require(!has_policy, &at("job"), "a job takes max_attempts, retry_delay and timeout from [queues.jobs]")?;
        }
        self.require_group(schedule.access_group.as_ref(), &at("access_group"))
    }

    /// An expression that failed as its slot fired would hold up every schedule, so each is tried here.
    fn validate_set(&self, name: &str, schedule: &ScheduleConfig) -> Result<(), Problem> {
        let job = schedule.job.iter().filter_map(|job| self.jobs.get(job)).flat_map(|job| &job.parameters);
        let flow = schedule.flow.iter().filter_map(|flow| self.flows.get(flow)).flat_map(|flow| &flow.parameters);
        let at = ["schedules", name, "set"];
        let wanted = BTreeSet::from_iter(job.chain(flow));
        let advice =
            format!("must give the parameters of the schedule's job or flow, which are {:?}", Vec::from_iter(&wanted));
        require(schedule.case.is_some() || schedule.set.keys().eq(wanted), &at, advice)?;
        let run = run_payload(&name.into(), Time(0), self.timezone);
        let scope = Scope::of(&run, self.timezone, &self.calendars);
        for expression in schedule.set.values() {
            let value = expression.value_or_null(&scope).map_err(|error| Problem::at(&at, error.to_string()))?;
            let advice = "there is slot and date, and text needs quotes of its own";
            require(!value.is_null(), &at, format!("`{expression}` has no value; {advice}"))?;
        }
        Ok(())
    }

    fn validate_job(&self, name: &str, job: &JobConfig) -> Result<(), Problem> {
        let at = |key| ["jobs", name, key];
        self.require_group(job.access_group.as_ref(), &at("access_group"))?;
        let selects = job.select.is_some();
        require(selects || job.key.is_empty(), &at("key"), "names columns of a select, and there is none")?;
        require(selects || job.repeat_after.is_none(), &at("repeat_after"), "needs a select")?;
        let has_values = job.parameters.is_empty()
            || job.select.as_deref().is_none_or(|text| highest_parameter(text) <= job.parameters.len());
        require(has_values, &at("parameters"), "the select has more parameters than these")?;
        validate_period(job.repeat_after, &at("repeat_after"))?;
        self.validate_handler(Some(&job.handler), [&job.on_completed, &job.on_failed], ["jobs", name])
    }

    fn validate_handler(
        &self,
        handler: Option<&HandlerConfig>,
        next: [&Option<QueueName>; 2],
        [section, name]: [&str; 2],
    ) -> Result<(), Problem> {
        for (queue, key) in next.into_iter().zip(["on_completed", "on_failed"]) {
            require(queue.is_none() || handler.is_some(), &[section, name, key], "needs a handler of your own here")?;
            self.require_queue(queue.as_ref(), &[section, name, key])?;
        }
        handler.map_or(Ok(()), |handler| self.validate_handler_kind(&handler.kind, &[section, name, "handler"]))
    }

    pub(super) fn validate_handler_kind(&self, kind: &HandlerKind, at: &[&str]) -> Result<(), Problem> {
        match kind {
            HandlerKind::Command(command) => require(!command.words.is_empty(), at, "the command needs a program"),
            HandlerKind::Sql(sql) => {
                require(!sql.statements.is_empty(), at, "the list of statements is empty")?;
                if let Some(params) = &sql.params {
                    let has_values = sql.statements.iter().all(|text| highest_parameter(text) <= params.len());
                    require(has_values, at, "the statement has more parameters than params gives")?;
                }
                sql.statements.iter().try_for_each(|statement| validate_statement(statement, at))
            }
            HandlerKind::Mail(mail) => {
                require(!mail.to.is_empty(), at, "the mail needs someone to go to")?;
                require(self.smtp.is_some(), at, "a mail handler needs [smtp]")
            }
            HandlerKind::Case(CaseHandler { name, act, .. }) => {
                let case = self.require_case(name, at)?;
                let Some(action) = act else { return Ok(()) };
                require(
                    case.steps.has_action(action),
                    at,
                    format!("no step of {name} has the action or event {action}"),
                )?;
                let is_for_two = case.steps.assignments().any(|assign| assign.approve.contains(action));
                require(!is_for_two, at, format!("{action} needs a second person, so no record can take it"))?;
                require(case.key.is_some(), at, format!("act finds a case by its key, and [cases.{name}] has none"))
            }
            HandlerKind::Flow(name) => self.require_live_flow(name, at),
            HandlerKind::Jms(jms) => section(&self.brokers, "brokers", &jms.broker, at).map(drop),
            HandlerKind::Http(_) => Ok(()),
        }
    }

    fn refuse_cycles(&self) -> Result<(), Problem> {
        let after = |name: &QueueName| {
            let queue = self.queues.get(name).into_iter();
            queue.flat_map(|queue| queue.on_completed.iter().chain(&queue.on_failed)).collect()
        };
        for (name, queue) in &self.queues {
            for (first, key) in [(&queue.on_completed, "on_completed"), (&queue.on_failed, "on_failed")] {
                if let Some(path) = cycle(name, first.iter().collect(), after) {
                    let message = format!("the queues form a cycle: {path}");
                    return Err(Problem::at(&["queues", name.as_str(), key], message));
                }
            }
        }
        Ok(())
    }
}

/// In words, a way that leads from `start`, by one of `first`, back to it.
pub(super) fn cycle<T: Copy + Ord + Display>(start: T, first: Vec<T>, after: impl Fn(T) -> Vec<T>) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut paths = Vec::from_iter(first.into_iter().map(|place| (place, format!("{start} -> {place}"))));
    while let Some((place, path)) = paths.pop() {
        if place == start {
            return Some(path);
        }
        if seen.insert(place) {
            paths.extend(after(place).into_iter().map(|next| (next, format!("{path} -> {next}"))));
        }
    }
    None
}

fn are_distinct(values: &[impl Eq + Hash]) -> bool {
    values.iter().collect::<HashSet<_>>().len() == values.len()
}

/// A slash is kept for the names that batchq makes itself.
pub(super) fn validate_name(keys: &[&str; 2]) -> Result<(), Problem> {
    let plain = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    require(!keys[1].is_empty() && keys[1].chars().all(plain), keys, "a name holds only letters, digits, - _ and .")
}

pub(super) fn validate_period(period: Option<Duration>, keys: &[&str]) -> Result<(), Problem> {
    let sane = Duration::from_millis(1)..=DAY * 3660;
    require(period.is_none_or(|period| sane.contains(&period)), keys, "must be from 1ms to 10 years")
}

fn validate_statement(statement: &str, keys: &[&str]) -> Result<(), Problem> {
    require(!statement.trim().is_empty(), keys, "the statement is empty")?;
    // On SQLite it would end the transaction in which the record or its receipt is to commit.
    let advice = "batchq begins and ends the transaction; leave COMMIT and ROLLBACK out";
    require(!ends_transaction(statement), keys, advice)
}
