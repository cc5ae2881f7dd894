//! Turns many requests into batches, by taking what is waiting.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{Notify, oneshot};

const AMPLE_BATCH: usize = 256;

/// Whoever asks waits for the answer before asking again, so the bound on them bounds the queue.
#[derive(smart_default::SmartDefault)]
pub struct Queue<Request, Response> {
    waiting: RefCell<(Vec<Request>, Vec<Responder<Response>>)>,
    arrived: Notify,
}

pub trait Recipient<Response> {
    fn receive(&self, ticket: u64, response: Response);
}

/// Who gets a response, and under which ticket. Unlike a closure, it needs no allocation.
pub struct Responder<Response>(pub Rc<dyn Recipient<Response>>, pub u64);

impl<Response> Responder<Response> {
    pub fn respond(self, response: Response) {
        self.0.receive(self.1, response);
    }
}

impl<Response> Recipient<Response> for Cell<Option<oneshot::Sender<Response>>> {
    fn receive(&self, _: u64, response: Response) {
        let _may_have_stopped_waiting = self.take().map(|sender| sender.send(response));
    }
}

impl<Request, Response: 'static> Queue<Request, Response> {
    pub fn push(&self, request: Request, responder: Responder<Response>) {
        let (requests, responders) = &mut *self.waiting.borrow_mut();
        if requests.is_empty() {
            self.arrived.notify_one();
            requests.reserve(AMPLE_BATCH);
            responders.reserve(AMPLE_BATCH);
        }
        requests.push(request);
        responders.push(responder);
    }

    /// Never ends if the queue's runner has stopped, since the worker is then stopping too.
    pub fn ask(&self, request: Request) -> impl Future<Output = Response> + use<Request, Response> {
        let (sender, receiver) = oneshot::channel();
        self.push(request, Responder(Rc::new(Cell::new(Some(sender))), 0));
        async {
            match receiver.await {
                Ok(response) => response,
                Err(_) => std::future::pending().await,
            }
        }
    }

    pub async fn take(&self, most: usize) -> (Vec<Request>, Vec<Responder<Response>>) {
        let count = || self.waiting.borrow().0.len();
        while count() == 0 {
            self.arrived.notified().await;
        }
        // Tasks that are ready to run often have requests too, and each batch costs a round trip.
        let mut counted = 0;
        while (counted + 1..AMPLE_BATCH).contains(&count()) {
            counted = count();
            tokio::task::yield_now().await;
        }
        if count() <= most {
            return self.waiting.take();
        }
        let (requests, responders) = &mut *self.waiting.borrow_mut();
        (requests.drain(..most).zip(responders.drain(..most))).unzip()
    }
}
