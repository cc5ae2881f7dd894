//! Which topics a record may name for its reply.

use serde::{Deserialize, Deserializer};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReplySettings {
    /// Exact names, or prefixes that end in `*`.
    #[serde(deserialize_with = "names")]
    pub allowed_topics: Vec<String>,
}

/// The environment has no lists, so commas separate names too.
fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of topic names")]
    enum Names {
        List(Vec<String>),
        Text(String),
    }
    let text = match Names::deserialize(deserializer)? {
        Names::List(names) => names.join(","),
        Names::Text(text) => text,
    };
    let names = text.split(',').map(str::trim);
    let given = names.filter(|name| !name.is_empty());
    Ok(given.map(String::from).collect())
}
