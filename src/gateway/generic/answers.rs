//! What an HTTP response says about a payment.

use std::borrow::Cow;

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::document::{Document, descend, text};
use super::table::Table;
use super::template::major_units;
use crate::config::{AmountUnit, AnswerSettings, Meaning, Misconfigured};
use crate::entry_name;
use crate::gateway::endpoint::{Response, not_run};
use crate::gateway::secrets::Secrets;
use crate::gateway::{Answer, Request, alarm_for_other_money};
use crate::payment::{Money, Outcome, Status};

const LONGEST_ID_BYTES: usize = 255;
const LONGEST_REASON_BYTES: usize = 200;
const LONGEST_CODE_BYTES: usize = 64;
const LONGEST_RESULT_FIELD_BYTES: usize = 2048;

/// The steps of a JSON pointer. With none, it finds nothing.
type Pointer = Vec<String>;

/// How answers are read.
pub struct Rules {
    table: Table,
    /// Of the id, status, amount and currency.
    places: [Pointer; 4],
    has_usual_places: bool,
    amount_unit: AmountUnit,
    reason: Vec<Pointer>,
    result: Vec<(String, Pointer)>,
    words: Vec<(String, Status)>,
    lookup_root: Pointer,
}

impl Rules {
    pub fn new(setting: &str, answers: &AnswerSettings) -> Result<Self, Misconfigured> {
        let wrong = |why: &str| Misconfigured(format!("{setting}.{why}"));
        let pointer = |name: &str, text: &str| {
            if !(text.is_empty() || text.starts_with('/')) {
                let why = format!("{name} must be a JSON pointer, such as /data/id");
                return Err(wrong(&why));
            }
            let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
            Ok(text.split('/').skip(1).map(unescape).collect::<Pointer>())
        };
        let mut words: Vec<(String, Status)> = Vec::new();
        for (list, status) in [
            (&answers.succeeded, Status::Succeeded),
            (&answers.declined, Status::Declined),
            (&answers.pending, Status::Pending),
        ] {
            for word in list {
                if words.iter().any(|(it, _)| it.eq_ignore_ascii_case(word)) {
                    let why = format!("{status} has a word that is listed already");
                    return Err(wrong(&why));
                }
                words.push((word.clone(), status));
            }
        }
        let table = Table::new(setting, answers)?;
        let can_succeed = (200..300).any(|status| table.meaning(status) == Meaning::Succeeded);
        if !can_succeed && (answers.status.is_empty() || answers.succeeded.is_empty()) {
            return Err(wrong(
                "http must say which statuses are succeeded, as the body cannot: for example 2xx = \"succeeded\"",
            ));
        }
        if answers.result.contains_key("status") {
            return Err(wrong("result.status is taken: give the field another name"));
        }
        let fields = answers.result.iter().enumerate();
        let result = fields.map(|(index, (name, place))| {
            let setting = format!("result.{}", entry_name::shown(name, index));
            Ok((name.clone(), pointer(&setting, place)?))
        });
        let reason = answers.reason.iter().map(|place| pointer("reason", place));
        let places = [
            pointer("id", &answers.id)?,
            pointer("status", &answers.status)?,
            pointer("amount", &answers.amount)?,
            pointer("currency", &answers.currency)?,
        ];
        Ok(Self {
            table,
            has_usual_places: places == [["id"], ["status"], ["amount"], ["currency"]],
            places,
            amount_unit: answers.amount_unit,
            reason: reason.collect::<Result<_, _>>()?,
            result: result.collect::<Result<_, Misconfigured>>()?,
            words,
            lookup_root: pointer("lookup_root", &answers.lookup_root)?,
        })
    }

    fn fields<'a>(&self, body: &'a [u8]) -> Option<Fields<'a>> {
        if self.has_usual_places {
            // serde would also fill the fields from an array, by position.
            let is_object = body.trim_ascii_start().starts_with(b"{");
            return serde_json::from_slice(body).ok().filter(|_| is_object);
        }
        let document = Document::read(body)?;
        let [id, status, amount, currency] = self.places.each_ref().map(|it| document.find(it));
        Some(Fields {
            id,
            status,
            amount,
            currency,
            decline_code: document.find(&["decline_code".into()]),
        })
    }

    fn status(&self, word: &RawValue) -> Option<Status> {
        let word = text(word)?;
        let mut words = self.words.iter();
        Some(words.find(|(it, _)| it.eq_ignore_ascii_case(&word))?.1)
    }

    fn differing_money(&self, fields: &Fields<'_>, money: Money) -> Option<&'static str> {
        let differs = |theirs: Option<&RawValue>, ours: &str| {
            let is_ours = |it: Cow<'_, str>| plain(&it).eq_ignore_ascii_case(plain(ours));
            theirs.is_some_and(|raw| !text(raw).is_some_and(is_ours))
        };
        let amount_differs = match self.amount_unit {
            AmountUnit::Minor => differs(fields.amount, itoa::Buffer::new().format(money.amount)),
            AmountUnit::Major => differs(fields.amount, &major_units(money)),
        };
        if amount_differs {
            return Some("amount");
        }
        differs(fields.currency, money.currency.as_str()).then_some("currency")
    }
}

/// Raw, so that a field of an unexpected type does not hide the others.
#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    id: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    amount: Option<&'a RawValue>,
    currency: Option<&'a RawValue>,
    decline_code: Option<&'a RawValue>,
}

/// Reads the answer to one request.
pub struct Reader<'a> {
    pub rules: &'a Rules,
    pub secrets: &'a Secrets,
    pub request: Request<'a>,
}

impl Reader<'_> {
    pub fn call(&self, response: Response) -> Answer {
        let code = response.status.as_u16();
        let implied = match self.rules.table.meaning(code) {
            Meaning::Body => None,
            Meaning::Succeeded => Some(Status::Succeeded),
            Meaning::Pending => Some(Status::Pending),
            Meaning::Declined => {
                return Answer::Said(self.turned_down(Status::Declined, &response));
            }
            Meaning::Failed => {
                return Answer::Rejected(self.turned_down(Status::Failed, &response));
            }
            Meaning::Doubt => return Answer::Doubt(answered(response.status)),
            Meaning::NotRun => {
                let cause = answered(response.status);
                return not_run(cause, matches!(code, 403..=405), response.retry_after);
            }
        };
        (response.body)
            .and_then(|body| self.outcome(response.status, &body, implied))
            .map_or_else(Answer::Doubt, Answer::Said)
    }

    /// A 2xx alone proves nothing here: a search that finds nothing answers so too.
    pub fn lookup(&self, response: Response) -> Result<Option<Outcome>, String> {
        match response.status.as_u16() {
            200..=299 => {}
            404 => return Ok(None),
            _ => return Err(answered(response.status)),
        }
        let body = response.body?;
        let root = serde_json::from_slice(&body)
            .map_err(|_| format!("{} with a body that is not JSON", answered(response.status)))?;
        let Some(found) = descend(root, &self.rules.lookup_root) else {
            return Ok(None);
        };
        let [_, status_place, ..] = &self.rules.places;
        let is_success = self.rules.table.meaning(response.status.as_u16()) == Meaning::Succeeded;
        let implied = (is_success && status_place.is_empty()).then_some(Status::Succeeded);
        let outcome = self.outcome(response.status, found.get().as_bytes(), implied)?;
        Ok(Some(outcome).filter(|it| implied.is_none() || it.payment_id.is_some()))
    }

    /// `implied` stands unless the body has a status word. The errors quote nothing of the body.
    fn outcome(
        &self,
        http: StatusCode,
        body: &[u8],
        implied: Option<Status>,
    ) -> Result<Outcome, String> {
        let rules = self.rules;
        let unusable = |why: &str| format!("{} {why}", answered(http));
        let fields = (rules.fields(body))
            .or_else(|| implied.map(|_| Fields::default()))
            .ok_or_else(|| unusable("with a body that is not a JSON object"))?;
        let status =
            (fields.status.map_or(implied, |word| rules.status(word))).ok_or_else(|| {
                unusable("without a status that means succeeded, declined or pending")
            })?;
        let payment_id = self.payment_id(&fields);
        let [id_place, ..] = &rules.places;
        if payment_id.is_none() && implied.is_none() && !id_place.is_empty() {
            return Err(unusable("without a usable id"));
        }
        if status == Status::Succeeded
            && let Some(money) = self.request.subject.money
            && let Some(field) = rules.differing_money(&fields, money)
        {
            let key = self.request.id;
            return Err(alarm_for_other_money(key, payment_id.as_deref(), field));
        }
        let is_declined = status == Status::Declined;
        Ok(Outcome {
            status,
            payment_id,
            reason: is_declined.then(|| self.reason(body)).flatten(),
            result: Some(self.result(status, &fields, body)),
        })
    }

    /// The HTTP status decides, so the body need not be readable.
    fn turned_down(&self, status: Status, response: &Response) -> Outcome {
        let body = response.body.as_deref().unwrap_or_default();
        let fields = self.rules.fields(body).unwrap_or_default();
        let reason = self.reason(body);
        Outcome {
            status,
            payment_id: self.payment_id(&fields),
            reason: reason.or_else(|| Some(answered(response.status))),
            result: (status == Status::Declined).then(|| self.result(status, &fields, body)),
        }
    }

    fn payment_id(&self, fields: &Fields<'_>) -> Option<String> {
        let begins_id = |it: char| it == '"' || it.is_ascii_digit();
        let id = text(fields.id.filter(|raw| raw.get().starts_with(begins_id))?)?;
        let is_usable = (1..=LONGEST_ID_BYTES).contains(&id.len());
        is_usable.then(|| self.secrets.mask_id(id.into_owned()))
    }

    fn reason(&self, body: &[u8]) -> Option<String> {
        let document = Document::read(body)?;
        let found = self.rules.reason.iter().filter_map(|it| document.find(it));
        let mut strings = found.filter(|raw| raw.get().starts_with('"'));
        Some(self.excerpt(strings.find_map(text)?, LONGEST_REASON_BYTES))
    }

    fn result(&self, status: Status, fields: &Fields<'_>, body: &[u8]) -> String {
        let mut result = [r#"{"status":""#, status.as_str(), r#""}"#].concat();
        let mut add = |name: &str, json: &dyn std::fmt::Display| {
            result.pop();
            result += &format!(",{}:{json}}}", Value::from(name));
        };
        if self.rules.result.is_empty() {
            if let Some(code) = fields.decline_code.and_then(text) {
                let code = self.excerpt(code, LONGEST_CODE_BYTES);
                add("decline_code", &Value::from(code));
            }
            return result;
        }
        let document = Document::read(body).unwrap_or_default();
        for (name, place) in &self.rules.result {
            let found = document.find(place).and_then(|raw| Some((raw, text(raw)?)));
            let Some((raw, text)) = found.filter(|(_, it)| it.len() <= LONGEST_RESULT_FIELD_BYTES)
            else {
                continue;
            };
            match self.secrets.mask(text.to_string()) {
                masked if masked == text => add(name, &raw),
                masked => add(name, &Value::from(masked)),
            }
        }
        result
    }

    fn excerpt(&self, text: Cow<'_, str>, limit_bytes: usize) -> String {
        let mut text = self.secrets.mask(text.into_owned());
        text.truncate(text.floor_char_boundary(limit_bytes));
        text
    }
}

fn answered(status: StatusCode) -> String {
    format!("the gateway answered {}", status.as_u16())
}

/// A decimal without the zeros that end its fraction.
fn plain(number: &str) -> &str {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false => number,
    }
}
