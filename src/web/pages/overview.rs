//! The first page: what has waited longest, and every stream.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use memchr::memmem::Finder;
use serde::Deserialize;

use super::format::{self, Truncated};
use super::layout::{self, Page, Tab, tile};
use super::link::Link;
use super::listing::{Listing, PageCursor};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::base::time::UnixMs;
use crate::engine::Engine;
use crate::storage::StateMachine;
use crate::stream::{FrameStats, Group, StreamId};
use crate::web::access::{Permission, Viewer};
use crate::web::history::{Rates, Subject};
use crate::web::text::NameParam;
use crate::web::walk::{Footprint, StreamName, StreamRef, Visitor};
use crate::web::{App, HttpError, text, walk};

const OLDEST_ROWS: usize = 5;

/// Entries younger than this do not count as waiting.
const WAITING_AFTER_MS: u64 = 5000;

#[derive(Deserialize)]
pub struct SearchParams {
    #[serde(default)]
    q: NameParam,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(SearchParams { q: NameParam(needle) }): Query<SearchParams>,
    Query(cursor): Query<PageCursor>,
) -> Page {
    let overview = Overview {
        viewer,
        finder: Finder::new(&needle.to_ascii_lowercase()).into_owned(),
        lowercase: Vec::new(),
        listing: Listing::new(cursor),
        oldest: Vec::new(),
        overlong: 0,
    };
    let overview = walk::visit_all(&app.executor, viewer, overview).await?;
    let rows = describe(&app, &overview.listing).await?;
    let server = app.executor.read(move |engine| ServerSummary::for_viewer(engine, viewer)).await?;
    let content = html! {
        div #summary data-live {
            @if let Some(server) = &server { (server.render()) }
            @if !overview.oldest.is_empty() { (render_oldest(&overview.oldest)) }
        }
        section.card {
            header {
                @let total = format::count(overview.listing.total);
                h1 { "Streams " span.faint #total data-live { (total) } }
                form role="search" action="./" {
                    input type="search" name="q" value=(text::display(&needle))
                        placeholder="Part of a name" aria-label="Search streams";
                    button { "Search" }
                }
            }
            div #streams data-live { (render_streams(&overview, &rows, &needle)) }
        }
    };
    Ok(layout::frame("Streams", Tab::Streams, content))
}

struct Overview {
    viewer: Viewer,
    finder: Finder<'static>,
    /// A reusable buffer for a name in lower case.
    lowercase: Vec<u8>,
    listing: Listing,
    oldest: Vec<Backlog>,
    overlong: u64,
}

/// A group, with its oldest unfinished entry.
struct Backlog {
    stream: StreamName,
    group: Vec<u8>,
    lag: u64,
    pending: u64,
    now: UnixMs,
    waited_ms: u64,
    holder: Holder,
}

enum Holder {
    Unread,
    Nobody,
    Consumer(Truncated),
    Hidden,
}

impl Visitor for Overview {
    fn stream(&mut self, stream_ref: StreamRef) -> bool {
        if !self.finder.needle().is_empty() {
            self.lowercase.clear();
            self.lowercase.extend(stream_ref.key.iter().map(u8::to_ascii_lowercase));
            if self.finder.find(&self.lowercase).is_none() {
                return false;
            }
        }
        self.listing.offer(stream_ref.database, stream_ref.key);
        true
    }

    fn group(&mut self, stream_ref: StreamRef, group: &Group) {
        let stats = stream_ref.stats(group);
        let waited_ms = stats.oldest_pending_ms.max(stats.oldest_unread_ms);
        let rank = self.oldest.partition_point(|other| other.waited_ms >= waited_ms);
        if waited_ms < WAITING_AFTER_MS || rank == OLDEST_ROWS {
            return;
        }
        let holder = match group.pel().first() {
            None => Holder::Unread,
            Some(_)
                if !self.viewer.may_see(stream_ref.engine, Permission::Pending, stream_ref.key) =>
            {
                Holder::Hidden
            }
            Some(_) if stats.oldest_pending_ms < waited_ms => Holder::Unread,
            Some(first) if first.owner.is_consumer() => {
                Holder::Consumer(Truncated::of(group.owner_name(&first)))
            }
            Some(_) => Holder::Nobody,
        };
        let backlog = Backlog {
            stream: stream_ref.name(),
            group: group.name().to_vec(),
            lag: stats.lag,
            pending: stats.pending,
            now: stream_ref.engine.keyspace().now(),
            waited_ms,
            holder,
        };
        self.oldest.insert(rank, backlog);
        self.oldest.truncate(OLDEST_ROWS);
    }

    fn wants_stats(&self) -> bool {
        true
    }

    fn overlong(&mut self) {
        self.overlong += 1;
    }
}

struct Row {
    name: StreamName,
    length: u64,
    bytes: u64,
    footprint: Footprint,
    groups: usize,
    last_id: StreamId,
    now: UnixMs,
    rates: Option<Rates>,
}

async fn describe(app: &App, listing: &Listing) -> Result<Vec<Row>, HttpError> {
    let names = listing.names.clone();
    let row = |stream_ref: StreamRef| Row {
        name: stream_ref.name(),
        length: stream_ref.stream.entries().len(),
        bytes: stream_ref.stream.entries().payload_bytes(),
        footprint: stream_ref.footprint(),
        groups: stream_ref.stream.group_count(),
        last_id: stream_ref.stream.entries().last_id(),
        now: stream_ref.engine.keyspace().now(),
        rates: None,
    };
    let slice =
        move |engine: &Engine| names.iter().filter_map(|name| name.find(engine)).map(row).collect();
    let mut rows: Vec<Row> = app.executor.read(slice).await?;
    for row in &mut rows {
        row.rates = app.history.track(Subject { stream: row.name.clone(), group: None }).rates();
    }
    Ok(rows)
}

struct ServerSummary {
    commands_per_second: u64,
    clients: usize,
    memory: usize,
    maxmemory: usize,
    uptime_ms: u64,
    is_out_of_memory: bool,
    log_failure: Option<String>,
    frames: FrameStats,
    folder_bytes: u64,
    maxdisk: u64,
    /// Why there is no room on the disk, if there is none.
    disk_bound: Option<String>,
}

impl ServerSummary {
    fn for_viewer(engine: &Engine, viewer: Viewer) -> Option<Self> {
        let (status, storage) = (engine.server_status(), engine.status());
        viewer.may_see_server(engine).then(|| Self {
            commands_per_second: status.stats.totals.rates[0],
            clients: status.clients,
            memory: (status.host.allocated_bytes)(),
            maxmemory: engine.config().maxmemory,
            uptime_ms: status.uptime_ms,
            is_out_of_memory: status.is_out_of_memory,
            log_failure: engine.commit().failure.clone(),
            frames: engine.keyspace().frames().stats(),
            folder_bytes: storage.folder_bytes(),
            maxdisk: engine.config().maxdisk,
            disk_bound: storage.is_disk_full().then(|| storage.disk_bound.to_string()),
        })
    }

    fn render(&self) -> Markup {
        html! {
            @if let Some(cause) = &self.log_failure {
                p.notice.bad { "Writes are refused, because the log cannot be written: " (cause) }
            }
            @if self.is_out_of_memory {
                p.notice.bad {
                    "Memory is at its cap. Commands that add data are refused until some is freed."
                }
            }
            @if let Some(bound) = &self.disk_bound {
                p.notice.bad { "Commands that add data are refused, because " (bound) "." }
            }
            @if self.frames.failures > 0 {
                p.notice.bad {
                    (format::counted(self.frames.failures, "frame", "frames"))
                    " of entries could not be read. The server's log names the file."
                }
            }
            dl.tiles {
                (tile("Commands/s", format::count(self.commands_per_second)))
                (tile("Clients", format::count(self.clients as u64)))
                (tile("Memory", html! {
                    (format::size(self.memory as u64))
                    @if self.maxmemory > 0 {
                        small { " of " (format::size(self.maxmemory as u64)) }
                    }
                }))
                @if self.folder_bytes > 0 {
                    (tile("Data folder", html! {
                        (format::size(self.folder_bytes))
                        @if self.maxdisk > 0 { small { " of " (format::size(self.maxdisk)) } }
                    }))
                }
                (tile("Uptime", format::duration(self.uptime_ms)))
            }
            @if self.frames.expanded_bytes > 0 { (render_history(&self.frames)) }
        }
    }
}

fn render_history(frames: &FrameStats) -> Markup {
    let reads = frames.cache_hits + frames.cache_misses;
    html! {
        dl.tiles #history {
            (tile("History in memory", format::size_if_any(frames.memory_bytes)))
            (tile("History on disk", format::size_if_any(frames.disk_bytes)))
            (tile("Compression", format!("{:.1}×", frames.compression_ratio())))
            (tile("Cache hits", html! {
                @if reads == 0 { (format::placeholder()) } @else {
                    (frames.cache_hits * 100 / reads) "%"
                    small { " of " (format::count(reads)) }
                }
            }))
        }
    }
}

fn render_oldest(oldest: &[Backlog]) -> Markup {
    html! {
        section.card #waiting {
            header {
                h2 { "Waiting longest" }
                span.faint { "Groups by their oldest unfinished entry" }
            }
            table {
                (layout::columns(&["Group", "Stream", "Oldest is with", "#Lag", "#Pending", "#Oldest"]))
                tbody { @for backlog in oldest { tr {
                    @let group = Link::group(&backlog.stream, &backlog.group);
                    td.name { a href=(group) { (format::name(&backlog.group)) } }
                    td.name { (layout::stream_link("stream", &backlog.stream)) }
                    td.name { @match &backlog.holder {
                        Holder::Consumer(name) => (name),
                        Holder::Unread => span.faint { "not handed out yet" },
                        Holder::Nobody => span.faint { "awaiting redelivery" },
                        Holder::Hidden => (format::placeholder()),
                    } }
                    td.number { (format::figure(backlog.lag)) }
                    td.number { (format::figure(backlog.pending)) }
                    td.number.warn { (format::oldest(backlog.now, 1, backlog.waited_ms)) }
                } } }
            }
        }
    }
}

fn render_streams(overview: &Overview, rows: &[Row], needle: &[u8]) -> Markup {
    html! {
        @if !rows.is_empty() {
            table {
                (layout::columns(&[
                    "Stream", "#Length", "#Size", "#In memory", "#On disk", "#Added/s",
                    "#Removed/s", "#Groups", "#Last entry",
                ]))
                tbody { @for row in rows { tr {
                    td.name { (layout::stream_link("stream", &row.name)) }
                    td.number { (format::figure(row.length)) }
                    td.number { (format::size(row.bytes)) }
                    td.number { (format::size(row.footprint.memory)) }
                    td.number { (format::size_if_any(row.footprint.disk)) }
                    td.number { (format::rate(row.rates.map(|rates| rates.arriving))) }
                    td.number { (format::rate(row.rates.map(|rates| rates.leaving))) }
                    td.number { (format::figure(row.groups as u64)) }
                    td.number { (format::age(row.now, row.last_id.ms)) }
                } } }
            }
        } @else if overview.listing.total > 0 {
            (layout::empty("No more streams", html! { "Those on this page have been deleted." }))
        } @else if needle.is_empty() {
            (layout::empty("No streams yet", html! {
                "Add an entry, and its stream appears here: " code { "XADD orders * item book" }
            }))
        } @else {
            (layout::empty("No stream matches", html! {
                "No name contains “" (format::name(needle)) "”. "
                a href="./" { "Show all streams" }
            }))
        }
        @if overview.overlong > 0 {
            p.note {
                "Not listed: " (format::counted(overview.overlong, "name", "names"))
                " of over " (MAX_HTTP_NAME_BYTES) " bytes."
            }
        }
        (overview.listing.pager(&Link::to("").with_name("q", needle)))
    }
}
