//! RabbitMQ 4 on loopback, and an AMQP client for it or for any other broker.

use std::{
    env, fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
};

use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::ConnectionHandle,
    link::CreditMode,
    session::SessionHandle,
    types::{
        messaging::{AmqpValue, Body, Header, Message, Properties},
        primitives::Value,
    },
};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{daemon::Daemon, postgres::free_port, wait_until};

pub struct Rabbit {
    daemon: Mutex<Option<Daemon>>,
    /// Where it is installed.
    prefix: PathBuf,
    folder: TempDir,
    pub port: u16,
    /// Erlang's own two.
    ports: [u16; 2],
    /// What is run as it ends.
    at_end: &'static str,
}

impl Rabbit {
    pub const PASSWORD: &str = "broker-secret";

    /// One for all the tests that do not restart it.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Rabbit>> = LazyLock::new(|| Rabbit::start_with(r#"rm -rf "$PWD""#));
        SHARED.clone()
    }

    pub fn start() -> Arc<Self> {
        Self::start_with(":")
    }

    fn start_with(at_end: &'static str) -> Arc<Self> {
        let usual = dirs::home_dir().unwrap_or_default().join(".cache/batchq-servers/rabbitmq");
        let prefix = env::var_os("BATCHQ_TEST_RABBITMQ").map_or(usual, PathBuf::from);
        assert!(
            prefix.join("bin/rabbitmq-server").exists(),
            "RabbitMQ is not installed; .ci/run installs what the tests need"
        );
        let (folder, port) = (tempfile::Builder::new().prefix("batchq-rabbitmq-").tempdir().unwrap(), free_port());
        let settings =
            format!("listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = batchq\ndefault_pass = {}\n", Self::PASSWORD);
        fs::write(folder.path().join("rabbitmq.conf"), settings + "distribution.listener.interface = 127.0.0.1\n")
            .unwrap();
        let rabbit = Self { daemon: Mutex::default(), prefix, folder, port, ports: [free_port(), free_port()], at_end };
        rabbit.restart();
        rabbit.into()
    }

    /// As after `kill -9`.
    pub fn restart(&self) {
        self.daemon.lock().unwrap().take();
        let (prefix, at, [names, nodes]) = (self.prefix.display(), self.folder.path().display(), self.ports);
        let script = format!(
            "export HOME={at} PATH={prefix}/bin:$PATH LC_ALL=C.UTF-8 ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT={names} \
             RABBITMQ_NODENAME=test@localhost RABBITMQ_DIST_PORT={nodes} RABBITMQ_LOGS=- RABBITMQ_CONFIG_FILE={at}/rabbitmq.conf \
             RABBITMQ_MNESIA_BASE={at}/data RABBITMQ_LOG_BASE={at} RABBITMQ_ENABLED_PLUGINS_FILE={at}/plugins RABBITMQ_ALLOW_INPUT=true \
             ERL_AFLAGS='-noinput -kernel inet_dist_use_interface {{127,0,0,1}}'; epmd & exec {prefix}/lib/rabbitmq/sbin/rabbitmq-server"
        );
        let mut shell = Command::new("sh");
        shell.current_dir(&self.folder);
        *self.daemon.lock().unwrap() = Some(Daemon::start(shell, &script, self.at_end, self.port));
        wait_until("RabbitMQ", || self.evaluate("rabbit:is_running()") == "{ok, true}");
    }

    fn evaluate(&self, erlang: &str) -> String {
        let cookie = fs::read_to_string(self.folder.path().join(".erlang.cookie")).unwrap();
        let mut call = Command::new(self.prefix.join("lib/erlang/bin/erl_call"));
        call.args(["-address", &format!("127.0.0.1:{}", self.ports[1]), "-c", &cookie, "-R", "-e"]);
        let mut call = call.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(call.stdin.take().unwrap(), "{erlang}.").unwrap();
        String::from_utf8(call.wait_with_output().unwrap().stdout).unwrap()
    }

    fn resource(address: &str) -> String {
        format!(r#"rabbit_misc:r(<<"/">>, queue, <<"{}">>)"#, address.trim_start_matches("/queues/"))
    }

    /// The address of a new, durable queue. A quorum queue keeps what it has accepted through `kill -9`.
    pub fn queue(&self, kind: &str) -> String {
        self.declare(kind, "")
    }

    /// It drops a message that has been given back more often than this.
    pub fn queue_with_delivery_limit(&self, limit: usize) -> String {
        self.declare("quorum", &format!(r#", {{<<"x-delivery-limit">>, long, {limit}}}"#))
    }

    fn declare(&self, kind: &str, more: &str) -> String {
        let address = format!("/queues/q{}", fastrand::u64(..));
        let kind = format!(r#"[{{<<"x-queue-type">>, longstr, <<"{kind}">>}}{more}]"#);
        let declare = format!(
            r#"element(1, rabbit_amqqueue:declare({}, true, false, {kind}, none, <<"test">>))"#,
            Self::resource(&address)
        );
        assert_eq!(self.evaluate(&declare), "{ok, new}");
        // Killed within half a second of this, RabbitMQ would not find the queue's log again.
        assert_eq!(self.evaluate("lists:foreach(fun dets:sync/1, dets:all())"), "{ok, ok}");
        address
    }

    /// The queue then gets what is sent to this topic.
    pub fn bind(&self, address: &str, topic: &str) {
        let exchange = r#"rabbit_misc:r(<<"/">>, exchange, <<"amq.topic">>)"#;
        let binding = format!(r#"{{binding, {exchange}, <<"{topic}">>, {}, []}}"#, Self::resource(address));
        assert_eq!(self.evaluate(&format!(r#"rabbit_binding:add({binding}, <<"test">>)"#)), "{ok, ok}");
    }

    /// Those that have been sent out and not acknowledged too.
    pub fn messages(&self, address: &str) -> usize {
        let count = format!(
            "{{ok, Q}} = rabbit_amqqueue:lookup({}), case amqqueue:get_type(Q) of
               rabbit_quorum_queue -> {{ok, {{_, N}}, _}} = ra:local_query(amqqueue:get_pid(Q), fun rabbit_fifo:query_messages_total/1), N;
               _ -> [{{messages, N}}] = rabbit_amqqueue:info(Q, [messages]), N end",
            Self::resource(address)
        );
        let answer = self.evaluate(&count);
        answer.trim_start_matches("{ok, ").trim_end_matches('}').parse().unwrap_or_else(|_| panic!("{answer}"))
    }

    pub fn client(&self) -> Amqp {
        Amqp::connect(&format!("amqp://batchq:{}@127.0.0.1:{}", Self::PASSWORD, self.port))
    }
}

pub struct Amqp {
    session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
    runtime: Runtime,
}

/// A persistent message.
pub fn text_message(id: impl ToString, text: impl ToString) -> Message<Body<Value>> {
    let properties = Properties { message_id: Some(id.to_string().into()), ..Properties::default() };
    let message = Message::builder().header(Header { durable: true, ..Header::default() }).properties(properties);
    message.body(Body::Value(AmqpValue(Value::String(text.to_string())))).build()
}

impl Amqp {
    pub fn connect(url: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let mut connection = runtime.block_on(Connection::open(format!("test-{}", fastrand::u64(..)), url)).unwrap();
        Self { session: runtime.block_on(Session::begin(&mut connection)).unwrap(), _connection: connection, runtime }
    }

    /// Returns when the broker has accepted them all.
    pub fn send(&mut self, address: &str, messages: impl IntoIterator<Item = Message<Body<Value>>>) {
        assert!(self.send_within(super::timeout(), address, messages), "the broker has not accepted every message");
    }

    /// The library's sender can, rarely, wait for ever for an answer.
    pub fn send_within(
        &mut self,
        limit: std::time::Duration,
        address: &str,
        messages: impl IntoIterator<Item = Message<Body<Value>>>,
    ) -> bool {
        let send = async {
            let (mut sender, mut waiting) =
                (Sender::attach(&mut self.session, "sender", address).await.unwrap(), Vec::new());
            for message in messages {
                waiting.push(sender.send_batchable(message).await.unwrap());
            }
            for outcome in waiting {
                assert!(outcome.await.unwrap().is_accepted());
            }
            sender.close().await.unwrap();
        };
        self.runtime.block_on(async { tokio::time::timeout(limit, send).await }).is_ok()
    }

    /// It acknowledges 500 at a time.
    pub fn receive(&mut self, address: &str, count: usize, mut each: impl FnMut(Message<Body<Value>>)) {
        let receive = async {
            let builder = Receiver::builder().name("receiver").source(address).credit_mode(CreditMode::Auto(1500));
            let (mut receiver, mut unsettled) = (builder.attach(&mut self.session).await.unwrap(), Vec::new());
            for left in (0..count).rev() {
                let (info, message) = receiver.recv().await.unwrap().into_parts();
                unsettled.push(info);
                each(message);
                if left % 500 == 0 {
                    receiver.accept_all(std::mem::take(&mut unsettled)).await.unwrap();
                }
            }
            receiver.close().await.unwrap();
        };
        self.runtime.block_on(async { tokio::time::timeout(super::timeout(), receive).await }).unwrap();
    }
}
