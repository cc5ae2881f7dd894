//! The workers' processes.

use std::rc::Rc;
use std::time::Duration;

use payonce::health::Stopped;
use payonce::worker::{self, Parts};

use crate::process::{Link, Process, Role};
use crate::world::World;

impl World {
    pub fn start_worker(self: &Rc<Self>) -> Rc<Process> {
        self.launch(Role::Worker, async |link: Link| {
            let Link { world, process } = &link;
            let parts = Parts {
                backends: link.backends(),
                group: Rc::new(link.clone()),
                publisher: Rc::new(link.clone()),
                gateway: Rc::new(link.clone()),
                mapping: payonce::payment::Mapping::default(),
                concurrency: world.plan.concurrency,
                shutdown_grace: Duration::from_secs(8),
            };
            let cuts = world.topics.cuts.get();
            let ended =
                worker::run(parts, process.health.clone(), process.sigterm.cancelled()).await;
            if let Err(Stopped(cause)) = ended {
                world.log(format_args!("p{} stops: {cause}", process.number));
                // Faults can outlast the grace period, and retention can overtake a frozen reader.
                let is_excused = cause.contains("within shutdown_grace")
                    && process.sigterm.is_cancelled()
                    || ["retention deleted", "cut short"]
                        .iter()
                        .any(|text| cause.contains(text))
                        && world.topics.cuts.get() > cuts;
                if !is_excused {
                    world.complain(format!("a worker stopped: {cause}"));
                }
            }
        })
    }
}
