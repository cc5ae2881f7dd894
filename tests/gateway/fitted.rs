//! A gateway made from a settings file, and the service that it points at.

use payonce::config::{Misconfigured, Settings};
use payonce::gateway::{Answer, Gateway, HttpGateway, Request};
use payonce::payment::{Command, Message, Outcome};
use serde_json::{Value, json};

use crate::service::{Received, Service};

/// `lines` go under `[gateway]`.
pub fn open(lines: &str) -> Result<HttpGateway, Misconfigured> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("[gateway]\n{lines}")).unwrap();
    HttpGateway::new(&Settings::from_sources(Some(file.path()), [].into_iter())?.gateway)
}

pub struct Fitted {
    pub service: Service,
    pub gateway: HttpGateway,
}

impl Fitted {
    /// In `lines`, `HOST` is the service's address.
    pub fn new(lines: &str) -> Self {
        Self::on(Service::start(None), lines)
    }

    pub fn on(service: Service, lines: &str) -> Self {
        let gateway = open(&lines.replace("HOST", &service.address.to_string())).unwrap();
        Self { service, gateway }
    }

    pub async fn call(&self, fields: Value) -> Answer {
        self.gateway.call(request(&command(fields)), &|| true).await
    }

    pub async fn meet(&self, status: &'static str, body: impl ToString) -> Answer {
        self.service.answer(status, body);
        self.call(json!({})).await
    }

    pub async fn sent(&self, fields: Value) -> Received {
        let answer = self.call(fields).await;
        assert!(matches!(answer, Answer::Said(_)), "{answer:?}");
        self.service.received().pop().unwrap()
    }

    pub async fn look_up(&self, payment_id: Option<&str>) -> Option<Outcome> {
        let command = command(json!({}));
        self.gateway.look_up(request(&command), payment_id).await
    }
}

/// A charge of 19.90 USD, with these fields changed.
pub fn command(fields: Value) -> Command {
    let mut command = json!({
        "account": "shop", "idempotency_key": "k1", "type": "charge", "amount": 1990, "currency": "USD",
    });
    for (name, value) in fields.as_object().unwrap() {
        command[name] = value.clone();
    }
    let message = Message {
        value: Some(command.to_string().into()),
        ..Message::default()
    };
    Command::read(&message).unwrap()
}

fn request(command: &Command) -> Request<'_> {
    Request {
        id: command.id,
        subject: &command.subject,
        body: &command.body,
    }
}
