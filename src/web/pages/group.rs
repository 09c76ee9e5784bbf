//! A consumer group: its backlog over time, its policy, its consumers and what they hold.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::format::{self, Truncated};
use super::layout::{self, Page, Tab, tile};
use super::link::Link;
use super::{PAGE_ROWS, chart, check_length, open, settings};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::base::time::UnixMs;
use crate::engine::Engine;
use crate::server::machine;
use crate::stream::{Group, GroupStats, MAX_DELIVERY_COUNT, Prefetch, StreamId};
use crate::web::access::{Permission, Viewer};
use crate::web::history::{Rates, Sample, Subject};
use crate::web::text::NameParam;
use crate::web::walk::{StreamName, StreamRef};
use crate::web::{App, HttpError, frames, text};

const PENDING_ROWS: usize = 20;

/// A consumer with pending entries is highlighted once it is idle this long, and so is an entry.
const SILENT_AFTER_MS: u64 = 60_000;

#[derive(Clone, Deserialize)]
pub struct GroupParams {
    #[serde(default)]
    db: usize,
    key: NameParam,
    group: NameParam,
    consumers_after: Option<NameParam>,
}

/// A part that the viewer may not see is absent.
struct GroupView {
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
    owner: Option<Truncated>,
    idle_ms: Option<u64>,
    deliveries: u64,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(params): Query<GroupParams>,
) -> Page {
    check_length(&params.group.0)?;
    let (stream, name) =
        (StreamName { database: params.db, key: params.key.0.clone() }, &params.group.0);
    let (job_stream, job_params) = (stream.clone(), params.clone());
    let slice = move |engine: &Engine| {
        GroupView::of(open(engine, viewer, Permission::Groups, &job_stream)?, viewer, &job_params)
    };
    let (job_stream, job_name) = (stream.clone(), name.clone());
    let find = move |engine: &Engine, prefetch: &mut Prefetch| {
        if let Ok(stream_ref) = open(engine, viewer, Permission::Groups, &job_stream)
            && let Some(group) = stream_ref.stream.group(&job_name)
        {
            stream_ref.prefetch_stats(group, prefetch);
        }
    };
    let view = frames::read(&app.executor, find, slice).await??;

    let mut series =
        app.history.track(Subject { stream: stream.clone(), group: Some(name.clone()) });
    let (rates, now) = (series.rates(), machine::now().monotonic);
    series.push(
        now,
        Sample { added: view.added, waiting: view.stats.lag, pending: view.stats.pending },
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
                (view.render_consumers(Link::group(&stream, name), &params))
            }
            section.card #pending data-live {
                header { h2 { "Oldest pending entries" } }
                (view.render_pending(&stream))
            }
        }
    };
    Ok(layout::frame(&text::display(name), Tab::Streams, content))
}

impl GroupView {
    fn of(stream_ref: StreamRef, viewer: Viewer, params: &GroupParams) -> Result<Self, HttpError> {
        let missing = HttpError::not_found("The stream has no group of this name.");
        let (group, now) = (
            stream_ref.stream.group(&params.group.0).ok_or(missing)?,
            stream_ref.engine.keyspace().now(),
        );
        let may_see = |permission| viewer.may_see(stream_ref.engine, permission, stream_ref.key);
        Ok(Self {
            now,
            stats: stream_ref.stats(group),
            added: stream_ref.stream.entries().counters().entries_added,
            consumer_count: group.consumers().len(),
            policy: may_see(Permission::Policy).then(|| {
                group.policy().map(|policy| settings::policy(policy, stream_ref.database))
            }),
            consumers: may_see(Permission::Consumers).then(|| consumers(group, params, now)),
            pending: may_see(Permission::Pending).then(|| pending(group, now)),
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
                None => p.faint { (layout::forbidden_message(Permission::Policy)) },
                Some(None) => p.faint {
                    "None: an entry stays pending until it is acknowledged or claimed. "
                    "For retries, try " code {
                        "XRILL.POLICY SET " (text::display(&stream.key)) " " (text::display(name))
                        " ACKWAIT 30000"
                    }
                },
                Some(Some(policy)) => (policy),
            }
        }
    }

    fn render_consumers(&self, first_page: Link, params: &GroupParams) -> Markup {
        let Some(consumers) = &self.consumers else {
            return layout::forbidden(Permission::Consumers);
        };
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
                        td.name { (Truncated::of(&consumer.name)) }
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
                ("First consumers", params.consumers_after.is_some().then(|| first_page.clone())),
                ("More consumers", last.map(|last| first_page.with_name("consumers_after", last))),
            ]))
        }
    }

    fn render_pending(&self, stream: &StreamName) -> Markup {
        let Some(rows) = &self.pending else { return layout::forbidden(Permission::Pending) };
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

fn consumers(group: &Group, params: &GroupParams, now: UnixMs) -> Vec<ConsumerRow> {
    let start = params.consumers_after.as_ref().map(|name| name.0.as_slice());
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
        owner: pending.owner.is_consumer().then(|| Truncated::of(group.owner_name(&pending))),
        idle_ms: pending.idle(now),
        deliveries: pending.deliveries,
    });
    rows.collect()
}
