//! Turns many requests into batches, by taking what is waiting.

use std::cell::RefCell;
use std::collections::VecDeque;

use tokio::sync::{Notify, oneshot};

const AMPLE_BATCH: usize = 256;

/// Whoever asks waits for the answer before asking again, so the bound on them bounds the queue.
pub struct Queue<Request, Response> {
    waiting: RefCell<VecDeque<(Request, Responder<Response>)>>,
    arrived: Notify,
}

type Responder<Response> = Box<dyn FnOnce(Response)>;

impl<Request, Response> Default for Queue<Request, Response> {
    fn default() -> Self {
        Self {
            waiting: RefCell::default(),
            arrived: Notify::new(),
        }
    }
}

impl<Request, Response: 'static> Queue<Request, Response> {
    pub fn push(&self, request: Request, respond: impl FnOnce(Response) + 'static) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.is_empty() {
            self.arrived.notify_one();
        }
        waiting.push_back((request, Box::new(respond)));
    }

    /// Never ends if the queue's runner has stopped, since the worker is then stopping too.
    pub fn ask(&self, request: Request) -> impl Future<Output = Response> + use<Request, Response> {
        let (sender, receiver) = oneshot::channel();
        // The asker may have stopped waiting.
        self.push(request, |response| drop(sender.send(response)));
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
        waiting.drain(..count).unzip()
    }
}
