//! `/metrics`, in the OpenMetrics text format. Each scrape reads the engine afresh.

mod raft;
mod server;
mod streams;

use std::fmt;

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::access::Viewer;
use super::node::Node;
use super::{App, HttpError, walk};
use crate::storage::StateMachine;
use raft::RaftMetrics;
use server::ServerMetrics;
use streams::StreamMetrics;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(
    State(app): State<App>,
    Extension(viewer): Extension<Viewer>,
) -> Result<impl IntoResponse, HttpError> {
    let (server, limit) = app
        .executor
        .read(move |engine| {
            (
                viewer
                    .may_see_server(engine)
                    .then(|| (ServerMetrics::of(engine), engine.raft_status().cloned())),
                engine.config().metrics_max_series,
            )
        })
        .await?;
    let mut registry = Registry::default();
    if let Some((server, raft)) = server {
        registry.register_collector(Box::new(server));
        if let Some(status) = raft {
            registry.register_collector(Box::new(RaftMetrics(status)));
        }
    }
    if Node::has_data() {
        let streams = walk::visit_all(&app.executor, viewer, StreamMetrics::new(limit)).await?;
        registry.register_collector(Box::new(streams));
    }
    let mut body = String::new();
    prometheus_client::encoding::text::encode(&mut body, &registry).map_err(|_| {
        HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "The metrics could not be encoded.")
    })?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body))
}

/// Counts are written as integers, times as seconds, and ratios as decimals.
#[derive(Debug, Clone, Copy)]
enum Unit {
    Count,
    Milliseconds,
    Nanoseconds,
    Hundredths,
}

/// One metric, and how to read it from a row of figures. A counter's name gains `_total`.
struct Metric<Row> {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    unit: Unit,
    read: fn(&Row) -> u64,
}

impl<Row> Metric<Row> {
    const fn gauge(name: &'static str, help: &'static str, read: fn(&Row) -> u64) -> Self {
        Self { name, help, kind: MetricType::Gauge, unit: Unit::Count, read }
    }

    const fn counter(name: &'static str, help: &'static str, read: fn(&Row) -> u64) -> Self {
        Self { kind: MetricType::Counter, ..Self::gauge(name, help, read) }
    }

    const fn with_unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    fn encode_one(&self, encoder: &mut DescriptorEncoder, value: u64) -> fmt::Result {
        self.encode_value(encoder.encode_descriptor(self.name, self.help, None, self.kind)?, value)
    }

    fn encode_each<'a>(
        &self,
        encoder: &mut DescriptorEncoder,
        rows: impl IntoIterator<Item = (impl EncodeLabelSet, &'a Row)>,
    ) -> fmt::Result
    where
        Row: 'a,
    {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        rows.into_iter().try_for_each(|(labels, row)| {
            self.encode_value(family.encode_family(&labels)?, (self.read)(row))
        })
    }

    fn encode_value(&self, mut encoder: MetricEncoder, value: u64) -> fmt::Result {
        let decimal = match self.unit {
            Unit::Count => None,
            Unit::Milliseconds => Some(value as f64 / 1e3),
            Unit::Nanoseconds => Some(value as f64 / 1e9),
            Unit::Hundredths => Some(value as f64 / 1e2),
        };
        match (self.kind, decimal) {
            (MetricType::Counter, None) => {
                encoder.encode_counter::<NoLabelSet, _, u64>(&value, None)
            }
            (MetricType::Counter, Some(decimal)) => {
                encoder.encode_counter::<NoLabelSet, _, u64>(&decimal, None)
            }
            (_, None) => encoder.encode_gauge(&value),
            (_, Some(decimal)) => encoder.encode_gauge(&decimal),
        }
    }
}
