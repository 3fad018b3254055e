//! A stand-in for a broker that says what a test gives it, byte for byte.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use fe2o3_amqp::types::{definitions::Role, performatives::Performative};

/// Encoded AMQP values.
pub mod encode {
    pub const NULL: &[u8] = &[0x40];

    fn sized(code: u8, bytes: &[u8]) -> Vec<u8> {
        [&[code][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    pub fn uint(number: u32) -> Vec<u8> {
        [&[0x70][..], &number.to_be_bytes()].concat()
    }

    pub fn binary(bytes: &[u8]) -> Vec<u8> {
        sized(0xb0, bytes)
    }

    pub fn string(text: &str) -> Vec<u8> {
        sized(0xb1, text.as_bytes())
    }

    pub fn symbol(text: &str) -> Vec<u8> {
        sized(0xb3, text.as_bytes())
    }

    /// A list, a map or an array, whatever it really holds.
    pub fn compound(code: u8, count: usize, inside: &[u8]) -> Vec<u8> {
        sized(code, &[&(count as u32).to_be_bytes(), inside].concat())
    }

    pub fn list(items: &[&[u8]]) -> Vec<u8> {
        compound(0xd0, items.len(), &items.concat())
    }

    pub fn map(items: &[&[u8]]) -> Vec<u8> {
        compound(0xd1, items.len(), &items.concat())
    }

    pub fn described(code: u8, value: &[u8]) -> Vec<u8> {
        [&[0, 0x53, code], value].concat()
    }

    /// Lists, one inside another.
    pub fn nested(depth: u32) -> Vec<u8> {
        let level = |inside: u32| [&[0xd0][..], &(inside * 9 + 5).to_be_bytes(), &1_u32.to_be_bytes()].concat();
        (0..depth).rev().flat_map(level).chain([0x40]).collect()
    }
}

use encode::*;

#[derive(Clone, Debug, Default)]
pub struct Heard {
    pub logins: usize,
    pub addresses: Vec<String>,
    pub accepted: usize,
    pub rejected: usize,
}

#[derive(Default)]
pub struct Script {
    /// A map, for its `open`.
    pub properties: Option<Vec<u8>>,
    /// All are sent at a receiver's first credit.
    pub messages: Vec<Arc<Vec<u8>>>,
    pub refuses_logins: bool,
}

pub struct AmqpPeer {
    pub port: u16,
    heard: Arc<Mutex<Heard>>,
}

impl AmqpPeer {
    pub fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (heard, script) = (peer.heard.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (heard, script) = (heard.clone(), script.clone());
                std::thread::spawn(move || serve(client, &script, &heard));
            }
        });
        peer
    }

    pub fn heard(&self) -> Heard {
        self.heard.lock().unwrap().clone()
    }
}

fn echo_header(client: &mut TcpStream) -> io::Result<()> {
    let mut header = [0; 8];
    client.read_exact(&mut header).and_then(|()| client.write_all(&header))
}

fn receive(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = [0; 8];
    client.read_exact(&mut head)?;
    let mut body = vec![0; u32::from_be_bytes(head[..4].try_into().unwrap()) as usize - 8];
    client.read_exact(&mut body).map(|()| body)
}

/// `kind` is 1 during the login.
fn send(client: &Mutex<TcpStream>, kind: u8, body: &[u8]) -> io::Result<()> {
    client.lock().unwrap().write_all(&[&(body.len() as u32 + 8).to_be_bytes(), &[2, kind, 0, 0][..], body].concat())
}

fn serve(mut client: TcpStream, script: &Script, heard: &Mutex<Heard>) -> io::Result<()> {
    let out = &Arc::new(Mutex::new(client.try_clone()?));
    let client = &mut client;
    echo_header(client)?;
    send(out, 1, &described(0x40, &list(&[&symbol("PLAIN")])))?;
    receive(client)?;
    heard.lock().unwrap().logins += 1;
    send(out, 1, &described(0x44, &list(&[&[0x50, script.refuses_logins.into()]])))?;
    echo_header(client)?;
    let mut messages = Some(&script.messages);
    loop {
        match serde_amqp::from_slice(&receive(client)?) {
            Ok(Performative::Open(_)) => {
                let properties = script.properties.as_deref().unwrap_or(NULL);
                let (name, size) = (string("peer"), uint(1 << 18));
                let fields = [&name, NULL, &size, NULL, NULL, NULL, NULL, NULL, NULL, properties];
                send(out, 0, &described(0x10, &list(&fields)))?;
                let out = out.clone();
                std::thread::spawn(move || {
                    while send(&out, 0, &[]).is_ok() {
                        std::thread::sleep(Duration::from_millis(200));
                    }
                });
            }
            Ok(Performative::Begin(_)) => {
                send(out, 0, &described(0x11, &list(&[&[0x60, 0, 0], &uint(0), &uint(1000), &uint(1 << 30)])))?
            }
            Ok(Performative::Attach(mut attach)) => {
                let ends = format!("{:?} {:?}", attach.source, attach.target);
                let address = ends.split("address: Some(\"").nth(1).unwrap().split('"').next().unwrap();
                heard.lock().unwrap().addresses.push(address.into());
                attach.role = if attach.role == Role::Sender { Role::Receiver } else { Role::Sender };
                attach.initial_delivery_count = Some(0);
                send(out, 0, &serde_amqp::to_vec(&attach).unwrap())?;
            }
            Ok(Performative::Flow(flow)) if flow.link_credit > Some(0) => {
                let (out, messages) = (out.clone(), messages.take().cloned().unwrap_or_default());
                std::thread::spawn(move || messages.iter().zip(0..).try_for_each(|(it, id)| transfer(&out, id, it)));
            }
            Ok(Performative::Disposition(settled)) => {
                let count = (settled.last.unwrap_or(settled.first) - settled.first + 1) as usize;
                let mut heard = heard.lock().unwrap();
                *(if settled.state.unwrap().is_accepted() { &mut heard.accepted } else { &mut heard.rejected }) +=
                    count;
            }
            _ => {}
        }
    }
}

fn transfer(out: &Mutex<TcpStream>, id: u32, message: &[u8]) -> io::Result<()> {
    let mut pieces = message.chunks(200_000).peekable();
    while let Some(piece) = pieces.next() {
        let more = [if pieces.peek().is_some() { 0x41 } else { 0x42 }];
        let fields = list(&[&uint(0), &uint(id), &binary(&id.to_be_bytes()), &uint(0), &[0x42], &more]);
        send(out, 0, &[&described(0x14, &fields), piece].concat())?;
    }
    Ok(())
}
