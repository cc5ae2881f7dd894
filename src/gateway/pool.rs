//! Keeps connections for the next call.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::connector::{Connection, Connector, Shared};
use super::http1::Http1;
use crate::config::GatewaySettings;

type Idle = VecDeque<(Box<Http1>, Instant)>;

/// It never holds more connections than there were calls at once.
pub(super) struct Pool {
    connector: Connector,
    /// Half a call's time: a request sent with none left would end in needless doubt.
    connect_timeout: Duration,
    /// A server that closes a connection just as we use it leaves us in doubt, so we close first.
    idle_timeout: Duration,
    /// The newest is last and goes first, so that spare ones age out.
    idle: Rc<RefCell<Idle>>,
    /// One, unless the peer's stream limit is below our concurrency.
    shared: RefCell<Vec<Rc<Shared>>>,
    expects_http2: Cell<bool>,
    /// Held while opening a connection that others may be able to share.
    opening: Mutex<()>,
}

impl Pool {
    pub fn new(connector: Connector, settings: &GatewaySettings) -> Self {
        Self {
            expects_http2: Cell::new(connector.may_speak_http2()),
            connector,
            connect_timeout: settings.timeout / 2,
            idle_timeout: settings.idle_timeout,
            idle: Rc::default(),
            shared: RefCell::default(),
            opening: Mutex::default(),
        }
    }

    /// A connection that sends a request at once, rather than queueing it.
    pub async fn take(&self, now: Instant) -> io::Result<Connection> {
        match self.newest_idle(now).or_else(|| self.shared_with_room(now)) {
            Some(connection) => Ok(connection),
            // Boxed, so that the TLS handshake's state does not swell every call's future.
            None => Box::pin(timeout(self.connect_timeout, self.open())).await?,
        }
    }

    pub fn give_back(&self, connection: Connection) {
        let now = Instant::now();
        match connection {
            Connection::Http1(http1) => self.idle.borrow_mut().push_back((http1, now)),
            Connection::Http2(shared) => shared.last_used.set(now),
        }
    }

    /// No new call will use it. Those in flight go on.
    pub fn retire(&self, connection: Connection) {
        if let Connection::Http2(retired) = connection {
            let mut shared = self.shared.borrow_mut();
            shared.retain(|connection| !Rc::ptr_eq(connection, &retired));
        }
    }

    fn newest_idle(&self, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        close_stale(&mut idle, now, self.idle_timeout);
        std::iter::from_fn(|| idle.pop_back())
            .find_map(|(mut http1, _)| http1.is_ready().then_some(Connection::Http1(http1)))
    }

    fn shared_with_room(&self, now: Instant) -> Option<Connection> {
        let calls = |connection: &Rc<Shared>| Rc::strong_count(connection) - 1;
        let mut shared = self.shared.borrow_mut();
        shared.retain(|connection| {
            let is_fresh = now - connection.last_used.get() < self.idle_timeout;
            (is_fresh || calls(connection) > 0) && !connection.sender.borrow().is_closed()
        });
        let with_room = shared.iter().find(|it| calls(it) < (it.stream_limit)());
        with_room.cloned().map(Connection::Http2)
    }

    async fn open(&self) -> io::Result<Connection> {
        let turn = self.opening.lock().await;
        if let Some(connection) = self.shared_with_room(Instant::now()) {
            return Ok(connection);
        }
        let _turn = self.expects_http2.get().then_some(turn);
        let connection = self.connector.connect().await?;
        let is_http2 = matches!(connection, Connection::Http2(_));
        self.expects_http2.set(is_http2);
        if let Connection::Http2(shared) = &connection {
            self.shared.borrow_mut().push(shared.clone());
        } else if Rc::weak_count(&self.idle) == 0 {
            spawn_local(close_when_idle(
                Rc::downgrade(&self.idle),
                self.idle_timeout,
            ));
        }
        Ok(connection)
    }
}

async fn close_when_idle(idle: Weak<RefCell<Idle>>, limit: Duration) {
    let close =
        |idle: Rc<RefCell<Idle>>| close_stale(&mut idle.borrow_mut(), Instant::now(), limit);
    while idle.upgrade().map(close).is_some() {
        sleep(Duration::from_secs(1)).await;
    }
}

fn close_stale(idle: &mut Idle, now: Instant, limit: Duration) {
    let is_stale = |(_, since): &mut (_, Instant)| now - *since >= limit;
    while idle.pop_front_if(is_stale).is_some() {}
}
