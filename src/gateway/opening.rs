//! Chooses the gateway by `gateway.kind`, to call it or to examine it.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Gateway, HttpGateway, Reach, stripe};
use crate::config::{GatewayKind, GatewaySettings, Misconfigured};

const EXAMINATION_PATIENCE: Duration = Duration::from_secs(4);

/// The gateway that the settings describe. Its calls must run inside a `LocalSet`.
pub fn open(settings: &GatewaySettings) -> Result<Rc<dyn Gateway>, Misconfigured> {
    match settings.kind {
        GatewayKind::Http => Ok(Rc::new(HttpGateway::new(settings)?)),
        GatewayKind::Stripe => match settings.first_for_http_only() {
            Some(setting) => Err(Misconfigured(format!(
                "gateway.{setting} is not for Stripe: remove it"
            ))),
            None => Ok(Rc::new(stripe::StripeGateway::new(settings)?)),
        },
    }
}

/// Each URL's setting, and how far it was reached. It must run inside a `LocalSet`.
pub async fn examine(settings: &GatewaySettings) -> Result<Vec<(String, Reach)>, Misconfigured> {
    open(settings)?;
    let settings = GatewaySettings {
        timeout: EXAMINATION_PATIENCE,
        ..settings.clone()
    };
    Ok(match settings.kind {
        GatewayKind::Http => HttpGateway::new(&settings)?.examine(&settings).await,
        GatewayKind::Stripe => vec![("gateway.url".into(), ask_stripe(&settings).await?)],
    })
}

async fn ask_stripe(settings: &GatewaySettings) -> Result<Reach, Misconfigured> {
    #[derive(Deserialize)]
    struct List {
        #[serde(rename = "data")]
        _data: Vec<IgnoredAny>,
    }
    let client = stripe::Client::new(settings)?;
    let account = client.account_for("");
    let list = client.get::<List>(account, "/v1/payment_intents", &[("limit", "1")]);
    Ok(match list.await {
        Ok(_) => Reach::Confirmed,
        Err(error) if error.may_pass => Reach::Unreachable(error.cause),
        Err(error) => Reach::StripeRefused(error.cause),
    })
}
