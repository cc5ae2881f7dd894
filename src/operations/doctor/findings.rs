//! What the checks found.

use std::cell::RefCell;

use serde::Serialize;

pub const CORRECT_THE_SETTING: &str = "correct it in the settings file or the environment";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Something to know, or that could not be checked.
    Note,
    /// Probably wrong, or soon to be.
    Warning,
    Failure,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub check: &'static str,
    pub found: String,
    pub remedy: Option<String>,
}

/// Shared, so that a check which is cut short keeps what it found until then.
#[derive(Default)]
pub struct Findings(RefCell<Vec<Finding>>);

impl Findings {
    pub fn pass(&self, check: &'static str, found: impl ToString) {
        self.push(Level::Ok, check, found.to_string(), None);
    }

    pub fn fail(&self, check: &'static str, found: impl ToString, remedy: impl ToString) {
        self.add(Level::Failure, check, found, remedy);
    }

    pub fn unreachable(&self, cause: impl ToString) {
        let remedy = "check kafka.brokers, the TLS and SASL settings in kafka.properties, and that the brokers \
                      are up. The log on standard error has the client's own reason";
        self.fail("kafka", cause, remedy);
    }

    pub fn add(
        &self,
        level: Level,
        check: &'static str,
        found: impl ToString,
        remedy: impl ToString,
    ) {
        self.push(level, check, found.to_string(), Some(remedy.to_string()));
    }

    fn push(&self, level: Level, check: &'static str, found: String, remedy: Option<String>) {
        let mut findings = self.0.borrow_mut();
        // Five topics meet one outage, and sixteen shards one server.
        if !findings.iter().any(|earlier| earlier.found == found) {
            findings.push(Finding {
                level,
                check,
                found,
                remedy,
            });
        }
    }

    pub fn into_report(self) -> Report {
        let mut findings = self.0.into_inner();
        findings.sort_by_key(|finding| finding.check);
        Report {
            ok: findings.iter().all(|it| it.level != Level::Failure),
            findings,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub findings: Vec<Finding>,
}
