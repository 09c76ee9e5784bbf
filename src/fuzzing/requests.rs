//! The request parser must find the same requests however the bytes are cut up.

use crate::resp::{Argv, Input, Parsed, ProtocolError, RequestLimits};

const LIMITS: RequestLimits = RequestLimits { max_bulk_bytes: 1000, authenticated: true };

/// The first byte is the size of the pieces.
pub fn requests(bytes: &[u8]) {
    let Some((&piece, bytes)) = bytes.split_first() else { return };
    let pieces = bytes.chunks(usize::from(piece.max(1)));
    assert_eq!(parse_pieces(pieces), parse_pieces([bytes].into_iter()));
}

type Requests = Vec<Vec<Vec<u8>>>;

pub fn parse_pieces<'a>(
    pieces: impl Iterator<Item = &'a [u8]>,
) -> (Requests, Option<ProtocolError>) {
    let (mut input, mut requests) = (Input::default(), Vec::new());
    for piece in pieces {
        input.compact();
        input.bytes.extend_from_slice(piece);
        let mut argv = Argv::new();
        loop {
            let copy = |argv: &Argv| argv.iter().map(|word| word.to_vec()).collect();
            let (length, words) =
                match input.parser.parse(&input.bytes[input.start..], LIMITS, &mut argv) {
                    Ok(Parsed::Incomplete) => break,
                    Ok(Parsed::Framed { length }) => (length, copy(&argv)),
                    Ok(Parsed::Inline { length, request }) => (length, copy(&request.argv())),
                    Err(error) => return (requests, Some(error)),
                };
            input.start += length;
            requests.push(words);
        }
    }
    (requests, None)
}
