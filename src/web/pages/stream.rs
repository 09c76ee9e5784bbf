//! A stream: its groups, and its entries as a live tail or by range.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::entries::{EntryCopy, parse_bound};
use super::layout::{self, Page, Tab, tile};
use super::link::Link;
use super::{PAGE_ROWS, format, letters, open, settings};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::base::time::UnixMs;
use crate::engine::Engine;
use crate::stream::{GroupStats, Retention, StreamId};
use crate::web::access::{Sight, Viewer};
use crate::web::history::{Rates, Subject};
use crate::web::text::Bytes;
use crate::web::walk::{Found, StreamName};
use crate::web::{App, Refusal, text};

#[derive(Clone, Deserialize)]
pub struct Asked {
    #[serde(default)]
    db: usize,
    key: Bytes,
    #[serde(default)]
    from: String,
    #[serde(default)]
    to: String,
    groups_after: Option<Bytes>,
}

struct View {
    now: UnixMs,
    length: u64,
    bytes: u64,
    first_id: Option<StreamId>,
    group_count: usize,
    retention: Option<Retention>,
    holds_letters: bool,
    /// Each list has one more than a page if there is another, and is absent if it is forbidden.
    groups: Option<Vec<GroupRow>>,
    entries: Option<Result<Vec<EntryCopy>, Refusal>>,
}

struct GroupRow {
    name: Vec<u8>,
    consumers: usize,
    stats: GroupStats,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(asked): Query<Asked>,
) -> Page {
    let name = StreamName { database: asked.db, key: asked.key.0.clone() };
    let (sought, question) = (name.clone(), asked.clone());
    let slice = move |engine: &Engine| {
        open(engine, viewer, Sight::Stream, &sought).map(|found| View::of(found, viewer, &question))
    };
    let view = app.executor.read(slice).await??;
    let rates = app.history.view(Subject { stream: name.clone(), group: None }).rates();
    let content = html! {
        p.crumbs { a href="./" { "Streams" } " /" }
        h1.title { (format::name(&name.key)) (layout::database(&name)) }
        div #summary data-live { (view.render_summary(&name, rates)) }
        section.card #groups data-live {
            header { (layout::counted_heading("Groups", view.group_count)) }
            (view.render_groups(&name, &asked))
        }
        section.card {
            header { h2 { "Entries " span.faint { "newest first" } } (range_form(&name, &asked)) }
            div #entries data-live[asked.to.is_empty()] { (view.render_entries(&name, &asked)) }
        }
    };
    Ok(layout::frame(&text::shown(&name.key), Tab::Streams, content))
}

impl View {
    fn of(found: Found, viewer: Viewer, asked: &Asked) -> Self {
        let log = found.stream.entries();
        let may_see = |sight| viewer.may_see(found.engine, sight, found.key);
        Self {
            now: found.engine.keyspace().now(),
            length: log.len(),
            bytes: log.payload_bytes(),
            first_id: (!log.is_empty()).then(|| log.first_id()),
            group_count: found.stream.group_count(),
            retention: found.stream.retention().filter(|_| may_see(Sight::Retention)),
            holds_letters: may_see(Sight::Entries) && letters::holds_letters(found),
            groups: may_see(Sight::Groups).then(|| groups(found, asked)),
            entries: may_see(Sight::Entries).then(|| entries(found, asked)),
        }
    }

    fn render_summary(&self, name: &StreamName, rates: Option<Rates>) -> Markup {
        let oldest = self.first_id.map_or_else(format::nothing, |id| format::age(self.now, id.ms));
        html! {
            @if self.holds_letters {
                p.notice {
                    "This stream holds dead letters. "
                    a href=(Link::about("letters", name)) { "Review and redrive them" }
                }
            }
            dl.tiles {
                (tile("Length", format::count(self.length)))
                (tile("Size", format::size(self.bytes)))
                (tile("Added/s", format::rate(rates.map(|rates| rates.arriving))))
                (tile("Removed/s", format::rate(rates.map(|rates| rates.leaving))))
                (tile("Oldest entry", oldest))
            }
            @if let Some(retention) = &self.retention {
                section.card #retention {
                    header { h2 { "Retention" } (settings::retention(retention)) }
                }
            }
        }
    }

    fn render_groups(&self, stream: &StreamName, asked: &Asked) -> Markup {
        let Some(groups) = &self.groups else { return layout::forbidden(Sight::Groups) };
        let (first_page, (groups, next)) = (Link::about("stream", stream), layout::paged(groups));
        let last = next.and(groups.last()).map(|last| &last.name);
        html! {
            @if groups.is_empty() {
                (layout::empty("No consumer groups", html! {
                    "Share the entries among workers with "
                    code { "XGROUP CREATE " (text::shown(&stream.key)) " workers 0" }
                }))
            } @else {
                table {
                    (layout::columns(&[
                        "Group", "#Lag", "#Pending", "#Held", "#Oldest pending", "#Redelivered",
                        "#Dead-lettered", "#Consumers",
                    ]))
                    tbody { @for GroupRow { name, consumers, stats } in groups { tr {
                        td.name { a href=(Link::group(stream, name)) { (format::name(name)) } }
                        td.number { (format::figure(stats.lag)) }
                        td.number { (format::figure(stats.pending)) }
                        td.number { (format::figure(stats.held)) }
                        td.number {
                            (format::oldest(self.now, stats.pending, stats.oldest_pending_ms))
                        }
                        td.number { (format::figure(stats.redelivered)) }
                        td.number { (format::figure(stats.dead_lettered)) }
                        td.number { (format::figure(*consumers as u64)) }
                    } } }
                }
            }
            (layout::pager([
                ("First groups", asked.groups_after.is_some().then(|| first_page.clone())),
                ("More groups", last.map(|last| first_page.with_name("groups_after", last))),
            ]))
        }
    }

    fn render_entries(&self, stream: &StreamName, asked: &Asked) -> Markup {
        let (entries, next) = match &self.entries {
            None => return layout::forbidden(Sight::Entries),
            Some(Err(refusal)) => {
                return layout::empty("Check the range", html! { (refusal.reason) });
            }
            Some(Ok(entries)) => layout::paged(entries),
        };
        let tail = Link::about("stream", stream);
        let is_range = !asked.from.is_empty() || !asked.to.is_empty();
        html! {
            @if !entries.is_empty() {
                table {
                    (layout::columns(&["ID", "Time", "Fields"]))
                    tbody { @for entry in entries { tr {
                        td.id { (entry.id) }
                        td.when { (format::time(entry.id.ms)) }
                        td.wide { (entry.render_fields()) }
                    } } }
                }
            } @else if self.length == 0 {
                (layout::empty("The stream is empty", html! {
                    "New entries appear here as they arrive."
                }))
            } @else {
                (layout::empty("No entries in this range", html! {
                    "Widen it, or go back to the live tail."
                }))
            }
            (layout::pager([
                ("Live tail", is_range.then(|| tail.clone())),
                ("Older", next.map(|next| tail.with("from", &asked.from).with("to", next.id))),
            ]))
        }
    }
}

fn groups(found: Found, asked: &Asked) -> Vec<GroupRow> {
    let start = asked.groups_after.as_ref().map(|name| name.0.as_slice());
    let named =
        found.stream.groups_after(start).filter(|group| group.name().len() <= MAX_HTTP_NAME_BYTES);
    let rows = named.take(PAGE_ROWS + 1).map(|group| GroupRow {
        name: group.name().to_vec(),
        consumers: group.consumers().len(),
        stats: found.stats(group),
    });
    rows.collect()
}

fn entries(found: Found, asked: &Asked) -> Result<Vec<EntryCopy>, Refusal> {
    let now = found.engine.keyspace().now();
    let from = parse_bound(&asked.from, now, 0)?.unwrap_or(StreamId::MIN);
    let to = parse_bound(&asked.to, now, u64::MAX)?.unwrap_or(StreamId::MAX);
    let within = found.stream.entries().backward_from(to).take_while(|entry| entry.id >= from);
    Ok(within.take(PAGE_ROWS + 1).map(|entry| EntryCopy::of(entry, entry.fields().len())).collect())
}

fn range_form(stream: &StreamName, asked: &Asked) -> Markup {
    const HINT: &str = "A time in UTC (2026-01-31 14:30), a span before now (15m) or an ID";
    html! {
        form action="./stream" {
            (layout::hidden_stream(stream))
            label {
                "From "
                input name="from" value=(asked.from) placeholder="15m, a time or ID" title=(HINT);
            }
            label { "To " input name="to" value=(asked.to) placeholder="now" title=(HINT); }
            button { "Show" }
        }
    }
}
