//! Dead letters: the streams that hold them, each one's letters, and the action that redrives them.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::{Extension, Form};
use maud::{Markup, html};
use redis_protocol::resp2::types::BytesFrame;
use serde::Deserialize;

use super::entries::{EntryCopy, parse_bound};
use super::format::{self, Clipped};
use super::layout::{self, Failure, Page, Tab};
use super::link::Link;
use super::listing::{Listing, Place};
use super::{PAGE_ROWS, open};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::engine::Engine;
use crate::stream::{Entry, StreamId};
use crate::web::access::{Credentials, Sight, Viewer};
use crate::web::text::Bytes;
use crate::web::walk::{Found, StreamName, Visitor};
use crate::web::{App, Ends, Refusal, text, walk};

/// A letter's last fields.
const METADATA: [&str; 5] =
    ["xrill-stream", "xrill-group", "xrill-id", "xrill-consumer", "xrill-deliveries"];

/// One press redrives no more, so that it pauses nobody.
const REDRIVE_BATCH: u64 = 1000;

/// The last fields are reached by way of all the others, so a larger entry is not looked into.
const MOST_FIELDS_SEARCHED: usize = 4096;

fn metadata<'a>(entry: Entry<'a>) -> Option<[&'a [u8]; 5]> {
    let own = entry
        .fields()
        .len()
        .checked_sub(METADATA.len())
        .filter(|&own| own <= MOST_FIELDS_SEARCHED)?;
    let mut values = [&[][..]; 5];
    for (index, (name, value)) in entry.fields().skip(own).enumerate() {
        values[index] = (name == METADATA[index].as_bytes()).then_some(value)?;
    }
    Some(values)
}

/// Judged by its two ends, since the policy that wrote them may be gone.
pub fn holds_letters(found: Found) -> bool {
    let log = found.stream.entries();
    log.first().and_then(metadata).or_else(|| log.last().and_then(metadata)).is_some()
}

struct Search {
    viewer: Viewer,
    listing: Listing,
}

impl Visitor for Search {
    fn stream(&mut self, found: Found) -> bool {
        if holds_letters(found) && self.viewer.may_see(found.engine, Sight::Entries, found.key) {
            self.listing.offer(found);
        }
        false
    }
}

pub async fn index(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(place): Query<Place>,
) -> Page {
    let search = Search { viewer, listing: Listing::new(place) };
    let listing = walk::everything(&app.executor, viewer, search).await?.listing;
    let names = listing.names.clone();
    let slice = move |engine: &Engine| {
        let rows = names.iter().filter_map(|name| name.find(engine)).map(|found| {
            let log = found.stream.entries();
            (found.name(), log.len(), log.first_id(), log.last_id())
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
pub struct Asked {
    #[serde(default)]
    db: usize,
    key: Bytes,
    #[serde(default)]
    from: String,
    /// The outcome of the action that led here.
    redriven: Option<u64>,
    #[serde(default)]
    skipped: u64,
}

#[derive(Default)]
struct View {
    length: u64,
    may_redrive: bool,
    letters: Vec<(EntryCopy, Option<Origin>)>,
}

/// Where and how an entry failed.
struct Origin {
    stream: Vec<u8>,
    group: Vec<u8>,
    id: Clipped,
    consumer: Clipped,
    deliveries: Clipped,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(asked): Query<Asked>,
) -> Page {
    let name = StreamName { database: asked.db, key: asked.key.0.clone() };
    let (sought, from) = (name.clone(), asked.from.clone());
    let slice = move |engine: &Engine| match open(engine, viewer, Sight::Entries, &sought) {
        // A policy links here before its first letter has made the stream.
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => Ok(View::default()),
        found => View::of(found?, viewer, &from),
    };
    let view = app.executor.read(slice).await??;
    let (letters, next) = layout::paged(&view.letters);
    let first_page = Link::about("letters", &name);
    let content = html! {
        p.crumbs { a href="./dead-letters" { "Dead letters" } " /" }
        h1.title { (format::name(&name.key)) (layout::database(&name)) }
        @if let Some(redriven) = asked.redriven { (render_outcome(redriven, asked.skipped)) }
        // Not live: a row must not move from under a button.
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
                ("Oldest", (!asked.from.is_empty()).then(|| first_page.clone())),
                ("Newer", next.map(|(next, _)| first_page.with("from", next.id))),
            ]))
        }
    };
    Ok(layout::frame(&text::shown(&name.key), Tab::DeadLetters, content))
}

impl View {
    fn of(found: Found, viewer: Viewer, from: &str) -> Result<Self, Refusal> {
        let from = parse_bound(from, found.engine.keyspace().now(), 0)?.unwrap_or(StreamId::MIN);
        let bounded = |name: &[u8]| name[..name.len().min(MAX_HTTP_NAME_BYTES + 1)].to_vec();
        let letters = found.stream.entries().forward_from(from).take(PAGE_ROWS + 1).map(|entry| {
            let origin = metadata(entry).map(|[stream, group, id, consumer, deliveries]| Origin {
                stream: bounded(stream),
                group: bounded(group),
                id: Clipped::of(id),
                consumer: Clipped::of(consumer),
                deliveries: Clipped::of(deliveries),
            });
            let own_fields = entry.fields().len() - origin.as_ref().map_or(0, |_| METADATA.len());
            (EntryCopy::of(entry, own_fields), origin)
        });
        Ok(Self {
            length: found.stream.entries().len(),
            may_redrive: viewer.may_redrive(found.engine, found.key),
            letters: letters.collect(),
        })
    }
}

fn render_outcome(redriven: u64, skipped: u64) -> Markup {
    html! {
        p.notice.good[skipped == 0] role="status" {
            "Redrove " (format::counted(redriven, "letter", "letters")) "."
            @if skipped > 0 {
                " Skipped " (format::count(skipped)) ": a letter stays if its group is gone, "
                "or if its entry is gone from a stream that other groups read too."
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

/// With no ID, the oldest letters.
#[derive(Deserialize)]
pub struct Redrive {
    #[serde(default)]
    db: usize,
    key: Bytes,
    id: Option<String>,
}

pub async fn redrive(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Extension(credentials): Extension<Option<Credentials>>,
    Form(Redrive { db, key: Bytes(key), id }): Form<Redrive>,
) -> Result<Redirect, Failure> {
    let mut session = app.executor.connect(ends.peer())?;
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
