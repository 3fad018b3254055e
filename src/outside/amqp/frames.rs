//! What a broker sends, before the library sees it.
//!
//! The library would hold all that the broker has credit for, whatever its size, and decode it whatever its depth. So the
//! messages are taken out here, and the library gets empty ones, by which it settles them.

use std::{
    collections::VecDeque,
    fmt,
    io::{self, Cursor},
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use fe2o3_amqp::connection::DEFAULT_MAX_FRAME_SIZE;
use futures_util::stream;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, ReadBuf, ReadHalf},
    sync::watch,
    time::timeout,
};
use tokio_util::io::StreamReader;

use super::value::{Decoder, DescribedValue, ValueFlaw};
use crate::outside::socket::Stream;

/// A body of 16 MiB, with room for its properties. Of a larger message only the start is kept.
const MAX_MESSAGE_BYTES: usize = (16 << 20) + START_BYTES;
const START_BYTES: usize = 64 << 10;
/// While this much has not been settled, the socket is not read.
const MAX_UNSETTLED_BYTES: usize = 4 << 20;

const OPEN: (u64, &str) = (0x10, "amqp:open:list");
const TRANSFER: (u64, &str) = (0x14, "amqp:transfer:list");
/// The places of fields in those lists (AMQP 1.0, 2.7).
const PROPERTIES: usize = 9;
const DELIVERY_ID: usize = 1;
const MORE: usize = 5;
const ABORTED: usize = 9;

const HEAD_BYTES: usize = 8;
const HEARTBEAT: [u8; HEAD_BYTES] = [0, 0, 0, 8, 2, 0, 0, 0];
const EMPTY_DATA: [u8; 5] = [0, 0x53, 0x75, 0xa0, 0];

#[derive(Default)]
pub struct AmqpMessage {
    delivery_id: Option<u64>,
    pub bytes: Vec<u8>,
    /// It was too large, and `bytes` is only its start.
    pub is_cut: bool,
}

/// What has been taken out of a connection's frames.
#[derive(Clone, Default)]
pub struct Inbound(watch::Sender<ReceivedFrames>);

#[derive(Default)]
struct ReceivedFrames {
    properties: Value,
    messages: VecDeque<AmqpMessage>,
    bytes: usize,
    fault: Option<String>,
}

impl Inbound {
    /// Of those that the broker gave as it opened the connection.
    pub fn property(&self, name: &str) -> Option<String> {
        self.0.borrow().properties[name].as_str().map(Into::into)
    }

    /// Why the connection has ended. The library does not tell the cause if it could not read.
    pub fn cause(&self, error: impl ToString) -> String {
        self.0.borrow().fault.clone().unwrap_or_else(|| error.to_string())
    }

    /// The message for a delivery that the library has just given. It takes up room until it is released.
    pub fn message(&self, delivery_id: u32) -> Option<AmqpMessage> {
        let mut next = None;
        self.0.send_if_modified(|taken| {
            next = taken.messages.pop_front();
            false
        });
        next.filter(|message| message.delivery_id == Some(delivery_id.into()))
    }

    /// Messages of so many bytes have been settled.
    pub fn release(&self, bytes: usize) {
        self.0.send_modify(|taken| taken.bytes -= bytes);
    }
}

/// The stream that the library is given. `idle` is how long the library lets it be silent.
pub fn filter(socket: Box<dyn Stream>, inbound: Inbound, idle: Duration) -> impl Stream {
    let (reading, writing) = tokio::io::split(socket);
    let reader =
        FrameReader { socket: BufReader::new(reading), inbound, partial: AmqpMessage::default(), pause: idle / 4 };
    let frames = stream::try_unfold(reader, |mut reader| async move {
        let next = reader.next().await;
        let next =
            next.inspect_err(|error| reader.inbound.0.send_modify(|taken| taken.fault = Some(error.to_string())));
        io::Result::Ok(next?.map(|frame| (Cursor::new(frame), reader)))
    });
    tokio::io::join(Frames(Box::pin(StreamReader::new(frames))), writing)
}

struct FrameReader {
    socket: BufReader<ReadHalf<Box<dyn Stream>>>,
    inbound: Inbound,
    partial: AmqpMessage,
    pause: Duration,
}

impl FrameReader {
    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        // The broker's heartbeats wait behind its messages, and the library must not take it for dead.
        if !self.has_room().await {
            return Ok(Some(HEARTBEAT.into()));
        }
        if self.socket.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let mut head = [0; HEAD_BYTES];
        self.socket.read_exact(&mut head).await?;
        let size = match head {
            [b'A', b'M', b'Q', b'P', ..] => HEAD_BYTES,
            [a, b, c, d, 2, ..] => u32::from_be_bytes([a, b, c, d]) as usize,
            _ => 0,
        };
        if !(HEAD_BYTES..=DEFAULT_MAX_FRAME_SIZE as usize).contains(&size) {
            return Err(io::Error::other("it does not speak AMQP 1.0"));
        }
        let mut frame = vec![0; size];
        frame[..HEAD_BYTES].copy_from_slice(&head);
        self.socket.read_exact(&mut frame[HEAD_BYTES..]).await?;
        self.examine(frame).map(Some).map_err(|flaw| io::Error::other(format!("it has sent a frame that {flaw}")))
    }

    async fn has_room(&mut self) -> bool {
        let has_room = |taken: &ReceivedFrames| taken.bytes < MAX_UNSETTLED_BYTES;
        if has_room(&self.inbound.0.borrow()) {
            return true;
        }
        timeout(self.pause, self.inbound.0.subscribe().wait_for(has_room)).await.is_ok()
    }

    fn examine(&mut self, frame: Vec<u8>) -> Result<Vec<u8>, ValueFlaw> {
        let mut payload = &frame[HEAD_BYTES..];
        if payload.is_empty() {
            return Ok(frame);
        }
        let performative = DescribedValue::take(&mut payload)?;
        let fields = Decoder::default().decode(performative.value)?;
        if performative.is(OPEN) {
            self.inbound.0.send_modify(|taken| taken.properties = fields[PROPERTIES].clone());
        }
        if !performative.is(TRANSFER) {
            return Ok(frame);
        }
        self.keep(&fields, payload);
        let size = (HEAD_BYTES + performative.whole.len() + EMPTY_DATA.len()) as u32;
        Ok([&size.to_be_bytes(), &frame[4..HEAD_BYTES], performative.whole, &EMPTY_DATA].concat())
    }

    fn keep(&mut self, transfer: &Value, payload: &[u8]) {
        let partial = &mut self.partial;
        partial.delivery_id = partial.delivery_id.or(transfer[DELIVERY_ID].as_u64());
        if partial.bytes.len() + payload.len() > MAX_MESSAGE_BYTES {
            partial.bytes = partial.bytes[..START_BYTES].into();
            partial.is_cut = true;
        }
        if !partial.is_cut {
            partial.bytes.extend_from_slice(payload);
        }
        if transfer[ABORTED] == true {
            self.partial = AmqpMessage::default();
        } else if transfer[MORE] != true {
            let message = std::mem::take(partial);
            self.inbound.0.send_modify(|taken| {
                taken.bytes += message.bytes.len();
                taken.messages.push_back(message);
            });
        }
    }
}

/// The library wants a stream that can be printed.
struct Frames(Pin<Box<dyn AsyncRead + Send>>);

impl fmt::Debug for Frames {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a broker's frames")
    }
}

impl AsyncRead for Frames {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(context, buffer)
    }
}
