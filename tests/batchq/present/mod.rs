//! What is running now, where it came from, when it will end, and tuning it.

mod forecasts;
mod mending;
mod running;
mod tracing;
mod tuning;

use serde_json::Value;

use crate::support::Site;

/// A file's rows open cases, which pay and then send a receipt. A payment fails while there is a file `down`.
pub const REFUNDS: &str = r#"
[listeners.refunds]
kind = "file"
folder = "inbox"
poll = "100ms"
settle = "0s"
queue = "requests"
key = "id"
required = ["amount"]

[queues.requests]
handler = { case = "refund" }

[cases.refund]
prefix = "RF"
key = "id"
columns = { amount = "amount" }
steps = [
  { name = "review", when = "number(amount) > 500", assign = "supervisors", actions = { approve = "pay" } },
  { name = "pay", run = "pay" },
  { name = "paid", resolve = "paid" },
]

[queues.pay]
handler = { command = ["test", "!", "-e", "down"] }
max_attempts = 1
on_completed = "receipts"

[queues.receipts]
handler = { sql = "SELECT 1" }
"#;

/// Line 3 has no amount.
pub const REFUND_FILE: &str = "id,amount,card\nA,42.50,\nB,,4111111111111111\nC,640.00,\n";

/// Each record writes a line, and runs until there is a file `go`.
pub const HANGS: &str = r#"
[queues.print]
timeout = "1h"
threads = 1
handler = { command = ["sh", "-c", "echo card 4111111111111111 is waiting >&2; until [ -e go ]; do sleep 0.05; done; echo printed >&2"] }
"#;

fn take_refunds(site: &Site, settings: &str) {
    site.configure(settings);
    site.write("inbox/day.csv", REFUND_FILE);
    let node = site.serve();
    crate::support::wait_until("the file's case", || site.run("case show IN-1").stdout.contains("Resolved-Completed"));
    node.stop();
    site.drain();
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Each object as these fields, with spaces between.
fn lines(objects: &[Value], fields: &str) -> Vec<String> {
    objects.iter().map(|object| Vec::from_iter(fields.split(' ').map(|name| text(&object[name]))).join(" ")).collect()
}

fn queue(site: &Site, name: &str) -> Value {
    site.list("queue list").into_iter().find(|queue| queue["name"] == name).unwrap()
}
