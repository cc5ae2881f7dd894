//! Reading a record as a command, or saying why it is not one.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::dead_letter::ORIGINAL_TIME;
use super::json::{self, Members, ObjectWriter};
use super::{
    Command, Currency, Fingerprint, Invalid, Kind, Message, Money, Subject, canonical_key,
};

const MOST_NAME_BYTES: usize = 255;
const KEY_HEADERS: [&str; 2] = ["Idempotency-Key", "X-Idempotency-Key"];

impl Command {
    /// A parked key carries the body into the journal, where it must fit a record.
    pub const MOST_BODY_BYTES: usize = 64 * 1024;

    pub fn read(message: &Message) -> Result<Self, Invalid> {
        super::reply::refuse_if_returned(message)?;
        let invalid = |reason, fields: &Fields| Invalid {
            reason,
            account: fields.account().ok(),
            key: fields.key(message).ok(),
        };
        let fields = Fields::of(message).map_err(|reason| invalid(reason, &Fields::default()))?;
        // It may be a mangled `Idempotency-Key` that would have disagreed with the body.
        if (message.headers.iter()).any(|header| str::from_utf8(&header.name).is_err()) {
            return Err(invalid("headers: a name is not UTF-8 text".into(), &fields));
        }
        fields
            .command(message)
            .map_err(|reason| invalid(reason, &fields))
    }
}

/// One member of a command. Null is the same as absent.
#[derive(Clone, Copy, Default)]
enum Field<'a> {
    #[default]
    Absent,
    Once(&'a RawValue),
    Repeated,
}

#[derive(Default)]
struct Fields<'a> {
    account: Field<'a>,
    amount: Field<'a>,
    created_at: Field<'a>,
    currency: Field<'a>,
    customer: Field<'a>,
    description: Field<'a>,
    destination: Field<'a>,
    execute_before: Field<'a>,
    idempotency_key: Field<'a>,
    kind: Field<'a>,
    metadata: Field<'a>,
    params: Field<'a>,
    payment_id: Field<'a>,
    payment_method: Field<'a>,
    reference: Field<'a>,
    repeats_another: bool,
}

impl<'a> Fields<'a> {
    fn of(message: &'a Message) -> Result<Self, String> {
        let value = message.value.as_deref().filter(|value| !value.is_empty());
        let value = value.ok_or("value: the record has none")?;
        let json = str::from_utf8(value).map_err(|_| "value: is not UTF-8 text")?;
        let json = json.strip_prefix('\u{feff}').unwrap_or(json);
        let Members(members) = Members::parse(json).map_err(|cause| format!("value: {cause}"))?;

        let mut fields = Self::default();
        let mut others = Vec::new();
        for (name, value) in members {
            let field = match &*name {
                "account" => &mut fields.account,
                "amount" => &mut fields.amount,
                "created_at" => &mut fields.created_at,
                "currency" => &mut fields.currency,
                "customer" => &mut fields.customer,
                "description" => &mut fields.description,
                "destination" => &mut fields.destination,
                "execute_before" => &mut fields.execute_before,
                "idempotency_key" => &mut fields.idempotency_key,
                "metadata" => &mut fields.metadata,
                "params" => &mut fields.params,
                "payment_id" => &mut fields.payment_id,
                "payment_method" => &mut fields.payment_method,
                "reference" => &mut fields.reference,
                "type" => &mut fields.kind,
                _ => {
                    others.push(name);
                    continue;
                }
            };
            *field = match field {
                Field::Absent => Field::Once(value),
                _ => Field::Repeated,
            };
        }
        others.sort_unstable();
        fields.repeats_another = others.windows(2).any(|pair| pair[0] == pair[1]);
        Ok(fields)
    }

    fn command(&self, message: &Message) -> Result<Command, String> {
        if self.repeats_another {
            return Err("value: has a repeated member".into());
        }
        let (key, account, kind) = (self.key(message)?, self.account()?, self.kind()?);
        let currency = self.currency()?;
        let money = match (self.amount()?, currency) {
            (Some(amount), Some(currency)) => Some(Money { amount, currency }),
            (Some(_), None) => return Err("currency: is missing".into()),
            (None, _) if matches!(kind, Kind::Cancel | Kind::Custom) => None,
            (None, _) => return Err("amount: is missing".into()),
        };
        self.check_target(kind)?;
        let subject = Subject {
            account,
            key,
            kind,
            money,
        };

        let mut body = Vec::with_capacity(256);
        self.write_body(&mut body, &subject, currency)?;
        if body.len() > Command::MOST_BODY_BYTES {
            return Err("value: the payment's fields are larger than 64 KiB".into());
        }
        let original_ms = message
            .header(ORIGINAL_TIME)
            .map(|time| time_ms(ORIGINAL_TIME, &String::from_utf8_lossy(time)))
            .transpose()?;
        Ok(Command {
            id: subject.id(),
            fingerprint: Fingerprint::of(&body),
            subject,
            body: body.into(),
            reference: self.reference.text("reference")?.map(Cow::into_owned),
            created_ms: self.created_at.time_ms("created_at")?,
            original_ms,
            execute_before_ms: self.execute_before.time_ms("execute_before")?,
        })
    }

    fn key(&self, message: &Message) -> Result<String, String> {
        let in_body = self.idempotency_key.text("idempotency_key")?;
        let mut key = in_body
            .filter(|key| !key.is_empty())
            .map(|key| canonical_key(&key));
        for header in &message.headers {
            if !KEY_HEADERS.iter().any(|name| header.is_named(name)) {
                continue;
            }
            let text = str::from_utf8(header.value.as_deref().unwrap_or_default())
                .map_err(|_| "idempotency_key: its header is not UTF-8 text")?
                .trim_ascii();
            let in_header = canonical_key(&json::string(text).unwrap_or(text.into()));
            if !in_header.is_empty() && *key.get_or_insert_with(|| in_header.clone()) != in_header {
                return Err("idempotency_key: is given twice, with different values".into());
            }
        }
        identifier("idempotency_key", key)
    }

    fn account(&self) -> Result<String, String> {
        identifier(
            "account",
            self.account.text("account")?.map(Cow::into_owned),
        )
    }

    fn kind(&self) -> Result<Kind, String> {
        let name = self.kind.text("type")?.ok_or("type: is missing")?;
        Kind::named(&name).ok_or_else(|| {
            format!(
                "type: must be one of {}",
                Kind::ALL.map(Kind::as_str).join(", ")
            )
        })
    }

    fn currency(&self) -> Result<Option<Currency>, String> {
        let code = self.currency.text("currency")?;
        code.map(|code| code.parse().map_err(|cause| format!("currency: {cause}")))
            .transpose()
    }

    fn amount(&self) -> Result<Option<u64>, String> {
        let Some(value) = self.amount.value("amount")? else {
            return Ok(None);
        };
        let digits = json::string(value.get()).unwrap_or(value.get().into());
        let cause = match digits.parse::<i64>() {
            Ok(amount @ 1..) => return Ok(Some(amount.unsigned_abs())),
            Ok(_) => "must be more than zero",
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => "is too large",
            Err(_) => {
                "must be a whole number of minor units (1999 for 19.99 USD), \
                 with no decimal point, exponent or separator"
            }
        };
        Err(format!("amount: {cause}"))
    }

    /// Some gateways find the target by a `reference` or in `params`, so either will do instead.
    fn check_target(&self, kind: Kind) -> Result<(), String> {
        let (name, target) = match kind {
            Kind::Capture | Kind::Cancel | Kind::Refund => ("payment_id", self.payment_id),
            Kind::Transfer => ("destination", self.destination),
            Kind::Charge | Kind::Authorize | Kind::Custom => return Ok(()),
        };
        let given = (target.value(name)?)
            .or(self.reference.value("reference")?)
            .or(self.params.value("params")?);
        match given {
            Some(_) => Ok(()),
            None => Err(format!("{name}: is missing, and a {kind} needs it")),
        }
    }

    /// The members are in sorted order. See [`Fingerprint::of`] before changing anything here.
    fn write_body(
        &self,
        body: &mut Vec<u8>,
        subject: &Subject,
        currency: Option<Currency>,
    ) -> Result<(), String> {
        let mut object = ObjectWriter::begin(body);
        object.text("account", &subject.account);
        if let Some(money) = subject.money {
            object.raw("amount", itoa::Buffer::new().format(money.amount));
        }
        if let Some(currency) = currency {
            object.text("currency", currency.as_str());
        }
        self.customer.write_text("customer", &mut object)?;
        self.description.write_text("description", &mut object)?;
        self.destination.write_text("destination", &mut object)?;
        object.text("idempotency_key", &subject.key);
        self.metadata.write_object("metadata", &mut object)?;
        self.params.write_object("params", &mut object)?;
        self.payment_id.write_text("payment_id", &mut object)?;
        self.payment_method
            .write_text("payment_method", &mut object)?;
        self.reference.write_text("reference", &mut object)?;
        object.text("type", subject.kind.as_str());
        object.end();
        Ok(())
    }
}

impl<'a> Field<'a> {
    fn value(self, name: &str) -> Result<Option<&'a RawValue>, String> {
        match self {
            Self::Once(value) if value.get() != "null" => Ok(Some(value)),
            Self::Once(_) | Self::Absent => Ok(None),
            Self::Repeated => Err(format!("{name}: is repeated")),
        }
    }

    /// A whole number counts as its digits, as order and account numbers are often sent that way.
    fn text(self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let Some(value) = self.value(name)?.map(RawValue::get) else {
            return Ok(None);
        };
        if value.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Some(value.into()));
        }
        let text = json::string(value)
            .ok_or_else(|| format!("{name}: must be a string of Unicode text"))?;
        Ok(Some(text))
    }

    fn time_ms(self, name: &str) -> Result<Option<u64>, String> {
        self.text(name)?
            .map(|text| time_ms(name, &text))
            .transpose()
    }

    fn write_text(self, name: &str, object: &mut ObjectWriter) -> Result<(), String> {
        if let Some(text) = self.text(name)? {
            object.text(name, &text);
        }
        Ok(())
    }

    fn write_object(self, name: &str, object: &mut ObjectWriter) -> Result<(), String> {
        match self.value(name)? {
            None => Ok(()),
            Some(value) if value.get().starts_with('{') => {
                json::write_canonical(object.member(name), value, 0)
                    .map_err(|cause| format!("{name}: {cause}"))
            }
            Some(_) => Err(format!("{name}: must be a JSON object")),
        }
    }
}

fn identifier(name: &str, text: Option<String>) -> Result<String, String> {
    match text.filter(|text| !text.trim().is_empty()) {
        None => Err(format!("{name}: is missing or empty")),
        Some(text) if text.len() > MOST_NAME_BYTES => {
            Err(format!("{name}: is longer than {MOST_NAME_BYTES} bytes"))
        }
        // A header or a CSV cell would lose them, and one key would become two.
        Some(text) if text.trim() != text || (text.starts_with('"') && text.ends_with('"')) => {
            Err(format!("{name}: has spaces or quotes around it"))
        }
        Some(text) => Ok(text),
    }
}

/// A time before 1970 counts as 1970, which is just as long past.
fn time_ms(name: &str, text: &str) -> Result<u64, String> {
    let time: jiff::Timestamp = text.parse().map_err(|_| {
        format!("{name}: must be an RFC 3339 time with its offset, such as 2027-01-01T12:00:00Z")
    })?;
    Ok(time.as_millisecond().max(0).unsigned_abs())
}
