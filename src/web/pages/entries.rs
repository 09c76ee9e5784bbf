//! Entries as pages show them, and the ranges that choose them.

use std::time::SystemTime;

use maud::{Markup, html};

use super::format::{self, Truncated};
use crate::base::time::UnixMs;
use crate::stream::{Entry, StreamId};
use crate::web::HttpError;

const SHOWN_FIELDS: usize = 24;

pub struct EntryCopy {
    pub id: StreamId,
    fields: Vec<(Truncated, Truncated)>,
    more_fields: usize,
}

impl EntryCopy {
    /// Copies the entry's first `count` fields.
    pub fn of(entry: Entry, count: usize) -> Self {
        let shown = entry.fields().take(count.min(SHOWN_FIELDS));
        Self {
            id: entry.id,
            fields: shown
                .map(|(name, value)| (Truncated::of(name), Truncated::of(value)))
                .collect(),
            more_fields: count.saturating_sub(SHOWN_FIELDS),
        }
    }

    pub fn render_fields(&self) -> Markup {
        html! {
            dl.fields {
                @for (name, value) in &self.fields { div { dt { (name) } dd { (value) } } }
            }
            @if self.more_fields > 0 {
                @let more = format::counted(self.more_fields as u64, "more field", "more fields");
                span.faint { "and " (more) }
            }
        }
    }
}

/// One end of a range: an ID, a time in UTC, or a span before `now`. `seq` completes a time.
pub fn parse_bound(text: &str, now: UnixMs, seq: u64) -> Result<Option<StreamId>, HttpError> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let ago = || {
        let span = humantime::parse_duration(text).ok()?.as_millis();
        Some(now.saturating_sub(span.try_into().unwrap_or(u64::MAX)))
    };
    // The time may end after its day, its minute, its second or any fraction.
    let at = || {
        let parse = |rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok();
        let time = ["", ":00", " 00:00:00"].into_iter().find_map(parse)?;
        Some(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis() as u64)
    };
    let bound = StreamId::parse_bound(text.as_bytes(), seq)
        .or_else(|| at().or_else(ago).map(|ms| StreamId::new(ms, seq)));
    bound.map(Some).ok_or_else(|| {
        HttpError::bad_request(format!(
            "“{text}” is not a time in UTC (2026-01-31 14:30), a span before now (15m) or an ID."
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_an_id_a_time_or_a_span() {
        let parse =
            |text| parse_bound(text, 100_000, 7).map(|id| id.map(|id| (id.ms, id.seq))).ok();
        assert_eq!(parse(" "), Some(None));
        assert_eq!(parse("5-2"), Some(Some((5, 2))));
        assert_eq!(parse("5"), Some(Some((5, 7))));
        assert_eq!(parse("1m"), Some(Some((40_000, 7))));
        assert_eq!(parse("999999999999years"), None);
        assert_eq!(parse("9years"), Some(Some((0, 7))));
        assert_eq!(parse("1970-01-02"), Some(Some((86_400_000, 7))));
        assert_eq!(parse("1970-01-01 00:01"), Some(Some((60_000, 7))));
        assert_eq!(parse("1970-01-01T00:00:01.5Z"), Some(Some((1500, 7))));
        assert_eq!(parse("tüesday at half past nine"), None);
    }
}
