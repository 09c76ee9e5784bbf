//! What packing costs and reads, and what a frame that cannot be read does.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::frame::codec;
use crate::base::effect::edit_detached;
use crate::stream::*;

const LIMITS: BlockLimits = BlockLimits { entries: 4, bytes: 0 };

/// A segment in memory that counts its reads.
#[derive(Default)]
struct TestSegment {
    bytes: Mutex<Vec<u8>>,
    reads: AtomicUsize,
}

impl Segment for TestSegment {
    fn number(&self) -> u64 {
        1
    }

    fn path(&self) -> &Path {
        Path::new("test.segment")
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.reads.fetch_add(1, Relaxed);
        Ok(self.bytes.lock().unwrap()[offset as usize..][..length].to_vec())
    }

    fn retain(&self, _: &Arc<Frame>, _: u32) {}

    fn release(&self, _: u32) {}
}

fn id(number: u64) -> StreamId {
    StreamId::new(number, 0)
}

fn add(stream: &mut Stream, numbers: std::ops::RangeInclusive<u64>) {
    for number in numbers {
        let value = format!("{number:020}");
        edit_detached(stream, |stream| {
            stream.append(id(number), &[b"f", value.as_bytes()], LIMITS)
        });
    }
}

/// The entries 1 to 1000, in frames that lie in a segment.
fn on_disk() -> (Stream, Arc<TestSegment>) {
    let (mut stream, store, segment) =
        (Stream::default(), Arc::default(), Arc::<TestSegment>::default());
    add(&mut stream, 1..=1000);
    stream.pack_here(&store);
    for frame in store.take_unwritten(u64::MAX) {
        let offset = segment.bytes.lock().unwrap().len() as u64;
        segment.bytes.lock().unwrap().extend_from_slice(&frame.stored().unwrap());
        frame.relocate(segment.clone(), offset);
    }
    (stream, segment)
}

fn trim(stream: &mut Stream, threshold: Threshold) -> Result<u64, ReadError> {
    let trim =
        Trim { threshold, approximate: false, limit: u64::MAX, references: References::Keep };
    edit_detached(stream, |stream| stream.trim(&trim))
}

#[test]
fn a_trim_reads_only_the_frame_that_it_cuts() {
    let (mut stream, segment) = on_disk();
    let boundary = stream.entries().spans().nth(5).unwrap().base;
    assert_eq!(trim(&mut stream, Threshold::MinId(boundary)), Ok(boundary.ms - 1));
    assert_eq!((stream.entries().first_id(), segment.reads.load(Relaxed)), (boundary, 0));
    let inside = stream.entries().spans().nth(9).unwrap().base.ms + 6;
    trim(&mut stream, Threshold::MaxLen(1001 - inside)).unwrap();
    assert_eq!((stream.entries().first_id(), segment.reads.load(Relaxed)), (id(inside), 1));
}

#[test]
fn a_damaged_frame_is_an_error_and_never_a_gap() {
    let (mut stream, segment) = on_disk();
    let span = stream.entries().spans().nth(3).unwrap().clone();
    let Location::Disk { offset, .. } = span.frame.location() else { panic!("it is in memory") };
    segment.bytes.lock().unwrap()[offset as usize + 20] ^= 4;
    let expected = format!(
        "cannot read the frame at offset {offset} of test.segment: it fails its checksum (entries {} to {})",
        span.first, span.last
    );
    let (mut cursor, mut last) = (stream.entries().read_after(id(0)), id(0));
    assert_eq!(cursor.visit(1000, |entry| last = entry.id).unwrap_err().to_string(), expected);
    assert_eq!(last.ms + 1, span.first.ms);
    assert!(cursor.next().is_err());
    assert!(stream.entries().read_range_backward(id(0), id(1000)).visit(1000, |_| {}).is_err());
    assert!(stream.entries().contains(span.first).is_err());
    assert_eq!(
        stream.entries().read_after(span.last).visit(1000, |_| {}),
        Ok(1000 - span.last.ms as usize)
    );
    assert!(trim(&mut stream, Threshold::MinId(span.last)).is_err());
    assert_eq!(stream.entries().len(), 1000);

    let mut repaired = stream.clone();
    assert_eq!(repaired.drop_unreadable()[0].0, span.first..=span.last);
    assert_eq!(
        repaired.entries().read_after(id(0)).visit(1000, |_| {}),
        Ok(1000 - span.live as usize)
    );
    assert_eq!(
        repaired.entries().unread_after(id(1), &Default::default()).count,
        999 - u64::from(span.live)
    );
    assert_eq!(trim(&mut stream, Threshold::MinId(id(900))), Ok(899));
}

#[test]
fn the_small_frames_of_a_slow_stream_are_merged() {
    let (mut stream, store) = (Stream::default(), Arc::default());
    add(&mut stream, 1..=5);
    stream.pack_here(&store);
    assert_eq!(stream.entries().spans().count(), 1);
    for number in 6..=2000 {
        add(&mut stream, number..=number);
        stream.pack_here(&store);
    }
    let (mut at_once, entries) = (Stream::default(), stream.entries());
    add(&mut at_once, 1..=2000);
    at_once.pack_here(&store);
    assert_eq!(entries.blocks.len(), 1);
    assert!(entries.spans().count() <= at_once.entries().spans().count() * 5 / 4);
}

#[test]
fn a_frame_that_is_mostly_dead_is_written_anew() {
    let (mut stream, store) = (Stream::default(), Arc::default());
    add(&mut stream, 1..=1000);
    stream.pack_here(&store);
    let before = store.stats().expanded_bytes;
    for number in (1..=1000).filter(|number| (number - 1) / 4 % 8 != 0) {
        edit_detached(&mut stream, |stream| stream.delete(id(number), References::Keep).unwrap());
    }
    stream.pack_here(&store);
    assert!(store.stats().expanded_bytes < before / 6, "{:?} of {before}", store.stats());
}

#[test]
fn a_frame_expands_to_no_more_than_its_descriptor_says() {
    let frame = |size: u32| {
        [&[0; 4], &size.to_le_bytes()[..], &zstd::bulk::compress(&[0; 100_000], 1).unwrap()]
            .concat()
    };
    let refusal = |bytes: &[u8], size| codec::decode(bytes, size).err().map(|error| error.0);
    assert_eq!(refusal(&frame(100), 100), Some("it does not decompress"));
    assert_eq!(refusal(&frame(100_000), 100), Some("its size is wrong"));
    assert_eq!(refusal(&frame(u32::MAX), u32::MAX), Some("its size is wrong"));
}

#[test]
fn the_size_estimate_leaves_out_what_has_moved_to_disk() {
    let (stream, _segment) = on_disk();
    let entries = stream.entries();
    entries.spans().next().unwrap().frame.store().set_spilling(true);
    let plain: u64 =
        entries.blocks.iter().map(|block| block.payload + 4 * u64::from(block.live)).sum();
    let spans = entries.packed.as_ref().unwrap().spans.memory_usage();
    assert_eq!(entries.size_estimate(), plain as usize + spans);
}
