//! The dashboard. Pages are whole HTML, and a small script refreshes their `data-live` parts.

mod chart;
mod entries;
mod format;
mod group;
mod layout;
mod letters;
mod link;
mod listing;
mod overview;
mod settings;
mod stream;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get, post};

use super::access::{Sight, Viewer};
use super::walk::{Found, StreamName};
use super::{App, Refusal};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::engine::Engine;

/// The rows of a table that has further pages.
const PAGE_ROWS: usize = 50;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(overview::page))
        .route("/stream", get(stream::page))
        .route("/group", get(group::page))
        .route("/dead-letters", get(letters::index))
        .route("/letters", get(letters::page))
        .route("/redrive", post(letters::redrive))
        .route("/dashboard.css", asset("text/css", include_str!("../assets/dashboard.css")))
        .route("/dashboard.js", asset("text/javascript", include_str!("../assets/dashboard.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .fallback(async || layout::Failure(Refusal::not_found("There is no page at this address.")))
}

fn asset(media_type: &'static str, body: &'static str) -> MethodRouter<App> {
    get(async move || ([(CONTENT_TYPE, media_type)], body))
}

/// Rights come first, so that a refusal does not tell whether the stream exists.
fn open<'a>(
    engine: &'a Engine,
    viewer: Viewer,
    sight: Sight,
    name: &'a StreamName,
) -> Result<Found<'a>, Refusal> {
    check_length(&name.key)?;
    if !viewer.may_enter(engine, name.database) {
        return Err(Refusal::forbidden("This user may not run SELECT."));
    }
    if !viewer.may_see(engine, sight, &name.key) {
        return Err(Refusal::forbidden(layout::forbidden_words(sight)));
    }
    name.find(engine).ok_or(Refusal::not_found("There is no stream of this name."))
}

fn check_length(name: &[u8]) -> Result<(), Refusal> {
    if name.len() > MAX_HTTP_NAME_BYTES {
        let reason = format!("The dashboard shows names of up to {MAX_HTTP_NAME_BYTES} bytes.");
        return Err(Refusal::bad_request(reason));
    }
    Ok(())
}
