//! What each HTTP status means.

use std::collections::BTreeMap;

use crate::config::{AnswerSettings, Meaning, Misconfigured};
use crate::entry_name;

pub struct Table {
    by_status: BTreeMap<u16, Meaning>,
    other_2xx: Meaning,
}

impl Table {
    pub fn new(setting: &str, answers: &AnswerSettings) -> Result<Self, Misconfigured> {
        let mut table = Self {
            by_status: BTreeMap::new(),
            other_2xx: Meaning::Body,
        };
        for (index, (name, &meaning)) in answers.http.iter().enumerate() {
            let shown = entry_name::shown(name, index);
            let wrong = |why: &str| Misconfigured(format!("{setting}.http.{shown} {why}"));
            let is_class = name.eq_ignore_ascii_case("2xx");
            let status = is_class.then_some(200).or_else(|| name.parse().ok());
            let status = (status.filter(|status| (200..600).contains(status)))
                .ok_or_else(|| wrong("must be named by a status from 200 to 599, or by 2xx"))?;
            // Proxies send these about a call that may be running behind them.
            let leaves_doubt = matches!(status, 300..=399 | 408 | 409 | 460 | 499..);
            match meaning {
                Meaning::NotRun if status < 300 => {
                    let why = "cannot be not_run: a call that was accepted would be sent again";
                    return Err(wrong(why));
                }
                Meaning::Succeeded | Meaning::Pending if status >= 300 && status != 409 => {
                    let why = "cannot be succeeded or pending: only a 2xx or 409 can";
                    return Err(wrong(why));
                }
                Meaning::NotRun | Meaning::Failed | Meaning::Declined
                    if leaves_doubt && !answers.proves_nothing_ran.contains(&status) =>
                {
                    return Err(wrong(&format!(
                        "could charge twice, as a {status} can follow a call that ran. If neither your gateway \
                         nor a proxy before it ever does that, state {setting}.proves_nothing_ran = [{status}]"
                    )));
                }
                _ if is_class => table.other_2xx = meaning,
                _ => drop(table.by_status.insert(status, meaning)),
            }
        }
        Ok(table)
    }

    pub fn meaning(&self, status: u16) -> Meaning {
        let usual = match status {
            200..=299 => self.other_2xx,
            400 => Meaning::Failed,
            402 => Meaning::Declined,
            401 | 403 | 404 | 405 | 429 => Meaning::NotRun,
            _ => Meaning::Doubt,
        };
        self.by_status.get(&status).copied().unwrap_or(usual)
    }
}
