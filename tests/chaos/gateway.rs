//! The sandbox behind a proxy, and the faults of both.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use payonce::sandbox::{Behaviour, Hold};

use crate::load::SECOND_ACCOUNT;
use crate::schedule::{Target, Turn};
use crate::support::proxy::Proxy;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;

/// So that every fault finds calls under way.
pub const LATENCY: Duration = Duration::from_millis(20);
/// Between two faults. Otherwise each would hit the next probe, and the breakers would never close.
const LEAST_SOUND_CALLS: u32 = 100;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    ErrorAfterBooking,
    ResetAfterBooking,
    SilenceAfterBooking,
    TooManyRequests,
    CutConnections,
    RefuseAnAccount,
}

struct Mischief {
    behaviour: Behaviour,
    /// The only account that it hits, if any.
    account: Option<&'static str>,
    calls_left: u32,
    calls_hit: u32,
}

pub struct Gateway {
    proxy: Proxy,
    mischief: Arc<Mutex<Option<Mischief>>>,
    sound_calls: Arc<AtomicU32>,
}

impl Gateway {
    pub fn in_front_of(stack: &Stack) -> Self {
        let mischief = Arc::<Mutex<Option<Mischief>>>::default();
        let sound_calls = Arc::<AtomicU32>::default();
        let (current, counter) = (mischief.clone(), sound_calls.clone());
        stack.script(move |call| match &mut *current.lock().unwrap() {
            Some(mischief)
                if mischief.calls_left > 0
                    && mischief.account.is_none_or(|it| it == call.command.account) =>
            {
                mischief.calls_left -= 1;
                mischief.calls_hit += 1;
                mischief.behaviour.clone()
            }
            _ => {
                counter.fetch_add(1, Relaxed);
                Behaviour::by_payment_method(call)
            }
        });
        Self {
            proxy: Proxy::start(stack.sandbox.address()),
            mischief,
            sound_calls,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}/payments", self.proxy.address())
    }

    /// For long enough that its commands step aside, while the other targets' faults go on.
    fn refuse_an_account(&self, turn: &mut Turn) -> Option<u32> {
        *self.mischief.lock().unwrap() = Some(Mischief {
            behaviour: Behaviour::refuse([401, 403, 429][turn.random.usize(..3)]),
            account: Some(SECOND_ACCOUNT),
            calls_left: u32::MAX,
            calls_hit: 0,
        });
        turn.await_some(|| (self.mischief.lock().unwrap().as_ref()?.calls_hit > 0).then_some(()));
        turn.pause(3000..8000);
        Some(self.mischief.lock().unwrap().take()?.calls_hit).filter(|count| *count > 0)
    }

    /// Treats the next calls so, and stops soon after the first. Returns how many it hit.
    fn misbehave(&self, behaviour: Behaviour, calls: Range<u32>, turn: &mut Turn) -> Option<u32> {
        *self.mischief.lock().unwrap() = Some(Mischief {
            behaviour,
            account: None,
            calls_left: turn.random.u32(calls),
            calls_hit: 0,
        });
        turn.await_some(|| (self.mischief.lock().unwrap().as_ref()?.calls_hit > 0).then_some(()));
        turn.pause(0..300);
        let calls_hit = self.mischief.lock().unwrap().take()?.calls_hit;
        (calls_hit > 0).then_some(calls_hit)
    }
}

impl Target for Gateway {
    type Fault = Fault;
    const NAME: &str = "gateway";
    const DECK: &[Fault] = &[
        Fault::ErrorAfterBooking,
        Fault::ResetAfterBooking,
        Fault::SilenceAfterBooking,
        Fault::TooManyRequests,
        Fault::CutConnections,
        Fault::RefuseAnAccount,
    ];
    const GAP_MS: Range<u64> = 300..2000;

    fn inject(&mut self, fault: Fault, turn: &mut Turn) -> Option<String> {
        turn.await_some(|| (self.sound_calls.load(Relaxed) >= LEAST_SOUND_CALLS).then_some(()))?;
        let booked = Behaviour::succeed();
        let calls_hit = match fault {
            Fault::ErrorAfterBooking => self.misbehave(booked.server_error(), 1..40, turn),
            Fault::ResetAfterBooking => self.misbehave(booked.reset(), 1..20, turn),
            Fault::SilenceAfterBooking => self.misbehave(booked.never_answer(), 1..10, turn),
            Fault::TooManyRequests => self.misbehave(Behaviour::refuse(429), 1..300, turn),
            Fault::RefuseAnAccount => self.refuse_an_account(turn),
            Fault::CutConnections => {
                let hold = Hold::new();
                let held = self.misbehave(booked.hold_answer(&hold), 1..10, turn);
                self.proxy.cut();
                hold.release();
                held
            }
        };
        self.sound_calls.store(0, Relaxed);
        Some(format!("{} calls were hit", calls_hit?))
    }
}
