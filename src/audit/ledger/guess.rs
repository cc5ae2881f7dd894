//! Suggests columns for a layout that is not known, so that one refusal can name all that it needs.
//! A guess is never acted on.

use super::amount::Amount;
use super::layout::Layout;
use super::meanings::Role;
use super::{LedgerOptions, words};
use crate::input::Cells;
use crate::input::time::{BadTime, Written};
use crate::payment::Currency;

const MOST_NAMES_LISTED: usize = 30;

/// Whether a cell looks like a role's.
type Fits<'a> = &'a dyn Fn(&str) -> bool;

/// Does nothing unless the id, the amount or the status has no column.
pub fn guess_missing(layout: &mut Layout, cells: &Cells, options: &LedgerOptions) {
    let lacks = |layout: &Layout, role| layout.position(role).is_none();
    let needs_status = words::status("blank", None, options).is_none();
    let is_needed =
        |role| matches!(role, Role::Id | Role::Amount) || (role == Role::Status && needs_status);
    let needed = Role::NAMED.into_iter().filter(|role| is_needed(*role));
    // In JSON Lines, a row may lack a member that it does not need.
    if layout.export.is_some()
        || !cells.is_in_table()
        || !needed.into_iter().any(|role| lacks(layout, role))
    {
        return;
    }
    let is_word = |text: &str| {
        text.chars()
            .all(|letter| letter.is_alphabetic() || " _-".contains(letter))
    };
    let guesses: [(Role, Fits); 9] = [
        (Role::Created, &|text| {
            !text.bytes().all(|byte| byte.is_ascii_digit())
                && matches!(
                    Written::read(text, None),
                    Ok(_) | Err(BadTime::Ambiguous(..))
                )
        }),
        (Role::Currency, &|text| text.parse::<Currency>().is_ok()),
        (Role::Amount, &|text| {
            text.contains(['.', ',']) && is_an_amount(text)
        }),
        (Role::Id, &|text| {
            text.contains(|it: char| it.is_ascii_digit()) && !text.contains([' ', ':'])
        }),
        (Role::Amount, &is_an_amount),
        (Role::Type, &|text| {
            words::kind(text, None, options).is_some()
        }),
        (Role::Status, &|text| {
            words::status(text, None, options).is_some()
        }),
        (Role::Status, &is_word),
        (Role::Type, &is_word),
    ];
    let is_free = |layout: &Layout, position: &usize| {
        !layout.positions.iter().flatten().any(|it| it == position)
    };
    for (role, fits) in guesses {
        let mut fitting = (0..layout.names.len()).filter(|position| {
            is_free(layout, position) && cells.text(*position).is_some_and(|text| fits(&text))
        });
        // A status tends to follow its type.
        let found = if role == Role::Status {
            fitting.next_back()
        } else {
            fitting.next()
        };
        if let Some(position) = found
            .filter(|_| lacks(layout, role) && !options.columns.contains(&(role, String::new())))
        {
            layout.positions[role as usize].push(position);
            let (name, column) = (role.name(), &layout.names[position]);
            let advice = format!(
                "has no {name} column: name it with --column {name}=NAME, perhaps {column:?}"
            );
            layout.doubts.push(advice + otherwise(role));
        }
    }
    let unread = (0..layout.names.len()).filter(|position| is_free(layout, position));
    let unread: Vec<_> = unread
        .take(MOST_NAMES_LISTED)
        .map(|position| &layout.names[position])
        .collect();
    if !layout.doubts.is_empty() && !unread.is_empty() {
        layout.doubts.push(format!(
            "the columns {unread:?} are not read: if one has your key or order number, name it with \
             --column idempotency_key=NAME or --column reference=NAME"
        ));
    }
}

fn is_an_amount(text: &str) -> bool {
    Amount::parse(text).is_ok_and(|amount| amount.has_known_label())
}

/// The way on for a file that really has no such column.
pub fn otherwise(role: Role) -> &'static str {
    match role {
        Role::Status => ", or give --status blank=succeeded if every row moved money",
        _ => "",
    }
}
