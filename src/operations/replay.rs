//! `payonce replay`: when it may send replies.

use std::rc::Rc;

use crate::audit::replay::Replay;
use crate::config::{Misconfigured, Settings};
use crate::kafka::{Cluster, Publisher};

/// Settings that find other keys than the epoch's may be tried out, but must send no reply.
pub fn reply_publisher(
    replay: &Replay,
    settings: &Settings,
    send_replies: bool,
) -> anyhow::Result<Option<Rc<dyn Publisher>>> {
    if send_replies {
        replay.check_keys().map_err(Misconfigured)?;
        return Ok(Some(Cluster::new(settings)?.publisher()?));
    }
    if let Err(cause) = replay.check_keys() {
        tracing::warn!("{cause}");
    }
    Ok(None)
}
