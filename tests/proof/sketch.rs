//! A history and its ledger, written out by hand.

use clap::Parser;
use payonce::audit::compare::Comparison;
use payonce::audit::ledger::Ledger;
use payonce::audit::proof::{
    Asked, Delivered, Fact, Journalled, OpenKey, Proof, Seen, SettlingTerms, Terms,
};
use payonce::audit::verify::{Basis, ReplyCheck};
use payonce::audit::{open_keys, verify};
use payonce::payment::{Fingerprint, KeyId, Kind, Money, Source, Status};
use serde_json::json;

use crate::history::BEGINNING_MS;
use crate::judging::Arguments;

const TERMS: Terms = Terms {
    now_ms: BEGINNING_MS + 86_400_000,
    lands_within_ms: 60_000,
    ledger_from_ms: None,
    ledger_to_ms: None,
};
/// Ordinary trade before and after.
const AROUND: &str = "a 0 charge 1100 pi_a o-a -; z 60 charge 1300 pi_z o-z -";

#[derive(Debug)]
pub struct Sketch<'a> {
    /// Each is `key minute type amount id reference target`. An id of `?` is in doubt, and `-` is none.
    pub commands: &'a str,
    /// A `;` ends a line. A cell `@7` is the time of that minute, and `#k` is the gateway key of `k`.
    pub files: &'a [String],
    pub options: &'a [&'a str],
}

fn at(minute: &str) -> u64 {
    BEGINNING_MS.saturating_add_signed(minute.parse::<i64>().unwrap() * 60_000)
}

impl Sketch<'_> {
    /// Also gives the number of open keys.
    fn compare(&self) -> (Comparison, usize) {
        let mut comparison = Comparison::new(0).unwrap();
        let (mut facts, mut open) = (comparison.writer(), 0);
        for (offset, command) in
            (0..).zip(AROUND.split(';').chain(self.commands.split_terminator(';')))
        {
            let words = Vec::from_iter(command.split_whitespace());
            let word = |place: usize| Some(words[place]).filter(|it| !["-", "?"].contains(it));
            let (id, born_ms) = (KeyId::of("shop", words[0]), at(words[1]));
            let fingerprint = Fingerprint::of(words[0].as_bytes());
            let delivered = Delivered {
                source: Source {
                    partition: 0,
                    offset,
                },
                arrived_ms: born_ms,
                seen: Seen::InRange,
                account: Some("shop"),
                key: word(0),
                asked: Some(Asked {
                    fingerprint,
                    kind: Kind::named(words[2]).unwrap(),
                    money: Some(Money {
                        amount: words[3].parse().unwrap(),
                        currency: "USD".parse().unwrap(),
                    }),
                    reference: word(5),
                    target: word(6),
                }),
            };
            let state = Journalled {
                born_ms,
                until_ms: born_ms + 200,
                fingerprint,
                status: word(4).map_or(Status::Unknown, |_| Status::Succeeded),
                payment_id: word(4),
            };
            facts.push(id, &Fact::Delivered(delivered));
            facts.push(id, &Fact::Journalled(state));
            if state.status == Status::Unknown {
                facts.push(
                    id,
                    &Fact::Open(OpenKey {
                        place: open,
                        is_parked: true,
                        is_imported: false,
                        state,
                    }),
                );
                open += 1;
            }
        }
        facts.finish().unwrap();
        let cell = |text: &str| match text.strip_prefix('@') {
            Some(minute) => {
                let time = jiff::Timestamp::from_millisecond(at(minute) as i64).unwrap();
                time.strftime("%Y-%m-%d %H:%M:%S.100").to_string()
            }
            None => (text.strip_prefix('#'))
                .map_or(text.to_owned(), |key| KeyId::of("shop", key).to_string()),
        };
        let folder = tempfile::tempdir().unwrap();
        let write = |(place, text): (usize, &String)| {
            let line =
                |line: &str| Vec::from_iter(line.trim().split(',').map(cell)).join(",") + "\n";
            let path = folder.path().join(place.to_string());
            std::fs::write(
                &path,
                String::from_iter(text.split_terminator(';').map(line)),
            )
            .unwrap();
            path
        };
        let paths = Vec::from_iter(self.files.iter().enumerate().map(write));
        let options = Arguments::parse_from([&["verify"], self.options].concat()).options;
        comparison.files = comparison
            .read_ledger(&Ledger::open(&paths, &options).unwrap())
            .unwrap();
        (comparison, open)
    }

    /// For each open key, its payment id, `failed` or why it is left.
    pub fn resolve(&self) -> String {
        let (comparison, open) = self.compare();
        let settling = SettlingTerms {
            lacking_is_not_charged: true,
            knows_all_commands: true,
        };
        let proofs = open_keys::prove(comparison, open, TERMS, settling)
            .unwrap()
            .proofs;
        let said = proofs.into_iter().map(|proof| match proof {
            Ok(Proof::Charged { payment_id }) => payment_id,
            Ok(Proof::NotCharged) => "failed".into(),
            Err(obstacle) => json!(obstacle).as_str().unwrap().into(),
        });
        Vec::from_iter(said).join(" ")
    }

    /// The kinds of the findings, or else the verdict. A pass comes with the sum that was charged.
    pub fn verify(&self) -> String {
        let basis = Basis {
            terms: TERMS,
            from_ms: Some(BEGINNING_MS - 5000),
            first_offsets: Some(vec![0]),
            ..Basis::default()
        };
        let report = verify::verify(self.compare().0, &basis, &|_| ReplyCheck::Found, &|_| ());
        let report = json!(report.unwrap());
        let findings = report["findings"].as_array().unwrap().iter();
        match report["verdict"].as_str().unwrap() {
            "fail" => Vec::from_iter(findings.map(|it| it["kind"].as_str().unwrap())).join(" "),
            "pass" => format!("pass {}", report["totals"][0]["charged"]["amount"]),
            verdict => verdict.into(),
        }
    }
}
