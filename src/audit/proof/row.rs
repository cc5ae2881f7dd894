//! A ledger's rows and files, in the same terms whoever exported them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Period;
use crate::payment::{KeyId, Kind, Money, canonical_key};

/// One line of a ledger. A payment may have several: one for each stage, or for each file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Row<'a> {
    /// The file's place among those given, and the row's line in it.
    pub file: u32,
    pub line: u64,
    /// The id that the gateway answers with. A known export may leave it empty.
    pub id: &'a str,
    /// Tells operations apart that share `id`, such as the attempts or captures of one payment.
    pub operation_id: Option<&'a str>,
    /// The payment that this row acts on.
    pub parent_id: Option<&'a str>,
    /// The `Idempotency-Key` header that the gateway got.
    pub key: Option<&'a str>,
    pub account: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
    /// What the merchant called it: an order's reference, or a key. The more exact one is first.
    pub references: [Option<&'a str>; 2],
    /// Without a sign.
    pub money: Option<Money>,
    pub is_negative: bool,
    pub kind: RowKind,
    pub status: RowStatus,
    /// Its status says that money was taken, where a mere success might be that of a hold.
    pub is_taken: bool,
    pub refunded: Refunded,
    /// When it was booked, as closely as the file says.
    pub time: Option<Period>,
    /// An option leaves it out, unless it names a key or a payment of ours.
    pub is_skipped: bool,
    pub marks: Marks,
}

/// How much of a payment its own row shows as paid back. The most comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refunded {
    Nothing,
    /// At least this many minor units.
    Part(u64),
    /// Only its status says so, and some gateways say that of a part too.
    Seemingly,
    Whole,
}

/// Hashes that tell a row which is repeated from another with the same id.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    /// Of its type and status, as they are written.
    pub stage: [u8; 4],
    /// Of the export's own number for the line, if it has one.
    pub serial: Option<[u8; 4]>,
    /// Of all its cells. Absent where the layout is known, as then nothing else can matter.
    pub cells: Option<[u8; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowKind {
    /// The file has no type for it.
    Unstated,
    Operation(Kind),
    /// Money going out: the merchant's own payout, or a transfer of ours.
    Payout,
    /// Bookkeeping by its label, which may yet be a payment under another name.
    Unclear,
    /// What cannot be a payment, such as a dispute or a currency conversion.
    NoPayment,
}

impl RowKind {
    pub fn is_an_operation(self) -> bool {
        matches!(self, Self::Unstated | Self::Operation(_))
    }
}

/// The most decided comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowStatus {
    Pending,
    /// The money is held. That is the success of an authorization, and pending for anything else.
    Authorized,
    Failed,
    /// It was canceled or has lapsed. An authorization may well have been granted; anything else has failed.
    EndedHold,
    /// Money moved, even if it was refunded or disputed later.
    Succeeded,
}

impl RowStatus {
    /// Whether money moved, or still may.
    pub fn is_live(self) -> bool {
        !matches!(self, Self::Failed | Self::EndedHold)
    }
}

/// How a row came to its key, the surest way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tie {
    /// It names the key in full, and has been tried under no other name.
    Named,
    Key,
    /// By its id. The row answers several commands, and is counted under another of them.
    Copy,
    Id,
    /// Other accounts may use the same key.
    BareKey,
    /// An order may have other payments.
    Reference,
    /// Chosen by its amount, which in another unit would be another key's.
    Unit,
    /// By the order's reference, though it may as well be the row of another of that order's commands.
    Contested,
    /// It has no key, as it could be the payment of several that have its name.
    Shared,
    None,
}

/// Whether a row that names a command can be that command's payment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Yes,
    IfSameAmount,
    No,
}

impl<'a> Row<'a> {
    /// The key that the row names in full. payonce's own header comes first: an export may respell
    /// the caller's key, or mean an account of its own.
    pub fn key_id(&self) -> Option<KeyId> {
        let [first, second] = self.references;
        let texts = [self.key, self.idempotency_key, first, second];
        // That header is a version 8 UUID. Other consumers send the caller's key as it is.
        let as_header = |text| (Uuid::try_parse(text).ok()).filter(|id| id.get_version_num() == 8);
        match texts.into_iter().flatten().find_map(as_header) {
            Some(header) => Some(KeyId(header.into_bytes())),
            None => Some(KeyId::of(self.account?, &canonical_key(self.bare_key()?))),
        }
    }

    pub fn bare_key(&self) -> Option<&'a str> {
        self.idempotency_key.or(self.key)
    }

    pub fn ids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let own = Some(self.id).filter(|id| !id.is_empty());
        own.into_iter().chain(self.operation_id)
    }

    /// The id that a command of this type was answered with: a refund's is not its payment's.
    pub fn id_for(&self, command: Kind) -> &'a str {
        let acts_on_parent = matches!(command, Kind::Capture | Kind::Cancel | Kind::Refund);
        let own = self
            .operation_id
            .filter(|_| acts_on_parent && Some(self.id) == self.parent_id);
        own.unwrap_or(self.id)
    }

    pub fn is_refund(&self) -> bool {
        self.kind == RowKind::Operation(Kind::Refund)
            || (self.kind == RowKind::Unstated && self.is_negative)
    }

    pub fn is_a_done_void(&self) -> bool {
        self.kind == RowKind::Operation(Kind::Cancel)
            && matches!(self.status, RowStatus::Succeeded | RowStatus::EndedHold)
    }

    pub fn is_hold(&self) -> bool {
        self.kind == RowKind::Operation(Kind::Authorize)
    }

    /// Whether money was taken, or is being taken, where a hold only reserves it.
    pub fn takes_money(&self) -> bool {
        matches!(self.kind, RowKind::Operation(Kind::Charge | Kind::Capture))
            && matches!(self.status, RowStatus::Succeeded | RowStatus::Pending)
    }

    /// Whether its type says that money was asked to move, so that only a command explains it.
    pub fn needs_a_command(&self) -> bool {
        self.kind.is_an_operation() && self.kind != RowKind::Operation(Kind::Cancel)
    }

    pub(super) fn fit(&self, command: Kind) -> Fit {
        let pays_out = matches!(command, Kind::Refund | Kind::Transfer);
        let only_if = |is_so| if is_so { Fit::Yes } else { Fit::No };
        match self.kind {
            RowKind::NoPayment => Fit::No,
            _ if command == Kind::Authorize && self.takes_money() => Fit::No,
            RowKind::Operation(kind @ (Kind::Refund | Kind::Cancel)) => only_if(kind == command),
            RowKind::Payout | RowKind::Operation(Kind::Transfer)
                if pays_out || command == Kind::Custom =>
            {
                Fit::Yes
            }
            // Many exports list a refund under its charge's key, and it is no second charge.
            _ if self.is_negative && !pays_out => Fit::No,
            RowKind::Payout | RowKind::Operation(Kind::Transfer) | RowKind::Unclear => {
                Fit::IfSameAmount
            }
            RowKind::Unstated | RowKind::Operation(_) => Fit::Yes,
        }
    }
}

/// Whether the row of such a command may have the date of the authorization that it acts on.
pub(super) fn may_bear_date_of_hold(command: Kind) -> bool {
    matches!(command, Kind::Capture | Kind::Cancel)
}

/// What is known of a file before its rows are compared with anything.
#[derive(Clone, Debug, Default)]
pub struct LedgerFile {
    pub name: String,
    /// Whose export it is. A known layout fixes the unit and the meaning of its words.
    pub export: Option<String>,
    /// The same for files that are laid out alike.
    pub layout: u64,
    /// The types of command that leave a row in it.
    pub lists: Vec<Kind>,
    /// The user has said so. Otherwise it is only expected.
    pub are_types_stated: bool,
    pub is_zone_stated: bool,
    /// Its currency is a guess, from a symbol that several share.
    pub is_currency_assumed: bool,
    /// payonce listed it from the gateway itself, so it is whole and rightly read.
    pub is_listing: bool,
    /// A row may bear the time of a later stage, and not that of the call.
    pub is_dated_late: bool,
    /// A capture or a refund may change its payment's row, and have none of its own.
    pub may_change_rows: bool,
    /// A payment appears only once it has settled.
    pub has_only_settled: bool,
}

impl LedgerFile {
    /// An export with no rows for captures may show a partial one with all that was held.
    pub fn has_amount_of_hold(&self, row: &Row<'_>, kind: Kind, asked: Option<Money>) -> bool {
        let is_larger = |(booked, asked): (Money, Money)| {
            booked.currency == asked.currency && booked.amount > asked.amount
        };
        kind == Kind::Capture
            && !self.lists.contains(&Kind::Capture)
            && row.money.zip(asked).is_some_and(is_larger)
    }
}
