//! Get and list. Both come from memory, which shows every write that has been answered.

use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use serde_json::json;
use skiff_store::{Error, Page, Position, Revision};

use super::convert::{convert, late_tests};
use super::options::validate_options;
use super::{Answer, Call};
use crate::request::selection;
use crate::status::{Result, Status};

impl Call<'_> {
    pub(super) async fn get(&self) -> Result<Response> {
        self.asked_revision()?;
        self.answer(StatusCode::OK, Answer::Stored(self.stored()?)).await
    }

    pub(super) async fn list(&self) -> Result<Response> {
        self.show_page(self.page().await?).await
    }

    pub(super) async fn page(&self) -> Result<Page> {
        let (revision, token) = (self.asked_revision()?, self.query.text("continue"));
        let matching = self.query.text("resourceVersionMatch");
        validate_options("ListOptions", &json!({"resourceVersionMatch": matching}), |options| {
            let rule = options.at("resourceVersionMatch");
            rule.one_of(&["Exact", "NotOlderThan"]);
            if rule.is_set() && self.query.text("resourceVersion").is_none() {
                rule.forbidden("resourceVersionMatch is forbidden unless resourceVersion is provided");
            } else if matching == Some("Exact") && revision.is_none() {
                rule.forbidden("resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\"");
            }
            if self.query.flag("sendInitialEvents").is_some() {
                options.at("sendInitialEvents").forbidden("sendInitialEvents is forbidden for list");
            }
        })?;
        let limit =
            self.query.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0);
        let is_exact = matching.map_or(limit.is_some(), |matching| matching == "Exact");
        let position = match (token, revision) {
            (Some(_), Some(_)) => {
                return Err(Status::bad_request("specifying resource version is not allowed when using continue"));
            }
            (Some(token), None) => {
                Some(read_token(token).ok_or_else(|| Status::bad_request("invalid continue token"))?)
            }
            (None, _) => {
                revision.filter(|_| is_exact).map(|revision| Position { revision, after: None, remaining: None })
            }
        };
        let mut selection = selection(&self.target, &self.query)?;
        let late = late_tests(&self.target.kind, &mut selection);
        let mut page = match (self.server.store.list(&selection, position.as_ref(), limit), position) {
            (Err(Error::HistoryGone { .. }), Some(position)) if token.is_some() => return Err(self.expired(position)),
            (outcome, _) => outcome?,
        };
        if let Some(late) = late {
            let mut shown = page.objects.clone();
            convert(self.server, &self.target.kind, &mut shown).await?;
            let mut verdicts = shown.iter().map(|object| late.matches(object));
            page.objects.retain(|_| verdicts.next() == Some(true));
            page.next.iter_mut().for_each(|next| next.remaining = None);
        }
        Ok(page)
    }

    pub(super) async fn show_page(&self, mut page: Page) -> Result<Response> {
        self.convert_for_answer(&mut page.objects).await?;
        let mut metadata = json!({"resourceVersion": page.revision.to_string()});
        if let Some(next) = page.next {
            metadata["continue"] = write_token(&next).into();
            if let Some(remaining) = next.remaining {
                metadata["remainingItemCount"] = remaining.into();
            }
        }
        self.format.list(&self.target.kind, metadata, &page.objects, self.now).await
    }

    /// The revision that the answer must not be older than. `0` means any.
    pub(super) fn asked_revision(&self) -> Result<Option<Revision>> {
        let current = self.server.store.revision();
        match self.query.number("resourceVersion")?.filter(|&asked| asked != 0).map(Revision) {
            Some(asked) if asked > current => Err(Error::NotYet { asked, current }.into()),
            asked => Ok(asked),
        }
    }

    fn expired(&self, position: Position) -> Status {
        let onward = Position { revision: self.server.store.revision(), remaining: None, ..position };
        let message = "the list has changed too much to go on at the same revision: start again without continue, \
            or use the token in this answer to get the rest as it is now";
        Status::new(410, "Expired", message).with("metadata", json!({"continue": write_token(&onward)}))
    }
}

fn write_token(position: &Position) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json!(position).to_string())
}

fn read_token(token: &str) -> Option<Position> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}
