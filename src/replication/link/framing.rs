//! One message on a link.
//!
//! ```text
//! 0 length u32   4 CRC-32C of the message u32   8 the message, in postcard's encoding
//! ```

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Records and copies travel in parts of at most this size.
pub const PART_BYTES: usize = if cfg!(test) { 512 } else { 1 << 20 };

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const HEADER_BYTES: usize = 8;

pub async fn send(
    writer: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut bytes =
        postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
    let (header, body) = bytes.split_at_mut(HEADER_BYTES);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&crc_fast::crc32_iscsi(body).to_le_bytes());
    writer.write_all(&bytes).await?;
    writer.flush().await
}

/// If this is cancelled, the link must be dropped.
pub async fn receive<T: DeserializeOwned>(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let invalid = |what: &str| io::Error::new(io::ErrorKind::InvalidData, what);
    let (length, checksum) = (reader.read_u32_le().await? as usize, reader.read_u32_le().await?);
    if length > MAX_MESSAGE_BYTES {
        return Err(invalid("a message is too long"));
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).await?;
    if crc_fast::crc32_iscsi(&body) != checksum {
        return Err(invalid("a message fails its checksum"));
    }
    postcard::from_bytes(&body).map_err(|_| invalid("a message cannot be decoded"))
}
