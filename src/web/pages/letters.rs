//! Dead letters: the streams that hold them, each one's letters, and the action that redrives them.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::{Extension, Form};
use maud::{Markup, html};
use redis_protocol::resp2::types::BytesFrame;
use serde::Deserialize;

use super::entries::{EntryCopy, parse_bound};
use super::format::{self, Truncated};
use super::layout::{self, ErrorPage, Page, Tab};
use super::letter_search::{self, METADATA, metadata};
use super::link::Link;
use super::listing::PageCursor;
use super::{PAGE_ROWS, open};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::engine::Engine;
use crate::stream::{Cursor, Prefetch, StreamId};
use crate::web::access::{Credentials, Permission, Viewer};
use crate::web::text::NameParam;
use crate::web::walk::{StreamName, StreamRef};
use crate::web::{Addresses, App, HttpError, frames, text};

/// The most letters that one click redrives, so that it does not stall other clients.
const REDRIVE_BATCH: u64 = 1000;

pub async fn index(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(cursor): Query<PageCursor>,
) -> Page {
    let listing = letter_search::list(&app.executor, viewer, cursor).await?;
    let names = listing.names.clone();
    let slice = move |engine: &Engine| {
        let rows = names.iter().filter_map(|name| name.find(engine)).map(|stream_ref| {
            let entries = stream_ref.stream.entries();
            (stream_ref.name(), entries.len(), entries.first_id(), entries.last_id())
        });
        (engine.keyspace().now(), rows.collect::<Vec<_>>())
    };
    let (now, rows) = app.executor.read(slice).await?;
    let content = html! {
        section.card #letters data-live {
            header { h1 { "Dead letters" } span.faint { "Entries that used up their deliveries" } }
            @if rows.is_empty() {
                (layout::empty("No dead letters", html! {
                    "They collect here once a group's policy has "
                    code { "MAXDELIVERIES n DEADLETTER key" } " and an entry fails n times."
                }))
            } @else {
                table {
                    (layout::columns(&["Stream", "#Letters", "#Oldest", "#Newest"]))
                    tbody { @for (name, length, first, last) in &rows { tr {
                        td.name { (layout::stream_link("letters", name)) }
                        td.number { (format::count(*length)) }
                        td.number { (format::age(now, first.ms)) }
                        td.number { (format::age(now, last.ms)) }
                    } } }
                }
            }
            (listing.pager(&Link::to("dead-letters")))
        }
    };
    Ok(layout::frame("Dead letters", Tab::DeadLetters, content))
}

#[derive(Deserialize)]
pub struct LettersParams {
    #[serde(default)]
    db: usize,
    key: NameParam,
    #[serde(default)]
    from: String,
    /// The outcome of the action that led here.
    redriven: Option<u64>,
    #[serde(default)]
    skipped: u64,
}

#[derive(Default)]
struct LettersView {
    length: u64,
    may_redrive: bool,
    letters: Vec<(EntryCopy, Option<Origin>)>,
}

/// Where and how an entry failed.
struct Origin {
    stream: Vec<u8>,
    group: Vec<u8>,
    id: Truncated,
    consumer: Truncated,
    deliveries: Truncated,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(params): Query<LettersParams>,
) -> Page {
    let name = StreamName { database: params.db, key: params.key.0.clone() };
    let (job_name, from) = (name.clone(), params.from.clone());
    let slice = move |engine: &Engine| match open(engine, viewer, Permission::Entries, &job_name) {
        // A policy links here before its first letter has made the stream.
        Err(error) if error.status == StatusCode::NOT_FOUND => Ok(LettersView::default()),
        stream_ref => LettersView::of(stream_ref?, viewer, &from),
    };
    let (job_name, from) = (name.clone(), params.from.clone());
    let find = move |engine: &Engine, prefetch: &mut Prefetch| {
        if let Ok(stream_ref) = open(engine, viewer, Permission::Entries, &job_name)
            && let Ok(from) = parse_bound(&from, engine.keyspace().now(), 0)
        {
            let range = (from.unwrap_or(StreamId::MIN), StreamId::MAX);
            stream_ref.stream.entries().prefetch_range(range, PAGE_ROWS + 1, false, prefetch);
        }
    };
    let view = frames::read(&app.executor, find, slice).await??;
    let (letters, next) = layout::paged(&view.letters);
    let first_page = Link::about("letters", &name);
    let content = html! {
        p.crumbs { a href="./dead-letters" { "Dead letters" } " /" }
        h1.title { (format::name(&name.key)) (layout::database(&name)) }
        @if let Some(redriven) = params.redriven { (render_outcome(redriven, params.skipped)) }
        // Not refreshed, so that a row never moves from under a button.
        section.card #letters {
            header {
                h2 {
                    (format::counted(view.length, "letter", "letters"))
                    " " span.faint { "oldest first" }
                }
                @if view.may_redrive && view.length > 0 {
                    form method="post" action="./redrive" {
                        (layout::hidden_stream(&name))
                        button.primary {
                            @if view.length <= REDRIVE_BATCH { "Redrive all" }
                            @else { "Redrive the oldest " (format::count(REDRIVE_BATCH)) }
                        }
                    }
                }
            }
            (render_letters(&name, letters, view.may_redrive))
            (layout::pager([
                ("Oldest", (!params.from.is_empty()).then(|| first_page.clone())),
                ("Newer", next.map(|(next, _)| first_page.with("from", next.id))),
            ]))
        }
    };
    Ok(layout::frame(&text::display(&name.key), Tab::DeadLetters, content))
}

impl LettersView {
    fn of(stream_ref: StreamRef, viewer: Viewer, from: &str) -> Result<Self, HttpError> {
        let from =
            parse_bound(from, stream_ref.engine.keyspace().now(), 0)?.unwrap_or(StreamId::MIN);
        let bounded = |name: &[u8]| name[..name.len().min(MAX_HTTP_NAME_BYTES + 1)].to_vec();
        let mut letters = Vec::new();
        stream_ref.stream.entries().read_range(from, StreamId::MAX).visit(
            PAGE_ROWS + 1,
            |entry| {
                let origin =
                    metadata(entry).map(|[stream, group, id, consumer, deliveries]| Origin {
                        stream: bounded(stream),
                        group: bounded(group),
                        id: Truncated::of(id),
                        consumer: Truncated::of(consumer),
                        deliveries: Truncated::of(deliveries),
                    });
                let own_fields =
                    entry.fields().len() - origin.as_ref().map_or(0, |_| METADATA.len());
                letters.push((EntryCopy::of(entry, own_fields), origin));
            },
        )?;
        Ok(Self {
            length: stream_ref.stream.entries().len(),
            may_redrive: viewer.may_redrive(stream_ref.engine, stream_ref.key),
            letters,
        })
    }
}

fn render_outcome(redriven: u64, skipped: u64) -> Markup {
    html! {
        p.notice.good[skipped == 0] role="status" {
            "Redrove " (format::counted(redriven, "letter", "letters")) "."
            @if skipped > 0 {
                " Skipped " (format::count(skipped)) ": a letter stays if its group is gone, "
                "or if its ID now belongs to another entry."
            }
        }
    }
}

fn render_letters(
    name: &StreamName,
    letters: &[(EntryCopy, Option<Origin>)],
    may_redrive: bool,
) -> Markup {
    if letters.is_empty() {
        return layout::empty(
            "No letters here",
            html! { "An entry arrives when its last delivery fails, and leaves once redriven." },
        );
    }
    html! {
        table {
            (layout::columns(&[
                "Given up at", "Group", "Entry", "Last with", "#Deliveries", "Fields", "",
            ]))
            tbody { @for (letter, origin) in letters { tr {
                td.when title=(letter.id) { (format::time(letter.id.ms)) }
                @if let Some(origin) = origin {
                    @let stream = StreamName { key: origin.stream.clone(), ..*name };
                    @let group = Link::group(&stream, &origin.group);
                    td.name {
                        a href=(group) { (format::name(&origin.group)) }
                        span.faint { " of " (format::name(&stream.key)) }
                    }
                    td.id { (origin.id) }
                    td.name { (origin.consumer) }
                    td.number { (origin.deliveries) }
                } @else {
                    td.faint colspan="4" { "Not a dead letter" }
                }
                td { (letter.render_fields()) }
                td.action { @if may_redrive && origin.is_some() {
                    form method="post" action="./redrive" {
                        (layout::hidden_stream(name))
                        button name="id" value=(letter.id) { "Redrive" }
                    }
                } }
            } } }
        }
    }
}

/// With no ID, the oldest letters are redriven.
#[derive(Deserialize)]
pub struct RedriveForm {
    #[serde(default)]
    db: usize,
    key: NameParam,
    id: Option<String>,
}

pub async fn redrive(
    State(app): State<App>,
    Extension(addresses): Extension<Addresses>,
    Extension(credentials): Extension<Option<Credentials>>,
    Form(RedriveForm { db, key: NameParam(key), id }): Form<RedriveForm>,
) -> Result<Redirect, ErrorPage> {
    let mut session = app.executor.connect(addresses.peer())?;
    if let Some(Credentials { name, password }) = &credentials {
        session.call(&[b"AUTH", name, password]).await?;
    }
    if db != 0 {
        session.call(&[b"SELECT", db.to_string().as_bytes()]).await?;
    }
    let batch = REDRIVE_BATCH.to_string();
    let reply = match &id {
        Some(id) => session.call(&[b"XRILL.REDRIVE", &key, b"IDS", b"1", id.as_bytes()]).await?,
        None => session.call(&[b"XRILL.REDRIVE", &key, b"COUNT", batch.as_bytes()]).await?,
    };
    let mut link = Link::about("letters", &StreamName { database: db, key });
    if let BytesFrame::Array(counts) = reply
        && let [BytesFrame::Integer(redriven), BytesFrame::Integer(skipped)] = counts[..]
    {
        link = link.with("redriven", redriven).with("skipped", skipped);
    }
    Ok(Redirect::to(link.as_str()))
}
