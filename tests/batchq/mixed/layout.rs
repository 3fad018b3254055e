//! The made-up configuration: where each effect happens, and what reloads have changed.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::ledger::Place;

pub const DEADLINE_DAYS: usize = 100;
pub const SECRET: &str = "open-sesame";

/// The steps that are queues of their own.
pub const QUEUES: [&str; 9] = ["pay", "notify", "credit", "debit", "contra", "book", "filed", "posted", "hooked"];
/// The real-time flow's calls, before any is inserted.
pub const CALLS: [&str; 3] = ["quote", "transfer", "confirm"];
pub const INSERTED: [&str; 2] = ["screen", "score"];

pub struct Layout {
    places: BTreeMap<&'static str, Place>,
    /// Each call's step in the ledger, and its name in the configuration.
    pub calls: Vec<(&'static str, String)>,
    /// Each name that it has had, the present one last.
    pub interest_steps: Vec<String>,
    /// Claims have a retention of their own, so one that comes again is known.
    pub keeps_claims: bool,
    pub listener: String,
    /// They all fall before the deadline of a claim.
    pub holidays: Vec<String>,
    pub hook_port: u16,
    pub needs_approval: bool,
    /// A claim's interest is worked out by a flow, and not by a job.
    interest_is_flow: bool,
    leaves_files: bool,
    threads: usize,
}

impl Layout {
    pub fn new(random: &mut Rng) -> Self {
        let anywhere = QUEUES.into_iter().chain(CALLS).chain(INSERTED).chain(["interest", "fix"]);
        let mut places = BTreeMap::from_iter(
            anywhere.map(|step| (step, random.choice([Place::Own, Place::Other, Place::Service]).unwrap())),
        );
        places.extend(["deliver", "outbox"].map(|step| (step, random.choice([Place::Own, Place::Other]).unwrap())));
        Self {
            places,
            calls: CALLS.map(|step| (step, step.to_owned())).into(),
            interest_steps: vec!["interest".into()],
            keeps_claims: random.bool(),
            listener: "inbox".into(),
            holidays: Vec::new(),
            hook_port: crate::support::postgres::free_port(),
            needs_approval: random.bool(),
            interest_is_flow: random.u8(..3) == 0,
            leaves_files: random.bool(),
            threads: random.usize(1..4),
        }
    }

    pub fn place(&self, step: &str) -> Place {
        self.places[step]
    }

    fn group(&self, step: &str) -> &str {
        if self.place(step) == Place::Other { "other" } else { "own" }
    }

    /// `within` leads to the fields `origin` and `amount`.
    fn handler(&self, step: &str, within: &str, service: &str) -> String {
        if self.place(step) == Place::Service {
            return format!("{{ http = '{service}/{step}' }}");
        }
        let faults = format!("SELECT count(*) FROM broken WHERE origin = $1 AND step = '{step}'");
        format!(
            "{{ sql = \"INSERT INTO ledger (origin, step, input, faults) VALUES ($1, '{step}', $2, ({faults}))\", \
             params = ['{within}origin', 'string({within}amount)'] }}"
        )
    }

    /// Every second version stands in an included file, and has its flows' URLs as paths.
    pub fn is_split(&self) -> bool {
        self.holidays.len() % 2 == 1
    }

    pub fn configuration(&self, other: &str, service: &str) -> String {
        const RETRIES: &str = "max_attempts = 2\nretry_delay = '100ms'";
        let handler = |step| self.handler(step, "", service);
        let queue = |step: &str| {
            let (within, then) = match step {
                "pay" => ("", "on_completed = 'notify'\npriority = 'amount % 5 - 2'"),
                "credit" => ("", "max_running = 2"),
                "notify" => ("payload.payload.", ""),
                _ => ("", ""),
            };
            format!(
                "[queues.{step}]\naccess_group = '{}'\nhandler = {}\nthreads = {}\n{RETRIES}\n{then}\n",
                self.group(step),
                self.handler(step, within, service),
                self.threads
            )
        };
        let call = |step, name: &str| {
            format!(
                "{{ name = '{name}', call = {}, as = 'of_{step}', access_group = '{}' }}",
                self.handler(step, "", if self.is_split() { "" } else { service }),
                self.group(step)
            )
        };
        let job = |step| {
            format!(
                "[jobs.{step}]\naccess_group = '{}'\nselect = '{ROWS}'\nparameters = ['batch']\nhandler = {}\n",
                self.group(step),
                handler(step)
            )
        };
        const ROWS: &str = "SELECT origin AS key, origin, amount FROM batches WHERE batch = $1 ORDER BY origin";
        let queues = QUEUES.map(queue).concat();
        let jobs = ["interest", "fix"].map(job).concat();
        let calls = Vec::from_iter(self.calls.iter().map(|(step, name)| call(step, name))).join(",\n  ");
        let accrue = call("interest", "accrue");
        let interest = if self.interest_is_flow { "flow = 'Interest'" } else { "job = 'interest'" };
        let approval = if self.needs_approval { "[access]\napprove = { actions = ['retry'] }" } else { "" };
        let on_success = if self.leaves_files { "leave" } else { "move" };
        let [deliver, outbox] = ["deliver", "outbox"].map(|step| self.group(step));
        let interest_step = self.interest_steps.last().unwrap();
        let retention = if self.keeps_claims { "retention = '1d'" } else { "" };
        let Self { listener, holidays, hook_port, .. } = self;
        format!(
            r#"node_timeout = '1s'
retention = '1s'
{approval}
[access_groups.own]
url = '{service}'
[access_groups.other]
database = '{other}'
max_running = 3
rate = 500
{queues}
{jobs}
[queues.payments]
handler = {{ flow = 'Payment' }}
{RETRIES}
[flows.Payment]
steps = [
  {{ window = {{ by = "1", last = "1h", time = "at", count = "seen" }} }},
  {calls},
  {{ set = {{ step = "'deliver'", input = "string(amount)" }} }},
]
to = [{{ table = 'ledger', access_group = '{deliver}' }}]
[flows.Interest]
ignore = 'key'
select = '{ROWS}'
parameters = ['batch']
steps = [{accrue}]
[queues.claims]
handler = {{ case = 'claim' }}
[queues.approvals]
handler = {{ case = 'claim', act = 'approve' }}
[queues.settlements]
handler = {{ case = 'claim', act = 'settled', if_ended = 'skip' }}
[queues.told]
handler = {{ sql = 'INSERT INTO told VALUES ($1)', params = ['case'] }}
[calendars.office]
days = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun']
holidays = {holidays:?}
[cases.claim]
prefix = 'CL'
key = 'origin'
{retention}
steps = [
  {{ run = 'credit' }},
  {{ open = 'part' }},
  {{ name = '{interest_step}', {interest} }},
  {{ name = 'maker', assign = 'clerks', actions = {{ approve = 'checker' }} }},
  {{ name = 'checker', assign = 'seniors', actions = {{ approve = 'settle', park = 'parked' }}, service_level = {{ deadline = '{DEADLINE_DAYS}d', calendar = 'office' }} }},
  {{ name = 'parked', assign = 'seniors', actions = {{ approve = 'settle' }} }},
  {{ name = 'settle', await = {{ settled = 'book' }} }},
  {{ run = 'book' }},
]
[cases.part]
prefix = 'PT'
steps = [{{ run = 'debit' }}, {{ run = 'contra' }}]
[listeners.{listener}]
kind = 'file'
folder = 'inbox'
queue = 'filed'
poll = '100ms'
settle = '10ms'
on_success = '{on_success}'
on_completed = 'told'
[listeners.outbox]
kind = 'table'
access_group = '{outbox}'
table = 'outbox'
queue = 'posted'
poll = '100ms'
[listeners.hook]
kind = 'http'
listen = '127.0.0.1:{hook_port}'
hmac = {{ header = 'X-Signature', secret_env = 'HOOK_SECRET' }}
queue = 'hooked'
"#
        )
    }
}
