//! Whether a command that has no record is young enough for that to mean it never ran.

use super::Epoch;
use crate::payment::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    /// Until then, an earlier run would have left a record.
    Runnable {
        until_ms: u64,
    },
    /// It waited in Kafka for too long. A person decides whether it runs or expires.
    Backlog,
    Expired,
    FromTheFuture,
}

impl Age {
    pub fn of(command: &Command, arrived_ms: u64, epoch: &Epoch, now_ms: u64) -> Self {
        let max_age_ms = epoch.windows.max_age_ms;
        let dates_ms = command.created_ms.into_iter().chain(command.original_ms);
        let began_ms = dates_ms.fold(arrived_ms, u64::min);
        if arrived_ms.saturating_add(max_age_ms) <= now_ms
            && arrived_ms >= epoch.expire_backlog_before_ms
        {
            Self::Backlog
        } else if began_ms.saturating_add(max_age_ms) <= now_ms
            || began_ms < epoch.forgotten_before_ms
        {
            Self::Expired
        } else if command.created_ms > Some(now_ms + epoch.windows.future_tolerance_ms()) {
            Self::FromTheFuture
        } else {
            Self::Runnable {
                until_ms: began_ms.saturating_add(max_age_ms),
            }
        }
    }
}
