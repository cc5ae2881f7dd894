//! Turns many tasks' requests into batches, by taking what is waiting.

use std::cell::RefCell;
use std::collections::VecDeque;

use tokio::sync::{Notify, oneshot};

const AMPLE_BATCH: usize = 256;

/// Each task waits for its answer before it asks again, so the bound on tasks bounds the queue.
pub struct Queue<Request, Response> {
    waiting: RefCell<VecDeque<(Request, oneshot::Sender<Response>)>>,
    arrived: Notify,
}

pub struct Responder<Response>(oneshot::Sender<Response>);

impl<Response> Responder<Response> {
    pub fn send(self, response: Response) {
        // The asker may have stopped waiting.
        let _ = self.0.send(response);
    }
}

impl<Request, Response> Default for Queue<Request, Response> {
    fn default() -> Self {
        Self {
            waiting: RefCell::default(),
            arrived: Notify::new(),
        }
    }
}

impl<Request, Response> Queue<Request, Response> {
    /// Never ends if the queue's runner has stopped, since the worker is then stopping too.
    pub fn ask(&self, request: Request) -> impl Future<Output = Response> + use<Request, Response> {
        let (sender, receiver) = oneshot::channel();
        let mut waiting = self.waiting.borrow_mut();
        if waiting.is_empty() {
            self.arrived.notify_one();
        }
        waiting.push_back((request, sender));
        async {
            match receiver.await {
                Ok(response) => response,
                Err(_) => std::future::pending().await,
            }
        }
    }

    pub async fn take(&self, most: usize) -> (Vec<Request>, Vec<Responder<Response>>) {
        while self.waiting.borrow().is_empty() {
            self.arrived.notified().await;
        }
        // Tasks that are ready to run often have requests too, and each batch costs a round trip.
        let mut counted = 0;
        while (counted + 1..AMPLE_BATCH).contains(&self.waiting.borrow().len()) {
            counted = self.waiting.borrow().len();
            tokio::task::yield_now().await;
        }
        let mut waiting = self.waiting.borrow_mut();
        let count = waiting.len().min(most);
        waiting
            .drain(..count)
            .map(|(request, sender)| (request, Responder(sender)))
            .unzip()
    }
}
