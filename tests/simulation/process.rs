//! A process that can be frozen or killed, and the network between it and the world.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use payonce::health::Health;
use payonce::keys::Backends;
use payonce::payment::KeyId;
use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio_util::sync::CancellationToken;

use crate::faults::{Moment, Step};
use crate::group::Membership;
use crate::world::{World, sleep_ms};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Worker,
    /// Or `init`.
    Rebuild,
    Resolve {
        id: KeyId,
        says_charged: bool,
    },
    Other,
}

pub struct Process {
    pub number: u64,
    pub role: Role,
    pub health: Rc<Health>,
    pub sigterm: CancellationToken,
    pub membership: Membership,
    /// The Redis server that its connection leads to.
    pub route: Cell<usize>,
    pub is_dead: Cell<bool>,
    freezes: Cell<u32>,
    waker: RefCell<Waker>,
}

impl Process {
    pub fn runs(&self) -> bool {
        !self.is_dead.get() && self.freezes.get() == 0
    }

    pub fn freeze(&self) {
        self.freezes.update(|count| count + 1);
    }

    pub fn thaw(&self) {
        self.freezes.update(|count| count - 1);
        self.waker.borrow().wake_by_ref();
    }

    pub fn kill(&self) {
        self.is_dead.set(true);
        self.waker.borrow().wake_by_ref();
    }
}

impl World {
    pub fn launch<Work: Future<Output = ()>>(
        self: &Rc<Self>,
        role: Role,
        work: impl FnOnce(Link) -> Work + 'static,
    ) -> Rc<Process> {
        let process = Rc::new(Process {
            number: self.processes.borrow().len() as u64,
            role,
            health: Rc::default(),
            sigterm: CancellationToken::new(),
            membership: Membership::default(),
            route: Cell::new(self.servers.primary()),
            is_dead: Cell::default(),
            freezes: Cell::default(),
            waker: RefCell::new(Waker::noop().clone()),
        });
        self.log(format_args!("p{} starts: {role:?}", process.number));
        self.processes.borrow_mut().push(process.clone());
        let link = Link {
            world: self.clone(),
            process: process.clone(),
        };
        self.spawn(async move {
            let (tasks, process) = (LocalSet::new(), &link.process);
            let mut work = pin!(tasks.run_until(work(link.clone())));
            poll_fn(|context| {
                process.waker.borrow_mut().clone_from(context.waker());
                if process.is_dead.get() {
                    Poll::Ready(())
                } else if process.runs() {
                    work.as_mut().poll(context)
                } else {
                    Poll::Pending
                }
            })
            .await;
            process.is_dead.set(true);
            link.world.log(format_args!("p{} is gone", process.number));
            link.world.witness.borrow_mut().died(process.number);
        });
        process
    }

    pub fn living(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Rc<Process>> {
        let processes = self.processes.borrow();
        let living = processes.iter().filter(|process| !process.is_dead.get());
        living
            .filter(|process| is_wanted(process))
            .cloned()
            .collect()
    }

    pub fn workers(&self) -> Vec<Rc<Process>> {
        self.living(|process| process.role == Role::Worker)
    }
}

/// A process's way to the world. It stands in for every outside system.
#[derive(Clone)]
pub struct Link {
    pub world: Rc<World>,
    pub process: Rc<Process>,
}

impl Link {
    pub fn backends(&self) -> Backends {
        let (clock, skew_ms) = (self.world.clock.clone(), self.world.draw(0..20_000));
        Backends {
            logs: Rc::new(self.clone()),
            store: Rc::new(self.clone()),
            wall_clock: Rc::new(move || clock.now_ms() + skew_ms - 10_000),
            worker_id: self.process.number,
            lease: Duration::from_millis(self.world.plan.lease_ms),
        }
    }

    /// Lets the faults that are aimed at this moment strike.
    pub async fn pass(&self, moment: Moment) {
        if self.process.runs() {
            self.world.spring_traps(moment, &self.process);
        }
        // A freeze or a kill takes hold only when the task yields.
        while !self.process.runs() {
            sleep_ms(1).await;
        }
    }

    /// Sends a request that takes effect whatever becomes of the process. `None` if no answer came:
    /// then it was lost, has taken effect, or still will.
    pub async fn request<T: 'static>(
        &self,
        step: Step,
        effect: impl FnOnce(&Self) -> T + 'static,
    ) -> Option<T> {
        let world = &self.world;
        self.pass(Moment::Before(step)).await;
        if !world.is_troubled(world.plan.network_trouble_permille) {
            let answer = effect(self);
            sleep_ms(world.draw(1..6)).await;
            self.pass(Moment::After(step)).await;
            return Some(answer);
        }
        let (sender, answer) = oneshot::channel();
        let link = self.clone();
        let (trouble, delay_ms) = match world.draw(0..5) {
            0 => ("lost", None),
            1 => ("unanswered", Some(0)),
            2 => ("late", Some(world.draw(0..8000))),
            _ => ("slow", Some(world.draw(10..900))),
        };
        world.log(format_args!(
            "p{} {step:?} is {trouble}",
            self.process.number
        ));
        if let Some(delay_ms) = delay_ms {
            world.after(delay_ms, move |_| drop(sender.send(effect(&link))));
        }
        if trouble == "slow" {
            return answer.await.ok();
        }
        sleep_ms(world.draw(1..1000)).await;
        None
    }
}
