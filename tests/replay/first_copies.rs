use payonce::audit::replay::FirstCopies;
use payonce::payment::{Command, Message};

fn charge(key: &str, amount: u64) -> Command {
    let value = serde_json::json!({
        "idempotency_key": key, "account": "shop-7", "type": "charge",
        "amount": amount, "currency": "USD", "payment_method": "pm_card_4242",
    });
    let message = Message {
        value: Some(value.to_string().into()),
        ..Message::default()
    };
    Command::read(&message).unwrap()
}

#[test]
fn past_the_limit_it_counts_new_keys_and_still_knows_the_old() {
    let mut copies = FirstCopies::with_room_for(1);
    copies.add(&charge("first", 100));
    copies.add(&charge("second", 100));
    assert_eq!(copies.agrees_with(&charge("first", 100)), Some(true));
    assert_eq!(copies.agrees_with(&charge("first", 101)), Some(false));
    assert_eq!(copies.agrees_with(&charge("second", 100)), None);
    assert_eq!(copies.passed_over, 1);
}
