//! What a seed decides before the run begins.

use fastrand::Rng;
use payonce::protocol::Windows;

pub const GATEWAY_TIMEOUT_MS: u64 = 1000;
/// Under half of any deduplication window, which is the margin that the worker keeps.
pub const LANDS_WITHIN_MS: u64 = 3000;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub workers: usize,
    pub concurrency: usize,
    pub command_partitions: u32,
    pub journal_partitions: u32,
    pub windows: Windows,
    pub lease_ms: u64,
    pub session_ms: u64,
    pub deduplicates_for_ms: Option<u64>,
    pub looks_up: bool,
    pub producers_stamp: bool,
    /// Retention cuts the journal, so a backlog is expired. Otherwise the window is raised for it.
    pub cuts_journal: bool,
    /// Nothing goes wrong but flushes, so nothing may end `unknown`.
    pub only_flushes: bool,
    /// Nothing goes wrong but some accounts, so the others must not suffer.
    pub only_accounts: bool,
    /// How many times an account gets into trouble.
    pub bad_accounts: u64,
    pub storm_ms: u64,
    pub payments: u64,
    /// Of the requests to Kafka and Redis, how many are slow or lose their answer.
    pub network_trouble_permille: u64,
    pub gateway_trouble_permille: u64,
    /// Of the commands, how many are refused for a while or for good.
    pub refusal_permille: u64,
    /// Of the looks at a lease, how many find none. Keys are then taken from living holders.
    pub lost_lease_permille: u64,
}

impl Plan {
    pub fn draw(random: &mut Rng) -> Self {
        let only_flushes = random.u8(..16) == 0;
        let only_accounts = !only_flushes && random.u8(..12) == 0;
        let trouble = u64::from(!only_flushes && !only_accounts);
        Self {
            workers: [1, 2, 2, 2, 3][random.usize(..5)],
            concurrency: random.usize(1..=4),
            command_partitions: random.u32(2..=3),
            journal_partitions: random.u32(2..=3),
            windows: Windows {
                // Some are long enough for a refused command to be blamed before it lapses.
                max_age_ms: match random.u64(30_000..90_000) {
                    long_ms @ 80_000.. => long_ms + 60_000,
                    usual_ms => usual_ms,
                },
                retry_window_ms: random.u64(15_000..30_000),
            },
            lease_ms: random.u64(2000..4000),
            session_ms: random.u64(1000..6000),
            deduplicates_for_ms: match random.u8(..8) {
                0..4 => None,
                4..7 => Some(random.u64(8000..16_000)),
                _ => Some(86_400_000),
            },
            looks_up: random.u8(..3) == 0,
            producers_stamp: random.u8(..4) == 0,
            cuts_journal: random.bool(),
            only_flushes,
            only_accounts,
            bad_accounts: u64::from(only_accounts) + trouble * [0, 0, 1, 2][random.usize(..4)],
            storm_ms: random.u64(8000..24_000),
            payments: random.u64(5..16),
            network_trouble_permille: trouble * [0, 5, 20, 60][random.usize(..4)],
            gateway_trouble_permille: trouble * [0, 100, 250, 500][random.usize(..4)],
            refusal_permille: trouble * [25, 25, 100, 400][random.usize(..4)],
            lost_lease_permille: trouble * [0, 0, 200, 800][random.usize(..4)],
        }
    }
}
