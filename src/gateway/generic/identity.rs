//! Names all that decides where a command goes, with which bytes and under which key.

use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::config::{GatewaySettings, KeyChoice};

/// Never change this hash: keys in doubt are stored with it. A new secret is the same gateway.
pub fn identity(settings: &GatewaySettings) -> u64 {
    let mut digest = Sha256::new()
        .chain_update("http ")
        .chain_update(without_password(settings.url.as_deref()));
    let shape = shape(settings);
    if shape != self::shape(&GatewaySettings::default()) {
        digest.update(shape);
    }
    let digest = digest.finalize();
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn shape(settings: &GatewaySettings) -> String {
    let requests = settings.requests.iter().map(|(kind, it)| {
        let url = without_password(it.url.as_deref());
        json!([kind, it.method, url, it.headers, it.json, it.form])
    });
    let shape = json!([
        settings.key_header.to_ascii_lowercase(),
        settings.key == KeyChoice::Caller,
        settings.headers,
        requests.collect::<Vec<_>>(),
    ]);
    shape.to_string()
}

fn without_password(url: Option<&str>) -> String {
    let url = url.and_then(|url| Url::parse(url).ok());
    url.map_or_else(String::new, |mut url| {
        url.set_password(None).expect("an HTTP URL has a host");
        url.into()
    })
}
