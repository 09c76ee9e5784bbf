//! The dashboard. Pages are whole HTML, and a small script refreshes their `data-live` parts.

mod chart;
mod entries;
mod format;
mod group;
mod layout;
mod letter_search;
mod letters;
mod link;
mod listing;
mod overview;
mod replication;
mod settings;
mod stream;

use axum::Router;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};

use super::access::{Permission, Viewer};
use super::node::Node;
use super::walk::{StreamName, StreamRef};
use super::{App, HttpError};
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
        .route_layer(middleware::from_fn(check_node))
        .route("/replication", get(replication::page))
        .route("/dashboard.css", asset("text/css", include_str!("../assets/dashboard.css")))
        .route("/dashboard.js", asset("text/javascript", include_str!("../assets/dashboard.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .fallback(async || {
            layout::ErrorPage(HttpError::not_found("There is no page at this address."))
        })
}

/// Stands before the pages that show or change data.
async fn check_node(request: Request, next: Next) -> Result<Response, layout::ErrorPage> {
    if let Some(node) = Node::current().filter(|_| !request.method().is_safe()) {
        node.check_takes_actions()?;
    }
    if !Node::has_data() {
        return Err(HttpError::unavailable("This node has yet to catch up with its log.").into());
    }
    Ok(next.run(request).await)
}

fn asset(media_type: &'static str, body: &'static str) -> MethodRouter<App> {
    get(async move || ([(CONTENT_TYPE, media_type)], body))
}

/// Finds a stream. Permissions are checked first, so that the error does not reveal whether it
/// exists.
fn open<'a>(
    engine: &'a Engine,
    viewer: Viewer,
    permission: Permission,
    name: &'a StreamName,
) -> Result<StreamRef<'a>, HttpError> {
    check_length(&name.key)?;
    if !viewer.may_select(engine, name.database) {
        return Err(HttpError::forbidden("This user may not run SELECT."));
    }
    if !viewer.may_see(engine, permission, &name.key) {
        return Err(HttpError::forbidden(layout::forbidden_message(permission)));
    }
    name.find(engine).ok_or(HttpError::not_found("There is no stream of this name."))
}

fn check_length(name: &[u8]) -> Result<(), HttpError> {
    if name.len() > MAX_HTTP_NAME_BYTES {
        let reason = format!("The dashboard shows names of up to {MAX_HTTP_NAME_BYTES} bytes.");
        return Err(HttpError::bad_request(reason));
    }
    Ok(())
}
