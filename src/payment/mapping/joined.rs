//! A key or an account that is joined from several places, and one that is given whole in its stead.

use std::borrow::Cow;

use super::place::{Place, Rule, spell_part};
use super::{ACCOUNT, KEY, Mapping};
use crate::payment::{Objection, Subject, json};

/// A reply's reason has room for no more. Commands for people show it all.
const LONGEST_REASON_BYTES: usize = 400;

type Check = fn(&Rule, &str) -> Result<(), String>;

/// A part that joining cannot have written is taken to be unescaped.
fn unescaped(part: &str) -> Cow<'_, str> {
    let mut escapes = part.split('%').skip(1);
    let is_escaped = escapes.all(|rest| rest.starts_with("25") || rest.starts_with("3A"));
    match is_escaped && part.contains('%') && !part.contains(':') {
        true => part.replace("%3A", ":").replace("%25", "%").into(),
        false => part.into(),
    }
}

/// Leaves out advice that is too long for a reply. A part of it might lack the true spelling.
fn briefly(mut reason: String) -> String {
    if reason.len() > LONGEST_REASON_BYTES
        && let Some(start) = reason.find(Objection::WARNING)
    {
        reason.truncate(start + Objection::WARNING.len());
    }
    reason
}

impl Mapping {
    /// What [`Self::check_spelling`] has against it, in words that fit a reply.
    pub fn objection_to(&self, subject: &Subject) -> Option<Box<Objection>> {
        let reason = briefly(self.check_spelling(&subject.account, &subject.key).err()?);
        Some(Box::new(Objection { reason }))
    }

    /// Refuses a key or an account that joining would spell otherwise, as it would be a second key
    /// for its payment. It is never respelled: its parts are only a guess.
    pub fn check_spelling(&self, account: &str, key: &str) -> Result<(), String> {
        self.check_names(account, key, Rule::check_spelling)
    }

    /// Refuses one that no record could be given, as the payment's retry would then miss it.
    pub fn check_could_give(&self, account: &str, key: &str) -> Result<(), String> {
        self.check_names(account, key, Rule::check_could_give)
    }

    fn check_names(&self, account: &str, key: &str, check: Check) -> Result<(), String> {
        let check = |name, text| self.rule(name).map_or(Ok(()), |rule| check(rule, text));
        check(KEY, key)?;
        check(ACCOUNT, account)
    }
}

impl Rule {
    fn check_spelling(&self, text: &str) -> Result<(), String> {
        if self.places.len() < 2 || !text.contains(':') {
            return Ok(());
        }
        let is_key = self.name == KEY;
        let is_spelled = |part: &str| {
            // Joined accounts have always kept their spaces.
            spell_part(unescaped(if is_key { part.trim() } else { part }), is_key) == part
        };
        if text.splitn(self.places.len(), ':').all(is_spelled) {
            return Ok(());
        }
        let rule = match is_key {
            true => "key, parts are trimmed, a UUID is lower case with hyphens,",
            false => "account,",
        };
        Err(format!(
            "{}: in a joined {rule} a part's own % is %25, and its own : is %3A. \
             {}. {}",
            self.name,
            Objection::WARNING,
            self.advice(text),
        ))
    }

    fn check_could_give(&self, text: &str) -> Result<(), String> {
        let fits = |(place, part): (&Place, &str)| match place {
            Place::Constant(constant) => spell_part(constant.into(), self.name == KEY) == part,
            // Headers and record keys lose their quotes.
            _ => !part.trim().is_empty() && json::string(part).is_none(),
        };
        let problem = match &self.places[..] {
            [Place::Constant(constant)] if constant != text => "is not the constant".into(),
            [_] => return Ok(()),
            places if places.len() != text.split(':').count() => {
                format!("is not {} parts with : between them", places.len())
            }
            places if places.iter().zip(text.split(':')).all(fits) => return Ok(()),
            _ => "has a part that is empty, in quotes or not the constant".into(),
        };
        Err(format!(
            "{}: {problem}, so no record would get it (commands.fields has {self})",
            self.name
        ))
    }
}
