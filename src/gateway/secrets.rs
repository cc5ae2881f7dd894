//! Keeps our credentials out of what we take from a gateway's answer, which may echo them.

const MASK: &str = "[secret]";
/// Anything shorter would turn up by chance, and masking it would garble ordinary answers.
const SHORTEST_BYTES: usize = 6;

#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// Of `Bearer abc`, `abc` is the secret.
    pub fn add(&mut self, value: &str) {
        let token = value.rsplit(' ').next().unwrap_or(value);
        for secret in [value, token] {
            if secret.len() >= SHORTEST_BYTES {
                let json = serde_json::Value::from(secret).to_string();
                let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
                let spellings = [secret.into(), json[1..json.len() - 1].into(), in_url];
                self.0.extend(spellings);
            }
        }
        self.0.dedup();
    }

    /// Mask a text before cutting it short, or the start of a secret could remain.
    pub fn mask(&self, mut text: String) -> String {
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        text
    }
}
