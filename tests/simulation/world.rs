//! Everything outside the processes: time, chance, the servers, and the record of what happened.

use std::cell::{Cell, RefCell};
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::time::Duration;

use fastrand::Rng;
use payonce::protocol::millis;
use tokio::task::LocalSet;
use tokio::time::Instant;

use crate::faults::Story;
use crate::gateway::Bank;
use crate::group::Coordinator;
use crate::history::History;
use crate::kafka::Topics;
use crate::milestones::Witness;
use crate::operators::Operators;
use crate::plan::Plan;
use crate::process::Process;
use crate::producer::Producer;
use crate::redis::Servers;

pub const BEGINNING_MS: u64 = 1_800_000_000_000;

pub struct Clock {
    began: Instant,
    jumped_ms: Cell<u64>,
    pub last_jump_ms: Cell<u64>,
}

impl Clock {
    pub fn now_ms(&self) -> u64 {
        BEGINNING_MS + millis(self.began.elapsed()) + self.jumped_ms.get()
    }

    /// Time that the processes' monotonic clocks do not see, as on suspended machines.
    pub fn jump(&self, by_ms: u64) {
        self.jumped_ms.update(|jumped_ms| jumped_ms + by_ms);
        self.last_jump_ms.set(self.now_ms());
    }
}

pub struct World {
    pub plan: Plan,
    pub clock: Rc<Clock>,
    pub topics: Topics,
    pub coordinator: Coordinator,
    pub servers: Servers,
    pub bank: Bank,
    pub producer: Producer,
    pub operators: Operators,
    pub witness: RefCell<Witness>,
    pub history: RefCell<History>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    pub stories: RefCell<Vec<Story>>,
    /// Whether faults may happen.
    pub is_stormy: Cell<bool>,
    /// No process runs or starts, so that the clock may jump.
    pub stands_still: Cell<bool>,
    pub complaints: RefCell<Vec<String>>,
    pub trace: Option<RefCell<Vec<String>>>,
    random: RefCell<Rng>,
    tasks: Weak<LocalSet>,
}

impl World {
    pub fn new(plan: Plan, random: Rng, is_traced: bool, tasks: &Rc<LocalSet>) -> Rc<Self> {
        let clock = Rc::new(Clock {
            began: Instant::now(),
            jumped_ms: Cell::default(),
            last_jump_ms: Cell::default(),
        });
        Rc::new(Self {
            topics: Topics::new(&plan),
            coordinator: Coordinator::new(&plan),
            servers: Servers::new(&clock),
            bank: Bank::default(),
            producer: Producer::default(),
            operators: Operators::default(),
            witness: RefCell::default(),
            history: RefCell::default(),
            processes: RefCell::default(),
            stories: RefCell::default(),
            is_stormy: Cell::default(),
            stands_still: Cell::default(),
            complaints: RefCell::default(),
            trace: is_traced.then(RefCell::default),
            random: RefCell::new(random),
            tasks: Rc::downgrade(tasks),
            plan,
            clock,
        })
    }

    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    pub fn draw(&self, range: Range<u64>) -> u64 {
        self.random.borrow_mut().u64(range)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.draw(0..count) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        self.random.borrow_mut().choice(choices).cloned()
    }

    pub fn is_troubled(&self, permille: u64) -> bool {
        self.is_stormy.get() && self.draw(0..1000) < permille
    }

    /// Runs outside every process, so no crash or freeze stops it.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        if let Some(tasks) = self.tasks.upgrade() {
            tasks.spawn_local(task);
        }
    }

    pub fn after(self: &Rc<Self>, delay_ms: u64, action: impl FnOnce(&Rc<Self>) + 'static) {
        let world = self.clone();
        self.spawn(async move {
            sleep_ms(delay_ms).await;
            action(&world);
        });
    }

    pub fn log(&self, event: Arguments) {
        if let Some(trace) = &self.trace {
            let at_ms = self.now_ms() - BEGINNING_MS;
            trace.borrow_mut().push(format!("{at_ms:>7} {event}"));
        }
    }

    /// Fails the seed.
    pub fn complain(&self, complaint: String) {
        self.log(format_args!("WRONG: {complaint}"));
        self.complaints.borrow_mut().push(complaint);
    }
}

pub async fn sleep_ms(duration_ms: u64) {
    tokio::time::sleep(Duration::from_millis(duration_ms)).await;
}
