//! Reading a record as a command, or saying why it is not one.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::amount::naming_the_setting;
use super::envelope::Opened;
use super::field::Field;
use super::json::{self, ObjectWriter};
use super::mapping::KEY;
use super::schema::Declared;
use super::{
    Command, Currency, Fingerprint, Header, Kind, Mapping, Message, Money, Subject, TimeUnit,
    UnixTime, canonical_key,
};

const MOST_NAME_BYTES: usize = 255;
/// An object is measured as written first, to spare the work of sorting one that is far too large.
const MOST_WRITTEN_OBJECT_BYTES: usize = 1 << 20;
pub const ORIGINAL_TIME: &str = "payonce-original-time";
pub(super) const KEY_HEADERS: [&str; 2] = ["Idempotency-Key", "X-Idempotency-Key"];

pub struct Fields<'a> {
    mapping: &'a Mapping,
    opened: Option<Opened<'a>>,
    values: Values<'a>,
    repeats_another: bool,
}

#[derive(Default)]
struct Values<'a> {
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
}

impl<'a> Fields<'a> {
    /// Each field under its own name in the root.
    pub fn of(mapping: &'a Mapping, opened: Option<Opened<'a>>) -> Self {
        let mut fields = Self {
            mapping,
            opened,
            values: Values::default(),
            repeats_another: false,
        };
        let mut others = Vec::new();
        for (name, value) in opened.map_or(&[][..], |opened| &opened.root.members.0) {
            match fields.named(name) {
                Some(field @ Field::Absent) => *field = Field::Json(value),
                Some(field) => *field = Field::Faulty("is repeated"),
                None => others.push(name),
            }
        }
        others.sort_unstable();
        fields.repeats_another = others.windows(2).any(|pair| pair[0] == pair[1]);
        fields
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Field<'a>> {
        let values = &mut self.values;
        Some(match name {
            "account" => &mut values.account,
            "amount" => &mut values.amount,
            "created_at" => &mut values.created_at,
            "currency" => &mut values.currency,
            "customer" => &mut values.customer,
            "description" => &mut values.description,
            "destination" => &mut values.destination,
            "execute_before" => &mut values.execute_before,
            "idempotency_key" => &mut values.idempotency_key,
            "metadata" => &mut values.metadata,
            "params" => &mut values.params,
            "payment_id" => &mut values.payment_id,
            "payment_method" => &mut values.payment_method,
            "reference" => &mut values.reference,
            "type" => &mut values.kind,
            _ => return None,
        })
    }

    pub fn command(&self, message: &Message) -> Result<Command, String> {
        // It may be a mangled `Idempotency-Key` that would have disagreed with the body.
        if (message.headers.iter()).any(|header| str::from_utf8(&header.name).is_err()) {
            return Err("headers: a name is not UTF-8 text".into());
        }
        if message.header(Header::UNREADABLE).is_some() {
            return Err("headers: they cannot be read, as when there are more than 100,000".into());
        }
        if self.repeats_another {
            return Err("value: has a repeated member".into());
        }
        let (key, account, kind) = (self.key(message)?, self.account()?, self.kind()?);
        let currency = self.currency()?;
        let money = match (self.values.amount.is_given(), currency) {
            (true, Some(currency)) => Some(self.money(currency)?),
            (true, None) => return Err("currency: is missing".into()),
            (false, _) if !kind.needs_amount() => None,
            (false, _) => return Err("amount: is missing".into()),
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
            return Err(too_large(&body));
        }
        let original_ms = message
            .header(ORIGINAL_TIME)
            .map(|time| time_ms(ORIGINAL_TIME, &String::from_utf8_lossy(time)))
            .transpose()?;
        let reference = self.values.reference.text_of("reference")?;
        Ok(Command {
            id: subject.id(),
            fingerprint: Fingerprint::of(&body),
            subject,
            body: body.into(),
            reference: reference.map(Cow::into_owned),
            created_ms: self.time_ms("created_at", self.values.created_at)?,
            original_ms,
            execute_before_ms: self.time_ms("execute_before", self.values.execute_before)?,
            objection: None,
        })
    }

    pub fn key(&self, message: &Message) -> Result<String, String> {
        let in_body = self.values.idempotency_key.text_of("idempotency_key")?;
        let mut key = in_body
            .filter(|key| !key.is_empty())
            .map(|key| canonical_key(&key));
        for header in &message.headers {
            if !KEY_HEADERS.iter().any(|name| header.is_named(name)) || self.mapping.maps(KEY) {
                continue;
            }
            let text = str::from_utf8(header.value.as_deref().unwrap_or_default())
                .map_err(|_| "idempotency_key: its header is not UTF-8 text")?
                .trim_ascii();
            let in_header = canonical_key(&json::unquoted(text));
            if !in_header.is_empty() && *key.get_or_insert_with(|| in_header.clone()) != in_header {
                return Err("idempotency_key: is given twice, with different values".into());
            }
        }
        identifier("idempotency_key", key)
    }

    pub fn account(&self) -> Result<String, String> {
        let account = self.values.account.text_of("account")?;
        identifier("account", account.map(Cow::into_owned))
    }

    fn kind(&self) -> Result<Kind, String> {
        let name = (self.values.kind.text_of("type")?).ok_or("type: is missing")?;
        self.mapping.kind_named(&name).ok_or_else(|| {
            let kinds = Kind::ALL.map(Kind::as_str).join(", ");
            format!("type: must be one of {kinds}, or a word in commands.types")
        })
    }

    fn currency(&self) -> Result<Option<Currency>, String> {
        let code = self.values.currency.text_of("currency")?;
        code.map(|code| code.parse().map_err(|cause| format!("currency: {cause}")))
            .transpose()
    }

    fn money(&self, currency: Currency) -> Result<Money, String> {
        let explain = |cause| match self.mapping.is_from_settings() {
            true => format!("amount: {}", naming_the_setting(cause)),
            false => format!("amount: {cause}"),
        };
        let amount = self.minor_units(currency).map_err(explain)?;
        Ok(Money { amount, currency })
    }

    fn minor_units(&self, currency: Currency) -> Result<u64, &'static str> {
        let unit = self.mapping.amounts;
        let Field::Json(value) = self.values.amount else {
            return unit.read_text(&self.values.amount.text()?.unwrap_or_default(), currency);
        };
        match value.get().as_bytes() {
            [b'{', ..] => unit.read_scaled(value.get(), currency),
            // Base64 can look like digits, so the schema comes first.
            [b'"', ..] if let Some(Declared::Decimal { scale }) = self.declared("amount") => {
                unit.read_decimal(value, scale, currency)
            }
            _ => unit.read_text(&json::unquoted(value.get()), currency),
        }
    }

    fn declared(&self, name: &str) -> Option<Declared> {
        self.mapping.declared(name, self.opened?)
    }

    fn time_ms(&self, name: &str, field: Field) -> Result<Option<u64>, String> {
        let text = match field {
            Field::Json(value) if field.is_given() => Some(json::unquoted(value.get())),
            _ => field.text_of(name)?,
        };
        let Some(text) = text else {
            return Ok(None);
        };
        let Some(number) = UnixTime::parse(&text) else {
            return time_ms(name, &text).map(Some);
        };
        let unit = match (self.declared(name), self.mapping.times) {
            (Some(Declared::Milliseconds), _) => TimeUnit::Milliseconds,
            (_, Some(unit)) => unit,
            (_, None) if number.is_plainly_seconds() => TimeUnit::Seconds,
            (_, None) => {
                let otherwise = match self.mapping.is_from_settings() {
                    true => ", unless commands.times gives the unit",
                    false => "",
                };
                return Err(format!(
                    "{name}: must be an RFC 3339 time, or seconds since 1970 with all ten digits{otherwise}"
                ));
            }
        };
        let time = (number.in_unit(unit))
            .ok_or_else(|| format!("{name}: is out of range: check commands.times"))?;
        Ok(Some(since_1970_ms(time)))
    }

    /// Some gateways find the target by a `reference` or in `params`, so either will do instead.
    fn check_target(&self, kind: Kind) -> Result<(), String> {
        let Some(name) = kind.target() else {
            return Ok(());
        };
        let target = match kind {
            Kind::Transfer => self.values.destination,
            _ => self.values.payment_id,
        };
        let targets = [target, self.values.reference, self.values.params];
        match targets.into_iter().any(Field::is_given) {
            true => Ok(()),
            false => Err(format!("{name}: is missing, and a {kind} needs it")),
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
        write_text("customer", self.values.customer, &mut object)?;
        write_text("description", self.values.description, &mut object)?;
        write_text("destination", self.values.destination, &mut object)?;
        object.text("idempotency_key", &subject.key);
        self.write_object("metadata", self.values.metadata, &mut object)?;
        self.write_object("params", self.values.params, &mut object)?;
        write_text("payment_id", self.values.payment_id, &mut object)?;
        write_text("payment_method", self.values.payment_method, &mut object)?;
        write_text("reference", self.values.reference, &mut object)?;
        object.text("type", subject.kind.as_str());
        object.end();
        Ok(())
    }

    fn write_object(
        &self,
        name: &str,
        field: Field,
        object: &mut ObjectWriter,
    ) -> Result<(), String> {
        let text;
        let value: Option<&RawValue> = match field {
            _ if !field.is_given() => return Ok(()),
            Field::Json(value) if !value.get().starts_with('"') => Some(value),
            // A column or a header can hold JSON only as text.
            _ => {
                text = field.text_of(name)?.unwrap_or_default();
                (serde_json::from_str(&text).ok()).filter(|_| self.mapping.maps(name))
            }
        };
        let written = match value.filter(|value| value.get().starts_with('{')) {
            None => Err("must be a JSON object"),
            Some(value) if value.get().len() > MOST_WRITTEN_OBJECT_BYTES => {
                Err("is larger than 1 MiB as written")
            }
            Some(value) => json::write_canonical(object.member(name), value, 0),
        };
        written.map_err(|cause| format!("{name}: {cause}"))
    }
}

fn write_text(name: &str, field: Field, object: &mut ObjectWriter) -> Result<(), String> {
    if let Some(text) = field.text_of(name)? {
        object.text(name, &text);
    }
    Ok(())
}

/// Names the field that takes the most room.
fn too_large(body: &[u8]) -> String {
    let members = json::Members::parse(str::from_utf8(body).unwrap_or_default());
    let members = members.map(|members| members.0).unwrap_or_default();
    let largest = members.iter().max_by_key(|(_, value)| value.get().len());
    let name = largest.map_or("value", |(name, _)| name);
    format!("{name}: makes the payment's fields larger than 256 KiB")
}

/// A key or an account, checked. The error begins with `name`.
pub fn identifier(name: &str, text: Option<String>) -> Result<String, String> {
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

fn time_ms(name: &str, text: &str) -> Result<u64, String> {
    let time: jiff::Timestamp = text.parse().map_err(|_| {
        format!("{name}: must be an RFC 3339 time with its offset, such as 2027-01-01T12:00:00Z")
    })?;
    Ok(since_1970_ms(time))
}

/// A time before 1970 counts as 1970, which is just as long past.
pub(super) fn since_1970_ms(time: jiff::Timestamp) -> u64 {
    time.as_millisecond().max(0).unsigned_abs()
}
