//! `LCS`: the longest common subsequence of two strings.

use crate::command::prelude::*;
use crate::resp::Reply;
use crate::types::Text;

/// Bytes that are next to one another in both strings and in the subsequence.
#[derive(Debug, PartialEq)]
struct Run {
    starts: [usize; 2],
    length: usize,
}

/// The runs of the subsequence, last first.
fn common_runs(left: &[u8], right: &[u8]) -> Vec<Run> {
    // Each cell is the length of the subsequence of two prefixes.
    let width = right.len() + 1;
    let mut table = vec![0_u32; (left.len() + 1) * width];
    for (row, left_byte) in (1..).zip(left) {
        for (cell, right_byte) in (row * width + 1..).zip(right) {
            table[cell] = if left_byte == right_byte {
                table[cell - width - 1] + 1
            } else {
                table[cell - width].max(table[cell - 1])
            };
        }
    }
    let (mut runs, mut row, mut column) = (Vec::<Run>::new(), left.len(), right.len());
    while row > 0 && column > 0 {
        let cell = row * width + column;
        if left[row - 1] == right[column - 1] {
            let extended = runs.pop_if(|run| run.starts == [row, column]);
            (row, column) = (row - 1, column - 1);
            let length = extended.map_or(0, |run| run.length) + 1;
            runs.push(Run { starts: [row, column], length });
        } else if table[cell - width] > table[cell - 1] {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    runs
}

#[derive(Default)]
struct LcsOptions {
    wants_length: bool,
    wants_indexes: bool,
    min_match_len: i64,
    with_match_len: bool,
}

impl LcsOptions {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.next() {
            match &*keyword(option) {
                b"LEN" => options.wants_length = true,
                b"IDX" => options.wants_indexes = true,
                b"MINMATCHLEN" => options.min_match_len = args.integer()?,
                b"WITHMATCHLEN" => options.with_match_len = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if options.wants_length && options.wants_indexes {
            let message = "If you want both the length and indexes, please just use IDX.";
            return Err(CommandError::err(message));
        }
        Ok(options)
    }

    fn reply_runs(&self, reply: &mut Reply, runs: &[Run]) {
        let shown = runs.iter().filter(|run| run.length as i64 >= self.min_match_len);
        reply.array(shown.clone().count());
        for run in shown {
            reply.array(2 + usize::from(self.with_match_len));
            for start in run.starts {
                reply.array(2);
                reply.integer(start);
                reply.integer(start + run.length - 1);
            }
            if self.with_match_len {
                reply.integer(run.length);
            }
        }
    }
}

pub fn lcs(cx: &mut Context, args: &mut Args) -> Outcome {
    let (Ok(left), Ok(right)) = (cx.db.get(args.bytes()?), cx.db.get(args.bytes()?)) else {
        return Err(CommandError::err("The specified keys must contain string values"));
    };
    let options = LcsOptions::parse(args)?;
    let side = |text: Option<&Text>| text.map_or(0, Text::len) + 1;
    if side(left).saturating_mul(side(right)) > cx.config.proto_max_bulk_len / size_of::<u32>() {
        let message = "Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len";
        return Err(CommandError::err(message));
    }
    let [left, right] = [left, right].map(|text| text.map(Text::bytes).unwrap_or_default());
    let runs = common_runs(&left, &right);
    let length: usize = runs.iter().map(|run| run.length).sum();
    if options.wants_indexes {
        cx.reply.map(2);
        options.reply_runs(cx.reply.field("matches"), &runs);
        cx.reply.field("len").integer(length);
    } else if options.wants_length {
        cx.reply.integer(length);
    } else {
        let parts = runs.iter().rev().flat_map(|run| &left[run.starts[0]..][..run.length]);
        cx.reply.bulk(parts.copied().collect::<Vec<u8>>());
    }
    Ok(())
}
