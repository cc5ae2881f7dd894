//! One of Stripe's lists, a page at a time.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;

use super::object::Object;
use crate::gateway::stripe::Client;

const MOST_OBJECTS_IN_A_PAGE: u32 = 100;
const MOST_RETRIES: usize = 7;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Page<Item> {
    data: Vec<Item>,
    has_more: bool,
}

#[derive(Deserialize)]
pub struct Account {
    pub id: String,
}

pub trait Listed: serde::de::DeserializeOwned {
    fn id(&self) -> &str;
}

impl Listed for Account {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Listed for Object {
    fn id(&self) -> &str {
        &self.id
    }
}

#[derive(derive_more::Constructor)]
pub struct Pages<'a> {
    client: &'a Client,
    account: Option<&'a str>,
    path: &'a str,
    filters: &'a [(&'a str, String)],
}

impl Pages<'_> {
    /// Visits the whole list, or fails.
    pub async fn each<Item: Listed>(
        &self,
        mut visit: impl AsyncFnMut(Item) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut last_id: Option<String> = None;
        loop {
            let page: Page<Item> = self.page_after(last_id.as_deref()).await?;
            let repeats = (page.data.iter()).any(|item| Some(item.id()) == last_id.as_deref());
            if repeats || (page.has_more && page.data.is_empty()) {
                return Err(self.failure("its pages do not advance"));
            }
            last_id = page.data.last().map(|item| item.id().into());
            for item in page.data {
                visit(item).await?;
            }
            if !page.has_more {
                return Ok(());
            }
        }
    }

    async fn page_after<Item: Listed>(&self, last_id: Option<&str>) -> Result<Page<Item>, String> {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250));
        let mut waits = backoff.with_max_times(MOST_RETRIES).build();
        let mut size = MOST_OBJECTS_IN_A_PAGE;
        loop {
            let limit = size.to_string();
            let filters = self.filters.iter().map(|(name, value)| (*name, &**value));
            let mut query: Vec<_> = filters.chain([("limit", &*limit)]).collect();
            query.extend(last_id.map(|id| ("starting_after", id)));
            let unanswered = match self.client.get(self.account, self.path, &query).await {
                Ok(page) => return Ok(page),
                Err(unanswered) => unanswered,
            };
            let Some(wait) = waits.next().filter(|_| unanswered.may_pass) else {
                return Err(self.failure(&unanswered.cause));
            };
            tokio::time::sleep(unanswered.retry_after.unwrap_or(wait).min(LONGEST_WAIT)).await;
            // The page may have been too large, or too slow to make.
            size = size.div_ceil(2);
        }
    }

    fn failure(&self, cause: &str) -> String {
        let account = self.account.map(|account| format!(" of {account}"));
        format!("{}{}: {cause}", self.path, account.unwrap_or_default())
    }
}
