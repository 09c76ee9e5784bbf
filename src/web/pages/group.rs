//! A consumer group: its backlog over time, its policy, its consumers and what they hold.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::format::{self, Clipped};
use super::layout::{self, Page, Tab, tile};
use super::link::Link;
use super::{PAGE_ROWS, chart, check_length, open, settings};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::base::time::UnixMs;
use crate::engine::Engine;
use crate::server::machine;
use crate::stream::{Group, GroupStats, MAX_DELIVERY_COUNT, StreamId};
use crate::web::access::{Sight, Viewer};
use crate::web::history::{Rates, Reading, Subject};
use crate::web::text::Bytes;
use crate::web::walk::{Found, StreamName};
use crate::web::{App, Refusal, text};

const PENDING_ROWS: usize = 20;

/// A consumer with entries that is unseen for this long is marked, and so is an entry this idle.
const SILENT_AFTER_MS: u64 = 60_000;

#[derive(Clone, Deserialize)]
pub struct Asked {
    #[serde(default)]
    db: usize,
    key: Bytes,
    group: Bytes,
    consumers_after: Option<Bytes>,
}

/// A part that the viewer may not see is absent.
struct View {
    now: UnixMs,
    stats: GroupStats,
    added: u64,
    consumer_count: usize,
    policy: Option<Option<Markup>>,
    consumers: Option<Vec<ConsumerRow>>,
    pending: Option<Vec<PendingRow>>,
}

struct ConsumerRow {
    name: Vec<u8>,
    pending: u64,
    seen_ms_ago: u64,
    active_ms_ago: Option<u64>,
}

struct PendingRow {
    id: StreamId,
    owner: Option<Clipped>,
    idle_ms: Option<u64>,
    deliveries: u64,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(asked): Query<Asked>,
) -> Page {
    check_length(&asked.group.0)?;
    let (stream, name) =
        (StreamName { database: asked.db, key: asked.key.0.clone() }, &asked.group.0);
    let (sought, question) = (stream.clone(), asked.clone());
    let slice = move |engine: &Engine| {
        View::of(open(engine, viewer, Sight::Groups, &sought)?, viewer, &question)
    };
    let view = app.executor.read(slice).await??;

    let mut series =
        app.history.view(Subject { stream: stream.clone(), group: Some(name.clone()) });
    let (rates, now) = (series.rates(), machine::now().monotonic);
    series.push(
        now,
        Reading { added: view.added, waiting: view.stats.lag, pending: view.stats.pending },
    );
    let content = html! {
        p.crumbs { a href="./" { "Streams" } " / " (layout::stream_link("stream", &stream)) " /" }
        h1.title { (format::name(name)) }
        div #summary data-live { (view.render_tiles(rates)) (chart::render(&series, now)) }
        section.card #policy data-live {
            header { h2 { "Policy" } (view.render_policy(&stream, name)) }
        }
        div.pair {
            section.card #consumers data-live {
                header { (layout::counted_heading("Consumers", view.consumer_count)) }
                (view.render_consumers(Link::group(&stream, name), &asked))
            }
            section.card #pending data-live {
                header { h2 { "Oldest pending entries" } }
                (view.render_pending(&stream))
            }
        }
    };
    Ok(layout::frame(&text::shown(name), Tab::Streams, content))
}

impl View {
    fn of(found: Found, viewer: Viewer, asked: &Asked) -> Result<Self, Refusal> {
        let missing = Refusal::not_found("The stream has no group of this name.");
        let (group, now) =
            (found.stream.group(&asked.group.0).ok_or(missing)?, found.engine.keyspace().now());
        let may_see = |sight| viewer.may_see(found.engine, sight, found.key);
        Ok(Self {
            now,
            stats: found.stats(group),
            added: found.stream.entries().counters().entries_added,
            consumer_count: group.consumers().len(),
            policy: may_see(Sight::Policy)
                .then(|| group.policy().map(|policy| settings::policy(policy, found.database))),
            consumers: may_see(Sight::Consumers).then(|| consumers(group, asked, now)),
            pending: may_see(Sight::Pending).then(|| pending(group, now)),
        })
    }

    fn render_tiles(&self, rates: Option<Rates>) -> Markup {
        let stats = &self.stats;
        let oldest = format::oldest(self.now, stats.pending, stats.oldest_pending_ms);
        html! {
            dl.tiles {
                (tile("Lag", format::figure(stats.lag)))
                (tile("Pending", format::figure(stats.pending)))
                (tile("Held", format::figure(stats.held)))
                (tile("Finished/s", format::rate(rates.map(|rates| rates.leaving))))
                (tile("Oldest pending", oldest))
                (tile("Redelivered", format::figure(stats.redelivered)))
                (tile("Dead-lettered", format::figure(stats.dead_lettered)))
            }
        }
    }

    fn render_policy(&self, stream: &StreamName, name: &[u8]) -> Markup {
        html! {
            @match &self.policy {
                None => p.faint { (layout::forbidden_words(Sight::Policy)) },
                Some(None) => p.faint {
                    "None: an entry stays pending until it is acknowledged or claimed. "
                    "For retries, try " code {
                        "XRILL.POLICY SET " (text::shown(&stream.key)) " " (text::shown(name))
                        " ACKWAIT 30000"
                    }
                },
                Some(Some(policy)) => (policy),
            }
        }
    }

    fn render_consumers(&self, first_page: Link, asked: &Asked) -> Markup {
        let Some(consumers) = &self.consumers else { return layout::forbidden(Sight::Consumers) };
        let (consumers, next) = layout::paged(consumers);
        let last = next.and(consumers.last()).map(|last| &last.name);
        html! {
            @if consumers.is_empty() {
                (layout::empty("No consumers", html! {
                    "A worker appears here with its first " code { "XREADGROUP" } "."
                }))
            } @else {
                table {
                    (layout::columns(&["Consumer", "#Pending", "#Last seen", "#Last given work"]))
                    tbody { @for consumer in consumers { tr {
                        td.name { (Clipped::of(&consumer.name)) }
                        td.number { (format::figure(consumer.pending)) }
                        @let is_silent = consumer.seen_ms_ago >= SILENT_AFTER_MS;
                        td.number.warn[is_silent && consumer.pending > 0] {
                            (format::duration(consumer.seen_ms_ago))
                        }
                        td.number { (format::duration_if_any(consumer.active_ms_ago)) }
                    } } }
                }
            }
            (layout::pager([
                ("First consumers", asked.consumers_after.is_some().then(|| first_page.clone())),
                ("More consumers", last.map(|last| first_page.with_name("consumers_after", last))),
            ]))
        }
    }

    fn render_pending(&self, stream: &StreamName) -> Markup {
        let Some(rows) = &self.pending else { return layout::forbidden(Sight::Pending) };
        if rows.is_empty() {
            return layout::empty(
                "Nothing is pending",
                html! { "Every entry handed out has been acknowledged." },
            );
        }
        let unlisted = self.stats.pending.saturating_sub(rows.len() as u64);
        html! {
            table {
                (layout::columns(&["ID", "Owner", "#Age", "#Idle", "#Deliveries"]))
                tbody { @for row in rows { tr {
                    @let link = Link::about("stream", stream).with("from", row.id);
                    td.id { a href=(link.with("to", row.id)) { (row.id) } }
                    td.name { @match &row.owner {
                        Some(owner) => (owner),
                        None => span.faint { "nobody" },
                    } }
                    td.number { (format::age(self.now, row.id.ms)) }
                    td.number.warn[row.idle_ms >= Some(SILENT_AFTER_MS)] {
                        (format::duration_if_any(row.idle_ms))
                    }
                    td.number.warn[row.deliveries > 1] {
                        @if row.deliveries == MAX_DELIVERY_COUNT { "fatal" }
                        @else { (format::count(row.deliveries)) }
                    }
                } } }
            }
            @if unlisted > 0 { p.note { "and " (format::count(unlisted)) " newer" } }
        }
    }
}

fn consumers(group: &Group, asked: &Asked, now: UnixMs) -> Vec<ConsumerRow> {
    let start = asked.consumers_after.as_ref().map(|name| name.0.as_slice());
    let rows =
        group.consumers().iter_after(start).take(PAGE_ROWS + 1).map(|consumer| ConsumerRow {
            name: consumer.name[..consumer.name.len().min(MAX_HTTP_NAME_BYTES)].to_vec(),
            pending: consumer.pending as u64,
            seen_ms_ago: now.saturating_sub(consumer.seen_at),
            active_ms_ago: consumer.active_at.map(|at| now.saturating_sub(at)),
        });
    rows.collect()
}

fn pending(group: &Group, now: UnixMs) -> Vec<PendingRow> {
    let rows = group.pel().iter().take(PENDING_ROWS).map(|pending| PendingRow {
        id: pending.id,
        owner: pending.owner.is_consumer().then(|| Clipped::of(group.owner_name(&pending))),
        idle_ms: pending.idle(now),
        deliveries: pending.deliveries,
    });
    rows.collect()
}
