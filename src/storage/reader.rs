//! Reads one file's records in order, in memory bounded by the largest of them.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use super::StorageError;
use super::disk::{Access, Disk, File};
use super::format::{
    FILE_HEADER_BYTES, FileId, RECORD_HEADER_BYTES, RecordHeader, RecordMeta, VERSION,
    version_and_salt,
};

const READ_BYTES: usize = 256 * 1024;
const PROGRESS_BYTES: u64 = 512 * 1024 * 1024;

pub enum Next<'a> {
    Record(RecordMeta, &'a [u8]),
    End,
    /// No whole record is here, for this reason.
    Broken(&'static str),
}

pub struct RecordReader {
    file: Arc<dyn File>,
    id: FileId,
    path: PathBuf,
    pub size: u64,
    /// Where the record last asked for begins.
    pub offset: u64,
    next_offset: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
}

impl RecordReader {
    pub fn open(disk: &dyn Disk, id: FileId) -> Result<Self, StorageError> {
        let name = id.name();
        let path = disk.path().join(&name);
        let file = disk.open(&name, Access::Read).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => StorageError::Missing(path.clone()),
            _ => StorageError::on_file("open", disk, &name)(cause),
        })?;
        let size = file.size().map_err(StorageError::on_file("read", disk, &name))?;
        let next_offset = size.min(FILE_HEADER_BYTES as u64);
        Ok(Self {
            file,
            id,
            path,
            size,
            offset: 0,
            next_offset,
            buffer: Vec::new(),
            buffer_offset: 0,
        })
    }

    /// Checks the file's header, and returns the salt in it.
    pub fn salt(&mut self) -> Result<u32, StorageError> {
        Ok(self.header()?.1)
    }

    pub fn version(&mut self) -> Result<u32, StorageError> {
        Ok(self.header()?.0)
    }

    fn header(&mut self) -> Result<(u32, u32), StorageError> {
        let header = self.bytes_at(0, self.size.min(FILE_HEADER_BYTES as u64) as usize)?.to_vec();
        match version_and_salt(&header) {
            None => Err(self.damage("the file's header fails its checksum")),
            Some((version, _)) if version > VERSION => {
                Err(StorageError::Newer { path: self.path.clone(), version })
            }
            Some((version @ 1.., salt)) if header == self.id.header_of_version(version, salt) => {
                Ok((version, salt))
            }
            Some(_) => Err(self.damage("the file's header does not match its name")),
        }
    }

    pub fn expect_salt(&mut self, salt: u32) -> Result<(), StorageError> {
        if self.salt()? == salt {
            Ok(())
        } else {
            Err(self.damage("the file is from another folder"))
        }
    }

    pub fn damage(&self, what: &'static str) -> StorageError {
        StorageError::Damaged { path: self.path.clone(), offset: self.offset, what }
    }

    /// After a broken record, the next call continues from the first place where one could begin.
    pub fn next(&mut self, salt: u32) -> Result<Next<'_>, StorageError> {
        if self.next_offset / PROGRESS_BYTES > self.offset / PROGRESS_BYTES {
            let percent = self.next_offset / self.size.div_ceil(100);
            tracing::info!("Loading {}: {percent}%", self.path.display());
        }
        self.offset = self.next_offset;
        if self.offset == self.size {
            return Ok(Next::End);
        }
        let start = self.offset + RECORD_HEADER_BYTES as u64;
        if start > self.size {
            self.next_offset = self.size;
            return Ok(Next::Broken("the file ends inside a record's header"));
        }
        let bytes = self.bytes_at(self.offset, RECORD_HEADER_BYTES)?.first_chunk();
        let Some(header) = bytes.and_then(|bytes| RecordHeader::decode(bytes, salt)) else {
            self.next_offset += 1;
            return Ok(Next::Broken("a record's header fails its checksum"));
        };
        // Bytes may have been lost from the middle, so a broken record's length is not trusted.
        self.next_offset = start;
        if header.length > self.size - start {
            return Ok(Next::Broken("the file ends inside a record"));
        }
        let length = header.length as usize;
        if !header.matches(self.bytes_at(start, length)?) {
            return Ok(Next::Broken("a record fails its checksum"));
        }
        self.next_offset += header.length;
        Ok(Next::Record(header.meta, self.bytes_at(start, length)?))
    }

    /// Where the next record begins.
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }

    /// Continues from `offset`, or from the file's end if that comes first.
    pub fn seek(&mut self, offset: u64) {
        self.next_offset = offset.min(self.size);
        self.offset = self.next_offset;
    }

    /// The range must be inside the file.
    fn bytes_at(&mut self, offset: u64, length: usize) -> Result<&[u8], StorageError> {
        let buffered = self.buffer_offset..=self.buffer_offset + self.buffer.len() as u64;
        if !buffered.contains(&offset) || !buffered.contains(&(offset + length as u64)) {
            let wanted = (self.size - offset).min(length.max(READ_BYTES) as u64);
            self.buffer.resize(wanted as usize, 0);
            self.buffer_offset = offset;
            if let Err(cause) = self.file.read_exact_at(&mut self.buffer, offset) {
                self.buffer.clear();
                return Err(StorageError::Io { doing: "read", path: self.path.clone(), cause });
            }
        }
        Ok(&self.buffer[(offset - self.buffer_offset) as usize..][..length])
    }
}
