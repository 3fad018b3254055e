//! Nodes.

use super::*;

pub const NODES: ShortList = ShortList {
    noun: "nodes",
    fetch: |service| Box::pin(async move { items(service.health().await?.nodes, Item::Node) }),
};

impl RowKind for Node {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn id(&self) -> RowId {
        RowId::Number(self.id.0)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Node").text(&self.name).clips_to(20),
            column("Status").line(pulse(self)),
            age("Heartbeat", Some(self.heartbeat_at), clock),
            time("Started", self.started_at, clock).spare(1),
            column("Version").text(&self.version).spare(2),
            column("Config").maybe(self.config.fingerprint.as_ref()).spare(4),
            column("Types").text(self.types.join(", ")).clips_to(10).spare(3),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let queues: Vec<&QueueName> = self.queues.iter().filter(|queue| !queue.is_steps()).collect();
        for trouble in &self.troubles {
            sheet.remark(Tone::Warning, Some(format!("{}: {}", trouble.what, trouble.error)));
        }
        sheet
            .field_line("Status", Some(pulse(self)))
            .field("Heartbeat", clock.full(self.heartbeat_at))
            .field("Started", clock.full(self.started_at))
            .field("Version", &self.version)
            .maybe("Config", self.config.fingerprint.as_ref())
            .maybe("From", self.config.file.as_ref())
            .list("Types", &self.types)
            .field("Serves", listed(&queues));
    }
}

fn pulse(node: &Node) -> Line {
    if node.alive { toned(Tone::Busy, "Alive") } else { toned(Tone::Bad, "Dead") }
}
