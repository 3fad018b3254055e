//! Listeners: JMS against a receiver that stores nothing, and HTTP against one commit for each request.

use std::{net::TcpStream, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    record,
    rig::{self, seconds},
    support::{Backend, Rabbit, Site, postgres::free_port, text_message, wait_until},
};

/// Its queue is stopped, so only the intake is measured.
fn site_with(backend: Backend, sections: &str) -> Site {
    let site = rig::site(backend);
    site.configure(&format!("[queues.in]\nhandler = {{ sql = 'SELECT 1' }}\n[listeners.l]\nqueue = 'in'\n{sections}"));
    site.ok("queue stop in");
    site
}

fn body(number: usize) -> String {
    format!(r#"{{"order":{number},"account":"GB{number:012}","amount":10.50,"note":"{}"}}"#, "x".repeat(150))
}

pub fn jms(backend: Backend, rounds: usize) {
    const COUNT: usize = 100_000;
    let rabbit = Rabbit::shared();
    let filled = || {
        let queue = rabbit.queue("quorum");
        for first in (0..COUNT).step_by(5000) {
            rabbit.client().send(&queue, (first..first + 5000).map(|number| text_message(number, body(number))));
        }
        queue
    };
    for _ in 0..rounds {
        let queue = filled();
        let bare = seconds(|| {
            rabbit.client().receive(&queue, COUNT, drop);
            wait_until("the acknowledgements", || rabbit.messages(&queue) == 0);
        });
        let queue = filled();
        let site = site_with(
            backend,
            &format!(
                "kind = 'jms'\nbroker = 'b'\nsource = {{ queue = '{queue}' }}\n[brokers.b]\nurl = 'amqp://127.0.0.1:{}'\n\
                 auth = {{ user = 'batchq', password_file = 'password' }}",
                rabbit.port
            ),
        );
        site.write("password", Rabbit::PASSWORD);
        rig::settle(&site);
        let ours = seconds(|| {
            let _node = site.serve();
            while rabbit.messages(&queue) > 0 {
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        assert_eq!(site.database.number("SELECT count(*) FROM bq_records"), COUNT as i64);
        record(backend, "JMS intake", "/s", COUNT as f64 / ours, COUNT as f64 / bare);
    }
}

async fn post(port: u16, numbers: impl Iterator<Item = usize>) {
    let (mut stream, mut answer) = (tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap(), [0; 1024]);
    stream.set_nodelay(true).unwrap();
    for (number, body) in numbers.map(|number| (number, body(number))) {
        let head = format!(
            "POST / HTTP/1.1\r\nAuthorization: Bearer secret\r\nIdempotency-Key: {number}\r\nContent-Length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut read = 0;
        while !answer[..read].ends_with(b"}\n") {
            read += Some(stream.read(&mut answer[read..]).await.unwrap()).filter(|count| *count > 0).unwrap();
        }
        assert!(answer.starts_with(b"HTTP/1.1 202"));
    }
}

pub fn http(backend: Backend, rounds: usize) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for _ in 0..rounds {
        // A client that is alone has a commit to each request.
        let [many, one] = [(64, 96_000), (1, 4000)].map(|(clients, count)| {
            let port = free_port();
            let mut site =
                site_with(backend, &format!("kind = 'http'\nlisten = '127.0.0.1:{port}'\ntoken_env = 'TOKEN'"));
            site.environment.push(("TOKEN".into(), "secret".into()));
            let _node = site.serve();
            wait_until("the listener", || TcpStream::connect(("127.0.0.1", port)).is_ok());
            rig::settle(&site);
            let posts = (0..clients).map(|client| post(port, (client..count).step_by(clients)));
            let took = seconds(|| drop(runtime.block_on(futures_util::future::join_all(posts))));
            assert_eq!(site.database.number("SELECT count(*) FROM bq_records"), count as i64);
            count as f64 / took
        });
        record(backend, "HTTP intake with 64 clients", "/s", many, one);
    }
}
