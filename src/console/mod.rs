//! The terminal console. It sends typed requests down a channel and draws the replies.

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::model::{Refusal, Reply, Request, Session};

pub struct Call {
    pub request: Request,
    pub reply: oneshot::Sender<Result<Reply, Refusal>>,
}

pub struct Link {
    pub session: Session,
    pub calls: mpsc::UnboundedSender<Call>,
    pub in_flight: Option<watch::Receiver<usize>>,
    pub stop: CancellationToken,
    pub ascii: bool,
}

pub async fn run(_link: Link) -> anyhow::Result<()> {
    anyhow::bail!("this build has no console; use batchq serve")
}
