//! A sparse index of the log files.

use super::HEADER_END;

const MARK_BYTES: u64 = if cfg!(test) { 200 } else { 64 * 1024 };

/// Where an entry's record begins.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub index: u64,
    pub log: u64,
    pub offset: u64,
    /// The bytes of the records before it, from some fixed point.
    position: u64,
}

#[derive(Debug, Default)]
pub struct Layout {
    /// The first entry of each file, and then one in every [`MARK_BYTES`].
    marks: Vec<Mark>,
    end: u64,
    end_position: u64,
}

impl Layout {
    /// `None` if the files hold no entry.
    pub fn end(&self) -> Option<u64> {
        self.marks.first().map(|_| self.end)
    }

    pub fn add(&mut self, index: u64, log: u64, offset: u64, bytes: u64) {
        let position = self.end_position;
        if self
            .marks
            .last()
            .is_none_or(|last| last.log != log || offset >= last.offset + MARK_BYTES)
        {
            self.marks.push(Mark { index, log, offset, position });
        }
        (self.end, self.end_position) = (index + 1, position + bytes);
    }

    pub fn first(&self) -> Option<Mark> {
        self.marks.first().copied()
    }

    /// The nearest mark that is not after this entry. It is in the same file.
    pub fn find(&self, index: u64) -> Option<Mark> {
        self.marks[..self.marks.partition_point(|mark| mark.index <= index)].last().copied()
    }

    /// Drops the entry at `index` and those after it. It begins at `offset`, after `mark`.
    pub fn truncate(&mut self, index: u64, mark: Mark, offset: u64) {
        self.marks.retain(|mark| mark.index < index);
        (self.end, self.end_position) = (index, mark.position + (offset - mark.offset));
    }

    pub fn drop_logs_before(&mut self, log: u64) {
        self.marks.retain(|mark| mark.log >= log);
    }

    pub fn bytes(&self) -> u64 {
        let (Some(first), Some(last)) = (self.marks.first(), self.marks.last()) else {
            return HEADER_END;
        };
        self.end_position - first.position + (last.log - first.log + 1) * HEADER_END
    }

    /// Takes the entries between two marks to be of one size.
    pub fn bytes_from(&self, index: u64) -> u64 {
        let at = self.marks.partition_point(|mark| mark.index <= index);
        let (next_index, next_position) = (self.marks.get(at))
            .map_or((self.end, self.end_position), |mark| (mark.index, mark.position));
        let share = self.marks[..at].last().map_or(0, |mark| {
            (next_position - mark.position) * next_index.saturating_sub(index)
                / (next_index - mark.index)
        });
        self.end_position - next_position + share
    }

    /// The last marked entry from which the log has at least this many bytes.
    pub fn start_of_tail(&self, bytes: u64) -> Option<u64> {
        let position = self.end_position.checked_sub(bytes)?;
        let enough = self.marks.partition_point(|mark| mark.position <= position);
        self.marks[..enough].last().map(|mark| mark.index)
    }
}
