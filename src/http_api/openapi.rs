//! The OpenAPI document, from the routes, the types and the problems that the server uses.

use bytes::Bytes;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::answer::{JSON, PROBLEM_JSON, Problem, ProblemBody};
use super::fields::{Fields, ROUTES, Route};
use super::ticket;
use crate::payment::{Kind, Reply};

pub const PATH: &str = "/openapi.json";

pub fn document() -> Bytes {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    generator.subschema_for::<Fields>();
    generator.subschema_for::<Reply>();
    generator.subschema_for::<ProblemBody>();
    let posts =
        (ROUTES.iter()).map(|route| (route.path.to_owned(), json!({ "post": post(route) })));
    let mut paths = Map::from_iter(posts);
    let poll_path = format!("{}{{ticket}}", ticket::PREFIX);
    paths.insert(poll_path, json!({ "get": poll() }));
    let document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "payonce",
            "version": env!("CARGO_PKG_VERSION"),
            "description": env!("CARGO_PKG_DESCRIPTION"),
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    });
    document.to_string().into()
}

fn post(route: &Route) -> Value {
    let shapes = (route.kinds.iter()).map(|&kind| shape(kind, kind == route.kinds[0]));
    let body = json!({ "allOf": [schema("Fields"), { "anyOf": Vec::from_iter(shapes) }] });
    // ASCII without a comma, or in quotes.
    let key_pattern = r#"^([\t -+.-~-]*[!-+.-~-][\t -+.-~-]*|"[!#-\[\]-~]+( +[!#-\[\]-~]+)*")$"#;
    json!({
        "operationId": route.path.replace("/v1/", "post_"),
        "summary": "Run a command once, however often it is sent",
        "parameters": [{
            "name": "Idempotency-Key",
            "in": "header",
            "required": true,
            "description": "A random UUID for each payment, the same for its retries. \
                It may be in double quotes, and must be if it has a comma. X-Idempotency-Key will do instead.",
            "schema": { "type": "string", "minLength": 1, "maxLength": 255, "pattern": key_pattern },
        }],
        "requestBody": { "required": true, "content": { JSON: { "schema": body } } },
        "responses": responses([
            Problem::OtherAccount,
            Problem::TooSlow,
            Problem::TooLarge,
            Problem::Unconfirmed,
        ]),
    })
}

/// What a command of this kind cannot do without.
fn shape(kind: Kind, is_default: bool) -> Value {
    let given = |name: &str| json!({ "required": [name], "properties": { name: { "not": { "type": "null" } } } });
    let money = json!({ "allOf": [given("amount"), given("currency")] });
    let mut rules = vec![match is_default {
        true => json!({ "properties": { "type": { "enum": [kind, null] } } }),
        false => json!({ "required": ["type"], "properties": { "type": { "enum": [kind] } } }),
    }];
    rules.push(match kind.needs_amount() {
        true => money,
        false => json!({ "anyOf": [money, { "properties": { "amount": { "type": "null" } } }] }),
    });
    if let Some(target) = kind.target() {
        rules.push(json!({ "anyOf": ([target, "reference", "params"].map(given)) }));
    }
    json!({ "title": kind, "type": "object", "allOf": rules })
}

fn poll() -> Value {
    json!({
        "operationId": "get_request",
        "summary": "Follow the Location of a 202. It publishes and charges nothing",
        "parameters": [{ "name": "ticket", "in": "path", "required": true, "schema": { "type": "string" } }],
        "responses": responses([Problem::NotFound]),
    })
}

fn responses(particular: impl IntoIterator<Item = Problem>) -> Value {
    let reply = |description: &str| {
        json!({
            "description": description,
            "headers": { "Idempotent-Replayed": {
                "description": "Present if the answer was stored earlier.",
                "schema": { "type": "string", "enum": ["true"] },
            } },
            "content": { JSON: { "schema": schema("Reply") } },
        })
    };
    let mut responses = json!({
        "200": reply("succeeded"),
        "202": reply("pending or unknown: poll the Location, or retry with the same key, never a new one"),
        "400": reply(""),
        "402": reply("declined"),
    });
    responses["202"]["headers"] = json!({
        "Location": { "required": true, "schema": { "type": "string" } },
        "Retry-After": { "required": true, "schema": { "type": "integer" } },
    });
    let common = [
        Problem::Invalid("failed, with a reply; or invalid, with a problem".into()),
        Problem::Unauthorized,
        Problem::Expired("too old to run, and it may have run before".into()),
        Problem::Conflict("the key belongs to another payment".into()),
        Problem::Busy,
    ];
    for problem in common.into_iter().chain(particular) {
        let response = &mut responses[problem.status().as_str()];
        response["description"] = problem.to_string().into();
        response["content"][PROBLEM_JSON] = json!({ "schema": schema("Problem") });
    }
    responses
}

fn schema(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}
