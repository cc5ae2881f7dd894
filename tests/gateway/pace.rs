//! How the rate limit is shared.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use payonce::gateway::Pace;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

#[tokio::test(start_paused = true)]
async fn first_calls_get_half_the_rate_beside_any_number_of_lookups() {
    let pace = Pace::new(Some(100.0));
    let (first_calls, lookups, door) = (Cell::new(0), Cell::new(0), Mutex::new(()));
    let call = async |is_first| loop {
        // The worker admits first calls one after the other.
        let (_place, count) = match is_first {
            true => {
                let _door = door.lock().await;
                (pace.join_line().await, &first_calls)
            }
            false => (pace.join_second_line().await, &lookups),
        };
        // Only a first call has a key to claim between its place and its turn.
        if is_first {
            sleep(Duration::from_millis(3)).await;
        }
        pace.take_turn().await;
        count.set(count.get() + 1);
    };
    let callers = join_all((0..400).map(|number| call(number % 2 == 0)));
    let _: Result<Vec<()>, _> = timeout(Duration::from_secs(10), callers).await;
    for count in [first_calls.get(), lookups.get()] {
        assert!((480..=520).contains(&count), "{first_calls:?}, {lookups:?}");
    }
}
