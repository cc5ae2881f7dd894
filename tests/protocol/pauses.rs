//! How long a worker may call after it has read that no pause is in force.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use payonce::keys::{Clock, Switch};
use tokio::time::advance;

const NOW_MS: u64 = 1_800_000_000_000;

#[tokio::test(start_paused = true)]
async fn a_reading_lasts_four_seconds_whatever_the_clocks_do() {
    let wall_ms = Rc::new(Cell::new(NOW_MS));
    let watched = wall_ms.clone();
    let (clock, switch) = (
        Clock::new(Rc::new(move || watched.get())),
        Switch::default(),
    );
    assert!(!switch.allows(clock.moment()));

    switch.note_reading(clock.moment(), false);
    clock.observe(NOW_MS - 10_000, clock.moment());
    wall_ms.set(NOW_MS - 10_000);
    advance(Duration::from_millis(3990)).await;
    assert!(switch.allows(clock.moment()));
    advance(Duration::from_millis(10)).await;
    assert!(!switch.allows(clock.moment()), "the clocks went back");

    switch.note_reading(clock.moment(), false);
    assert!(switch.allows(clock.moment()));
    wall_ms.update(|ms| ms + 4000);
    assert!(!switch.allows(clock.moment()), "the machine was suspended");

    switch.note_reading(clock.moment(), true);
    assert!(!switch.allows(clock.moment()));
}
