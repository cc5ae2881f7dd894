//! The settings that fit the HTTP gateway to a service.

use std::collections::BTreeMap;

use serde::Deserialize;
use smart_default::SmartDefault;

use crate::payment::AmountUnit;

/// Which key the gateway gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyChoice {
    /// A UUID made from the account and the caller's key.
    #[default]
    Derived,
    Caller,
}

/// How one type of command is sent. Its texts are templates.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RequestSettings {
    pub method: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub json: Option<serde_json::Value>,
    pub form: Option<BTreeMap<String, String>>,
    /// In the place of the gateway's.
    pub answers: Option<AnswerSettings>,
}

/// What an HTTP status says of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    /// The status word in the body decides.
    Body,
    Succeeded,
    Pending,
    Declined,
    Failed,
    NotRun,
    Doubt,
}

/// How answers are read. Places are JSON pointers, and an empty one means that there is no such field.
#[derive(Clone, SmartDefault, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AnswerSettings {
    /// By status, or `2xx`. It is laid over the usual table.
    pub http: BTreeMap<String, Meaning>,
    /// Statuses that usually leave doubt, but that this gateway sends only before it acts.
    pub proves_nothing_ran: Vec<u16>,
    #[default("/id")]
    pub id: String,
    #[default("/status")]
    pub status: String,
    #[default("/amount")]
    pub amount: String,
    pub amount_unit: AmountUnit,
    #[default("/currency")]
    pub currency: String,
    #[default(["/reason", "/message", "/error", "/error/message", "/decline_code"].map(String::from).into())]
    pub reason: Vec<String>,
    pub result: BTreeMap<String, String>,
    #[default(vec!["succeeded".into()])]
    pub succeeded: Vec<String>,
    #[default(vec!["declined".into()])]
    pub declined: Vec<String>,
    #[default(vec!["pending".into()])]
    pub pending: Vec<String>,
    /// Where a lookup's answer has what a call's has at its top.
    pub lookup_root: String,
}
