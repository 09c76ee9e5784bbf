use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redis_protocol::resp2::types::OwnedFrame;

use super::*;
use crate::fuzzing::requests::parse_pieces;

fn encode_with_oracle(words: &[Vec<u8>]) -> Vec<u8> {
    let frame = OwnedFrame::Array(words.iter().cloned().map(OwnedFrame::BulkString).collect());
    let mut bytes = vec![0; 4096];
    let length = redis_protocol::resp2::encode::encode(&mut bytes, &frame, false).unwrap();
    bytes.truncate(length);
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_oracles_frames_parse_wherever_they_are_split(
        requests in prop::collection::vec(
            prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 0..12),
            1..3,
        )
    ) {
        let bytes: Vec<u8> = requests.iter().flat_map(|words| encode_with_oracle(words)).collect();
        let expected = (requests, None);
        prop_assert_eq!(&parse_pieces(bytes.chunks(1)), &expected);
        for split in 0..bytes.len() {
            prop_assert_eq!(&parse_pieces([&bytes[..split], &bytes[split..]].into_iter()), &expected);
        }
    }

    #[test]
    fn noise_gives_one_result_however_it_is_split(
        pieces in prop::collection::vec(
            prop::sample::select(&["*", "$", "1", "2", "100", "-", "\r\n", "\r", "a", " ", "\""][..]),
            0..40,
        )
    ) {
        let bytes = pieces.concat().into_bytes();
        let whole = parse_pieces(std::iter::once(&bytes[..]));
        for size in 1..5 {
            prop_assert_eq!(&parse_pieces(bytes.chunks(size)), &whole);
        }
    }
}

#[test]
fn each_malformed_request_names_its_fault() {
    let long = "9".repeat(MAX_INLINE_BYTES + 1);
    for (bytes, expected) in [
        ("*x\r\n".to_owned(), ProtocolError::InvalidCount),
        ("*2147483648\r\n".to_owned(), ProtocolError::InvalidCount),
        ("*1\r\n:1\r\n".to_owned(), ProtocolError::NotBulk(b':')),
        ("*1\r\n$-1\r\n".to_owned(), ProtocolError::InvalidLength),
        ("*1\r\n$1001\r\n".to_owned(), ProtocolError::InvalidLength),
        ("get \"a\r\n".to_owned(), ProtocolError::UnbalancedQuotes),
        (format!("*{long}"), ProtocolError::CountLineTooLong),
        (format!("*1\r\n${long}"), ProtocolError::LengthLineTooLong),
        (long.clone(), ProtocolError::InlineTooLong),
    ] {
        assert_eq!(parse_pieces(bytes.as_bytes().chunks(1000)), (vec![], Some(expected)));
    }
}
