//! Finds what a command made at Stripe: by its id where that is known, else by the key in its metadata.

use super::Unanswered;
use super::client::{Client, Target};
use super::form::{Details, payment_kind};
use super::objects::{KEY_MARK, List, Marks, Object, is_id};
use crate::gateway::Request;
use crate::payment::Kind;

pub(super) async fn find(
    client: &Client,
    request: Request<'_>,
    payment_id: Option<&str>,
) -> Result<Option<Object>, String> {
    let (kind, key) = (request.subject.kind, request.id.to_string());
    let account = client.account_for(&request.subject.account);
    let collection = match kind {
        Kind::Refund => "/v1/refunds",
        Kind::Transfer => "/v1/transfers",
        _ => "/v1/payment_intents",
    };
    let cause = |unanswered: Unanswered| unanswered.cause;
    let read = async |id: &str| {
        let path = &format!("{collection}/{id}");
        let object = client.get_at_once::<Object>(Target { account, path }, &[]);
        object.await.map_err(cause)
    };
    if let Some(id) = payment_id.filter(|id| is_id(id)) {
        return read(id).await.map(Some);
    }

    let bears_key = |object: &Object, mark: fn(&Marks) -> &Option<String>| {
        (object.metadata.as_ref()).is_some_and(|marks| mark(marks).as_ref() == Some(&key))
    };
    let details = Details::of(request)?;
    let (path, filter, value) = match kind {
        Kind::Capture => {
            let intent = read(&details.earlier_payment()?).await?;
            return Ok(bears_key(&intent, |marks| &marks.payonce_capture_key).then_some(intent));
        }
        // A cancel leaves no mark, and it does not matter whose it was.
        Kind::Cancel => return read(&details.earlier_payment()?).await.map(Some),
        Kind::Charge | Kind::Authorize => {
            let query = format!("metadata['{KEY_MARK}']:'{key}'");
            ("/v1/payment_intents/search", "query", query.into())
        }
        // Refunds and transfers have no search.
        Kind::Refund => {
            let payment_id = details.earlier_payment()?;
            (collection, payment_kind(&payment_id).0, payment_id)
        }
        Kind::Transfer => {
            let destination = details.destination().ok_or("destination is missing")?;
            (collection, "destination", destination)
        }
        Kind::Custom => return Ok(None),
    };
    let query = [(filter, &*value), ("limit", "100")];
    let list = client.get_at_once(Target { account, path }, &query).await;
    let List { mut data } = list.map_err(cause)?;
    data.retain(|object| bears_key(object, |marks| &marks.payonce_key));
    if data.len() > 1 {
        return Err("several payments at Stripe bear this key".into());
    }
    Ok(data.pop())
}
