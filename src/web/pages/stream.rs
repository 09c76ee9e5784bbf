//! A stream: its groups, and its entries as a live tail or by range.

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::entries::{EntryCopy, parse_bound};
use super::layout::{self, Page, Tab, tile};
use super::link::Link;
use super::{PAGE_ROWS, format, letter_search, open, settings};
use crate::base::limits::MAX_HTTP_NAME_BYTES;
use crate::base::time::UnixMs;
use crate::engine::Engine;
use crate::stream::{Cursor, Group, GroupStats, Prefetch, Retention, StreamId};
use crate::web::access::{Permission, Viewer};
use crate::web::history::{Rates, Subject};
use crate::web::text::NameParam;
use crate::web::walk::{Footprint, StreamName, StreamRef};
use crate::web::{App, HttpError, frames, text};

#[derive(Clone, Deserialize)]
pub struct StreamParams {
    #[serde(default)]
    db: usize,
    key: NameParam,
    #[serde(default)]
    from: String,
    #[serde(default)]
    to: String,
    groups_after: Option<NameParam>,
}

struct StreamView {
    now: UnixMs,
    length: u64,
    bytes: u64,
    footprint: Footprint,
    /// Of the entries that are packed, if any are.
    compression_ratio: Option<f64>,
    first_id: Option<StreamId>,
    group_count: usize,
    retention: Option<Retention>,
    holds_letters: bool,
    /// Each list has one extra row if there is a next page, and is `None` if the viewer may not see
    /// it.
    groups: Option<Vec<GroupRow>>,
    entries: Option<Result<Vec<EntryCopy>, HttpError>>,
}

struct GroupRow {
    name: Vec<u8>,
    consumers: usize,
    stats: GroupStats,
}

pub async fn page(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
    Query(params): Query<StreamParams>,
) -> Page {
    let name = StreamName { database: params.db, key: params.key.0.clone() };
    let (job_name, job_params) = (name.clone(), params.clone());
    let slice = move |engine: &Engine| {
        open(engine, viewer, Permission::Stream, &job_name)
            .map(|stream_ref| StreamView::of(stream_ref, viewer, &job_params))
    };
    let (job_name, job_params) = (name.clone(), params.clone());
    let find = move |engine: &Engine, prefetch: &mut Prefetch| {
        if let Ok(stream_ref) = open(engine, viewer, Permission::Stream, &job_name) {
            StreamView::prefetch(stream_ref, viewer, &job_params, prefetch);
        }
    };
    let view = frames::read(&app.executor, find, slice).await??;
    let rates = app.history.track(Subject { stream: name.clone(), group: None }).rates();
    let content = html! {
        p.crumbs { a href="./" { "Streams" } " /" }
        h1.title { (format::name(&name.key)) (layout::database(&name)) }
        div #summary data-live { (view.render_summary(&name, rates)) }
        section.card #groups data-live {
            header { (layout::counted_heading("Groups", view.group_count)) }
            (view.render_groups(&name, &params))
        }
        section.card {
            header { h2 { "Entries " span.faint { "newest first" } } (range_form(&name, &params)) }
            div #entries data-live[params.to.is_empty()] { (view.render_entries(&name, &params)) }
        }
    };
    Ok(layout::frame(&text::display(&name.key), Tab::Streams, content))
}

impl StreamView {
    /// Names the frames that [`Self::of`] reads.
    fn prefetch(
        stream_ref: StreamRef,
        viewer: Viewer,
        params: &StreamParams,
        prefetch: &mut Prefetch,
    ) {
        let may_see = |permission| viewer.may_see(stream_ref.engine, permission, stream_ref.key);
        if !stream_ref.stream.entries().has_frames() {
            return;
        }
        if may_see(Permission::Entries) {
            letter_search::prefetch_ends(stream_ref.stream.entries(), prefetch);
            if let Ok(range) = entry_range(stream_ref, params) {
                stream_ref.stream.entries().prefetch_range_backward(range, PAGE_ROWS + 1, prefetch);
            }
        }
        if may_see(Permission::Groups) {
            for group in listed_groups(stream_ref, params) {
                stream_ref.prefetch_stats(group, prefetch);
            }
        }
    }

    fn of(stream_ref: StreamRef, viewer: Viewer, params: &StreamParams) -> Self {
        let entries = stream_ref.stream.entries();
        let may_see = |permission| viewer.may_see(stream_ref.engine, permission, stream_ref.key);
        let packed = entries.packed_size();
        Self {
            now: stream_ref.engine.keyspace().now(),
            length: entries.len(),
            bytes: entries.payload_bytes(),
            footprint: stream_ref.footprint(),
            compression_ratio: (packed.stored_bytes > 0)
                .then(|| packed.expanded_bytes as f64 / packed.stored_bytes as f64),
            first_id: (!entries.is_empty()).then(|| entries.first_id()),
            group_count: stream_ref.stream.group_count(),
            retention: stream_ref.stream.retention().filter(|_| may_see(Permission::Retention)),
            holds_letters: may_see(Permission::Entries) && letter_search::holds_letters(entries),
            groups: may_see(Permission::Groups).then(|| group_rows(stream_ref, params)),
            entries: may_see(Permission::Entries).then(|| entry_rows(stream_ref, params)),
        }
    }

    fn render_summary(&self, name: &StreamName, rates: Option<Rates>) -> Markup {
        let oldest =
            self.first_id.map_or_else(format::placeholder, |id| format::age(self.now, id.ms));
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
                (tile("In memory", format::size(self.footprint.memory)))
                @if self.footprint.disk > 0 { (tile("On disk", format::size(self.footprint.disk))) }
                @if let Some(ratio) = self.compression_ratio {
                    (tile("Compression", format!("{ratio:.1}×")))
                }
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

    fn render_groups(&self, stream: &StreamName, params: &StreamParams) -> Markup {
        let Some(groups) = &self.groups else { return layout::forbidden(Permission::Groups) };
        let (first_page, (groups, next)) = (Link::about("stream", stream), layout::paged(groups));
        let last = next.and(groups.last()).map(|last| &last.name);
        html! {
            @if groups.is_empty() {
                (layout::empty("No consumer groups", html! {
                    "Share the entries among workers with "
                    code { "XGROUP CREATE " (text::display(&stream.key)) " workers 0" }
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
                ("First groups", params.groups_after.is_some().then(|| first_page.clone())),
                ("More groups", last.map(|last| first_page.with_name("groups_after", last))),
            ]))
        }
    }

    fn render_entries(&self, stream: &StreamName, params: &StreamParams) -> Markup {
        let (entries, next) = match &self.entries {
            None => return layout::forbidden(Permission::Entries),
            Some(Err(error)) if error.status == StatusCode::BAD_REQUEST => {
                return layout::empty("Check the range", html! { (error.reason) });
            }
            Some(Err(error)) => {
                return layout::empty("These entries cannot be read", html! { (error.reason) });
            }
            Some(Ok(entries)) => layout::paged(entries),
        };
        let tail = Link::about("stream", stream);
        let is_range = !params.from.is_empty() || !params.to.is_empty();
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
                ("Older", next.map(|next| tail.with("from", &params.from).with("to", next.id))),
            ]))
        }
    }
}

fn listed_groups<'a>(
    stream_ref: StreamRef<'a>,
    params: &'a StreamParams,
) -> impl Iterator<Item = &'a Group> {
    let start = params.groups_after.as_ref().map(|name| name.0.as_slice());
    let named = stream_ref
        .stream
        .groups_after(start)
        .filter(|group| group.name().len() <= MAX_HTTP_NAME_BYTES);
    named.take(PAGE_ROWS + 1)
}

fn group_rows(stream_ref: StreamRef, params: &StreamParams) -> Vec<GroupRow> {
    let rows = listed_groups(stream_ref, params).map(|group| GroupRow {
        name: group.name().to_vec(),
        consumers: group.consumers().len(),
        stats: stream_ref.stats(group),
    });
    rows.collect()
}

fn entry_range(
    stream_ref: StreamRef,
    params: &StreamParams,
) -> Result<(StreamId, StreamId), HttpError> {
    let now = stream_ref.engine.keyspace().now();
    let from = parse_bound(&params.from, now, 0)?.unwrap_or(StreamId::MIN);
    let to = parse_bound(&params.to, now, u64::MAX)?.unwrap_or(StreamId::MAX);
    Ok((from, to))
}

fn entry_rows(stream_ref: StreamRef, params: &StreamParams) -> Result<Vec<EntryCopy>, HttpError> {
    let (from, to) = entry_range(stream_ref, params)?;
    let (mut within, mut copies) =
        (stream_ref.stream.entries().read_range_backward(from, to), Vec::new());
    within.visit(PAGE_ROWS + 1, |entry| copies.push(EntryCopy::of(entry, entry.fields().len())))?;
    Ok(copies)
}

fn range_form(stream: &StreamName, params: &StreamParams) -> Markup {
    const HINT: &str = "A time in UTC (2026-01-31 14:30), a span before now (15m) or an ID";
    html! {
        form action="./stream" {
            (layout::hidden_stream(stream))
            label {
                "From "
                input name="from" value=(params.from) placeholder="15m, a time or ID" title=(HINT);
            }
            label { "To " input name="to" value=(params.to) placeholder="now" title=(HINT); }
            button { "Show" }
        }
    }
}
