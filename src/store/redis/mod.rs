//! The store on Redis or Valkey: one server, Sentinel or Cluster.
//! `docs/deploying.md` has the layout.

mod batch;
mod connection;
mod deployment;
mod examination;
mod layout;
mod script;

use std::cell::RefCell;
use std::iter::zip;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use redis::{ErrorKind, FromRedisValue, RedisError, RedisResult, Value};
use tokio::sync::Mutex;

use self::connection::{CONNECT_TIMEOUT, Connection, within};
use self::deployment::{Deployment, Kind};
pub use self::examination::Vitals;
use self::layout::{Shard, shard_index};
use self::script::{APPLY, HARMLESS_APPLY, HARMLESS_UPKEEP, LOCK, UPKEEP, add_marker};
use super::{
    Applied, BATCH_BYTES, Cursor, MAX_BATCH, Marker, Operation, Page, Phase, SlotResult, Store,
    StoreError, Survey,
};
use crate::config::{Misconfigured, RedisSettings};

/// From here on, a second round trip costs less than it saves.
const MANY_READS: usize = 32;
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 512;

pub struct RedisStore {
    name: String,
    deployment: Deployment,
    is_harmless: bool,
    link: RefCell<Option<Rc<Link>>>,
    /// Held while connecting, so that calls which wait together share one new connection.
    connecting: Mutex<()>,
}

/// The name and the value of a field of a hash.
type Field = (Vec<u8>, Vec<u8>);

/// A connection, and the shards of what it turned out to reach.
struct Link {
    connection: Connection,
    shards: Vec<Shard>,
    is_harmless: bool,
}

impl RedisStore {
    /// Connects on first use. Every key starts with `name`.
    pub fn new(name: &str, settings: &RedisSettings) -> Result<Self, Misconfigured> {
        if name.contains(['{', '}']) {
            return Err(Misconfigured(
                "name must have no { or }, which Redis reads as a hash tag".into(),
            ));
        }
        Ok(Self {
            name: name.into(),
            deployment: Deployment::parse(settings)?,
            is_harmless: false,
            link: RefCell::default(),
            connecting: Mutex::default(),
        })
    }

    /// From now on it only reads, and leaves even the upkeep of the marker to others.
    pub fn harmless(self) -> Self {
        Self {
            is_harmless: true,
            link: RefCell::default(),
            ..self
        }
    }

    /// The rules for `ACL SETUSER`.
    pub fn acl(&self, may_write: bool) -> String {
        let reading = "+eval +evalsha +info +time +exists +mget +hmget +hscan";
        let is_cluster = self.deployment.kind == Kind::Cluster;
        let further = [
            (may_write, " +get +set +unlink +hget +hset +hdel"),
            (self.deployment.login.db() != 0, " +select"),
            (is_cluster, " +cluster|slots +ping +asking"),
        ];
        let further = further.map(|(is_needed, rules)| if is_needed { rules } else { "" });
        format!("~{}:* {reading}{}", self.name, further.concat())
    }

    async fn link(&self) -> RedisResult<Rc<Link>> {
        let current = || self.link.borrow().clone();
        if let Some(link) = current() {
            return Ok(link);
        }
        let connect = async {
            let _turn = self.connecting.lock().await;
            if let Some(link) = current() {
                return Ok(link);
            }
            let connection = Connection::open(&self.deployment).await?;
            let shards = Shard::all(&self.name, matches!(connection, Connection::Cluster(_)));
            let link = Rc::new(Link {
                connection,
                shards,
                is_harmless: self.is_harmless,
            });
            self.link.replace(Some(link.clone()));
            Ok(link)
        };
        // Boxed, or every call's future would be as large as this rare one.
        Box::pin(within(CONNECT_TIMEOUT, connect)).await
    }

    async fn with_link<T>(
        &self,
        work: impl AsyncFnOnce(&Link) -> RedisResult<T>,
    ) -> Result<T, StoreError> {
        let link = self.link().await.map_err(|error| self.sort(&error))?;
        work(&link).await.map_err(|error| {
            let error = self.sort(&error);
            // The client would stay with a silent socket or a demoted primary for ever.
            if matches!(error, StoreError::Unavailable(_)) {
                let mut current = self.link.borrow_mut();
                current.take_if(|current| Rc::ptr_eq(current, &link));
            }
            error
        })
    }

    /// Runs `work` for all shards at once.
    async fn on_every_shard<T>(
        &self,
        work: impl AsyncFn(&Link, &Shard) -> RedisResult<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.with_link(async |link| {
            try_join_all(link.shards.iter().map(|shard| work(link, shard))).await
        })
        .await
    }

    fn sort(&self, error: &RedisError) -> StoreError {
        let text = |cause: &str| format!("Redis at {}: {cause}", self.deployment.name());
        let detail = error.detail().unwrap_or_default();
        match error.code() {
            Some("UNTRUSTED") => StoreError::Untrusted(text(detail)),
            Some("UNFIT") => StoreError::Unfit(text(detail)),
            Some("WRONGTYPE") => StoreError::Unfit(text(&format!(
                "another program has a key that starts with \"{}:\"; remove it, or use another database",
                self.name
            ))),
            _ if is_forbidden(error) => StoreError::Unfit(text(&format!(
                "it must allow the commands and keys that `payonce init --print` lists, also inside scripts: {detail}"
            ))),
            code if code == Some("NOAUTH") || error.kind() == ErrorKind::AuthenticationFailed => {
                let cause = "it refuses the login; check the user in redis.url, and redis.password";
                StoreError::Unavailable(text(cause))
            }
            _ => StoreError::Unavailable(text(&error.to_string())),
        }
    }
}

/// Inside a script, an ACL or a managed service refuses a command under the plain code `ERR`.
fn is_forbidden(error: &RedisError) -> bool {
    let detail = error.detail().unwrap_or_default();
    let phrases = [
        "ACL failure",
        "can't run this command",
        "not allowed from script",
    ];
    error.code() == Some("NOPERM") || phrases.iter().any(|phrase| detail.contains(phrase))
}

impl Link {
    async fn apply(&self, marker: Marker, operations: &[Operation]) -> RedisResult<Applied> {
        if let [shard] = &self.shards[..] {
            let is_read = |operation: &Operation| matches!(operation, Operation::Read(_));
            if operations.len() >= MANY_READS && operations.iter().all(is_read) {
                return Box::pin(self.read_many(shard, marker, operations)).await;
            }
            let operations = Vec::from_iter(operations);
            return self.apply_to(shard, marker, &operations).await;
        }
        let shard_of = |operation| shard_index(batch::slot_of(operation), self.shards.len());
        let mut parts = vec![Vec::new(); self.shards.len()];
        for operation in operations {
            parts[shard_of(operation)].push(operation);
        }
        let calls = self.shards.iter().zip(&parts).map(async |(shard, part)| {
            if part.is_empty() && !operations.is_empty() {
                return Ok((0, Vec::<SlotResult>::new().into_iter()));
            }
            let applied = self.apply_to(shard, marker, part).await?;
            RedisResult::Ok((applied.now_ms, applied.results.into_iter()))
        });
        let (times_ms, mut results): (Vec<_>, Vec<_>) =
            try_join_all(calls).await?.into_iter().unzip();
        let next_result = |operation| {
            let result = results[shard_of(operation)].next();
            result.expect("decoding counted the effects")
        };
        Ok(Applied {
            now_ms: times_ms.into_iter().max().unwrap_or_default(),
            results: operations.iter().map(next_result).collect(),
        })
    }

    /// MGET costs Redis a fraction of what a script does. The script then reads what it missed, and
    /// vouches for both: one connection reaches one server, and a marker never comes back.
    async fn read_many(
        &self,
        shard: &Shard,
        marker: Marker,
        reads: &[Operation],
    ) -> RedisResult<Applied> {
        let mut call = redis::cmd("MGET");
        batch::add_keys(&mut call, shard, reads);
        let values = batch::decode_values(self.connection.run_plain(&call).await?, reads.len())?;
        let missed = zip(reads, &values).filter(|(_, value)| value.is_none());
        let missed: Vec<_> = missed.map(|(read, _)| read).collect();
        let Applied { now_ms, results } = self.apply_to(shard, marker, &missed).await?;
        let mut others = results.into_iter();
        let fill = |value: Option<SlotResult>| value.or_else(|| others.next());
        let results = values.into_iter().filter_map(fill).collect();
        Ok(Applied { now_ms, results })
    }

    async fn apply_to(
        &self,
        shard: &Shard,
        marker: Marker,
        operations: &[&Operation],
    ) -> RedisResult<Applied> {
        let script = if self.is_harmless {
            &HARMLESS_APPLY
        } else {
            &APPLY
        };
        let call = batch::encode(script, shard, self.shards.len(), marker, operations);
        batch::decode(self.connection.run(script, &call).await?, operations.len())
    }

    /// Runs one of the actions of `upkeep.lua`.
    async fn upkeep<T: FromRedisValue>(
        &self,
        shard: &Shard,
        marker: Marker,
        action: &[&str],
    ) -> RedisResult<T> {
        let script = if self.is_harmless {
            &HARMLESS_UPKEEP
        } else {
            &UPKEEP
        };
        let mut call = script.call(1);
        call.arg(&shard.hash);
        add_marker(&mut call, marker, self.shards.len());
        call.arg(action);
        self.connection.run(script, &call).await
    }

    async fn lasting(&self, marker: Marker, cursor: Cursor) -> RedisResult<Page> {
        let shard = self.shards.get(usize::from(cursor.shard)).ok_or_else(|| {
            let cause = "the number of shards changed";
            redis::make_extension_error("UNTRUSTED".into(), Some(cause.into()))
        })?;
        let count = cursor.count.max(FIRST_PAGE).to_string();
        let scan = ["scan", &cursor.position.to_string(), &count];
        let (position, fields): (u64, Vec<Field>) = self.upkeep(shard, marker, &scan).await?;
        let size_bytes = fields.iter().map(|(_, value)| value.len()).sum::<usize>();
        let count = (BATCH_BYTES * fields.len() / (size_bytes + 1))
            .min(LARGEST_PAGE)
            .min(4 * cursor.count.max(FIRST_PAGE));
        let value_of = |(field, value): Field| Some((shard.slot_of(&field)?, value.into()));
        let values = fields.into_iter().filter_map(value_of).collect();
        let shard = cursor.shard + u16::from(position == 0);
        let next = (usize::from(shard) < self.shards.len()).then_some(Cursor {
            shard,
            position,
            count,
        });
        Ok(Page { values, next })
    }
}

#[async_trait(?Send)]
impl Store for RedisStore {
    fn name(&self) -> String {
        self.deployment.name()
    }

    async fn apply(&self, marker: Marker, operations: &[Operation]) -> Result<Applied, StoreError> {
        assert!(operations.len() <= MAX_BATCH, "the batch is too large");
        self.with_link(async |link| link.apply(marker, operations).await)
            .await
    }

    async fn lasting(&self, marker: Marker, cursor: Cursor) -> Result<Page, StoreError> {
        self.with_link(async |link| link.lasting(marker, cursor).await)
            .await
    }

    async fn begin_build(&self, marker: Marker) -> Result<(), StoreError> {
        let begun = self.on_every_shard(async |link, shard| {
            let ticket: String = link.upkeep(shard, marker, &["ticket"]).await?;
            link.upkeep::<()>(shard, marker, &["begin", &ticket]).await
        });
        begun.await.map(drop)
    }

    async fn finish_build(&self, marker: Marker) -> Result<(), StoreError> {
        let finished = self.on_every_shard(async |link, shard| {
            link.upkeep::<Value>(shard, marker, &["finish"]).await
        });
        finished.await.map(drop)
    }

    async fn survey(&self) -> Result<Survey, StoreError> {
        self.link.take();
        let unread = Marker {
            installation: 0,
            epoch: 0,
            phase: Phase::Ready,
        };
        let shards: Vec<(u64, Option<String>)> = self
            .on_every_shard(async |link, shard| link.upkeep(shard, unread, &["survey"]).await)
            .await?;
        let times_ms = shards.iter().map(|(now_ms, _)| *now_ms);
        let mut installations = shards.iter().filter_map(|(_, hex)| hex.as_ref());
        Ok(Survey {
            now_ms: times_ms.max().unwrap_or_default(),
            installation: installations.find_map(|hex| u128::from_str_radix(hex, 16).ok()),
        })
    }

    async fn lock(&self, holder: u64, duration: Duration) -> Result<bool, StoreError> {
        self.with_link(async |link| {
            let mut call = LOCK.call(1);
            let duration_ms = duration.as_millis().to_string();
            call.arg(link.shards[0].lock()).arg(holder).arg(duration_ms);
            link.connection.run(&LOCK, &call).await
        })
        .await
    }
}
